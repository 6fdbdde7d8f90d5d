"""Reserves space for start-up on a full disk, and detects whether two paths share a physical disk."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

RESERVE_FILE = "reserve"
RESERVE_BYTES = 1 << 20  # start-up writes the WAL index, a certificate and broker credentials
SYSFS_DEVICES = Path("/sys/dev/block")


def release_reserve_if_full(directory: Path) -> None:
    if shutil.disk_usage(directory).free < RESERVE_BYTES:
        (directory / RESERVE_FILE).unlink(missing_ok=True)


def allocate_reserve(directory: Path, min_free_bytes: int = 4 * RESERVE_BYTES) -> None:
    """Grow RESERVE_FILE toward RESERVE_BYTES, leaving `min_free_bytes` free. A no-op once it is complete."""
    with suppress(OSError):  # another process may take the space first
        path = directory / RESERVE_FILE
        size = path.stat().st_size if path.exists() else 0
        target_size = min(RESERVE_BYTES, size + shutil.disk_usage(directory).free - min_free_bytes)
        if target_size > size:
            with path.open("ab") as file:
                os.posix_fallocate(file.fileno(), 0, target_size)


def is_on_other_disk(path: Path, reference: Path) -> bool:
    """Partitions and logical volumes are resolved to their underlying disks."""
    first, second = (file.stat().st_dev for file in (path, reference))
    names = (f"{os.major(device)}:{os.minor(device)}" for device in (first, second))
    first_disks, second_disks = (_find_disks(SYSFS_DEVICES / name) for name in names)
    return first_disks.isdisjoint(second_disks)


def _find_disks(device: Path) -> set[Path]:
    device = device.resolve()
    if (device / "partition").exists():
        device = device.parent
    return {disk for member in device.glob("slaves/*") for disk in _find_disks(member)} or {device}
