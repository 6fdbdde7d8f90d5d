"""The `hearth backup` and `hearth key` commands that prompt for a passphrase or need a stopped daemon."""

import getpass
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from gateway.core import settings
from gateway.core.declarations import AdminClient, Argument, CommandGroup, declare_command
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths, run_as_root
from gateway.core.service_user import reexec_in_installed_runtime
from gateway.core.terminal import print_result
from gateway.store import backup_restore, key_rotation
from gateway.store.database import StoreLockedError
from gateway.store.keys import read_keys
from gateway.store.operations import format_status

MAX_LINE_BYTES = 8000  # exceeds the maximum passphrase length
BACKUP_GROUP = CommandGroup("backup", "back the hub up, and restore it")
KEY_GROUP = CommandGroup("key", "change the store's key")

BackupDirectory = Annotated[str | None, Argument("best on another disk", "--folder")]
Replace = Annotated[bool, Argument("set aside the hub that is here")]


@declare_command("backup setup", "choose the passphrase and the folder", position=1)
def set_up_backups(
    paths: DataPaths, client: AdminClient, /, *, directory: BackupDirectory = None, as_json: bool = False
) -> None:
    """Prompt for a passphrase, unless one is set and `--folder` is given."""
    passphrase = None
    if not (directory and client.call_operation("get_backup_status")["passphrase_set"]):
        passphrase = _prompt_passphrase("A passphrase for backups: ")
        if sys.stdin.isatty() and _prompt_passphrase("Again: ") != passphrase:
            raise AdminError("The passphrases do not match. Nothing was changed.")
    directory = directory and str(Path(directory).absolute())
    if directory and paths.is_service and not Path(directory).exists():
        Path(directory).mkdir(mode=0o700)  # as root, because the service user may lack permission
        root_stat = paths.root.stat()
        with suppress(PermissionError):  # FAT has no file ownership
            os.chown(directory, root_stat.st_uid, root_stat.st_gid, follow_symlinks=False)
    status = client.call_operation("configure_backups", passphrase=passphrase, directory=directory)
    print_result(status, as_json, format_status)
    if passphrase:
        print("Store the passphrase away from this host. Nothing else decrypts new backups.", file=sys.stderr)


@declare_command("backup check", "verify a backup and its store", position=5, has_json=False)
def check_backup(paths: DataPaths, /, file: str) -> None:
    file_count = backup_restore.verify_backup(Path(file), partial(_read_secret, paths))
    print(f"The backup is intact, and holds {file_count} files.")


@declare_command("backup restore", "put a backup into this home", position=6, has_json=False)
def restore_backup(paths: DataPaths, /, file: str, *, replace: Replace = False) -> None:
    reexec_in_installed_runtime(paths)
    get_secret = partial(_read_secret, paths)
    with _require_stopped_daemon(paths):
        moved_to = backup_restore.restore_backup(paths, Path(file), get_secret, replace=replace)
    print(f"Restored into {paths.root}. Start the hub.")
    if moved_to:
        print(f"The replaced files are in {moved_to}. Delete them once you have checked the restore.")


@declare_command("key rotate", "encrypt the store again under a new key", has_json=False)
def rotate_store_key(paths: DataPaths, /) -> None:
    reexec_in_installed_runtime(paths)
    with _require_stopped_daemon(paths):
        unreadable = key_rotation.rotate_key(paths, key_file := _get_key_file(paths))
    print(f"The store has a new key, in {key_file}. Its backups can still be decrypted.")
    for path in unreadable:
        print(f"The exception is {path}, which is corrupt or was encrypted with an earlier key.")


@contextmanager
def _require_stopped_daemon(paths: DataPaths) -> Iterator[None]:
    try:
        yield
    except StoreLockedError:
        stop_command = "`sudo systemctl stop hearth`" if paths.is_service else "Ctrl-C where it runs"
        raise AdminError(f"The hub is running. Stop it first, with {stop_command}.") from None


def _get_key_file(paths: DataPaths) -> Path:
    return paths.get_key_path(settings.load_settings(paths.settings_file).store.key_file)


def _read_secret(paths: DataPaths, kind: str) -> str:
    if kind == "passphrase":
        return _prompt_passphrase("The backup's passphrase: ")
    with run_as_root():
        is_missing = not (key_file := _get_key_file(paths)).exists()
    if is_missing:
        raise AdminError(f"This backup has no passphrase. Put its store's key at {key_file}.")
    return " ".join(read_keys(key_file, paths.store_file))


def _prompt_passphrase(prompt: str) -> str:
    """Read from the terminal or stdin. An argument would be visible in `ps` and the shell history."""
    try:
        if sys.stdin.isatty():
            return getpass.getpass(prompt)
        return sys.stdin.buffer.readline(MAX_LINE_BYTES).decode("utf-8-sig")
    except EOFError, UnicodeDecodeError:
        raise AdminError("Give the passphrase as one line of UTF-8 text.") from None
