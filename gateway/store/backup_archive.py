"""Backup files: writes the data directory to an encrypted tar file, and lists and validates such files.

The hub cannot decrypt a passphrase-protected backup, so it validates one by the digest in INDEX_FILE.
"""

import hashlib
import os
import re
import shlex
import stat
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from threading import Event
from typing import BinaryIO

from pydantic import TypeAdapter, ValidationError

from gateway.core import settings, trusted_clock
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths, write_private_file
from gateway.store import backup_encryption, disks
from gateway.store.backup_encryption import CHUNK_BYTES, PUBLIC_KEY_BYTES, SALT_BYTES, BackupPublicKey
from gateway.store.keys import fsync_path

SUFFIX = ".hearth-backup"
DEFAULT_DIRECTORY = "backups"  # in the data directory
PUBLIC_KEY_FILE, INDEX_FILE, JOURNAL_FILE = "backup.seal", "backups.json", "deletions.journal"
# These record events after a backup, so they are neither backed up nor replaced by a restore.
LOCAL_STATE_FILES = (trusted_clock.FILE_NAME, INDEX_FILE, JOURNAL_FILE)
STAGING_DIRECTORY, RESTORING_MARKER = ".unpacking", ".moving-in"  # the two stages of a restore
RESTORED_MARKER = ".restored"  # its mtime is the time of the last restore
UNMANAGED_FILES = (DEFAULT_DIRECTORY, STAGING_DIRECTORY, RESTORING_MARKER, "lost+found")  # never moved
KEY_MEMBER, STORE_MEMBER, DATA_MEMBER = "store.key", "hearth.db", "home"
GENERATED_FILES = ("mqtt", disks.RESERVE_FILE, "timed", "tls/server.pem")
SYNC_INTERVAL_BYTES = 8 << 20  # one large fsync at the end would delay the store's commits
TIMESTAMP_FORMAT = "%Y%m%dT%H%M%SZ"

_FILE_NAME_PATTERN = re.compile(
    rf"hearth-(\w+)-(\d{{8}}T\d{{6}}Z)(?:-before-format-(\d+))?{re.escape(SUFFIX)}"
)
_DIGESTS = TypeAdapter(dict[str, str])


@dataclass(frozen=True, slots=True)
class BackupFile:
    path: Path
    created_at: float
    size_bytes: int
    before_migration: bool

    def to_json(self) -> dict[str, object]:
        return {"at": self.created_at, "bytes": self.size_bytes, "file": str(self.path)}


@dataclass(frozen=True)
class BackupSource:
    """The input files of a backup."""

    paths: DataPaths
    store: Path
    key_file: Path

    def iter_files(self) -> Iterator[Path]:
        """Yield the paths to back up besides the store and its key, each directory before its content."""
        root = self.paths.root
        excluded = {root / name for name in (*UNMANAGED_FILES, RESTORED_MARKER, *GENERATED_FILES)}
        excluded |= {self.paths.cache, self.key_file, self.store.with_suffix(".lock")}
        excluded |= {root / f"{name}{suffix}" for name in LOCAL_STATE_FILES for suffix in ("", ".new")}
        excluded |= {Path(f"{self.store}{suffix}") for suffix in ("", "-wal", "-shm", ".new")}

        def walk_directory(directory: Path) -> Iterator[Path]:
            for path in sorted(set(directory.iterdir()) - excluded):
                if SUFFIX not in path.name:
                    yield path
                    with suppress(FileNotFoundError, PermissionError):
                        if not path.is_symlink() and path.is_dir():
                            yield from walk_directory(path)

        return walk_directory(root)

    def compute_fingerprint(self) -> bytes:
        """Return a digest that changes when any file of `iter_files` changes."""
        digest = hashlib.sha256()
        for path in self.iter_files():
            with suppress(FileNotFoundError, PermissionError):
                file_stat = path.lstat()
                changed_at = 0 if stat.S_ISDIR(file_stat.st_mode) else file_stat.st_ctime_ns
                digest.update(repr((path, changed_at)).encode())
        return digest.digest()


