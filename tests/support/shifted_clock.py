"""Shifts the clocks of a running daemon process."""

import os

SITE_CUSTOMIZE = """
import pathlib, time

path, read_wall, read_clock = pathlib.Path(__file__).with_name("offsets"), time.time, time.clock_gettime
get_offset = lambda index: float(path.read_text().split()[index])
time.time = lambda: read_wall() + get_offset(0)
time.clock_gettime = lambda clock: read_clock(clock) + get_offset(1) * (clock == time.CLOCK_BOOTTIME)
"""


class ShiftedClock:
    """Pass `env` to the daemon process."""

    def __init__(self, directory):
        directory.mkdir()
        (directory / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
        paths = [str(directory), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._directory, self.env = directory, {"PYTHONPATH": os.pathsep.join(paths)}
        self.set_offsets(0)

    def set_offsets(self, wall_seconds, uptime_seconds=0):
        # With the extra uptime, a host that has just booted counts as synchronized.
        (temp_path := self._directory / "draft").write_text(f"{wall_seconds} {uptime_seconds + 1000}")
        temp_path.replace(self._directory / "offsets")
