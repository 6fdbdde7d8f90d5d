"""Types with which a constructor, `setup()`, operation or check names its dependencies.

The container in `gateway.app` supplies each parameter by its annotation:

    T                 the one instance of T, built on first use by `T.create_instance(...)` or `T(...)`
    T | None          that instance if it exists already, else None; likewise any parameter with a default
    Lazy[T]           an async function that returns it, for a costly or circular dependency
    Annotated[Sequence[T], Discovered("name")]
                      an instance of each subclass of T in the modules called `name`, by `position`
    Annotated[T, Discovered("name")]
                      the instance of the only such subclass, for a protocol that a higher layer implements
"""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from gateway.core.errors import HearthError

type Lazy[T] = Callable[[], Awaitable[T]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Discovered:
    module_name: str


@dataclass
class DaemonState:
    is_daemon: bool  # false for a CLI command that opened the store itself
    is_ready: bool = False  # every component's `setup()` has run


class ListeningSockets(dict[str, socket.socket]):
    """The daemon's bound sockets, by the settings key of their port, such as "server.port"."""


class Lifespan(AsyncExitStack[bool | None]):
    """Owns background tasks and cleanup callbacks. It is unwound in reverse order at shutdown."""

    def start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(coroutine)

        async def stop() -> None:
            task.cancel()
            await asyncio.wait([task])

        def log_failure(_: object) -> None:
            if not task.cancelled() and task.exception():
                log.error("background task %s failed", coroutine, exc_info=task.exception())

        task.add_done_callback(log_failure)
        self.push_async_callback(stop)

    def start_periodic_task(
        self, name: str, function: Callable[[], Awaitable[object]], interval_seconds: float
    ) -> None:
        """Calls `function` now and after each interval. A `HearthError`, such as a full disk, is logged."""

        async def run() -> None:
            while True:
                try:
                    await function()
                except HearthError as error:
                    log.warning("%s: %s", name, error.message)
                await asyncio.sleep(interval_seconds)

        self.start_task(run())
