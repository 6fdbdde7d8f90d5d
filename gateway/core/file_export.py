"""Writes exported files. CLI commands do this in the client process, because the daemon may be sandboxed."""

import os
from pathlib import Path

from gateway.core.errors import AdminError


def save_file(path: Path, data: bytes) -> None:
    if not write_new_file(path, data):
        raise AdminError(f"{path} exists already. Choose another path, or remove that file.")
    print(path)


def write_new_file(path: Path, data: bytes) -> bool:
    """Create `path` with mode 0600, without overwriting. Returns whether it now contains `data`."""
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
    except FileExistsError:
        return path.is_file() and path.read_bytes() == data
    return True
