"""glibc malloc tuning: retains the memory that one turn needs, and releases the rest after a load spike."""

import asyncio
import ctypes
import gc
import math
import resource
import time
from pathlib import Path

from gateway.core.deadline_executor import DeadlineExecutor

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
TRIM_THRESHOLD_BYTES = 48 << 20  # above one turn's peak, so that light use never triggers a trim
POLL_INTERVAL_SECONDS = 0.25  # concurrent turns refill freed pages within a second
RETRIM_DELAY_SECONDS = 10  # a trim during active turns leaves the baseline too high, so it is repeated

_libc = ctypes.CDLL(None)


def configure_malloc() -> None:
    _libc.mallopt(M_ARENA_MAX, 1)  # else each thread keeps its own high-water mark of freed memory
    # Each inference step frees and reallocates tens of MiB. The page faults would cost 15% of a turn.
    _libc.mallopt(M_TRIM_THRESHOLD, 32 << 20)
    _libc.mallopt(M_MMAP_THRESHOLD, 16 << 20)


def freeze_heap() -> None:
    """Call once the models are loaded."""
    gc.collect()
    gc.freeze()  # a full collection of the libraries' objects would stall a turn
    _libc.malloc_trim(0)


async def trim_heap_periodically(model_executor: DeadlineExecutor) -> None:
    """free() releases only the top of the heap, and tensor allocations fragment the rest."""
    baseline, retrim_at = _get_resident_bytes(), math.inf
    while True:
        await asyncio.sleep(POLL_INTERVAL_SECONDS)
        baseline = min(baseline, resident := _get_resident_bytes())
        limit = baseline + TRIM_THRESHOLD_BYTES
        if time.monotonic() > retrim_at:
            baseline, retrim_at = await model_executor.run(_trim_heap), math.inf
        elif resident > limit and await model_executor.run(_get_resident_bytes) > limit:
            baseline = await model_executor.run(_trim_heap)
            retrim_at = time.monotonic() + RETRIM_DELAY_SECONDS


def _trim_heap() -> int:
    """Returns the new baseline. It runs between inference jobs, so that their memory is excluded."""
    _libc.malloc_trim(0)
    return _get_resident_bytes()


def _get_resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
