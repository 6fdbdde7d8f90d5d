"""Earliest-deadline-first executor for CPU-bound inference."""

import asyncio
import itertools
import math
import os
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

MODEL_THREADS = min(os.process_cpu_count() or 1, 4)  # the small speech models do not scale further


class DeadlineExecutor:
    """Runs jobs on one thread, in order of deadline.

    ASR and the first TTS chunk are due immediately. The deadline of a later chunk is the time at which the
    device's playback buffer would underrun.
    """

    def __init__(self, name: str) -> None:
        self._jobs = queue.PriorityQueue[tuple[float, int, Callable[[], Any] | None, Future[Any]]]()
        self._sequence = itertools.count()
        self._thread = threading.Thread(target=self._run_jobs, name=name, daemon=True)
        self._thread.start()

    async def run[T](self, job: Callable[[], T], deadline_seconds: float = 0) -> T:
        """`deadline_seconds` counts from now. A job cancelled while queued never runs."""
        future: Future[T] = Future()
        self._jobs.put((time.monotonic() + deadline_seconds, next(self._sequence), job, future))
        return await asyncio.wrap_future(future)

    def close(self) -> None:
        """Wait for the running job: native code crashes if the interpreter exits during it."""
        self._jobs.put((-math.inf, next(self._sequence), None, Future()))
        self._thread.join()

    def _run_jobs(self) -> None:
        while True:
            _, _, job, future = self._jobs.get()
            if not job:
                return
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
            del job, future  # they may reference audio
