"""An interruptible audio playback queue."""

import asyncio
import math
import struct

from wearable.async_wait import wait_until
from wearable.board import SAMPLE_RATE_HZ

FRAME_BYTES = SAMPLE_RATE_HZ * 2 * 60 // 1000
BUFFER_MS = 1000  # how far the hub may send ahead of playback
MAX_QUEUED_BYTES = SAMPLE_RATE_HZ * 2 * 2  # two seconds; `add` blocks above this
SUCCESS_CHIME, ERROR_CHIME = (500, 1000), (400, 250)  # in Hz; each must divide the sample rate


class Player:
    def __init__(self, board) -> None:
        self._board, self._changed = board, asyncio.Event()
        self._queue = []  # audio frames; each stream ends with a callback to run after playback
        self._queued_bytes = 0
        self._playing = self._interrupted = False

    @property
    def is_busy(self) -> bool:
        return self._playing or bool(self._queue)

    async def add(self, frame: bytes) -> None:
        self._enqueue_frame(frame)
        await wait_until(lambda: self._queued_bytes <= MAX_QUEUED_BYTES)

    def end_stream(self, on_played=lambda: None) -> None:
        self._queue.append(on_played)
        self._changed.set()

    def stop(self) -> None:
        self._queue, self._queued_bytes, self._interrupted = [], 0, True
        self._changed.set()

    def play_chime(self, notes: tuple) -> None:
        for frequency_hz in notes:
            period = SAMPLE_RATE_HZ // frequency_hz
            samples = [int(6000 * math.sin(2 * math.pi * index / period)) for index in range(period)]
            self._enqueue_frame(struct.pack(f"<{period}h", *samples) * (frequency_hz // 7))
        self.end_stream()

    async def run(self) -> None:
        while True:
            self._changed.clear()
            if not self._queue:
                await self._changed.wait()
                continue
            speaker, self._playing, self._interrupted = self._board.open_speaker(), True, False
            try:
                await self._play_stream(speaker)
            finally:
                speaker.close()  # also discards the driver's buffered audio
                self._playing = False

    def _enqueue_frame(self, frame: bytes) -> None:
        self._queue.append(frame)
        self._queued_bytes += len(frame)
        self._changed.set()

    async def _play_stream(self, speaker) -> None:
        while not self._interrupted:
            if not self._queue:
                self._changed.clear()
                await self._changed.wait()
            elif callable(item := self._queue.pop(0)):
                await speaker.flush()
                item()
                return
            else:
                self._queued_bytes -= len(item)
                await speaker.write(item)
