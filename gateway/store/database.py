"""The SQLCipher database. One process holds its lock, and one thread runs its transactions."""

import asyncio
import fcntl
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import sqlcipher3
import sqlite_vec

from gateway.core import trusted_clock
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.core.paths import SERVICE_DATA_DIRECTORY, DataPaths
from gateway.store import backup_archive as archive
from gateway.store import disks, integrity
from gateway.store.backup_encryption import BackupPublicKey
from gateway.store.keys import fsync_path, read_keys
from gateway.store.schema import MIGRATIONS

Row = Any  # a sqlcipher3.Row, indexed by column name or position

# Limits of the page cache. It starts small, because write-only history would fill any size.
MIN_CACHE_KIB, MAX_CACHE_KIB = 4096, 16_384
WAL_SIZE_LIMIT_BYTES = 8 << 20  # the WAL is truncated to this size after a large import
BATCH_ROWS = 200  # per transaction of a long job, to limit the latency added to a concurrent turn
MAX_VERIFIED_AT_OPEN_BYTES = 32 << 20  # the daemon verifies a larger store in the background instead

log = logging.getLogger(__name__)


class Connection(Protocol):
    def execute(self, sql: str, values: Sequence[Any] = (), /) -> Any: ...
    def executemany(self, sql: str, values: Iterable[Sequence[Any]], /) -> Any: ...


class StoreLockedError(AdminError):
    """Another process, usually the daemon, has the store open."""


class StoreCorruptError(AdminError):
    """The message gives the cause and the backup to restore. The constructor blocks."""

    def __init__(self, path: Path, cause: str) -> None:
        self.diagnosis = f"The store {path} is corrupt: {cause}."
        self.remediation = archive.describe_restore(_get_paths(path))
        super().__init__(f"{self.diagnosis} {self.remediation}")


