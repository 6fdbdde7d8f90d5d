"""Creates the container, for the daemon or for a command that runs without it."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import cast

from gateway.admin.dispatcher import OperationDispatcher
from gateway.app.container import Container
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.injection import DaemonState, Lifespan
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.store import journal
from gateway.store.database import Store, StoreLockedError

STORE_LOCK_TIMEOUT_SECONDS = 3  # a CLI command may hold the store briefly
STORE_LOCK_POLL_SECONDS = 0.1


@asynccontextmanager
async def create_container(
    paths: DataPaths, settings: Settings, overrides: Mapping[type, object] | None = None
) -> AsyncIterator[Container]:
    """A container without the store. `overrides` are used in place of the instances that it would build."""
    async with Lifespan() as lifespan:
        instances: dict[type, object] = {
            DataPaths: paths,
            Lifespan: lifespan,
            Clock: SYSTEM_CLOCK,
            DaemonState: DaemonState(is_daemon=False),
            **settings.index_sections(),
            **(overrides or {}),
        }
        container = Container(instances)
        state = await container.resolve_instance(DaemonState)
        instances[OperationDispatcher] = OperationDispatcher(container.resolve_parameter, state)
        yield container


@asynccontextmanager
async def open_container(
    paths: DataPaths,
    settings: Settings,
    overrides: Mapping[type, object] | None = None,
    lock_timeout_seconds: float = STORE_LOCK_TIMEOUT_SECONDS,
) -> AsyncIterator[Container]:
    """A container with the store open. Raises StoreLockedError if another process holds it."""
    overrides = {Clock: SYSTEM_CLOCK, **(overrides or {})}
    store = await _open_store(paths, settings, cast(Clock, overrides[Clock]), lock_timeout_seconds)
    try:
        if entries := await store.run_transaction(partial(journal.read_pending, store)):
            from gateway.memory.deleter import MemoryDeleter  # slow to import

            # In a separate container, so that no cache holds a deleted row.
            async with create_container(paths, settings, {Store: store}) as container:
                await (await container.resolve_instance(MemoryDeleter)).replay_journal(entries)
        async with create_container(paths, settings, {Store: store, **overrides}) as container:
            yield container
    finally:
        store.close()


async def _open_store(paths: DataPaths, settings: Settings, clock: Clock, timeout_seconds: float) -> Store:
    loop = asyncio.get_running_loop()
    key_path = paths.get_key_path(settings.store.key_file)
    deadline = loop.time() + timeout_seconds
    while True:
        try:
            return await asyncio.to_thread(Store, paths.store_file, key_path, clock)
        except StoreLockedError:
            if loop.time() >= deadline:
                raise
            await asyncio.sleep(STORE_LOCK_POLL_SECONDS)
