"""Corruption detection for cached models. Converted files have no checksum in the catalogue.

CRC-32 suffices against disk errors, and is fast enough for the hundreds of MiB read at each start.
"""

import zlib
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from gateway.core.paths import write_private_file

FILE_NAME = "checksums.json"  # in the model's directory, so that bundles and installs include it
CHUNK_BYTES = 1 << 20

_CHECKSUMS = TypeAdapter(dict[str, int])


def read_checksums(directory: Path) -> dict[str, int]:
    """Return checksums by relative path. Empty if the model is user-defined or from an earlier release."""
    try:
        return _CHECKSUMS.validate_json((directory / FILE_NAME).read_bytes())
    except OSError, ValidationError:
        return {}


def write_checksums(directory: Path) -> None:
    files = (path for path in directory.rglob("*") if path.is_file() and not path.name.startswith(FILE_NAME))
    checksums = {str(path.relative_to(directory)): _compute_checksum(path) for path in sorted(files)}
    write_private_file(directory / FILE_NAME, _CHECKSUMS.dump_json(checksums))


def find_corrupt_file(directory: Path) -> Path | None:
    """Return the first file that is modified, missing or unreadable. Blocking."""
    for name, expected in read_checksums(directory).items():
        try:
            if _compute_checksum(directory / name) != expected:
                return directory / name
        except OSError:
            return directory / name
    return None


def _compute_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
