"""Reminders under `kill -9`: python -m bench.reminders [--count N] [--kills N] [--seed N]

A device sets short reminders while the daemon is killed at random moments. Each one that the hub
acknowledged must eventually be delivered.
"""

import argparse
import random
import re
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from bench.report import missed_targets, print_result
from tests.support.daemon_process import DaemonProcess

MAX_DELAY_SECONDS = 4
MAX_REQUEST_INTERVAL_SECONDS = 0.5  # so that reminders fall due within each run of the daemon
DELIVERY_TIMEOUT_SECONDS = 60


@dataclass
class ReminderCounts:
    requested: int = 0
    acknowledged: set = field(default_factory=set)
    delivered: list = field(default_factory=list)

    @property
    def lost(self):
        return self.acknowledged - set(self.delivered)

    def record_deliveries(self, text):
        self.delivered += map(int, re.findall(r"Reminder: parcel (\d+)", text))


def run_trial(hub, count, kills, seed):
    rng, counts, device = random.Random(seed), ReminderCounts(), hub.add_device("--person", "Maya")
    for run_index in range(kills):
        hub.start()
        target_count = count * (run_index + 1) // kills
        # The kill lands while this run's last reminders are being set or delivered.
        kill_timer = threading.Timer(rng.uniform(0, 0.4), hub.process.kill)
        with suppress(httpx.TransportError):
            while True:
                if len(counts.acknowledged) >= target_count and not kill_timer.ident:
                    kill_timer.start()
                counts.requested += 1
                delay = rng.randint(1, MAX_DELAY_SECONDS)
                reply = hub.get_reply(device, f"remind me in {delay} seconds about parcel {counts.requested}")
                counts.record_deliveries(reply)
                if "I'll remind you" not in reply:
                    raise RuntimeError(f"The hub did not acknowledge the reminder: {reply}")
                counts.acknowledged.add(counts.requested)
                interval = rng.uniform(0, MAX_REQUEST_INTERVAL_SECONDS)
                time.sleep(interval / 10 if kill_timer.ident else interval)
        hub.process.wait()
    hub.start()
    deadline = time.monotonic() + DELIVERY_TIMEOUT_SECONDS
    while counts.lost and time.monotonic() < deadline:
        counts.record_deliveries(hub.get_reply(device, "what time is it"))
        time.sleep(MAX_REQUEST_INTERVAL_SECONDS)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("count", 200), ("kills", 10), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        hub = DaemonProcess(Path(directory), fork=False)
        try:
            counts = run_trial(hub, options.count, options.kills, options.seed)
        finally:
            hub.stop()
    print_result(
        f"Reminders acknowledged, over {options.kills} kills",
        f"{len(counts.acknowledged)} of {counts.requested}",
    )
    print_result("Acknowledged and lost", len(counts.lost), not counts.lost)
    print_result("Delivered twice", len(counts.delivered) - len(set(counts.delivered)))
    raise SystemExit(bool(missed_targets))


if __name__ == "__main__":
    main()
