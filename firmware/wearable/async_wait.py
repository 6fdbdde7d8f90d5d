"""Asyncio helpers: first-completed wait, condition polling and backoff."""

import asyncio
import os
import time

POLL_INTERVAL_MS = 20  # also debounces the button
MIN_BACKOFF_MS, MAX_BACKOFF_MS = 1000, 60_000


async def wait_first(*coroutines):
    """Return or raise the first outcome, after cancelling and awaiting the other coroutines."""
    finished, outcomes = asyncio.Event(), []

    async def record_outcome(coroutine) -> None:
        try:
            outcomes.append((await coroutine, None))
        except Exception as error:
            outcomes.append((None, error))
        finished.set()

    tasks = [asyncio.create_task(record_outcome(coroutine)) for coroutine in coroutines]
    try:
        await finished.wait()
    finally:
        for task in tasks:
            task.cancel()
        while not all(task.done() for task in tasks):
            await asyncio.sleep_ms(0)
    result, error = outcomes[0]
    if error:
        raise error
    return result


async def wait_until(condition, timeout_ms: int | None = None) -> bool:
    """Poll `condition`. Return False if `timeout_ms` elapses first."""
    started_at = time.ticks_ms()
    while not condition():
        if timeout_ms is not None and get_elapsed_ms(started_at) >= timeout_ms:
            return False
        await asyncio.sleep_ms(POLL_INTERVAL_MS)
    return True


async def wait_for_release(board, timeout_ms: int | None = None) -> bool:
    return await wait_until(lambda: not board.is_button_pressed(), timeout_ms)


async def wait_for_press(board, timeout_ms: int | None = None) -> bool:
    """Wait for a release followed by a press. Return False on timeout."""
    if not await wait_for_release(board, timeout_ms):
        return False
    await asyncio.sleep_ms(POLL_INTERVAL_MS)
    return await wait_until(board.is_button_pressed, timeout_ms)


def get_elapsed_ms(ticks: int) -> int:
    return time.ticks_diff(time.ticks_ms(), ticks)


def compute_backoff_ms(failure_count: int) -> int:
    """Return an exponential delay with jitter, so that devices do not reconnect simultaneously."""
    max_delay = min(MAX_BACKOFF_MS, MIN_BACKOFF_MS << min(failure_count, 8))
    return max_delay // 2 + max_delay * os.urandom(1)[0] // 512
