"""Wake word and barge-in detection on an open microphone between turns."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from gateway.core.clock import Clock
from gateway.speech.codecs import EMPTY_SAMPLES, SAMPLE_RATE_HZ, Samples
from gateway.speech.engines import SpeechEngines
from gateway.speech.vad import VoiceActivityDetector
from gateway.speech.wake_word import WakeWordDetector

PRE_ROLL_SAMPLES = 3 * SAMPLE_RATE_HZ // 2  # the wake word, and the speech during its detection
BATCH_SAMPLES = SAMPLE_RATE_HZ // 10  # a thread switch per small frame would cost more than inference
MAX_BACKLOG_SAMPLES = 120 * SAMPLE_RATE_HZ
BARGE_IN_CHUNKS = 8  # 250 ms of speech; a backchannel such as "mm" is shorter
ARBITRATION_WINDOW_SECONDS = 0.25  # for nearby devices to report the same wake word
DEDUPLICATION_WINDOW_SECONDS = 1.0


class WakeWordArbiter:
    """When several devices detect one wake word, selects the one with the highest audio level."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._opened_at = -math.inf
        self._levels: dict[str, float] = {}

    async def claim_activation(self, device_id: str, level: float) -> bool:
        now = self._clock.get_monotonic()
        if now - self._opened_at > DEDUPLICATION_WINDOW_SECONDS or device_id in self._levels:
            self._opened_at, self._levels = now, {}
        elif now - self._opened_at >= ARBITRATION_WINDOW_SECONDS:
            return False
        levels = self._levels
        levels[device_id] = level
        await asyncio.sleep(self._opened_at + ARBITRATION_WINDOW_SECONDS - now)
        return max(levels, key=lambda name: levels[name]) == device_id


class ActivationDetector:
    """`wake_word=None` detects only barge-in."""

    def __init__(
        self, engines: SpeechEngines, wake_word: str | None, is_interruptible: Callable[[], bool]
    ) -> None:
        self._engines, self._wake_word, self._is_interruptible = engines, wake_word, is_interruptible
        self._detector: WakeWordDetector | None = None
        self._vad: VoiceActivityDetector | None = None
        self._voiced_chunks = 0
        self._pre_roll = EMPTY_SAMPLES
        self._backlog: deque[Samples] = deque()
        self._backlog_samples = 0
        self._batch_ready = asyncio.Event()

    def add(self, samples: Samples) -> None:
        for offset in range(0, len(samples), BATCH_SAMPLES):
            self._backlog.append(samples[offset : offset + BATCH_SAMPLES])
        self._backlog_samples += len(samples)
        while self._backlog_samples > MAX_BACKLOG_SAMPLES:
            self._backlog_samples -= len(self._backlog.popleft())
        if self._backlog_samples >= BATCH_SAMPLES:
            self._batch_ready.set()

    @property
    def level(self) -> float:
        return float(np.abs(self._pre_roll.astype(np.float32)).mean())

    async def wait_for_activation(self) -> Literal["wake", "speech"]:
        while True:
            while self._backlog_samples < BATCH_SAMPLES:
                self._batch_ready.clear()
                await self._batch_ready.wait()
            batch = EMPTY_SAMPLES
            while len(batch) < BATCH_SAMPLES:
                batch = np.concatenate([batch, self._backlog.popleft()])
            self._backlog_samples -= len(batch)
            self._pre_roll = np.concatenate([self._pre_roll, batch])[-PRE_ROLL_SAMPLES:]
            if cause := await self._engines.vad_executor.run(partial(self._detect_activation, batch)):
                return cause

    def drain_buffer(self) -> Samples:
        """Return and clear the pre-roll and the backlog."""
        samples = np.concatenate([self._pre_roll, *self._backlog])
        self._pre_roll, self._backlog_samples = EMPTY_SAMPLES, 0
        self._backlog.clear()
        return samples

    def _detect_activation(self, batch: Samples) -> Literal["wake", "speech"] | None:
        if self._wake_word:
            self._detector = self._detector or self._engines.create_wake_word_detector(self._wake_word)
            if self._detector.feed(batch):
                self._detector.reset()
                return "wake"
        if not self._is_interruptible():
            self._vad, self._voiced_chunks = None, 0
            return None
        self._vad = self._vad or self._engines.create_vad()
        for frame in self._vad.feed(batch):
            self._voiced_chunks = self._voiced_chunks + (not frame.silent_chunks) if len(frame.speech) else 0
        return "speech" if self._voiced_chunks >= BARGE_IN_CHUNKS else None
