"""Rate and concurrency limits on turns, so that one device cannot starve the others."""

import asyncio
from collections import defaultdict
from functools import partial

from gateway.core.clock import Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.rate_limit import TokenBucket

MAX_BURST_TURNS, MAX_TURNS_PER_SECOND = 200, 20  # per device
MAX_CONCURRENT_TURNS_PER_DEVICE = 8
MAX_CONCURRENT_TURNS = 64


class TurnLimiter:
    def __init__(self, clock: Clock) -> None:
        self.running: dict[asyncio.Task[object], str] = {}
        create_bucket = partial(TokenBucket, MAX_BURST_TURNS, MAX_TURNS_PER_SECOND, clock)
        self._buckets = defaultdict[str, TokenBucket](create_bucket)

    def admit_turn(self, device_id: str) -> None:
        bucket = self._buckets[device_id]
        if bucket.get_wait_seconds():
            raise _create_limit_error(f"{MAX_TURNS_PER_SECOND} turns per second per device")
        if list(self.running.values()).count(device_id) >= MAX_CONCURRENT_TURNS_PER_DEVICE:
            raise _create_limit_error(f"{MAX_CONCURRENT_TURNS_PER_DEVICE} concurrent turns per device")
        if len(self.running) >= MAX_CONCURRENT_TURNS:
            raise _create_limit_error(f"{MAX_CONCURRENT_TURNS} concurrent turns per hub")
        bucket.take_token()

    def track_task(self, device_id: str, task: asyncio.Task[object]) -> None:
        self.running[task] = device_id
        task.add_done_callback(self.running.pop)


def _create_limit_error(limit: str) -> HearthError:
    return HearthError(ErrorCode.RATE_LIMITED, f"The limit of {limit} is exceeded.")
