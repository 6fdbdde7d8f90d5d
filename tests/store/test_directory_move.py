"""The data directory move of `hearth install`, with a temporary target."""

import pytest

from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.deploy.install import migration
from gateway.store import journal
from gateway.store.backup_restore import restore_backup
from gateway.store.backup_scheduler import BackupScheduler
from tests.support.data_directories import PASSPHRASE, dump_tables, open_store

pytestmark = pytest.mark.integration


@pytest.fixture
def service_paths(paths, tmp_path, monkeypatch):
    monkeypatch.setattr(migration, "SERVICE_DATA_DIRECTORY", tmp_path / "service")
    monkeypatch.setattr(migration, "SERVICE_KEY_FILE", tmp_path / "etc/store.key")
    monkeypatch.setattr(migration.os, "sync", lambda: None)
    return DataPaths(migration.SERVICE_DATA_DIRECTORY, paths.cache)


def move_data_directory(paths, backup_directory="backups"):
    migration.install_key(key := paths.root / "store.key", paths)
    migration.copy_data_directory(paths, key)
    migration.remove_stale_copies(paths, key, backup_directory)


@pytest.mark.parametrize("is_backup_directory_in_use", [False, True])
def test_move_leaves_no_store_or_key_in_source_directory(paths, service_paths, is_backup_directory_in_use):
    with open_store(paths) as store:
        backup = BackupScheduler(store, Settings()).create_backup()
    restore_backup(
        paths, backup, lambda _: PASSPHRASE, replace=True
    )  # leaves a replaced store and key in backups/
    (paths.root / journal.FILE_NAME).write_text("entries")
    expected = dump_tables(paths)
    move_data_directory(paths, str(backup.parent) if is_backup_directory_in_use else "backups")
    assert dump_tables(service_paths, migration.SERVICE_KEY_FILE) == expected
    assert (service_paths.root / journal.FILE_NAME).read_text() == "entries"
    assert (service_paths.root / "backups" / backup.name).exists()
    assert not [*paths.root.rglob("hearth.db*"), *paths.root.rglob("store.key")]
    assert backup.exists() == is_backup_directory_in_use


def test_move_deletes_nothing_if_copy_is_corrupt(paths, service_paths):
    with paths.store_file.open("r+b") as file:
        file.seek(50_000)
        file.write(bytes(512))
    with pytest.raises(AdminError, match="is corrupt"):
        move_data_directory(paths)
    assert (
        paths.store_file.exists() and (paths.root / "store.key").exists() and not service_paths.root.exists()
    )
