"""Health checks for store integrity and backups."""

import asyncio
import os

from gateway.core.check_result import CheckResult, describe_access_fix
from gateway.core.declarations import declare_check
from gateway.core.paths import DataPaths
from gateway.store.backup_archive import find_good_backup, read_digests
from gateway.store.backup_scheduler import BackupScheduler
from gateway.store.database import Store, StoreCorruptError


@declare_check("store", position=10, has_timeout=False)
async def check_store(store: Store, /) -> list[CheckResult]:
    try:
        await asyncio.to_thread(store.verify_integrity)
    except StoreCorruptError as error:
        return [CheckResult("store", "fail", error.diagnosis, error.remediation)]
    return [CheckResult("store", "ok", "Every page has been verified.")]


@declare_check("backup", position=130, has_timeout=False)
async def check_backups(scheduler: BackupScheduler, paths: DataPaths, /) -> list[CheckResult]:
    return await asyncio.to_thread(_inspect_backups, scheduler, paths)


def _inspect_backups(scheduler: BackupScheduler, paths: DataPaths) -> list[CheckResult]:
    directory, access_fix = scheduler.directory, describe_access_fix(paths)
    advice = [CheckResult("backup", "warn", text) for text in scheduler.list_advice()]
    if message := scheduler.find_missing_backups():
        remediation = "" if directory.is_relative_to(paths.root) else access_fix
        return [CheckResult("backup", "fail", message, remediation)]
    if not os.access(directory if os.access(directory, os.F_OK) else directory.parent, os.W_OK | os.X_OK):
        return [CheckResult("backup", "fail", f"The hub cannot write to {directory}.", access_fix)]
    for newest in scheduler.list_backups()[:1]:
        if newest.path.name in read_digests(paths) and not find_good_backup(paths, [newest]):
            message = f"The newest backup, {newest.path}, is corrupt."
            remediation = f"Check its disk, and run `{paths.sudo_prefix}hearth backup now`."
            return [CheckResult("backup", "fail", message, remediation)]
    if scheduler.last_error:
        return [CheckResult("backup", "warn", scheduler.last_error)]
    return [CheckResult("backup", "ok", f"Backups are written to {directory} each night."), *advice]
