"""The deletion journal: a file beside the store, so that restoring a backup undoes no deletion.

Each line is one JSON entry of random ids and fingerprints, never content. The store records the last entry
that it includes, so the entries after that one are those that a restored store has missed.
"""

import hashlib
import json
import logging
import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gateway.core.paths import write_private_file
from gateway.store import backup_archive
from gateway.store.database import Connection, Store

FILE_NAME = backup_archive.JOURNAL_FILE
MAX_BYTES = 16 << 20  # about 800,000 fingerprints
# Compaction evicts entries of these kinds last.
ACCESS_KINDS = frozenset(["people", "devices", "device_tokens", "console_sessions", "metrics_token"])

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class JournalEntry:
    id: str
    kind: str
    keys: list[str]


def compute_fingerprint(*values: object) -> str:
    """Return a fixed-size key for a row's identifying columns, which may be user-chosen ids."""
    return hashlib.blake2b(json.dumps(values).encode(), digest_size=8).hexdigest()


def append_entry(store: Store, db: Connection, kind: str, keys: Collection[str]) -> None:
    """Call inside the transaction that deletes `keys`. Only logs I/O errors, so that revocation succeeds."""
    if not keys:
        return
    path, entry = _get_path(store), JournalEntry(secrets.token_hex(8), kind, list(keys))
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        with os.fdopen(descriptor, "ab") as file:
            file.write(_serialize_entry(entry))
            file.flush()
            os.fsync(descriptor)
            size = file.tell()
        set_position(db, entry.id)
        if size > MAX_BYTES:
            _compact_file(path)
    except OSError as error:
        log.error("Cannot write %s: %s. A restore could undo this deletion.", path, error.strerror)


def read_pending(store: Store, db: Connection) -> list[JournalEntry]:
    """Return the entries after the store's position, or all entries if the file lacks that position."""
    try:
        data = _get_path(store).read_bytes()
    except FileNotFoundError:
        return []
    position = db.execute("SELECT entry FROM journal_position").fetchone()
    if position and (offset := data.rfind(f'["{position[0]}",'.encode())) >= 0:
        data = data[offset:].partition(b"\n")[2]
    return list(_parse_entries(data))


def set_position(db: Connection, entry_id: str) -> None:
    db.execute("INSERT OR REPLACE INTO journal_position VALUES (1, ?)", (entry_id,))


def _get_path(store: Store) -> Path:
    return store.source.store.with_name(FILE_NAME)


def _serialize_entry(entry: JournalEntry) -> bytes:
    """The newline comes first, so that a line torn by a power loss does not corrupt the next one."""
    return b"\n" + json.dumps([entry.id, entry.kind, entry.keys], separators=(",", ":")).encode()


def _parse_entries(data: bytes) -> Iterator[JournalEntry]:
    for line in data.split(b"\n"):
        with suppress(ValueError):
            match json.loads(line):
                case [str(entry_id), str(kind), list(keys)]:
                    yield JournalEntry(entry_id, kind, [key for key in keys if isinstance(key, str)])


def _compact_file(path: Path) -> None:
    """Keep the newest entries: up to MAX_BYTES / 4 of ACCESS_KINDS, and up to MAX_BYTES / 2 of the others."""
    remaining_bytes, lines = {True: MAX_BYTES // 4, False: MAX_BYTES // 2}, []
    for entry in reversed(list(_parse_entries(path.read_bytes()))):
        line, is_access = _serialize_entry(entry), entry.kind in ACCESS_KINDS
        remaining_bytes[is_access] -= len(line)
        if remaining_bytes[is_access] >= 0:
            lines.append(line)
    write_private_file(path, b"".join(reversed(lines)))
