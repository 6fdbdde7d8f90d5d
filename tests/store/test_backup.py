"""Backup creation, retention and restore, without a daemon."""

import asyncio
import io
import os
import tarfile
import threading
import tracemalloc
import unicodedata
from datetime import datetime

import pytest

from gateway.admin.dispatcher import OperationDispatcher
from gateway.app.bootstrap import open_container
from gateway.core import settings, trusted_clock
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.core.trusted_clock import DAY_SECONDS
from gateway.store import backup_archive, backup_encryption, backup_scheduler, disks, journal
from gateway.store.backup_restore import restore_backup, verify_backup
from gateway.store.backup_scheduler import BackupScheduler
from tests.support.data_directories import PASSPHRASE, capture_crash_states, dump_tables, open_store
from tests.support.manual_clock import ManualClock

pytestmark = pytest.mark.integration


def get_passphrase(kind):
    return PASSPHRASE


def create_backup(paths):
    with open_store(paths) as store:
        return BackupScheduler(store, Settings()).create_backup()


@pytest.fixture
def other_paths(paths, tmp_path):
    return DataPaths(tmp_path / "other", paths.cache)


def test_backup_is_encrypted_and_restores_all_files(paths, other_paths):
    (skill := paths.root / "skills/饺子 night/run.sh").parent.mkdir(parents=True)
    skill.write_text("echo marmalade")
    skill.chmod(0o700)
    (paths.root / "skills/shared").symlink_to("/srv/skills")
    os.mkfifo(paths.root / "pipe")
    backup, key = create_backup(paths), (paths.root / "store.key").read_bytes().strip()
    assert not any(word in backup.read_bytes() for word in (b"marmalade", b"run.sh", key))
    assert not any(
        PASSPHRASE.encode() in path.read_bytes() for path in paths.root.rglob("*") if path.is_file()
    )
    # The passphrase as another keyboard would encode it.
    restore_backup(
        other_paths, backup, lambda _: unicodedata.normalize("NFD", PASSPHRASE) + " \r\n", replace=False
    )
    copy = other_paths.root / skill.relative_to(paths.root)
    assert copy.read_text() == "echo marmalade" and os.access(copy, os.X_OK)
    assert str((other_paths.root / "skills/shared").readlink()) == "/srv/skills"
    assert dump_tables(other_paths) == dump_tables(paths)
    assert verify_backup(create_backup(other_paths), get_passphrase)  # the public key was restored too


async def test_backup_is_a_snapshot_and_does_not_block_writes(paths, other_paths, monkeypatch):
    started, resume, write_tar = threading.Event(), threading.Event(), backup_archive.write_tar

    def write_tar_when_resumed(*arguments):
        started.set()
        resume.wait(60)
        return write_tar(*arguments)

    monkeypatch.setattr(backup_archive, "write_tar", write_tar_when_resumed)
    before = dump_tables(paths)
    with open_store(paths) as store:
        backup_task = asyncio.create_task(asyncio.to_thread(BackupScheduler(store, Settings()).create_backup))
        await asyncio.to_thread(started.wait, 60)
        await store.fetch_rows("INSERT INTO pictures VALUES ('big', '', 0, '', '', zeroblob(6000000))")
        await store.fetch_rows("DELETE FROM turns")
        await store.fetch_rows("PRAGMA wal_checkpoint(TRUNCATE)")  # as a deletion does
        resume.set()
        backup = await backup_task
        assert await store.fetch_rows("SELECT * FROM turns") == []
        assert (paths.root / "hearth.db-wal").stat().st_size == 0
    restore_backup(other_paths, backup, get_passphrase, replace=False)
    assert dump_tables(other_paths) == before


