"""The store's key: 32 random bytes, hex-encoded, in a file that only its owner can read.

During a rotation the file holds several keys, one of which decrypts the store.
"""

import os
import re
import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from gateway.core.errors import AdminError
from gateway.core.paths import SERVICE_KEY_FILE, run_as_root, write_private_file

KEY_PATTERN = re.compile(r"[0-9a-fA-F]{64}")


def generate_key() -> str:
    return secrets.token_hex(32)


def read_keys(path: Path, store: Path) -> list[str]:
    """Generates a key only if neither `path` nor `store` exists."""
    try:
        with _acquire_privileges(path):
            if not path.exists():
                if store.exists():
                    raise AdminError(
                        f"The key {path} is missing, and {store} cannot be opened without it. Put the key "
                        "back, or set store.key_file to where it is. "
                        f"For an empty store, move {store.parent} away."
                    )
                write_keys(path, [generate_key()])
            keys = path.read_text("utf-8-sig", errors="replace").split()
            if path.stat().st_mode & 0o007:
                path.chmod(0o600)  # a copied file is often world-readable
    except OSError as error:
        raise AdminError(f"store.key_file: {path} cannot be used: {error.strerror}.") from None
    if not keys or not all(map(KEY_PATTERN.fullmatch, keys)):
        raise AdminError(f"{path} is not a Hearth key, which is 64 hex digits. Put the right key there.")
    return keys


def write_keys(path: Path, keys: Sequence[str]) -> None:
    with _acquire_privileges(path):
        write_private_file(path.resolve(), "".join(f"{key}\n" for key in keys).encode())


def _acquire_privileges(path: Path) -> AbstractContextManager[None]:
    """Commands run as root drop their privileges for every file except the service's key."""
    return run_as_root() if path == SERVICE_KEY_FILE.resolve() else nullcontext()


def fsync_path(path: Path) -> None:
    """Flush a file's content, or a directory's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
