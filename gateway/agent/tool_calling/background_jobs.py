"""Moves long-running requests to the background, and announces their results."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial

from gateway.agent.turn_context import ToolRequest, TurnContext
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.settings.tools import ToolSettings
from gateway.fleet.outbox import Announcement, Outbox

REQUEST_TIMEOUT_SECONDS = 600
MAX_JOBS = 8
MAX_ANNOUNCEMENT_CHARS = 6000

type ChunkQueue = asyncio.Queue[str | None]  # None wakes the consumer

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Job:
    turn: TurnContext
    worker: asyncio.Task[None]
    announcement_id: str


class BackgroundJobs:
    def __init__(self, outbox: Outbox, settings: ToolSettings, clock: Clock = SYSTEM_CLOCK) -> None:
        self._outbox, self._settings, self._clock = outbox, settings, clock
        self._running: dict[asyncio.Task[None], _Job] = {}

    async def run_or_detach(
        self, turn: TurnContext, request: ToolRequest, chunks: AsyncGenerator[str]
    ) -> AsyncGenerator[str]:
        """Yield `chunks` until `request.is_long_running` is set, and then consume the rest as a job."""
        is_long_running = request.is_long_running
        start_timer = partial(asyncio.get_running_loop().call_later, self._settings.background_after)
        queue: ChunkQueue = asyncio.Queue()
        worker = asyncio.create_task(_enqueue_chunks(chunks, queue))
        worker.add_done_callback(lambda _: queue.put_nowait(None))
        timer = start_timer(is_long_running.set)
        watcher = asyncio.create_task(is_long_running.wait())
        watcher.add_done_callback(lambda _: queue.put_nowait(None))
        detached = False
        try:
            while (chunk := await queue.get()) is not None:
                yield chunk
                if not is_long_running.is_set():  # each chunk restarts the timer
                    timer.cancel()
                    timer = start_timer(is_long_running.set)
            if worker.done():
                while not queue.empty():
                    yield queue.get_nowait() or ""
                worker.result()
                return
            if len(self._running) >= MAX_JOBS:
                raise HearthError(ErrorCode.RATE_LIMITED, f"Limit of {MAX_JOBS} background jobs reached.")
            request.can_confirm = False  # nobody can answer a prompt any more
            text, now = turn.get_phrase("job_lost"), self._clock.get_time()
            notice = Announcement("job", text, turn.request_labels, turn.caller.device.id, at=now)
            await self._outbox.persist_announcement(notice)  # delivered if a restart loses the job
            task = asyncio.create_task(self._announce_result(turn, worker, queue, notice))
            self._running[task] = _Job(turn, worker, notice.id)
            task.add_done_callback(self._running.pop)
            detached = True
            yield "\n" + turn.get_phrase("in_background")
        finally:
            timer.cancel()
            watcher.cancel()
            if not detached:
                worker.cancel()
                await asyncio.gather(worker, return_exceptions=True)

    async def cancel_jobs(self, matches: Callable[[TurnContext], bool]) -> set[str]:
        """Cancel the matching jobs and their announcements. Returns their turn ids."""
        jobs = {task: job for task, job in self._running.items() if matches(job.turn)}
        tasks = [*jobs, *(job.worker for job in jobs.values())]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for job in jobs.values():
            await self._outbox.withdraw_announcement(job.announcement_id)
        return {job.turn.id for job in jobs.values()}

    async def close(self) -> None:
        for job in self._running:
            job.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _announce_result(
        self, turn: TurnContext, worker: asyncio.Task[None], queue: ChunkQueue, notice: Announcement
    ) -> None:
        text = ""
        try:
            await worker
            text = "".join(queue.get_nowait() or "" for _ in range(queue.qsize())).strip()
        except HearthError as error:
            log.info("turn %s: background job failed: %s", turn.id, error.message)
            text = error.spoken_text
        except Exception:
            log.exception("turn %s: background job crashed", turn.id)
        text = text[:MAX_ANNOUNCEMENT_CHARS] or notice.text
        labels, now = turn.reply_labels, self._clock.get_time()
        await self._outbox.post(replace(notice, text=text, labels=labels, at=now))


async def _enqueue_chunks(chunks: AsyncGenerator[str], queue: ChunkQueue) -> None:
    try:
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS), aclosing(chunks):
            async for chunk in chunks:
                queue.put_nowait(chunk)
    except TimeoutError:
        message = f"Request timed out after {REQUEST_TIMEOUT_SECONDS} s."
        raise HearthError(ErrorCode.TOO_MANY_STEPS, message) from None
