"""Admin operations for backups."""

import asyncio
import shutil
import tempfile

from gateway.core.declarations import Json, declare_operation
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths, write_private_file
from gateway.core.terminal import format_record
from gateway.core.toml_editor import edit_toml
from gateway.store.backup_archive import read_digests, read_public_key, write_public_key
from gateway.store.backup_encryption import BackupPublicKey
from gateway.store.backup_scheduler import BackupScheduler
from gateway.store.database import Store, get_used_bytes

MIN_PASSPHRASE_CHARS = 12  # an attacker with a backup file can guess offline
MAX_PASSPHRASE_CHARS = 1000
MAX_DIRECTORY_CHARS = 1000


def format_status(status: Json) -> str:
    backups = status["backups"]
    store_mib, free_mib = status["store_bytes"] / 2**20, status["free_bytes"] >> 20
    fields = {
        "folder": status["folder"],
        "nightly": f"at {status['hour']}:00, kept {status['keep_days']} days",
        "latest": backups[0]["file"] if backups else None,
        "store": f"{store_mib:.1f} MiB, and {free_mib} MiB of disk free",
        "problem": status["problem"],
        "advice": " ".join(status["advice"]) or None,
    }
    return format_record(fields)


@declare_operation(
    "backup status",
    "show whether backups are being made",
    position=3,
    console=True,
    format_result=format_status,
)
async def get_backup_status(scheduler: BackupScheduler, store: Store, /) -> Json:
    paths, store_bytes = store.source.paths, await store.run_transaction(get_used_bytes)

    def build_status() -> Json:
        settings, digests, backups = scheduler.settings.backup, read_digests(paths), scheduler.list_backups()
        return {
            "passphrase_set": bool(read_public_key(paths)),
            "second_disk": scheduler.is_on_second_disk(),
            "advice": scheduler.list_advice(),
            "folder": str(scheduler.directory),
            "hour": settings.hour,
            "keep_days": settings.keep_days,
            "problem": scheduler.find_missing_backups() or scheduler.last_error,
            "store_bytes": store_bytes,
            "free_bytes": shutil.disk_usage(paths.root).free,
            "backups": [backup.to_json() | {"verified": backup.path.name in digests} for backup in backups],
        }

    return await asyncio.to_thread(build_status)


@declare_operation("backup now", "make a backup", position=2, console=True)
async def create_backup(scheduler: BackupScheduler, /) -> Json:
    path = await asyncio.to_thread(scheduler.create_backup)
    size_bytes = (await asyncio.to_thread(path.stat)).st_size
    return {"file": str(path), "bytes": size_bytes, "problem": scheduler.last_error}


@declare_operation("backup list", "list the backups", position=4)
async def list_backups(scheduler: BackupScheduler, store: Store, /) -> Json:
    return (await get_backup_status(scheduler, store))["backups"]


@declare_operation(console=True)
async def configure_backups(
    scheduler: BackupScheduler, store: Store, /, passphrase: str | None = None, directory: str | None = None
) -> Json:
    """Set `passphrase`, `directory` or both. Existing backups keep their original passphrase."""
    paths = store.source.paths
    if passphrase is not None and not MIN_PASSPHRASE_CHARS <= len(passphrase.strip()) <= MAX_PASSPHRASE_CHARS:
        raise AdminError(
            f"The passphrase must have {MIN_PASSPHRASE_CHARS} to {MAX_PASSPHRASE_CHARS} characters."
            " Use four or five unrelated words."
        )
    try:
        if directory is not None:
            await asyncio.to_thread(_set_backup_directory, paths, directory.strip())
        if passphrase is not None:
            public_key = await asyncio.to_thread(BackupPublicKey.from_secret, "passphrase", passphrase)
            await asyncio.to_thread(write_public_key, paths, public_key)
    except OSError as error:
        raise AdminError(f"{error.filename or paths.root}: {error.strerror}.") from None
    scheduler.reset_schedule()
    return await get_backup_status(scheduler, store)


def _set_backup_directory(paths: DataPaths, directory: str) -> None:
    if not 0 < len(directory) <= MAX_DIRECTORY_CHARS or not directory.isprintable():
        raise AdminError(f"backup.folder must have 1 to {MAX_DIRECTORY_CHARS} printable characters.")
    try:
        path = paths.resolve_path(directory)
        path.mkdir(mode=0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except (OSError, RuntimeError) as error:  # RuntimeError: `~user` names an unknown user
        cause = error.strerror if isinstance(error, OSError) else "there is no such user"
        raise AdminError(
            f"The hub cannot write to {directory}: {cause}. "
            "An installed hub needs a directory under /mnt, /media or /srv that the user hearth can write to."
        ) from None
    file = paths.settings_file.resolve()
    try:
        text = file.read_bytes().decode("utf-8-sig") if file.exists() else ""
        write_private_file(file, edit_toml(text, {"backup.folder": directory}).encode())
    except (ValueError, TypeError) as error:
        raise AdminError(f"Cannot update backup.folder: {file} is invalid: {error}.") from None
