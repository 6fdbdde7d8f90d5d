"""Migration of a user's data directory, store key and cached artifacts to the service."""

import filecmp
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from gateway.core.errors import AdminError
from gateway.core.paths import SERVICE_CACHE_DIRECTORY, SERVICE_DATA_DIRECTORY, SERVICE_KEY_FILE, DataPaths
from gateway.deploy import bundle
from gateway.store import backup_archive, database
from gateway.store.keys import generate_key, read_keys, write_keys


def is_nonempty_directory(directory: Path) -> bool:
    return directory.is_dir() and any(directory.iterdir())


@contextmanager
def lock_source_store(paths: DataPaths) -> Iterator[None]:
    """Hold the store's lock, so that it cannot change during the copy."""
    with ExitStack() as stack:
        try:
            if paths.store_file.with_suffix(".lock").exists():  # else this would create a root-owned file
                stack.enter_context(database.lock_database(paths.store_file))
        except database.StoreLockedError:
            raise AdminError(f"A hub is running from {paths.root}. Stop it, and install again.") from None
        yield


def install_key(key: Path, paths: DataPaths) -> None:
    """Copy or generate the service's key. A key outside the data directory is linked instead."""
    keys = read_keys(key, paths.store_file) if key.exists() or paths.store_file.exists() else [generate_key()]
    if os.path.lexists(SERVICE_KEY_FILE):  # an earlier store may still need it
        SERVICE_KEY_FILE.rename(SERVICE_KEY_FILE.with_name(f"{SERVICE_KEY_FILE.name}.{time.time():.0f}"))
    if is_external_key(key, paths):
        SERVICE_KEY_FILE.symlink_to(key.resolve())
    else:
        write_keys(SERVICE_KEY_FILE, keys)


def is_external_key(key: Path, paths: DataPaths) -> bool:
    return key.exists() and not key.resolve().is_relative_to(paths.root.resolve())


def copy_data_directory(user_paths: DataPaths, key: Path) -> None:
    """Copy the user's data directory to SERVICE_DATA_DIRECTORY atomically."""
    source, staging = user_paths.root.resolve(), SERVICE_DATA_DIRECTORY.with_suffix(".new")
    excluded = {key.resolve(), key.parent.resolve() / key.name, user_paths.cache.resolve()}

    def list_ignored(parent: str, names: list[str]) -> list[str]:
        children = (Path(parent, name) for name in names)
        return [path.name for path in children if path in excluded or path.is_socket() or path.is_fifo()]

    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(0o700)
    shutil.copytree(source, staging, symlinks=True, ignore=list_ignored, dirs_exist_ok=True)
    staging.chmod(0o700)
    if user_paths.store_file.exists():
        _verify_copy(user_paths, staging)
    for link in filter(Path.is_symlink, list(staging.rglob("*"))):
        target = (source / link.relative_to(staging)).resolve()
        link.unlink()
        is_internal = target.is_relative_to(source)
        link.symlink_to(SERVICE_DATA_DIRECTORY / target.relative_to(source) if is_internal else target)
    os.sync()
    staging.rename(SERVICE_DATA_DIRECTORY)


def _verify_copy(user_paths: DataPaths, staging: Path) -> None:
    """Check that the copied store opens with the service's key and that every page is intact."""
    source, store = user_paths.root.resolve(), user_paths.store_file.resolve()
    if not store.is_relative_to(source):
        return  # symlinked to another disk: the service uses the same file, which is not deleted
    copy = staging / store.relative_to(source)
    try:
        if not filecmp.cmp(store, copy, shallow=False):
            raise AdminError(f"{copy} differs from the original. Check that disk.")
        db, _ = database.open_verified_database(copy, SERVICE_KEY_FILE.resolve())
        with closing(db):
            database.require_intact(db, copy)
    except AdminError as error:
        shutil.rmtree(staging)
        cause = error.diagnosis if isinstance(error, database.StoreCorruptError) else str(error)
        raise AdminError(f"{cause} {user_paths.root} is unchanged. Run `hearth doctor` on it.") from None


def remove_stale_copies(user_paths: DataPaths, key: Path, backup_directory: str) -> None:
    """Delete the originals of the migrated store, key and backups."""
    source, store = user_paths.root.resolve(), user_paths.store_file.resolve()
    # An absolute backup.folder remains in use after the migration.
    in_use = Path(backup_directory).resolve() if Path(backup_directory).is_absolute() else None
    stale = [source / user_paths.store_file.name]
    if store.is_relative_to(source):
        stale += [Path(f"{store}{suffix}") for suffix in ("", "-wal", "-shm", ".new")]
    for parent, _, names in source.walk():
        # A restore leaves the previous store and its key in the default backup directory.
        is_default = parent.is_relative_to(source / backup_archive.DEFAULT_DIRECTORY)
        for path in (parent / name for name in names if is_default or name.endswith(backup_archive.SUFFIX)):
            copy = SERVICE_DATA_DIRECTORY / path.relative_to(source)
            if parent != in_use and copy.is_file() and filecmp.cmp(path, copy, shallow=False):
                stale.append(path)
    if key.exists() and not is_external_key(key, user_paths):
        stale += [key.resolve()]
    for path in stale:
        path.unlink(missing_ok=True)
    os.sync()


def list_missing_artifacts(user_paths: DataPaths) -> list[Path]:
    # Path.exists would raise if a dry run lacks permission.
    artifacts = bundle.list_artifacts(user_paths.cache)
    return [path for path in artifacts if not os.path.exists(SERVICE_CACHE_DIRECTORY / path)]  # noqa: PTH110


def copy_artifacts(user_paths: DataPaths, artifacts: list[Path]) -> None:
    for path in artifacts:
        source, target = user_paths.cache / path, SERVICE_CACHE_DIRECTORY / path
        if target.resolve() != SERVICE_CACHE_DIRECTORY.resolve() / path:
            raise AdminError(f"{target} resolves outside {SERVICE_CACHE_DIRECTORY}. Remove that symlink.")
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = target.with_name(f"{target.name}.{secrets.token_hex(4)}.new")
        try:
            if source.is_dir():
                shutil.copytree(source, staging, symlinks=True)
            else:
                shutil.copy2(source, staging)
            staging.rename(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            if staging.is_file():
                staging.unlink()
