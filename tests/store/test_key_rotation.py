import re
import shutil
import subprocess
import sys

import pytest

from gateway.core.errors import AdminError
from gateway.core.settings import Settings
from gateway.store import backup_archive, key_rotation
from gateway.store.backup_restore import verify_backup
from gateway.store.backup_scheduler import BackupScheduler
from tests.support import external_processes
from tests.support.data_directories import PASSPHRASE, capture_crash_states, dump_tables, open_store


@pytest.mark.integration
def test_rotation_invalidates_old_key_and_keeps_backups_readable(paths, tmp_path):
    before, key_file = dump_tables(paths), paths.root / "store.key"
    old_key = shutil.copy(key_file, tmp_path)
    with open_store(paths) as store:
        backup = BackupScheduler(store, Settings()).create_backup()
    key_rotation.rotate_key(paths, key_file)
    assert dump_tables(paths) == before and key_file.stat().st_mode & 0o777 == 0o600
    with pytest.raises(AdminError, match="wrong key"):
        dump_tables(paths, tmp_path / "store.key")
    assert (tmp_path / old_key).read_text() not in key_file.read_text()
    assert verify_backup(backup, lambda _: PASSPHRASE)


def assert_backups_open(paths, count):
    backups = backup_archive.list_backups(paths, backup_archive.get_backup_directory(paths))
    assert len(backups) == count
    assert all(
        verify_backup(backup.path, lambda _: (paths.root / "store.key").read_text()) for backup in backups
    )
    return backups


@pytest.mark.integration
def test_rotation_reencrypts_backups_that_use_store_key(format_1_paths, tmp_path):
    old_key, directory = (format_1_paths.root / "store.key").read_text(), tmp_path / "stick"
    format_1_paths.settings_file.write_text(f'[backup]\nfolder = "{directory}"\n')
    with pytest.raises(AdminError, match="Mount its drive"):
        key_rotation.rotate_key(format_1_paths, format_1_paths.root / "store.key")
    directory.mkdir()
    with open_store(format_1_paths) as store:  # also creates a pre-migration backup
        BackupScheduler(store, Settings()).create_backup()
    assert key_rotation.rotate_key(format_1_paths, format_1_paths.root / "store.key") == []
    for backup in assert_backups_open(format_1_paths, 2):
        assert backup_archive.find_good_backup(format_1_paths, [backup])
        with pytest.raises(AdminError, match="not the store key"):
            verify_backup(backup.path, lambda _: old_key)


@pytest.mark.integration
async def test_rotation_survives_power_loss_at_any_point(paths, tmp_path):
    (paths.root / backup_archive.PUBLIC_KEY_FILE).unlink()
    with open_store(paths) as store:  # as after a crash, the last commit is only in the WAL
        BackupScheduler(store, Settings()).create_backup()
        await store.fetch_rows("INSERT INTO phoned VALUES ('late')")
        crashed = type(paths)(shutil.copytree(paths.root, tmp_path / "crashed"), paths.cache)
    before = dump_tables(paths)
    with capture_crash_states(crashed.root, tmp_path / "cuts") as states:
        key_rotation.rotate_key(crashed, crashed.root / "store.key")
    keys = [len((state.root / "store.key").read_text().split()) for state in states]
    assert keys[0] == keys[-1] == 1 and keys.count(2) > 3
    for state in states:
        with open_store(state):
            pass
        assert dump_tables(state) == before and not (state.root / "hearth.db.new").exists()
        assert_backups_open(state, 1)
        key_rotation.rotate_key(state, state.root / "store.key")
        assert_backups_open(state, 1)
        assert dump_tables(state) == before and len((state.root / "store.key").read_text().split()) == 1


@pytest.mark.system
def test_each_rotation_step_is_synced_before_the_next(paths, tmp_path):
    external_processes.require_or_skip(shutil.which("strace"), "strace")
    tracing = ["strace", "-f", "--seccomp-bpf", "-y", "-o", tmp_path / "trace", "-e", "trace=fsync,/^rename"]
    command = [sys.executable, "-m", "gateway", "key", "rotate"]
    subprocess.run([*tracing, *command], env={"HEARTH_HOME": str(paths.root), "PATH": "/usr/bin"}, check=True)
    steps = re.findall(rf'(fsync|rename)[^\n]*?{paths.root}/?([^">]*)', (tmp_path / "trace").read_text())
    syscalls = ", ".join(f"{call} {name or 'home'}" for call, name in steps)
    key, store = (
        f"fsync {name}, (fsync home, )?rename {name}, fsync home"
        for name in ("store.key.new", "hearth.db.new")
    )
    assert re.search(f"{key}, .*{store}, {key}$", syscalls), syscalls


@pytest.mark.integration
def test_rotation_is_rejected_while_store_is_open(create_hub):
    hub = create_hub()
    with open_store(hub.paths):
        assert "Stop it first" in hub.run("key", "rotate", check=False).stderr


@pytest.mark.integration
def test_failed_copy_leaves_store_unchanged(paths, monkeypatch):
    before, connect = dump_tables(paths), key_rotation.connect

    def connect_with_page_limit(path, key):
        db = connect(path, key)
        db.execute("PRAGMA max_page_count = 5")
        return db

    monkeypatch.setattr(key_rotation, "connect", connect_with_page_limit)
    with pytest.raises(AdminError, match="full"):
        key_rotation.rotate_key(paths, paths.root / "store.key")
    assert dump_tables(paths) == before and not (paths.root / "hearth.db.new").exists()
