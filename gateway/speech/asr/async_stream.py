"""The ASR stream that the pipeline uses. It hides whether the engine is a local model or a server."""

from typing import Protocol

import numpy as np

from gateway.core.deadline_executor import DeadlineExecutor
from gateway.speech.asr import AsrStream, Hypothesis
from gateway.speech.codecs import SAMPLE_RATE_HZ, Samples

BATCH_SAMPLES = SAMPLE_RATE_HZ // 4  # buffered before each call to the engine


class AsyncAsrStream(Protocol):
    """As `AsrStream`, but it never blocks."""

    async def feed(self, speech: Samples) -> None: ...

    async def decode_speech(self) -> Hypothesis: ...


class ExecutorAsrStream:
    """Runs a built-in engine's stream on `executor`."""

    def __init__(self, executor: DeadlineExecutor, stream: AsrStream) -> None:
        self._executor, self._stream = executor, stream
        self._pending: list[Samples] = []

    async def feed(self, speech: Samples) -> None:
        if len(speech):
            self._pending.append(speech)
        if sum(map(len, self._pending)) >= BATCH_SAMPLES:
            await self._executor.run(self._flush_pending)

    async def decode_speech(self) -> Hypothesis:
        return await self._executor.run(self._decode_pending)

    def _decode_pending(self) -> Hypothesis:
        self._flush_pending()
        return self._stream.decode_speech()

    def _flush_pending(self) -> None:
        if self._pending:
            self._stream.feed(np.concatenate(self._pending))
            self._pending.clear()
