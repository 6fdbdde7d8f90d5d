"""Each kind of corruption is reported wherever the store is read, and no good backup is evicted."""

import asyncio
import shutil
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from gateway.core.errors import AdminError, HearthError
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.store import backup_archive, database, key_rotation
from gateway.store.backup_restore import restore_backup, verify_backup
from gateway.store.backup_scheduler import BackupScheduler
from gateway.store.database import StoreCorruptError, decrypt_database
from gateway.store.integrity import PAGE_BYTES
from tests.support.data_directories import PASSPHRASE, dump_tables, open_store

pytestmark = pytest.mark.integration

FRAME_BYTES = PAGE_BYTES + 24


def get_passphrase(kind):
    return PASSPHRASE


def make_backup(paths):
    with open_store(paths) as store:
        return BackupScheduler(store, Settings()).create_backup()


def zero_bytes(data, offset, count=512):
    return data[:offset] + bytes(count) + data[offset + count :]


def get_table_offset(paths, table):
    with closing(decrypt_database(paths.store_file, paths.root / "store.key")[0]) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [table]).fetchone()
    return (page - 1) * PAGE_BYTES


def modify_file(path, transform):
    path.write_bytes(transform(path.read_bytes()))


CORRUPTIONS = {
    "salt": lambda data: zero_bytes(data, 0),
    "first page": lambda data: zero_bytes(data, 1024),
    "one bit of the first page": lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:],
    "middle page": lambda data: zero_bytes(data, 30 * PAGE_BYTES + 512),
    "whole last page": lambda data: zero_bytes(data, len(data) - PAGE_BYTES, PAGE_BYTES),
    "pages missing": lambda data: data[: -2 * PAGE_BYTES],
    "partial page": lambda data: data[:-100],
    "one byte": lambda data: data[:1],
    "empty": lambda data: b"",
}


@pytest.mark.parametrize("kind", [*CORRUPTIONS, "missing"])
def test_corrupt_store_is_rejected_and_suggested_backup_restores_it(paths, kind):
    backup, expected = make_backup(paths), dump_tables(paths)
    paths.store_file.unlink() if kind == "missing" else modify_file(paths.store_file, CORRUPTIONS[kind])
    with pytest.raises(StoreCorruptError, match="is corrupt") as raised:
        open_store(paths)
    assert f"newest good backup: `hearth backup restore --replace {backup}`" in str(raised.value)
    restore_backup(paths, backup, get_passphrase, replace=True)
    with open_store(paths):
        assert dump_tables(paths) == expected


async def test_every_page_is_verified_including_free_pages(paths):
    with open_store(paths) as store:
        await store.fetch_rows("DELETE FROM pictures")
        await store.fetch_rows("INSERT INTO pictures VALUES ('big', '', 0, '', '', zeroblob(20000))")
        await store.fetch_rows("DELETE FROM pictures")
        assert (await store.fetch_rows("PRAGMA freelist_count"))[0][0]
    data = paths.store_file.read_bytes()
    for offset in range(512, len(data), PAGE_BYTES):
        paths.store_file.write_bytes(zero_bytes(data, offset))
        with pytest.raises(StoreCorruptError):
            open_store(paths)


def test_corrupt_backup_is_not_suggested(paths):
    older = make_backup(paths)
    with open_store(paths) as store:
        store.write_backup(
            None,
            newer := backup_archive.build_backup_path(paths, older.parent, store.clock.get_timestamp() + 1),
        )
    modify_file(newer, CORRUPTIONS["middle page"])
    paths.store_file.write_bytes(b"")
    with pytest.raises(StoreCorruptError, match=older.name):
        open_store(paths)
    older.unlink()
    with pytest.raises(StoreCorruptError, match="no good backup"):
        open_store(paths)


@pytest.fixture
async def crashed_paths(paths, tmp_path):
    """A copy with five transactions that are only in the WAL."""
    with open_store(paths) as store:
        for index in range(5):
            await store.fetch_rows("INSERT INTO metrics_token VALUES (?)", index)
        return DataPaths(shutil.copytree(paths.root, tmp_path / "crashed"), paths.cache)


