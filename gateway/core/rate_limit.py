"""A token bucket."""

from gateway.core.clock import SYSTEM_CLOCK, Clock


class TokenBucket:
    def __init__(self, burst: float, tokens_per_second: float, clock: Clock = SYSTEM_CLOCK) -> None:
        self._burst, self._rate, self._clock = burst, tokens_per_second, clock
        self._tokens, self._updated_at = burst, clock.get_monotonic()

    def get_wait_seconds(self) -> float:
        """Seconds until a token is available."""
        now = self._clock.get_monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._updated_at) * self._rate)
        self._updated_at = now
        return max(0, (1 - self._tokens) / self._rate)

    def take_token(self) -> None:
        self._tokens -= 1

    def discard_surplus(self) -> None:
        """Keeps one token, however many have accrued."""
        self._tokens, self._updated_at = 1, self._clock.get_monotonic()
