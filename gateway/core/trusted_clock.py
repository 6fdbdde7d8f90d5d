"""Trusted clock for expiry rules, so that a wrong wall clock deletes nothing.

The estimate advances with monotonic time. A wall clock that departs from the estimate has jumped, and the
estimate accepts the jump only after it has persisted. Downtime counts as a jump: at start-up, a year of
downtime is indistinguishable from a clock that is a year ahead.
"""

import logging
import math
import struct
import threading
import zlib
from contextlib import suppress
from pathlib import Path

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.paths import write_private_file

FILE_NAME = "clock"  # in the data directory
DAY_SECONDS = 86_400
TOLERANCE_SECONDS = 60  # a smaller step is accepted immediately
MAX_HOLD_SECONDS = 7 * DAY_SECONDS  # a jump must persist for its own magnitude, up to this limit

_STATE = struct.Struct("<3d")

log = logging.getLogger(__name__)


class TrustedClock:
    """Thread-safe. Only the constructor and `save_state` do I/O."""

    def __init__(self, path: Path, last_known_time: float | None = None, clock: Clock = SYSTEM_CLOCK) -> None:
        """`last_known_time` initializes the estimate if `path` is missing or corrupt."""
        self._path, self._clock, self._lock = path, clock, threading.Lock()
        self._monotonic = clock.get_monotonic()
        state = _read_state(path) or (last_known_time or clock.get_time(), 0.0, 0.0)
        self._estimate, self._jump_seconds, self._held_seconds = state

    def get_trusted_time(self) -> float:
        """Unix time, never later than the wall clock. Use it to compute ages before deleting data."""
        return min(self._update_estimate())

    def get_timestamp(self) -> float:
        """Unix time, never earlier than the wall clock, so that a backward jump does not age new data."""
        return max(self._update_estimate())

    def get_offset_seconds(self) -> float:
        """Wall time minus the estimate, or 0 if no jump is pending."""
        wall_time, estimate = self._update_estimate()
        return wall_time - estimate

    def save_state(self) -> None:
        """Blocking. A failure is only logged, because stale state merely delays deletions."""
        self._update_estimate()
        with self._lock:
            data = _STATE.pack(self._estimate, self._jump_seconds, self._held_seconds)
        try:
            write_private_file(self._path, data + _compute_checksum(data))
        except OSError as error:
            log.warning("Cannot write %s: %s.", self._path, error.strerror)

    def _update_estimate(self) -> tuple[float, float]:
        """Return (wall time, estimate)."""
        with self._lock:
            wall_time, monotonic = self._clock.get_time(), self._clock.get_monotonic()
            elapsed, self._monotonic = max(monotonic - self._monotonic, 0), monotonic
            self._estimate += elapsed
            offset = wall_time - self._estimate
            if offset * self._jump_seconds > 0:
                # Only the offset that has persisted throughout counts. A further jump gets its own hold time.
                self._jump_seconds = math.copysign(min(abs(offset), abs(self._jump_seconds)), offset)
                self._held_seconds += elapsed
                if self._held_seconds >= min(abs(self._jump_seconds), MAX_HOLD_SECONDS):
                    self._estimate += self._jump_seconds
                    self._jump_seconds, self._held_seconds = wall_time - self._estimate, 0.0
            else:
                self._jump_seconds, self._held_seconds = offset, 0.0
            if abs(wall_time - self._estimate) <= TOLERANCE_SECONDS:
                self._estimate, self._jump_seconds, self._held_seconds = wall_time, 0.0, 0.0
            return wall_time, self._estimate


def _read_state(path: Path) -> tuple[float, ...] | None:
    with suppress(OSError):
        content = path.read_bytes()
        data, checksum = content[: _STATE.size], content[_STATE.size :]
        if len(data) == _STATE.size and checksum == _compute_checksum(data):
            return _STATE.unpack(data)
    return None


def _compute_checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
