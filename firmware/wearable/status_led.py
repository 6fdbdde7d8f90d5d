"""The status LED. A pattern is a repeating tuple of alternating on and off durations in milliseconds."""

import asyncio

from wearable.async_wait import wait_first

OFF, ON = (0, 60_000), (60_000, 0)
PROVISIONING = (1000, 1000)
UNPAIRED = (100, 200, 100, 200, 100, 2000)
SEARCHING = (100, 2000)
PROCESSING = (100, 100)
AWAITING_PRESS = (100, 150, 100, 700)


def encode_digits(code: str) -> tuple:
    """Return a pattern with N short blinks for each digit N, and one long blink for zero."""
    pattern = []
    for digit in code:
        pattern += [200, 300] * int(digit) or [1200, 300]
        pattern[-1] = 1500
    pattern[-1] = 5000
    return tuple(pattern)


class StatusLed:
    def __init__(self, board) -> None:
        self._board, self._pattern, self._changed = board, OFF, asyncio.Event()

    def set_pattern(self, pattern: tuple) -> None:
        if pattern != self._pattern:
            self._pattern = pattern
            self._changed.set()

    async def run(self) -> None:
        while True:
            self._changed.clear()
            await wait_first(self._play_pattern(self._pattern), self._changed.wait())

    async def _play_pattern(self, pattern: tuple) -> None:
        for index, duration_ms in enumerate(pattern):
            if duration_ms:
                self._board.set_led(index % 2 == 0)
                await asyncio.sleep_ms(duration_ms)
