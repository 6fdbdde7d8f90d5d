"""Waiting for an event with a timeout."""

import asyncio
from contextlib import suppress


async def wait_for_event(event: asyncio.Event, timeout_seconds: float | None) -> None:
    """Returns when `event` is set or the timeout expires, without raising."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds):
            await event.wait()
