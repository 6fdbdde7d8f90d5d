"""Test data directories: one in store format 1, and snapshots of the states that a power loss can leave."""

import hashlib
import shutil
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import sqlite_vec

from gateway.core.clock import SYSTEM_CLOCK
from gateway.core.paths import DataPaths
from gateway.store import backup_archive, backup_encryption
from gateway.store.database import Store, connect, decrypt_database
from gateway.store.keys import read_keys
from gateway.store.schema import MIGRATIONS
from tests.support.daemon_process import CACHE_DIRECTORY, DeviceCredentials

TEST_SCRYPT_COST = 16
PASSPHRASE = "crème brûlée on a Tuesday"
WATCH, SPEAKER, BADGE, REVOKED = (
    DeviceCredentials(device_id, f"token-of-the-{name}", "")
    for device_id, name in (
        ("d3e63b98a97", "watch"),
        ("deba215fac0", "speaker"),
        ("d17003d7033", "badge"),
        ("d8514173c91", "lost"),
    )
)


def create_format_1_directory(root):
    paths = DataPaths(root, CACHE_DIRECTORY)
    with closing(connect(paths.store_file, read_keys(root / "store.key", paths.store_file)[0])) as db:
        _load_vector_extension(db)
        rows = Path(__file__).with_name("format_1.sql").read_text("utf-8")
        db.executescript(
            f"PRAGMA journal_mode = WAL; BEGIN; {MIGRATIONS[0]}; {rows}; PRAGMA user_version = 1; COMMIT"
        )
    return paths


def migrate_directory(paths, monkeypatch):
    """Migrate, delete the backups, and set a passphrase with a low scrypt cost."""
    monkeypatch.setitem(backup_encryption.SCRYPT_PARAMETERS, "n", TEST_SCRYPT_COST)
    with open_store(paths):
        pass
    for path in (paths.root / "backups").iterdir():
        path.unlink()
    backup_archive.write_public_key(
        paths, backup_encryption.BackupPublicKey.from_secret("passphrase", PASSPHRASE)
    )
    return paths


def open_store(paths, clock=SYSTEM_CLOCK):
    return closing(Store(paths.store_file, paths.root / "store.key", clock))


def dump_tables(paths, key_file=None):
    """Return the rows of each non-empty table, without migrating the store."""
    with closing(decrypt_database(paths.store_file, key_file or paths.root / "store.key")[0]) as db:
        _load_vector_extension(db)
        names = [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        tables = {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in names}
    return {name: rows for name, rows in tables.items() if rows}


def _load_vector_extension(db):
    db.enable_load_extension(True)
    sqlite_vec.load(db)


@contextmanager
def capture_crash_states(root, output_directory):
    """Yield a list that receives a copy of `root` for each state between two lines of `gateway`."""
    states, seen = [], set()

    def trace_line(frame, event, argument):
        if "/gateway/" not in frame.f_code.co_filename:
            return None
        files = sorted(path for path in root.rglob("*") if path.is_file())
        state = hashlib.sha256(
            repr([(path, path.stat().st_ino, path.stat().st_size) for path in files]).encode()
        )
        if state.digest() not in seen:
            seen.add(state.digest())
            copy = shutil.copytree(root, output_directory / str(len(states)), symlinks=True)
            states.append(DataPaths(copy, CACHE_DIRECTORY))
        return trace_line

    previous_trace = sys.gettrace()
    sys.settrace(trace_line)
    try:
        yield states
    finally:
        sys.settrace(previous_trace)
