"""Store key rotation. At every step, the key file holds a key that decrypts the store."""

import os
import shutil
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import sqlcipher3

from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.store import backup_archive, backup_encryption, database, integrity
from gateway.store.backup_archive import read_public_key, write_encrypted
from gateway.store.backup_encryption import BackupPublicKey, BackupUnreadableError, read_secret_kind
from gateway.store.database import connect
from gateway.store.keys import fsync_path, generate_key, read_keys, write_keys


def rotate_key(paths: DataPaths, key_file: Path) -> list[Path]:
    """Return the backups that could not be re-encrypted with the new key. The daemon must be stopped."""
    if not paths.store_file.exists():
        raise AdminError(f"There is no store in {paths.root} yet.")
    if key_file.exists() and key_file.stat().st_uid != os.geteuid():
        raise AdminError(f"{key_file} belongs to another user. Run this as that user.")
    with paths.run_as_owner(), database.lock_database(paths.store_file):
        store = paths.store_file.resolve()  # it may be a symlink to another disk
        new_key, temp_path = generate_key(), Path(f"{store}.new")
        directory = backup_archive.get_backup_directory(paths)
        if not (directory.is_dir() or directory.is_relative_to(paths.root) or read_public_key(paths)):
            raise AdminError(
                f"The backup directory {directory} is missing, and its backups need the current key. "
                "Mount its drive, or change backup.folder."
            )
        db, _ = database.open_verified_database(paths.store_file, key_file)
        # After an interrupted rotation, backups may use any of these.
        old_keys = read_keys(key_file, paths.store_file)
        try:
            with closing(db):
                database.require_intact(db, paths.store_file)
                database.truncate_wal(db)  # pages under the old key must not be replayed onto the new file
                write_keys(key_file, [*old_keys, new_key])
                copy_with_key(new_key, db, temp_path)
            fsync_path(store.parent)  # persist the deletion of the WAL
            temp_path.replace(store)
            fsync_path(store.parent)
        finally:
            temp_path.unlink(missing_ok=True)
        unreadable = [
            backup.path
            for backup in backup_archive.list_backups(paths, directory)
            if read_secret_kind(backup.path) == "store key"
            and not _reencrypt_backup(paths, backup.path, old_keys, new_key)
        ]
        write_keys(key_file, [new_key])
    return unreadable


def _reencrypt_backup(paths: DataPaths, path: Path, old_keys: list[str], key: str) -> bool:
    """Return False, and leave the file unchanged, if it is corrupt or none of `old_keys` decrypts it."""
    try:
        with path.open("rb") as file:
            content = backup_encryption.open_decrypting_reader(file, lambda _: " ".join(old_keys))
            public_key = BackupPublicKey.from_secret("store key", key)
            digest, _ = write_encrypted(path, public_key, partial(shutil.copyfileobj, content))
    except BackupUnreadableError:
        return False
    if path.name in (digests := backup_archive.read_digests(paths)):
        backup_archive.write_digests(paths, digests | {path.name: digest})
    return True


def copy_with_key(key: str, db: Any, target: Path) -> None:
    """Copy `db` page by page to `target`, encrypted with `key`, and verify the copy."""
    database.read_schema_version(db, "The store")
    target.unlink(missing_ok=True)
    try:
        with closing(connect(target, key)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")  # an incomplete copy is discarded anyway
            db.backup(copy)
        with closing(connect(target, key)) as copy:
            if integrity.check_database(copy):
                raise AdminError(f"{target} does not read back as it was written. Check the disk.")
    except sqlcipher3.Error as error:
        raise AdminError(f"The store could not be copied: {error}. It is unchanged.") from None
    fsync_path(target)
