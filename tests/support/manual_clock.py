"""A `Clock` for blocking code, which moves only when the test moves it."""

from dataclasses import dataclass

from gateway.core.clock import Clock


@dataclass
class ManualClock(Clock):
    wall_time: float
    uptime: float = 100

    def get_time(self):
        return self.wall_time

    def get_monotonic(self):
        return self.uptime

    def advance_time(self, seconds):
        self.wall_time += seconds
        self.uptime += seconds
