"""Corruption checks for the store's files. Each blocks, and returns the cause or None."""

import struct
from pathlib import Path
from typing import Any

import sqlcipher3

PAGE_BYTES = 4096
UNREADABLE_PAGES = "pages are missing or unreadable"
_ZERO_BLOCK = bytes(16)  # ciphertext never contains one

# SQLite's formats of the write-ahead log (WAL) and of its index, the -shm file.
_WAL_MAGIC = 0x377F0682  # its lowest bit selects big-endian checksums
_WAL_HEADER = struct.Struct(">I12x8s2I")  # magic, salt, checksum
_FRAME_HEADER = struct.Struct(">4xI8s2I")  # page count after a commit or 0, salt, checksum
_INDEX_HEADER = struct.Struct("=16xI12x8s2I")  # committed frames, salt, checksum

Checksum = tuple[int, int]


def check_size(size: int) -> str | None:
    return f"it has been truncated to {size} bytes" if size < PAGE_BYTES else None


def check_files(path: Path) -> str | None:
    """Call before connecting: SQLite initializes an empty file, and silently discards a corrupt WAL."""
    if cause := check_size(path.stat().st_size):
        return cause
    wal = Path(f"{path.resolve()}-wal")
    if wal.exists() and not _is_wal_intact(wal, Path(f"{path.resolve()}-shm")):
        return f"committed changes in {wal.name} are unreadable"
    return None


def check_database(db: Any, *, is_checkpointed: bool = True) -> str | None:
    """Reads every page. The file must not change meanwhile, and `db` must not have cached its pages.

    Until the WAL is checkpointed, the file may hold partly written pages, so only those in use are read.
    """
    try:
        if is_checkpointed and (row := db.execute("PRAGMA cipher_integrity_check").fetchone()):
            return str(row[0])
        if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            return "its tables or indexes are inconsistent"  # SQLite's message may quote row content
    except sqlcipher3.DatabaseError as error:
        if not is_corruption_error(error):
            raise
        return UNREADABLE_PAGES
    return None


def check_header_page(db: Any, path: Path) -> str | None:
    """Diagnose a store whose first page does not decrypt. Return None if a wrong key explains it."""
    failure_count = sum(1 for _ in db.execute("PRAGMA cipher_integrity_check"))
    with path.open("rb") as file:
        is_zeroed = _ZERO_BLOCK in file.read(PAGE_BYTES)
    if is_zeroed or 0 < failure_count < path.stat().st_size // PAGE_BYTES:
        return "page 1 is unreadable"
    return None


def is_corruption_error(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _is_wal_intact(wal: Path, index: Path) -> bool:
    """A torn last transaction is not corruption, because it was never acknowledged."""
    with wal.open("rb") as file:
        header = file.read(_WAL_HEADER.size)
        if not file.peek(1):
            return True
        magic, salt, *expected = _WAL_HEADER.unpack(header)
        byte_order = ">" if magic & 1 else "<"
        checksum = _update_checksum((0, 0), header[:-8], byte_order)
        if magic & ~1 != _WAL_MAGIC or list(checksum) != expected:
            return False  # the header is synced before any frame is written
        valid_frame_count, orphaned_commit_count, is_valid = 0, 0, True
        frame_bytes = _FRAME_HEADER.size + PAGE_BYTES
        while len(frame := file.read(frame_bytes)) == frame_bytes:
            is_commit, frame_salt, *expected = _FRAME_HEADER.unpack_from(frame)
            if is_valid:
                checksum = _update_checksum(checksum, frame[:8] + frame[_FRAME_HEADER.size :], byte_order)
                is_valid = frame_salt == salt and list(checksum) == expected
            valid_frame_count += is_valid
            orphaned_commit_count += bool(not is_valid and is_commit and frame_salt == salt)
    # A transaction begins only after the previous one has been synced.
    return orphaned_commit_count < 2 and valid_frame_count >= _read_committed_frame_count(index, salt)


def _read_committed_frame_count(index: Path, salt: bytes) -> int:
    """A lower bound: the WAL index is updated after each sync, and may be stale after a power loss."""
    try:
        with index.open("rb") as file:
            header = file.read(_INDEX_HEADER.size)
        frame_count, index_salt, *expected = _INDEX_HEADER.unpack(header)
    except FileNotFoundError, struct.error:
        return 0
    is_current = index_salt == salt and list(_update_checksum((0, 0), header[:-8], "=")) == expected
    return int(frame_count) if is_current else 0


def _update_checksum(checksum: Checksum, data: bytes, byte_order: str) -> Checksum:
    first, second = checksum
    for even_word, odd_word in struct.iter_unpack(f"{byte_order}2I", data):
        first = (first + even_word + second) & 0xFFFFFFFF
        second = (second + odd_word + first) & 0xFFFFFFFF
    return first, second