async def test_large_store_is_streamed_in_bounded_memory(paths, other_paths):
    with open_store(paths) as store:
        await store.fetch_rows("INSERT INTO pictures VALUES ('big', '', 0, '', '', zeroblob(24000000))")
    tracemalloc.start()
    restore_backup(other_paths, create_backup(paths), get_passphrase, replace=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6_000_000 and other_paths.store_file.stat().st_size > 24_000_000


@pytest.mark.parametrize(
    ("corrupt", "passphrase", "expected_error"),
    [
        (lambda data: data, "another passphrase", "not the passphrase"),
        (lambda data: data[:-1], PASSPHRASE, "corrupt or truncated"),
        (lambda data: data + b"x", PASSPHRASE, "corrupt or truncated"),
        (
            lambda data: data[:9000] + bytes([data[9000] ^ 1]) + data[9001:],
            PASSPHRASE,
            "corrupt or truncated",
        ),
        (lambda data: data.replace(b"backup 1", b"backup 2", 1), PASSPHRASE, "newer Hearth"),
        (lambda data: b"holiday photo", PASSPHRASE, "not a Hearth backup"),
    ],
)
def test_unreadable_backup_is_reported_and_changes_nothing(paths, corrupt, passphrase, expected_error):
    backup = create_backup(paths)
    backup.write_bytes(corrupt(backup.read_bytes()))
    before = {path: path.is_file() and path.read_bytes() for path in paths.root.rglob("*")}
    with pytest.raises(AdminError, match=expected_error):
        restore_backup(paths, backup, lambda _: passphrase, replace=True)
    assert {path: path.is_file() and path.read_bytes() for path in paths.root.rglob("*")} == before


@pytest.mark.parametrize("names", [["home/../../out"], ["OUT"], ["home/link>", "home/link/out>"]])
def test_restore_rejects_members_outside_data_directory(paths, other_paths, tmp_path, names):
    with (
        (path := tmp_path / "odd").open("wb") as file,
        backup_encryption.open_encrypting_writer(backup_archive.read_public_key(paths), file.write) as stream,
        tarfile.open(fileobj=stream, mode="w|") as tar,
    ):
        for name in names:
            member = tarfile.TarInfo(name.rstrip(">").replace("OUT", str(tmp_path / "out")))
            member.type, member.linkname = tarfile.SYMTYPE if ">" in name else tarfile.REGTYPE, str(tmp_path)
            tar.addfile(member, io.BytesIO())
    with pytest.raises(AdminError, match="does not write"):
        restore_backup(other_paths, path, get_passphrase, replace=False)
    assert not list(tmp_path.rglob("out"))


async def test_restore_requires_replace_flag_and_survives_power_loss(paths, tmp_path):
    backup, backed_up = create_backup(paths), dump_tables(paths)
    with open_store(paths) as store:
        await store.fetch_rows("INSERT INTO phoned VALUES ('later')")
    later = dump_tables(paths)
    with pytest.raises(AdminError, match="--replace"):
        restore_backup(paths, backup, get_passphrase, replace=False)
    with capture_crash_states(paths.root, tmp_path / "cuts") as states:
        replaced_directory = restore_backup(paths, backup, get_passphrase, replace=True)
    assert (
        dump_tables(paths) == backed_up and dump_tables(DataPaths(replaced_directory, paths.cache)) == later
    )
    interrupted = [state for state in states if (state.root / backup_archive.RESTORING_MARKER).exists()]
    assert interrupted and all(
        dump_tables(item) in (later, backed_up) for item in states if item not in interrupted
    )
    for state in interrupted:
        with pytest.raises(AdminError, match="restore was interrupted"):
            open_store(state)
        restore_backup(state, backup, get_passphrase, replace=False)
        assert dump_tables(state) == backed_up


def test_restore_succeeds_with_corrupt_key_and_store(paths):
    backup, before = create_backup(paths), dump_tables(paths)
    for name in ("store.key", "hearth.db"):
        (paths.root / name).write_text("noise")
    restore_backup(paths, backup, get_passphrase, replace=True)
    assert dump_tables(paths) == before


def test_restore_keeps_read_only_credential_key(paths, other_paths, tmp_path, monkeypatch):
    backup, credential = create_backup(paths), tmp_path / "credentials/store.key"
    credential.parent.mkdir()
    credential.write_text("ab" * 32)
    credential.chmod(0o400)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(credential.parent))
    restore_backup(other_paths, backup, get_passphrase, replace=False)
    assert credential.read_text() == "ab" * 32 and not (other_paths.root / "store.key").exists()
    assert dump_tables(other_paths, credential) == dump_tables(paths)


