"""Runs `hearth` with long waits shortened, so that days of background tasks pass in seconds.

SIGUSR1 prints each task's wait count. SIGUSR2 advances the certificate module's date by 700 days. SIGRTMIN
toggles a wall clock jump of 400 days.
"""

import asyncio
import json
import os
import signal
import sys
import time
from collections import Counter
from datetime import datetime, timedelta

from gateway.core.async_wait import wait_for_event
from gateway.core.injection import Lifespan
from gateway.fleet import certificates
from tests.support.lazy_daemon import run_hearth

MIN_SHORTENED_SLEEP_SECONDS, SHORT_WAIT_SECONDS = 1, 0.1
MIN_SHORTENED_TIMEOUT_SECONDS = 601  # shorter timeouts limit work, and are not task intervals

wait_counts, sleep, timeout = Counter(), asyncio.sleep, asyncio.timeout


def shorten_wait(seconds, min_seconds):
    if seconds is None or seconds < min_seconds:
        return seconds
    caller = sys._getframe(2)
    task_frame = caller.f_back if caller.f_code is wait_for_event.__code__ else caller
    module_name = task_frame.f_globals["__name__"]
    wait_counts[task_frame.f_locals["name"] if module_name == Lifespan.__module__ else module_name] += 1
    return SHORT_WAIT_SECONDS


class ShiftedDatetime(datetime):
    days = 0

    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) + timedelta(cls.days)


def toggle_clock_jump(*_):
    time.time = (lambda: read_time() + 400 * 86_400) if time.time is read_time else read_time


read_time = time.time
signal.signal(signal.SIGRTMIN, toggle_clock_jump)
asyncio.sleep = lambda seconds: sleep(shorten_wait(seconds, MIN_SHORTENED_SLEEP_SECONDS))
asyncio.timeout = lambda seconds: timeout(shorten_wait(seconds, MIN_SHORTENED_TIMEOUT_SECONDS))
certificates.datetime = ShiftedDatetime
signal.signal(signal.SIGUSR1, lambda *_: os.write(2, f"waits {json.dumps(wait_counts)}\n".encode()))
signal.signal(signal.SIGUSR2, lambda *_: setattr(ShiftedDatetime, "days", ShiftedDatetime.days + 700))
run_hearth(sys.argv[2:], warm_up=True)
