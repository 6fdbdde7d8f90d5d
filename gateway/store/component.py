"""Starts the store's background tasks: backups, integrity checks and history pruning."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from gateway.core.clock import Clock
from gateway.core.errors import AdminError, HearthError
from gateway.core.injection import Lifespan
from gateway.store import disks
from gateway.store.backup_scheduler import BackupScheduler
from gateway.store.database import Store
from gateway.store.history_pruning import HistoryPruner

POLL_INTERVAL_SECONDS = 60  # an idle poll does no disk I/O
CLOCK_SAVE_INTERVAL_SECONDS = 3600  # the most that a power loss can set the trusted clock back

log = logging.getLogger(__name__)


async def setup(
    store: Store, scheduler: BackupScheduler, pruner: HistoryPruner, clock: Clock, lifespan: Lifespan
) -> None:
    await pruner.limit_store_size()
    lifespan.start_periodic_task("nightly backup", partial(_run_due_backup, scheduler), POLL_INTERVAL_SECONDS)
    lifespan.start_periodic_task("history pruning", pruner.prune_history, POLL_INTERVAL_SECONDS)
    lifespan.start_task(_maintain_store(store, clock))


async def _run_due_backup(scheduler: BackupScheduler) -> None:
    try:
        if path := await asyncio.to_thread(scheduler.run_if_due):
            log.info("backed up to %s. %s", path, scheduler.last_error or "")
    except (AdminError, HearthError, OSError) as error:
        scheduler.last_error = str(error)
        log.warning("nightly backup: %s", error)


async def _maintain_store(store: Store, clock: Clock) -> None:
    if not store.was_verified_at_open:
        with suppress(AdminError, HearthError):  # the store logs corruption, and /healthz reports it
            await asyncio.to_thread(store.verify_integrity)
    saved_at = clock.get_monotonic()
    while True:
        await asyncio.sleep(POLL_INTERVAL_SECONDS)
        await asyncio.to_thread(disks.allocate_reserve, store.source.paths.root)
        if clock.get_monotonic() - saved_at >= CLOCK_SAVE_INTERVAL_SECONDS:
            await asyncio.to_thread(store.clock.save_state)
            saved_at = clock.get_monotonic()
