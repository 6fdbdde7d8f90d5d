"""Privilege handling for commands that root runs on an installed service."""

import os
import sys
from pathlib import Path

from gateway.core.errors import AdminError
from gateway.core.paths import SERVICE_PREFIX, DataPaths


def reexec_in_installed_runtime(paths: DataPaths) -> None:
    """Call before `drop_privileges`: the service user cannot import from another user's home directory."""
    if paths.is_root_on_service and Path(sys.prefix) != SERVICE_PREFIX:
        require_installed()
        os.execv(SERVICE_PREFIX / "bin/hearth", ["hearth", *sys.argv[1:]])


def require_installed() -> None:
    if not SERVICE_PREFIX.exists():
        raise AdminError("The service is not installed. Run `hearth install` first.")


def drop_privileges(paths: DataPaths) -> None:
    """Switch to the service user. Root must not execute files in the cache, which that user can modify."""
    if paths.is_root_on_service:
        paths.restore_ownership()
        owner = paths.root.stat()
        os.chdir("/")
        os.setgroups([])
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)