@pytest.mark.parametrize(
    ("transform", "has_index"),
    [
        (lambda data: zero_bytes(data, 0), False),
        (lambda data: zero_bytes(data, 1024), False),
        (lambda data: zero_bytes(data, 32 + FRAME_BYTES), False),
        (lambda data: zero_bytes(data, len(data) - 1024), True),
        (lambda data: data[:-FRAME_BYTES], True),
    ],
)
def test_wal_with_lost_commits_is_rejected_and_preserved(crashed_paths, transform, has_index):
    modify_file(wal := Path(f"{crashed_paths.store_file}-wal"), transform)
    if not has_index:
        Path(f"{crashed_paths.store_file}-shm").unlink()
    before = wal.read_bytes()
    with pytest.raises(StoreCorruptError, match=r"hearth\.db-wal"):
        open_store(crashed_paths)
    assert wal.read_bytes() == before


@pytest.mark.parametrize(("is_torn", "row_count"), [(False, 5), (True, 4)])
def test_crash_or_torn_last_write_is_not_corruption(crashed_paths, is_torn, row_count):
    if is_torn:  # the WAL index never recorded the torn commit
        modify_file(Path(f"{crashed_paths.store_file}-wal"), lambda data: zero_bytes(data, len(data) - 1024))
        Path(f"{crashed_paths.store_file}-shm").unlink()
    with open_store(crashed_paths):
        assert len(dump_tables(crashed_paths)["metrics_token"]) == row_count


async def test_large_store_opens_unverified_and_query_reports_corruption(paths, monkeypatch):
    monkeypatch.setattr(database, "MAX_VERIFIED_AT_OPEN_BYTES", 0)
    offset = get_table_offset(paths, "list_items")
    modify_file(paths.store_file, lambda data: zero_bytes(data, offset))
    with open_store(paths) as store:
        assert not store.was_verified_at_open and not store.corruption
        for query in ("SELECT * FROM list_items", "INSERT INTO phoned VALUES ('later')"):
            with pytest.raises(HearthError, match="is corrupt"):
                await store.fetch_rows(query)


@pytest.mark.parametrize("kind", ["salt", "middle page", "pages missing", "empty", "missing"])
async def test_store_corrupted_while_open_is_not_backed_up(paths, kind):
    backup = make_backup(paths)
    before = backup.read_bytes()
    with open_store(paths) as store:
        paths.store_file.unlink() if kind == "missing" else modify_file(paths.store_file, CORRUPTIONS[kind])
        with pytest.raises(AdminError, match=f"is corrupt.*{backup.name}"):
            await asyncio.to_thread(BackupScheduler(store, Settings()).create_backup)
        with pytest.raises(HearthError, match="is corrupt"):
            await store.fetch_rows("INSERT INTO phoned VALUES ('later')")
    assert list(backup.parent.iterdir()) == [backup] and backup.read_bytes() == before


@pytest.mark.parametrize("kind", CORRUPTIONS)
def test_backup_of_corrupt_store_fails_verification_and_restore(paths, tmp_path, kind):
    expected, key = dump_tables(paths), (paths.root / "store.key").read_text().strip()
    modify_file(copy := Path(shutil.copy(paths.store_file, tmp_path)), CORRUPTIONS[kind])
    source = backup_archive.BackupSource(paths, paths.store_file, paths.root / "store.key")
    with copy.open("rb") as file:
        backup, write_tar = tmp_path / "unverified", partial(backup_archive.write_tar, source, file, key)
        backup_archive.write_encrypted(backup, backup_archive.read_public_key(paths), write_tar)
    with pytest.raises(AdminError, match="backup is corrupt"):
        verify_backup(backup, get_passphrase)
    with pytest.raises(AdminError, match="backup is corrupt"):
        restore_backup(paths, backup, get_passphrase, replace=True)
    assert dump_tables(paths) == expected


def test_backup_that_fails_read_back_is_discarded(paths, monkeypatch):
    monkeypatch.setattr(
        backup_archive, "fsync_path", lambda path: modify_file(path, CORRUPTIONS["middle page"])
    )
    with pytest.raises(AdminError, match="does not read back"):
        make_backup(paths)
    assert not list((paths.root / "backups").iterdir())


def test_key_of_corrupt_store_is_not_rotated(paths):
    key = (paths.root / "store.key").read_text()
    modify_file(paths.store_file, CORRUPTIONS["middle page"])
    with pytest.raises(StoreCorruptError):
        key_rotation.rotate_key(paths, paths.root / "store.key")
    assert (paths.root / "store.key").read_text() == key
