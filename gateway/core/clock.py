"""The source of time. Components take a `Clock`, so that tests can run them in virtual time."""

import time
from datetime import datetime, tzinfo


class Clock:
    def get_time(self) -> float:
        """Unix time in seconds. It can jump in either direction."""
        return time.time()

    def get_monotonic(self) -> float:
        return time.monotonic()

    def get_uptime(self) -> float:
        """Monotonic, but it also counts the time spent in suspend."""
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def get_datetime(self, zone: tzinfo | None) -> datetime:
        """An aware datetime in `zone`, or in the system's time zone if `zone` is None."""
        return datetime.fromtimestamp(self.get_time(), zone).astimezone(zone)


SYSTEM_CLOCK = Clock()
