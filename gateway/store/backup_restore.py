"""Verifies and restores backups, on the same host or another. Existing files are moved, not deleted."""

import os
import shutil
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, BinaryIO

import sqlcipher3

from gateway.core import settings
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.store import backup_archive as archive
from gateway.store import integrity
from gateway.store.backup_encryption import CHUNK_BYTES, SecretKind, open_decrypting_reader
from gateway.store.database import connect, lock_database
from gateway.store.key_rotation import copy_with_key
from gateway.store.keys import KEY_PATTERN, fsync_path, read_keys, write_keys

SecretProvider = Callable[[SecretKind], str]

_UNEXPECTED_CONTENT = "The backup has content that Hearth does not write, so it was not restored."


def verify_backup(file: Path, get_secret: SecretProvider) -> int:
    """Read the whole backup and verify its store. Return its file count."""
    file_count, key = 0, ""
    # The store is extracted still encrypted, and not to /tmp, which is often a tmpfs.
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR") or "/var/tmp") as directory:
        store = Path(directory, archive.STORE_MEMBER)
        with file.open("rb") as encrypted, _open_archive(encrypted, get_secret) as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    file_count += 1
                    if member.name == archive.KEY_MEMBER:
                        key = _read_key(content)
                    elif member.name == archive.STORE_MEMBER:
                        with store.open("wb") as target:
                            shutil.copyfileobj(content, target, CHUNK_BYTES)
        _verify_store(store, key)
    return file_count


def _read_key(content: IO[bytes]) -> str:
    return content.read(100).decode(errors="replace")


def _verify_store(path: Path, key: str) -> None:
    if not (KEY_PATTERN.fullmatch(key) and path.is_file()):
        raise AdminError(_UNEXPECTED_CONTENT)
    if not (cause := integrity.check_size(path.stat().st_size)):
        with closing(connect(path, key)) as db:
            try:
                cause = integrity.check_database(db)
            except sqlcipher3.OperationalError as error:
                raise AdminError(f"The store in that backup cannot be verified: {error}.") from None
    if cause:
        raise AdminError(f"The store in that backup is corrupt: {cause}. Try an older backup.")


def restore_backup(paths: DataPaths, file: Path, get_secret: SecretProvider, *, replace: bool) -> Path | None:
    """Return the directory that holds the replaced files, if any. The daemon must be stopped."""
    staging, marker = paths.root / archive.STAGING_DIRECTORY, paths.root / archive.RESTORING_MARKER
    preserved = [file.resolve(), paths.cache.resolve()]
    with file.open("rb") as encrypted, paths.run_as_owner(), lock_database(paths.store_file):
        if paths.store_file.exists() and not (replace or marker.exists()):
            raise AdminError(f"{paths.root} already has a store. Add --replace to move it to backups/.")
        shutil.rmtree(staging, ignore_errors=True)
        try:
            staged = _stage_backup(paths, staging, encrypted, get_secret)
            # While the marker exists, the daemon refuses to start on the incomplete data directory.
            marker.touch()
            fsync_path(paths.root)
            replaced_directory = _move_existing_files(paths, preserved, staged=staged)
            for path in sorted(staged.iterdir()):
                path.rename(paths.root / path.name)
            fsync_path(paths.root)
            marker.unlink()
            fsync_path(paths.root)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return replaced_directory


def _stage_backup(paths: DataPaths, staging: Path, encrypted: BinaryIO, get_secret: SecretProvider) -> Path:
    """Build the new data directory, re-encrypting the store with this host's (possibly read-only) key."""
    staged, backup_store = staging / archive.DATA_MEMBER, staging / archive.STORE_MEMBER
    staging.mkdir(mode=0o700)
    staged.mkdir(mode=0o700)
    with _open_archive(encrypted, get_secret) as tar:
        backup_key = _extract_members(staging, tar)
    if (staged / paths.settings_file.name).is_symlink():
        raise AdminError(_UNEXPECTED_CONTENT)
    _verify_store(backup_store, backup_key)
    for name in archive.LOCAL_STATE_FILES:
        (staged / name).unlink(missing_ok=True)
    key_file = paths.get_key_path(settings.load_settings(staged / paths.settings_file.name).store.key_file)
    if key_file.is_relative_to(paths.root):
        current_key_file, key_file = key_file, staged / key_file.relative_to(paths.root)
        with suppress(AdminError):  # a corrupt key may be the reason for the restore
            if current_key_file.exists():
                write_keys(key_file, read_keys(current_key_file, paths.store_file))
    key = read_keys(key_file, staged / paths.store_file.name)[0]
    with closing(connect(backup_store, backup_key)) as db:
        copy_with_key(key, db, staged / paths.store_file.name)
    (staged / archive.RESTORED_MARKER).touch()
    for parent, _, _ in os.walk(staged):
        fsync_path(Path(parent))
    return staged


def _extract_members(staging: Path, tar: tarfile.TarFile) -> str:
    """Return the backup's store key, which is never written to disk."""
    key, links = "", []
    for member in tar:
        content = tar.extractfile(member) if member.isfile() else None
        parts, path = PurePosixPath(member.name).parts, staging / member.name
        is_data_member = parts[:1] == (archive.DATA_MEMBER,) and len(parts) > 1 and ".." not in parts
        if content and member.name == archive.KEY_MEMBER:
            key = _read_key(content)
        elif content and (is_data_member or member.name == archive.STORE_MEMBER):
            with path.open("xb") as target:
                shutil.copyfileobj(content, target, CHUNK_BYTES)
            fsync_path(path)
            os.utime(path, (member.mtime, member.mtime))
            path.chmod(member.mode & 0o755 | 0o400)
        elif is_data_member and member.isdir():
            path.mkdir(mode=0o700)
        elif is_data_member and member.issym():
            links.append((path, member.linkname))
        else:
            raise AdminError(_UNEXPECTED_CONTENT)
    # Symlinks are created last, and only in real directories, so that nothing is written through one.
    if not all(path.parent.is_dir() for path, _ in links):
        raise AdminError(_UNEXPECTED_CONTENT)
    for path, link_target in links:
        path.symlink_to(link_target)
    return key


@contextmanager
def _open_archive(encrypted: BinaryIO, get_secret: SecretProvider) -> Iterator[tarfile.TarFile]:
    stream = open_decrypting_reader(encrypted, get_secret)
    try:
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            yield tar
    except tarfile.TarError:
        raise AdminError(_UNEXPECTED_CONTENT) from None
    while stream.read(CHUNK_BYTES):
        pass


def _move_existing_files(paths: DataPaths, preserved: list[Path], staged: Path) -> Path | None:
    lock_name = paths.store_file.with_suffix(".lock").name
    excluded = {*archive.UNMANAGED_FILES, *archive.LOCAL_STATE_FILES, lock_name}

    def is_movable(path: Path) -> bool:
        holds_preserved = any(other.is_relative_to(path.resolve()) for other in preserved)
        return path.name not in excluded and (os.path.lexists(staged / path.name) or not holds_preserved)

    existing = list(filter(is_movable, sorted(paths.root.iterdir())))
    if not existing:
        return None
    (backup_directory := paths.root / archive.DEFAULT_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
    target = Path(tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-"), dir=backup_directory))
    for path in existing:
        path.rename(target / path.name)
    for directory in (target, backup_directory, paths.root):
        fsync_path(directory)
    return target
