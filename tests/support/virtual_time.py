"""Event loops whose time a test controls, and a `Clock` that follows them."""

import asyncio
import selectors
from datetime import UTC, datetime
from unittest import mock

from gateway.core.clock import Clock

START_TIME = datetime(2027, 1, 8, 12, tzinfo=UTC).timestamp()
DEADLOCK_TIMEOUT_SECONDS = 120  # of real time
CLEANUP_SECONDS = 5  # for tasks that are still handling their cancellation


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """Jumps to the next timer whenever it is idle, so sleeps and timeouts take no real time.

    Time stands still while a worker thread has a job, so the speed of the host cannot affect a result.
    """

    def __init__(self):
        super().__init__(_SkippingSelector(self))
        self.now = 1000.0  # not 0, which code may treat as "never"
        self.thread_jobs = set()

    def time(self):
        return self.now

    def run_in_executor(self, executor, function, *arguments):
        return self._track_job(super().run_in_executor(executor, function, *arguments))

    async def shutdown_default_executor(self, timeout=None):  # noqa: ASYNC109
        await super().shutdown_default_executor()  # in virtual time, any timeout would expire immediately

    def run_forever(self):
        wrap_future = asyncio.wrap_future  # the store and DeadlineExecutor await their threads through it
        with mock.patch.object(asyncio, "wrap_future", lambda job: self._track_job(wrap_future(job))):
            super().run_forever()

    def _track_job(self, future):
        if future.get_loop() is self:
            self.thread_jobs.add(future)
            future.add_done_callback(self.thread_jobs.discard)
        return future


class _SkippingSelector(selectors.DefaultSelector):
    def __init__(self, loop):
        super().__init__()
        self._loop = loop

    def select(self, timeout=None):
        if (events := super().select(0)) or timeout == 0:
            return events
        if timeout is None or self._loop.thread_jobs:
            events = super().select(DEADLOCK_TIMEOUT_SECONDS)
            assert events, "deadlock: no timer, thread or socket woke the event loop"
            return events
        self._loop.now += timeout
        return []


class SkippableLoop(asyncio.SelectorEventLoop):
    """Runs in real time, for clients on real sockets, but can skip ahead."""

    skipped_seconds = 0.0

    def time(self):
        return super().time() + self.skipped_seconds

    async def skip_time(self, seconds):
        self.skipped_seconds += seconds


class LoopClock(Clock):
    """Reads the time of `loop`. A test can assign `wall_offset` to simulate a jump of the wall clock."""

    def __init__(self, loop, start_time=START_TIME):
        self._loop = loop
        self.wall_offset = start_time - loop.time()

    def get_time(self):
        return self._loop.time() + self.wall_offset

    def get_monotonic(self):
        return self._loop.time()

    def get_uptime(self):
        return self._loop.time()


async def assert_no_leaked_tasks():
    if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        _, leaked = await asyncio.wait(tasks, timeout=CLEANUP_SECONDS)
        assert not leaked, f"leaked tasks: {leaked}"
