"""Creates backups when they are due, and prunes expired ones."""

import math
import shutil
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import AdminError, HearthError
from gateway.core.settings import Settings, load_settings
from gateway.core.trusted_clock import DAY_SECONDS, TOLERANCE_SECONDS
from gateway.store import backup_archive as archive
from gateway.store.backup_archive import RESTORED_MARKER, BackupFile, build_backup_path, read_public_key
from gateway.store.backup_encryption import read_secret_kind
from gateway.store.database import Store
from gateway.store.disks import is_on_other_disk

BUSY_TIMEOUT_SECONDS = 30  # a manual backup waits this long for the one in progress
RETRY_INTERVAL_SECONDS = 3600
MIN_FREE_BYTES = 128 << 20  # the backup directory may share its disk with the store
EXTRA_BACKUP_COUNT = 5  # retained in addition to one per day
MISSING_DIRECTORY = "The backup directory {} is missing. Is its drive mounted?"
NO_PASSPHRASE_ADVICE = (
    "Only the store's key opens the backups, so they are lost with it. "
    "Set a passphrase: `hearth backup setup`."
)
NO_SECOND_DISK_ADVICE = (
    "The backups are on the same disk as the store. "
    "Choose a directory on a second disk: `hearth backup setup --folder DIRECTORY`."
)


class BackupScheduler:
    """All methods block. They reload hearth.toml, so that a new `backup.folder` needs no restart."""

    def __init__(self, store: Store, settings: Settings, clock: Clock = SYSTEM_CLOCK) -> None:
        self.last_error: str | None = None
        self.last_backup_at = 0.0  # as of the last directory scan
        self._store, self._paths, self._settings = store, store.source.paths, settings
        self._clock, self._lock = clock, threading.RLock()
        self._latest: tuple[Path, object] | None = None  # the last backup, and the data state that it holds
        self._completed_night: datetime | None = None  # the last night that needs no further backup
        self._retry_at = 0.0

    @property
    def settings(self) -> Settings:
        with suppress(AdminError):  # an invalid file must not prevent a backup
            self._settings = load_settings(self._paths.settings_file)
        return self._settings

    @property
    def directory(self) -> Path:
        return self._paths.resolve_path(self.settings.backup.folder)

    def list_backups(self) -> list[BackupFile]:
        return archive.list_backups(self._paths, self.directory)

    def is_on_second_disk(self) -> bool:
        return self.directory.is_dir() and is_on_other_disk(self.directory, self._store.source.store)

    def list_advice(self) -> list[str]:
        advice = [] if read_public_key(self._paths) else [NO_PASSPHRASE_ADVICE]
        return advice if self.is_on_second_disk() else [*advice, NO_SECOND_DISK_ADVICE]

    def find_missing_backups(self) -> str | None:
        """Return an error message if the backup directory is missing or has lost all of its backups."""
        directory = self.directory
        if not (directory.is_dir() or directory.is_relative_to(self._paths.root)):
            return MISSING_DIRECTORY.format(directory)
        if archive.read_digests(self._paths) and not self.list_backups():
            state = "holds no backup" if directory.is_dir() else "is missing"
            return f"The backup directory {directory} {state}. Run `hearth backup now`."
        return None

    def reset_schedule(self) -> None:
        """Call after the passphrase or the directory has changed."""
        self._completed_night, self._retry_at, self.last_error = None, 0, None

    def create_backup(self) -> Path:
        if not self._lock.acquire(timeout=BUSY_TIMEOUT_SECONDS):
            raise AdminError("Another backup is in progress.")
        try:
            return self._write_backup()
        except (AdminError, HearthError, OSError) as error:
            self.last_error = str(error)
            raise AdminError(self.last_error) from None
        finally:
            self._lock.release()

    def run_if_due(self) -> Path | None:
        """Call periodically. Does no disk I/O until `backup.hour` is reached or was missed."""
        now = datetime.fromtimestamp(self._store.clock.get_timestamp(), self._settings.zone)
        night = now.replace(hour=self._settings.backup.hour, minute=0, second=0, microsecond=0)
        night -= timedelta(days=night > now)
        if night == self._completed_night or self._clock.get_monotonic() < self._retry_at:
            return None
        self._retry_at = self._clock.get_monotonic() + RETRY_INTERVAL_SECONDS
        with self._lock:
            path = self.create_backup() if self._is_due(night) else None
            self._prune_backups()
        self._completed_night, self._retry_at = night, 0
        return path

    def _is_due(self, night: datetime) -> bool:
        backups, directory = self.list_backups(), self.directory
        nightly = [file for file in backups if file.path.parent == directory and not file.before_migration]
        if not (newest := archive.find_good_backup(self._paths, nightly[:1])):
            return True
        if read_public_key(self._paths) and read_secret_kind(newest.path) != "passphrase":
            return True
        if night.timestamp() <= newest.created_at <= self._store.clock.get_timestamp():
            return False
        if self._latest != (newest.path, self._get_data_state()):
            return True
        self._store.verify_integrity()  # an idle store can become corrupt too
        return False

    def _get_data_state(self) -> object:
        return self._store.change_count, self._store.source.compute_fingerprint()

    def _write_backup(self) -> Path:
        directory = self.directory
        if directory.is_relative_to(self._paths.root):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif not directory.is_dir():  # creating it could fill the disk under an empty mount point
            raise AdminError(MISSING_DIRECTORY.format(directory))
        required_bytes = self._store.file_bytes + MIN_FREE_BYTES
        if shutil.disk_usage(directory).free < required_bytes:
            self._store.verify_integrity()  # do not prune the backups of a corrupt store
            self._prune_backups()
        if shutil.disk_usage(directory).free < required_bytes:
            raise AdminError(f"A backup needs {required_bytes >> 20} MiB of free space in {directory}.")
        path = build_backup_path(self._paths, directory, self._store.clock.get_timestamp())
        data_state = self._get_data_state()
        unreadable = self._store.write_backup(read_public_key(self._paths), path)
        self._latest, self.last_error = (path, data_state), None
        if unreadable:
            self.last_error = f"No read permission for {unreadable[0]}. Files skipped: {len(unreadable)}."
        self._prune_backups()
        return path

    def _prune_backups(self) -> None:
        """Never deletes the newest good backup. Deletes nothing if there is none or the store is corrupt."""
        paths, backups = self._paths, self.list_backups()
        nightly = [backup for backup in backups if not backup.before_migration]
        self.last_backup_at = nightly[0].created_at if nightly else 0
        marker = paths.root / RESTORED_MARKER
        restored_at = marker.stat().st_mtime if marker.exists() else 0
        now = self._store.clock.get_trusted_time()
        expired = select_expired(backups, self.settings.backup.keep_days, now, restored_at)
        if self._store.corruption or not expired:
            return
        if not (newest_good := archive.find_good_backup(paths, nightly)):
            return
        for backup in expired:
            if backup != newest_good:
                backup.path.unlink(missing_ok=True)
        remaining = {backup.path.name for backup in self.list_backups()}
        digests = archive.read_digests(paths)
        if self.directory.is_dir() and digests.keys() - remaining:
            archive.write_digests(paths, {name: digests[name] for name in digests if name in remaining})


