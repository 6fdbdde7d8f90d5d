"""Reads the wall clock and the uptime, which together determine when an entry is due."""

import secrets
from dataclasses import replace
from functools import cache
from pathlib import Path

from gateway.core.clock import Clock
from gateway.core.trusted_clock import TrustedClock
from gateway.tools.schedule import ClockReading

CLOCK_SYNC_TIMEOUT_SECONDS = 120  # time after boot for NTP to correct the clock
# A smaller jump is usually downtime, or the correction of a clock that has no battery.
MAX_PLAUSIBLE_JUMP_SECONDS = 30 * 86_400
HOLD_SECONDS = 300


def read_clock(clock: Clock, trusted_clock: TrustedClock) -> ClockReading:
    uptime = clock.get_uptime()
    is_settled = uptime > CLOCK_SYNC_TIMEOUT_SECONDS or Path("/run/systemd/timesync/synchronized").exists()
    while True:
        wall, offset = clock.get_time(), trusted_clock.get_offset_seconds()
        if abs(clock.get_time() - wall) < 1:  # otherwise the clock jumped between the two readings
            return ClockReading(wall, uptime, _read_boot_id(), is_settled, offset)


@cache
def _read_boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:  # hidden by a sandbox: each process start then counts as a boot
        return secrets.token_hex(8)


class JumpFilter:
    """Hides an implausible forward jump of the wall clock until it has persisted for HOLD_SECONDS."""

    def __init__(self) -> None:
        self._accepted_offset = 0.0
        self._hold_started: float | None = None  # uptime

    def filter_time(self, now: ClockReading) -> ClockReading:
        """Returns `now`, or during a hold the time that it would be without the jump."""
        jump_seconds = now.offset - self._accepted_offset
        if jump_seconds > MAX_PLAUSIBLE_JUMP_SECONDS:
            if self._hold_started is None:
                self._hold_started = now.uptime
            if now.uptime - self._hold_started < HOLD_SECONDS:
                return replace(now, wall=now.wall - jump_seconds, offset=self._accepted_offset)
        self._accepted_offset, self._hold_started = max(now.offset, 0), None
        return now
