"""The audio queue of one utterance, between a transport and the ASR stage."""

import asyncio
from collections import deque
from typing import Literal, Self

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import HearthError
from gateway.speech.codecs import EMPTY_SAMPLES, SAMPLE_RATE_HZ, Samples, create_too_long_error

ListenMode = Literal["push", "auto", "wake"]

MAX_TURN_SECONDS = 120
MAX_READ_SAMPLES = SAMPLE_RATE_HZ  # a file is read 1 s at a time, so that it does not block live streams


class AudioInput:
    def __init__(
        self,
        mode: ListenMode = "push",
        max_seconds: float = MAX_TURN_SECONDS,
        clock: Clock = SYSTEM_CLOCK,
        preceding_text: str = "",
    ) -> None:
        """`preceding_text` is the transcript of an utterance that this audio may continue."""
        self.mode, self.is_hands_free = mode, mode != "push"
        self.preceding_text = preceding_text
        self.is_open = True
        self.closed_at = 0.0
        self.backlog_samples = 0
        self._max_seconds, self._clock = max_seconds, clock
        self._total_samples = 0
        self._packets: deque[Samples] = deque()
        self._error: HearthError | None = None
        self._changed = asyncio.Event()

    @classmethod
    def from_samples(cls, samples: Samples, clock: Clock = SYSTEM_CLOCK) -> Self:
        audio = cls(clock=clock)
        audio.add(samples)
        audio.close()
        return audio

    def add(self, samples: Samples) -> None:
        if not self.is_open:
            return
        self._total_samples += len(samples)
        if self._total_samples > self._max_seconds * SAMPLE_RATE_HZ:
            self.close(create_too_long_error(self._max_seconds))
            return
        for offset in range(0, len(samples), MAX_READ_SAMPLES):
            self._packets.append(samples[offset : offset + MAX_READ_SAMPLES])
        self.backlog_samples += len(samples)
        self._changed.set()

    def notify_reader(self) -> None:
        """Make `read` return now, with an empty packet if no audio is queued."""
        if self.is_open and not self._packets:
            self._packets.append(EMPTY_SAMPLES)
            self._changed.set()

    def close(self, error: HearthError | None = None) -> None:
        if self.is_open:
            self.is_open, self.closed_at, self._error = False, self._clock.get_monotonic(), error
            self._changed.set()

    def raise_if_failed(self) -> None:
        if self._error:
            raise self._error

    async def read(self) -> list[Samples]:
        """Wait for audio and return up to about one second of it. Returns [] at the end of the stream."""
        while self.is_open and not self._packets:
            self._changed.clear()
            await self._changed.wait()
        self.raise_if_failed()
        packets, sample_count = [], 0
        while self._packets and sample_count < MAX_READ_SAMPLES:
            packets.append(self._packets.popleft())
            sample_count += len(packets[-1])
        self.backlog_samples -= sample_count
        return packets