@pytest.fixture
def clock(paths):
    """It starts at noon, which is also the store's last known time."""
    clock = ManualClock(datetime(2030, 3, 1, 12).timestamp())
    (paths.root / trusted_clock.FILE_NAME).unlink()
    os.utime(paths.store_file, (clock.wall_time,) * 2)
    return clock


async def test_nightly_backup_runs_only_after_changes_and_prunes_old_backups(paths, tmp_path, clock):
    (directory := tmp_path / "stick").mkdir()
    (foreign_backup := directory / f"hearth-abcdef-20200101T000000Z{backup_archive.SUFFIX}").touch()
    paths.settings_file.write_text(f'[backup]\nfolder = "{directory}"\nkeep_days = 3\n')
    with open_store(paths, clock) as store:
        scheduler = BackupScheduler(store, settings.load_settings(paths.settings_file), clock)
        assert scheduler.run_if_due() and not scheduler.run_if_due()  # catches up on the missed night
        assert not BackupScheduler(store, Settings(), clock).run_if_due()  # not repeated after a restart
        for day in range(5):
            await store.fetch_rows("INSERT INTO phoned VALUES (?)", day)
            clock.advance_time(14 * 3600)
            assert not scheduler.run_if_due()
            clock.advance_time(2 * 3600)
            assert scheduler.run_if_due()
            clock.advance_time(8 * 3600)
        assert len(scheduler.list_backups()) == 4
        for _ in range(5):
            clock.advance_time(DAY_SECONDS)
            assert not scheduler.run_if_due()
        assert len(scheduler.list_backups()) == 1 and foreign_backup.exists()
        (paths.root / "mcp.json").write_text("{}")
        clock.advance_time(DAY_SECONDS)
        assert scheduler.run_if_due()


async def make_nightly_backups(store, clock, count):
    scheduler = BackupScheduler(store, Settings(), clock)
    for _ in range(count):
        clock.advance_time(DAY_SECONDS)
        await store.fetch_rows("INSERT INTO phoned VALUES (hex(randomblob(8)))")
        assert scheduler.run_if_due()
    return {item.path for item in scheduler.list_backups()}


@pytest.mark.parametrize("jump", [400 * DAY_SECONDS, -400 * DAY_SECONDS])
async def test_restart_during_clock_jump_deletes_no_backup(paths, clock, jump):
    with open_store(paths, clock) as store:
        before = await make_nightly_backups(store, clock, 4)
    clock.wall_time += jump
    for _ in range(15):
        with open_store(paths, clock) as store:
            clock.advance_time(2)
            newest = BackupScheduler(store, Settings(), clock).create_backup()
    clock.wall_time -= jump
    with open_store(paths, clock) as store:
        assert await make_nightly_backups(store, clock, 1) > before | {newest}
        remaining = await make_nightly_backups(store, clock, 9)
        assert not remaining & (before | {newest})  # all expire as usual


async def test_manual_backups_do_not_evict_nightly_backups(paths, clock):
    with open_store(paths, clock) as store:
        before = await make_nightly_backups(store, clock, 6)
        clock.advance_time(DAY_SECONDS)
        for _ in range(10):
            clock.advance_time(2)
            (manual := BackupScheduler(store, Settings(), clock)).create_backup()
    assert len(manual.list_backups()) == 12 and all(path.exists() for path in before)


async def test_unverified_or_corrupt_backup_does_not_evict_good_backup(paths, clock):
    with open_store(paths, clock) as store:
        good, corrupted = sorted(await make_nightly_backups(store, clock, 2))
        corrupted.write_bytes(corrupted.read_bytes()[:-1])
        clock.advance_time(30 * DAY_SECONDS)
        backup_archive.build_backup_path(paths, good.parent, store.clock.get_timestamp()).write_bytes(
            b"unverified"
        )
        BackupScheduler(store, Settings(), clock)._prune_backups()
    assert good.exists()


def test_new_passphrase_makes_backup_due(paths, clock):
    (paths.root / backup_archive.PUBLIC_KEY_FILE).unlink()
    with open_store(paths, clock) as store:
        scheduler = BackupScheduler(store, Settings(), clock)
        assert backup_encryption.read_secret_kind(scheduler.run_if_due()) == "store key"
        backup_archive.write_public_key(
            paths, backup_encryption.BackupPublicKey.from_secret("passphrase", PASSPHRASE)
        )
        scheduler.reset_schedule()
        clock.advance_time(2)
        assert backup_encryption.read_secret_kind(scheduler.run_if_due()) == "passphrase"