def read_public_key(paths: DataPaths) -> BackupPublicKey | None:
    """Return None if no backup passphrase is set."""
    path = paths.root / PUBLIC_KEY_FILE
    if not path.exists():
        return None
    data = path.read_bytes()
    if len(data) != SALT_BYTES + PUBLIC_KEY_BYTES + 4 or data[-4:] != _compute_checksum(data[:-4]):
        raise AdminError(f"{path} is corrupt. Delete it, and run `hearth backup setup` again.")
    return BackupPublicKey("passphrase", data[:SALT_BYTES], data[SALT_BYTES:-4])


def write_public_key(paths: DataPaths, public_key: BackupPublicKey) -> None:
    """Appends a checksum, because one flipped bit would make all later backups undecryptable."""
    data = public_key.salt + public_key.key_bytes
    write_private_file(paths.root / PUBLIC_KEY_FILE, data + _compute_checksum(data))


def _compute_checksum(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:4]


def write_encrypted[T](
    target: Path, public_key: BackupPublicKey, write: Callable[[BinaryIO], T], stop_event: Event | None = None
) -> tuple[str, T]:
    """Create `target` atomically, once it reads back intact. Return its SHA-256 and the result of `write`."""
    temp_path, unsynced_bytes, digest = Path(f"{target}.part"), 0, hashlib.sha256()
    try:
        with os.fdopen(os.open(temp_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:

            def write_chunk(data: bytes) -> None:
                nonlocal unsynced_bytes
                if stop_event and stop_event.is_set():
                    raise OSError(0, "the hub is stopping")
                digest.update(data)
                unsynced_bytes += file.write(data)
                if unsynced_bytes > SYNC_INTERVAL_BYTES:
                    os.fdatasync(file)
                    unsynced_bytes = 0

            with backup_encryption.open_encrypting_writer(public_key, write_chunk) as stream:
                result = write(stream)
        fsync_path(temp_path)
        with temp_path.open("rb") as written:
            drop_page_cache(written)
            if hashlib.file_digest(written, "sha256").digest() != digest.digest():
                raise OSError(0, "the file does not read back as it was written")
        temp_path.replace(target)
        fsync_path(target.parent)
    except OSError as error:
        cause = f"{error.filename or target.parent}: {error.strerror or 'a file shrank as it was read'}"
        raise AdminError(f"The backup failed: {cause}.") from None
    finally:
        with suppress(OSError):
            temp_path.unlink()
    return digest.hexdigest(), result


def drop_page_cache(file: BinaryIO) -> None:
    """Make the next read of `file` come from the disk."""
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_tar(source: BackupSource, store_file: BinaryIO, key: str, stream: BinaryIO) -> list[Path]:
    """Return the files skipped for lack of read permission. `store_file` must not change during the call."""

    def add_file(file: BinaryIO, name: str) -> None:
        file_stat, member = os.fstat(file.fileno()), tarfile.TarInfo(name)
        member.size, member.mode = file_stat.st_size, file_stat.st_mode & 0o777
        member.mtime = int(file_stat.st_mtime)
        tar.addfile(member, file)

    unreadable = []
    with tarfile.open(fileobj=stream, mode="w|", bufsize=CHUNK_BYTES) as tar:
        member = tarfile.TarInfo(KEY_MEMBER)
        member.size, member.mode = len(key), 0o600
        tar.addfile(member, BytesIO(key.encode()))
        store_file.seek(0)
        add_file(store_file, STORE_MEMBER)
        for path in source.iter_files():
            name = f"{DATA_MEMBER}/{path.relative_to(source.paths.root)}"
            try:
                if path.is_symlink() and path != source.paths.settings_file:
                    tar.add(path, name)
                elif path.is_file():
                    with path.open("rb") as file:
                        add_file(file, name)
                elif path.is_dir():
                    os.scandir(path).close()
                    tar.add(path, name, recursive=False)
            except FileNotFoundError:
                pass  # deleted since the scan
            except PermissionError:
                unreadable.append(path)
    return unreadable


def build_backup_path(paths: DataPaths, directory: Path, timestamp: float, before_format: int = 0) -> Path:
    time_text = time.strftime(TIMESTAMP_FORMAT, time.gmtime(timestamp))
    migration_suffix = f"-before-format-{before_format}" if before_format else ""
    return directory / f"hearth-{_get_hub_id(paths)}-{time_text}{migration_suffix}{SUFFIX}"


def scan_directory(paths: DataPaths, directory: Path) -> list[BackupFile]:
    """List this hub's backups in `directory`, newest first. It may also hold those of other hubs."""
    backups, hub_ids = [], (_get_hub_id(paths), "new")
    for path in directory.glob(f"hearth-*{SUFFIX}"):
        match = _FILE_NAME_PATTERN.fullmatch(path.name)
        if match and (match[1] in hub_ids or directory == paths.root / DEFAULT_DIRECTORY):
            with suppress(ValueError, FileNotFoundError):
                created_at = datetime.strptime(match[2], TIMESTAMP_FORMAT).replace(tzinfo=UTC).timestamp()
                backups.append(BackupFile(path, created_at, path.stat().st_size, bool(match[3])))
    return sorted(backups, key=lambda backup: backup.created_at, reverse=True)


def delete_partial_files(paths: DataPaths, directory: Path) -> None:
    """Delete files left by an interrupted backup. Call only while no backup is being written."""
    for path in directory.glob(f"hearth-{_get_hub_id(paths)}-*{SUFFIX}.part"):
        path.unlink()


def _get_hub_id(paths: DataPaths) -> str:
    """Derived from the CA certificate, which is unique to a hub and survives a restore."""
    return hashlib.sha256(paths.ca_file.read_bytes()).hexdigest()[:6] if paths.ca_file.exists() else "new"


def read_digests(paths: DataPaths) -> dict[str, str]:
    """SHA-256 by file name, oldest first. With no readable index, every backup counts as unverified."""
    with suppress(FileNotFoundError, ValidationError):
        return _DIGESTS.validate_json((paths.root / INDEX_FILE).read_bytes())
    return {}


def write_digests(paths: DataPaths, digests: dict[str, str]) -> None:
    write_private_file(paths.root / INDEX_FILE, _DIGESTS.dump_json(digests))


def record_backup(paths: DataPaths, path: Path, digest: str) -> None:
    other_digests = {name: value for name, value in read_digests(paths).items() if name != path.name}
    write_digests(paths, other_digests | {path.name: digest})


def get_backup_directory(paths: DataPaths) -> Path:
    """Falls back to the default directory if hearth.toml is invalid."""
    with suppress(AdminError):
        return paths.resolve_path(settings.load_settings(paths.settings_file).backup.folder)
    return paths.root / DEFAULT_DIRECTORY


def list_backups(paths: DataPaths, directory: Path) -> list[BackupFile]:
    """List `directory` and the default directory, newest first. Index order overrides timestamps."""
    ranks = {name: rank for rank, name in enumerate(read_digests(paths))}
    directories = {directory, paths.root / DEFAULT_DIRECTORY}
    backups = [backup for candidate in directories for backup in scan_directory(paths, candidate)]
    return sorted(backups, key=lambda file: (ranks.get(file.path.name, -1), file.created_at), reverse=True)


def find_good_backup(paths: DataPaths, backups: Iterable[BackupFile]) -> BackupFile | None:
    """Return the first of `backups` whose digest matches the index. Reads each candidate in full."""
    digests = read_digests(paths)
    for backup in backups:
        if backup.path.name in digests:
            with suppress(OSError), backup.path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == digests[backup.path.name]:
                    return backup
    return None


def describe_restore(paths: DataPaths) -> str:
    """Return the remediation for a corrupt or missing store."""
    backups = list_backups(paths, directory := get_backup_directory(paths))
    digests, command = read_digests(paths), f"{paths.sudo_prefix}hearth backup restore --replace"
    unverified = next((backup for backup in backups if backup.path.name not in digests), None)
    if backup := find_good_backup(paths, backups):
        description = "the newest good backup"
    elif backup := unverified:
        description = "the newest backup (the restore verifies it first; if that fails, try an older one)"
    else:
        return (
            f"There is no good backup in {directory}. If you have one elsewhere, stop the hub and run "
            f"`{command} FILE`. For an empty store, move {paths.root} away."
        )
    return f"Stop the hub, and restore {description}: `{command} {shlex.quote(str(backup.path))}`"