def select_expired(
    backups: Sequence[BackupFile], keep_days: int, now: float, restored_at: float
) -> list[BackupFile]:
    """`backups` is in creation order, newest first, and `now` is trusted time.

    The age limit bounds how long deleted data survives. Age counts from `restored_at` at the earliest,
    because the administrator may still need to restore a different backup.
    """
    expired, retained, created_at = list[BackupFile](), list[BackupFile](), math.inf
    for backup in backups:
        created_at = min(created_at, backup.created_at)  # creation order overrides a wrong timestamp
        is_expired = now - max(created_at, restored_at) > keep_days * DAY_SECONDS
        (expired if is_expired else retained).append(backup)
    # Counted separately, so that backups created during a clock jump evict no others.
    past_backups = [backup for backup in retained if backup.created_at <= now + TOLERANCE_SECONDS]
    future_backups = [backup for backup in retained if backup.created_at > now + TOLERANCE_SECONDS]
    max_count = keep_days + EXTRA_BACKUP_COUNT
    return expired + _select_surplus(past_backups, max_count) + _select_surplus(future_backups, max_count)


def _select_surplus(backups: Sequence[BackupFile], max_count: int) -> list[BackupFile]:
    """Never selects a day's first backup, so that manual backups do not evict the nightly ones."""
    days, evictable = set(), []
    for backup in reversed(backups):
        if not backup.before_migration:
            if (day := backup.created_at // DAY_SECONDS) in days:
                evictable.append(backup)
            days.add(day)
    return evictable[: max(len(backups) - max_count, 0)]