def test_deletion_journal_is_neither_backed_up_nor_replaced(paths, other_paths):
    (path := paths.root / journal.FILE_NAME).write_text("earlier")
    backup = create_backup(paths)
    path.write_text("later")
    for target in (paths, other_paths):
        restore_backup(target, backup, get_passphrase, replace=True)
    assert path.read_text() == "later" and not (other_paths.root / path.name).exists()


@pytest.mark.parametrize(("device", "expected"), [("8:1", False), ("253:0", False), ("8:17", True)])
def test_partition_or_volume_of_same_disk_is_not_a_second_disk(tmp_path, device, expected):
    for number, name in {"8:1": "sda/sda1", "8:2": "sda/sda2", "8:17": "sdb/sdb1"}.items():
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "partition").touch()
        (tmp_path / number).symlink_to(name)
    (tmp_path / "253:0/slaves").mkdir(parents=True)
    (tmp_path / "253:0/slaves/sda1").symlink_to(tmp_path / "sda/sda1")
    assert disks._find_disks(tmp_path / device).isdisjoint(disks._find_disks(tmp_path / "8:2")) == expected


def test_restore_restarts_retention_period_of_backups(paths, clock):
    with open_store(paths, clock) as store:
        first = BackupScheduler(store, Settings(), clock).create_backup()
        clock.advance_time(DAY_SECONDS)
        second = BackupScheduler(store, Settings(), clock).create_backup()
        clock.advance_time(30 * DAY_SECONDS)
    restore_backup(paths, first, get_passphrase, replace=True)
    os.utime(paths.root / backup_archive.RESTORED_MARKER, (clock.wall_time,) * 2)
    with open_store(paths, clock) as store:
        assert (
            BackupScheduler(store, Settings(), clock).create_backup() and first.exists() and second.exists()
        )
        clock.advance_time(8 * DAY_SECONDS)
        assert (
            BackupScheduler(store, Settings(), clock).create_backup()
            and not first.exists()
            and not second.exists()
        )


def test_unmounted_drive_is_reported_and_retried(paths, tmp_path, clock):
    paths.settings_file.write_text(f'[backup]\nfolder = "{tmp_path}/stick"\n')
    with open_store(paths, clock) as store:
        scheduler = BackupScheduler(store, settings.load_settings(paths.settings_file), clock)
        with pytest.raises(AdminError, match="Is its drive mounted"):
            scheduler.run_if_due()
        (tmp_path / "stick").mkdir()
        assert not scheduler.run_if_due() and scheduler.last_error
        clock.advance_time(3601)
        assert scheduler.run_if_due() and not scheduler.last_error


def test_backup_fails_without_enough_free_space(paths, monkeypatch):
    monkeypatch.setattr(backup_scheduler, "MIN_FREE_BYTES", 1 << 60)
    with pytest.raises(AdminError, match="MiB of free space"):
        create_backup(paths)
    assert not list((paths.root / "backups").iterdir())


async def test_configure_backups_validates_arguments_and_preserves_comments(format_1_paths, tmp_path):
    format_1_paths.settings_file.write_text('# ours\nlanguage = "en"\n')
    directory = str(tmp_path / 'a "b" \\ [c]')
    async with open_container(format_1_paths, Settings()) as container:
        dispatcher = await container.resolve_instance(OperationDispatcher)
        for arguments, expected_error in (
            ({"passphrase": "short" + " " * 20}, "12 to 1000 characters"),
            ({"directory": str(tmp_path / "no/such")}, "cannot write"),
            ({"directory": "a\nb"}, "printable"),
        ):
            with pytest.raises(AdminError, match=expected_error):
                await dispatcher.call_operation("configure_backups", arguments)
        status = await dispatcher.call_operation("configure_backups", {"directory": directory})
    assert status["folder"] == settings.load_settings(format_1_paths.settings_file).backup.folder == directory
    assert "# ours" in format_1_paths.settings_file.read_text()
