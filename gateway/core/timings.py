"""Per-stage latency of a turn, in milliseconds."""

from gateway.core.clock import SYSTEM_CLOCK, Clock


class StageTimings:
    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self.stages: dict[str, float] = {}
        self._clock, self._lap_started_at = clock, clock.get_monotonic()

    def record_lap(self, stage: str) -> None:
        """Records the time since the previous lap, unless `stage` is already recorded."""
        if stage not in self.stages:
            self.record_since(stage, self._lap_started_at)
            self._lap_started_at = self._clock.get_monotonic()

    def record_since(self, stage: str, started_at: float) -> None:
        self.stages.setdefault(stage, round((self._clock.get_monotonic() - started_at) * 1000, 1))