class Store:
    def __init__(self, path: Path, key_file: Path, clock: Clock = SYSTEM_CLOCK) -> None:
        self.source = archive.BackupSource(_get_paths(path), path, key_file)
        self.corruption: str | None = None  # the cause, once detected; the store is then read-only
        with ExitStack() as stack:
            stack.enter_context(lock_database(path))
            disks.release_reserve_if_full(path.parent)
            # Closing deletes the WAL and its index, and the next start needs that space again.
            stack.callback(disks.allocate_reserve, path.parent, 0)
            if (path.parent / archive.RESTORING_MARKER).exists():
                raise AdminError("A restore was interrupted. Run `hearth backup restore` again.")
            modified_at = path.stat().st_mtime if path.exists() else None
            self.clock = trusted_clock.TrustedClock(path.parent / trusted_clock.FILE_NAME, modified_at, clock)
            if modified_at is None:
                _create_store(path, key_file)
            # Backups read through this descriptor, because closing a second one would release SQLite's locks.
            self._file = stack.enter_context(path.open("rb", buffering=0))
            self._db, self._key = open_verified_database(path, key_file)
            stack.callback(self._db.close)
            Path(f"{path.resolve()}.new").unlink(missing_ok=True)  # left by an interrupted key rotation
            self._configure_and_migrate()
            self.clock.save_state()
            stack.callback(self.clock.save_state)
            disks.allocate_reserve(path.parent)
            self._exit_stack = stack.pop_all()
        self._executor = ThreadPoolExecutor(1, "store")
        self._snapshot_lock, self._closing = threading.Lock(), threading.Event()

    def run_transaction[T](self, transaction: Callable[[Connection], T]) -> asyncio.Future[T]:
        """Run `transaction` atomically and in submission order, even if the caller is cancelled."""
        future = self._executor.submit(self._execute_transaction, transaction)
        return asyncio.shield(asyncio.wrap_future(future))

    async def fetch_rows(self, sql: str, *values: Any) -> list[Row]:
        return await self.run_transaction(lambda db: list(db.execute(sql, values)))

    async def fetch_value(self, sql: str, *values: Any) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        return next((row[0] for row in await self.fetch_rows(sql, *values)), None)

    @property
    def change_count(self) -> int:
        """The number of rows written since the store was opened."""
        return int(self._db.total_changes)

    @property
    def file_bytes(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def verify_integrity(self) -> None:
        """Read every page from the disk, and raise StoreCorruptError on corruption. Blocks the caller."""
        with self._open_verified_snapshot(needs_checkpoint=False):
            pass

    def write_backup(self, public_key: BackupPublicKey | None, target: Path) -> list[Path]:
        """Blocks only the caller: concurrent writes accumulate in the WAL. Returns the unreadable files.

        If `public_key` is None, the backup is encrypted with the store's key.
        """
        with self._open_verified_snapshot(needs_checkpoint=True):
            return self._write_archive(public_key, target, self._closing)

    def close(self) -> None:
        self._closing.set()
        with self._snapshot_lock:
            self._executor.shutdown()
            self._exit_stack.close()

    def _execute_transaction[T](self, transaction: Callable[[Connection], T]) -> T:
        try:
            with self._db:
                return transaction(self._db)
        except sqlcipher3.DatabaseError as error:
            is_operational = isinstance(error, sqlcipher3.OperationalError)
            if integrity.is_corruption_error(error):
                self._mark_corrupt(integrity.UNREADABLE_PAGES)
            elif not is_operational:
                raise
            if self.corruption:
                message = "The store is corrupt. `hearth doctor` names the backup to restore."
            else:
                hint = " Free disk space, or raise retention.store_mib." if "is full" in str(error) else ""
                message = f"The store failed: {error}.{hint}"
            raise HearthError(ErrorCode.STORE_FAILED, message) from None

    def _mark_corrupt(self, cause: str) -> None:
        """Reject further writes, which the restore would lose. Call on the store's thread."""
        if not self.corruption:
            self.corruption = cause
            log.error("The store is corrupt: %s. `hearth doctor` names the backup to restore.", cause)
            with suppress(sqlcipher3.DatabaseError):
                self._db.execute("PRAGMA query_only = ON")

    @contextmanager
    def _open_verified_snapshot(self, *, needs_checkpoint: bool) -> Iterator[None]:
        """The main database file does not change within this context."""
        with self._snapshot_lock, ExitStack() as stack:
            if self._closing.is_set():
                raise AdminError("The hub is stopping.")
            # A deletion during the snapshot cannot truncate the WAL, so do it afterwards.
            stack.callback(self._executor.submit, self._execute_transaction, truncate_wal)
            try:
                if not (cause := self.corruption or self._check_file()):
                    pin = partial(self._pin_snapshot, needs_checkpoint=needs_checkpoint)
                    reader, is_checkpointed = self._executor.submit(self._execute_transaction, pin).result()
                    stack.callback(reader.close)
                    archive.drop_page_cache(self._file)
                    cause = integrity.check_database(reader, is_checkpointed=is_checkpointed)
            except sqlcipher3.OperationalError as error:
                raise AdminError(f"{self.source.store} cannot be read: {error}. Check its disk.") from None
            except HearthError:
                if not (cause := self.corruption):
                    raise
            if cause:
                self._executor.submit(self._mark_corrupt, cause).result()
                raise StoreCorruptError(self.source.store, cause)
            yield

    def _check_file(self) -> str | None:
        file_stat, path = os.fstat(self._file.fileno()), self.source.store
        if not (path.exists() and os.path.samestat(file_stat, path.stat())):
            return "it was deleted or replaced while the hub was running"
        return integrity.check_size(file_stat.st_size)

    def _pin_snapshot(self, db: Connection, needs_checkpoint: bool) -> tuple[Any, bool]:
        """SQLite does not write the main file while a reader that started on an empty WAL is open."""
        if needs_checkpoint:
            truncate_wal(db)
        is_checkpointed = needs_checkpoint or _try_checkpoint(db)
        with ExitStack() as stack:
            reader = stack.enter_context(closing(connect(self.source.store, self._key)))
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM sqlite_schema").fetchall()
            stack.pop_all()
        return reader, is_checkpointed

    def _configure_and_migrate(self) -> None:
        db, path = self._db, self.source.store
        version = read_schema_version(db, path)
        is_outdated = 0 < version < len(MIGRATIONS)
        self.was_verified_at_open = is_outdated or self.file_bytes <= MAX_VERIFIED_AT_OPEN_BYTES
        try:
            if self.was_verified_at_open:
                require_intact(db, path)
            db.row_factory = sqlcipher3.Row
            db.enable_load_extension(True)
            sqlite_vec.load(db)
            db.enable_load_extension(False)
            db.executescript(f"""
                PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
                PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON;
                PRAGMA journal_size_limit = {WAL_SIZE_LIMIT_BYTES};
            """)
            resize_page_cache(db)
            if is_outdated:
                self._back_up_before_migration(version + 1)
            for target_version, migration in enumerate(MIGRATIONS[version:], version + 1):
                db.executescript(f"BEGIN; {migration}\n; PRAGMA user_version = {target_version}; COMMIT;")
        except sqlcipher3.DatabaseError as error:
            if integrity.is_corruption_error(error):
                raise StoreCorruptError(path, integrity.UNREADABLE_PAGES) from None
            raise AdminError(f"{path} cannot be migrated: {error}. No data was lost.") from None

    def _back_up_before_migration(self, version: int) -> None:
        """Uses the default directory, because `backup.folder` may be unmounted at start-up."""
        paths = self.source.paths
        (directory := paths.root / archive.DEFAULT_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
        backups = archive.scan_directory(paths, directory)
        earlier = [backup.path for backup in backups if f"-format-{version}." in backup.path.name]
        truncate_wal(self._db)
        target = archive.build_backup_path(paths, directory, self.clock.get_timestamp(), version)
        self._write_archive(archive.read_public_key(paths), target)
        for path in set(earlier[:-1]) - {target}:  # a migration that always fails must not fill the disk
            path.unlink()

    def _write_archive(
        self, public_key: BackupPublicKey | None, target: Path, stop: threading.Event | None = None
    ) -> list[Path]:
        archive.delete_partial_files(self.source.paths, target.parent)
        public_key = public_key or BackupPublicKey.from_secret("store key", self._key)
        write_tar = partial(archive.write_tar, self.source, self._file, self._key)
        digest, unreadable = archive.write_encrypted(target, public_key, write_tar, stop)
        archive.record_backup(self.source.paths, target, digest)
        return unreadable


def _get_paths(path: Path) -> DataPaths:
    return replace(DataPaths.for_user(), root=path.parent)


def _create_store(path: Path, key_file: Path) -> None:
    """Create atomically, so that an empty file always means corruption. Never replaces a lost store."""
    paths = _get_paths(path)
    evidence_names = (trusted_clock.FILE_NAME, archive.PUBLIC_KEY_FILE, f"{path.name}-wal")
    has_files = any((paths.root / name).exists() for name in evidence_names)
    if has_files or archive.list_backups(paths, paths.root / archive.DEFAULT_DIRECTORY):
        raise StoreCorruptError(path, "the file is missing, though this data directory has had one")
    key, temp_path = read_keys(key_file, path)[0], Path(f"{path.resolve()}.new")
    temp_path.unlink(missing_ok=True)
    try:
        with closing(connect(temp_path, key)) as db:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA user_version = 0")
    except sqlcipher3.OperationalError as error:
        raise AdminError(f"{path} cannot be created: {error}.") from None
    fsync_path(temp_path)
    fsync_path(temp_path.replace(path.resolve()).parent)


def get_used_bytes(db: Connection) -> int:
    pragmas = ("page_count", "freelist_count", "page_size")
    page_count, free_count, page_bytes = (int(db.execute(f"PRAGMA {name}").fetchone()[0]) for name in pragmas)
    return (page_count - free_count) * page_bytes


def resize_page_cache(db: Connection, index_bytes: int = 0) -> None:
    """Size the page cache to hold `index_bytes` of an index that every turn reads."""
    db.execute(f"PRAGMA cache_size = -{min(MIN_CACHE_KIB + index_bytes // 1024, MAX_CACHE_KIB)}")


@contextmanager
def lock_database(path: Path) -> Iterator[None]:
    """Take an exclusive lock on the store at `path`, or raise StoreLockedError."""
    if path.parent == SERVICE_DATA_DIRECTORY and os.geteuid() == 0:  # tools would run as root, unsandboxed
        raise AdminError(f"{path.parent} is the service's. Start it with `sudo systemctl start hearth`.")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.fdopen(os.open(path.with_suffix(".lock"), os.O_CREAT | os.O_RDWR, 0o600), "rb") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreLockedError(f"Another Hearth is using {path.parent}. Stop it first.") from None
        yield


def connect(path: Path, key: str) -> Any:
    if not path.exists():
        path.touch(0o600)  # SQLite creates its journal with the same mode
    # No busy timeout: the only conflict is a backup's reader blocking a checkpoint.
    db = sqlcipher3.connect(path, timeout=0, check_same_thread=False)
    db.execute(f"PRAGMA key = \"x'{key}'\"")
    db.execute("PRAGMA cipher_log_level = NONE")
    return db


def open_verified_database(path: Path, key_file: Path) -> tuple[Any, str]:
    """Like `decrypt_database`, after the checks that must precede a connection. The store must be closed."""
    read_keys(key_file, path)  # report a missing key first, because a restore may need it
    if cause := integrity.check_files(path):
        raise StoreCorruptError(path, cause)
    return decrypt_database(path, key_file)


def decrypt_database(path: Path, key_file: Path) -> tuple[Any, str]:
    """Return the connection, and the key from `key_file` that decrypts the database."""
    for key in read_keys(key_file, path):
        db = connect(path, key)
        try:
            db.execute("PRAGMA user_version").fetchall()
        except sqlcipher3.DatabaseError as error:
            db.close()
            if isinstance(error, sqlcipher3.OperationalError):
                raise AdminError(f"{path} cannot be opened: {error}. Is its disk full?") from None
            if error.sqlite_errorname != "SQLITE_NOTADB":
                raise StoreCorruptError(path, integrity.UNREADABLE_PAGES) from None
        else:
            return db, key
    for key in read_keys(key_file, path):
        with closing(connect(path, key)) as db:
            if cause := integrity.check_header_page(db, path):
                raise StoreCorruptError(path, cause)
    raise AdminError(
        f"{key_file} is the wrong key for {path}: put the right key there. If it is the right key, the store "
        f"is corrupt. {archive.describe_restore(_get_paths(path))}"
    )


def require_intact(db: Connection, path: Path) -> None:
    """Read every page. `db` must be newly opened, and the only connection."""
    if cause := integrity.check_database(db, is_checkpointed=_try_checkpoint(db)):
        raise StoreCorruptError(path, cause)


def _try_checkpoint(db: Connection) -> bool:
    """Return False if the disk is full or a page is unreadable."""
    with suppress(sqlcipher3.DatabaseError, HearthError):
        truncate_wal(db)
        return True
    return False


def read_schema_version(db: Connection, name: object) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise AdminError(f"{name} was written by a newer Hearth (format {version}). Upgrade Hearth.")
    return version


def truncate_wal(db: Connection) -> None:
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise HearthError(ErrorCode.STORE_FAILED, "Another program is reading the store.")
