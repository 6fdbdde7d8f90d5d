"""Exponential backoff for reconnect and restart loops."""


class Backoff:
    def __init__(self, initial_seconds: float, max_seconds: float) -> None:
        self._initial_seconds = self._delay_seconds = initial_seconds
        self._max_seconds = max_seconds

    def next_delay(self) -> float:
        """Returns the delay in seconds before the next attempt, and doubles the one after it."""
        delay_seconds = self._delay_seconds
        self._delay_seconds = min(delay_seconds * 2, self._max_seconds)
        return delay_seconds

    def reset(self) -> None:
        self._delay_seconds = self._initial_seconds
