"""Health checks of the host: its clock, its disks, and the document directories."""

import asyncio
import ctypes
import os
import shutil
from datetime import datetime
from pathlib import Path

from gateway.core.check_result import CheckResult, describe_access_fix
from gateway.core.clock import Clock
from gateway.core.declarations import declare_check
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.core.settings.maintenance import RetentionSettings
from gateway.core.settings.memory import MemorySettings
from gateway.store.database import Store, get_used_bytes

CLOCK_TOLERANCE_SECONDS = 86_400  # allows for small corrections, and for a file's mtime in another time zone
DISK_WARNING_BYTES, DISK_FAILURE_BYTES = 1 << 30, 100 << 20  # too little for a model; for a day's data
STORE_WARNING_RATIO = 0.9
TIME_ERROR = 5  # adjtimex(2): the clock is not synchronized
TIMEX_BYTES = 512  # larger than struct timex on every architecture
ENABLE_NTP = (
    "Run `sudo timedatectl set-ntp true`. With no internet, set NTP= in timesyncd.conf to the router."
)


@declare_check("clock", position=100)
async def check_clock(store: Store, settings: Settings, clock: Clock, /) -> list[CheckResult]:
    rows = await store.fetch_rows("SELECT at FROM audit ORDER BY id DESC LIMIT 1")
    installed_at = (await asyncio.to_thread(Path(__file__).stat)).st_mtime
    latest = max([installed_at, *(row["at"] for row in rows)])
    message = f"The system time is {clock.get_datetime(settings.zone):%Y-%m-%d %H:%M %Z}"
    if clock.get_time() < latest - CLOCK_TOLERANCE_SECONDS:
        message += f", but the hub has data from {datetime.fromtimestamp(latest):%Y-%m-%d}."
        return [CheckResult("clock", "fail", f"{message} Alarms and certificates depend on it.", ENABLE_NTP)]
    if (offset := store.clock.get_offset_seconds()) > CLOCK_TOLERANCE_SECONDS:
        message += (
            f": {offset / 86_400:.0f} days later than the hub has counted. "
            "Retention ignores the jump until it has persisted for up to a week."
        )
        return [CheckResult("clock", "warn", message, f"If the hub was not off for that long: {ENABLE_NTP}")]
    return [CheckResult("clock", "ok", f"{message}."), *check_time_sync()]


def check_time_sync() -> list[CheckResult]:
    """Returns nothing inside the service's sandbox, which denies adjtimex(2)."""
    if ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(TIMEX_BYTES)) != TIME_ERROR:
        return []
    return [CheckResult("clock", "warn", "It is not synchronized with a time server.", ENABLE_NTP)]


def check_free_space(directory: Path) -> CheckResult:
    existing_path = next(path for path in (directory, *directory.parents) if path.exists())
    free_bytes = shutil.disk_usage(existing_path).free
    if os.statvfs(existing_path).f_flag & os.ST_RDONLY:
        remediation = "The disk may be failing. See `sudo dmesg`, and restore a backup to a new one."
        return CheckResult("disk", "fail", f"{directory} is on a read-only file system.", remediation)
    message = f"{free_bytes >> 20:,} MiB are free for {directory}."
    if free_bytes >= DISK_WARNING_BYTES:
        return CheckResult("disk", "ok", message)
    remediation = "Free some space, move backup.folder to another disk, or lower retention.history_mib."
    return CheckResult("disk", "fail" if free_bytes < DISK_FAILURE_BYTES else "warn", message, remediation)


@declare_check("disk", position=110)
async def check_disk(paths: DataPaths, store: Store, retention: RetentionSettings, /) -> list[CheckResult]:
    results = [await asyncio.to_thread(check_free_space, path) for path in (paths.root, paths.cache)]
    store_bytes = await store.run_transaction(get_used_bytes)
    if store_bytes > STORE_WARNING_RATIO * (retention.store_mib << 20):
        message = f"The store uses {store_bytes >> 20} MiB of its limit of {retention.store_mib} MiB."
        results.append(CheckResult("disk", "warn", message, "Raise retention.store_mib, or delete pictures."))
    return results


@declare_check("knowledge", position=140)
async def check_document_directories(paths: DataPaths, memory: MemorySettings, /) -> list[CheckResult]:
    return [
        CheckResult("knowledge", "ok", f"{path} is readable.")
        if await asyncio.to_thread(os.access, f"{path}/.", os.R_OK | os.X_OK)
        else CheckResult("knowledge", "fail", f"{path} is missing or unreadable.", describe_access_fix(paths))
        for path in map(paths.resolve_path, memory.folders)
    ]
