"""The sd_notify protocol. Every function is a no-op without systemd."""

import os
import socket
import threading
import time
from contextlib import suppress

START_TIMEOUT_SECONDS = 600  # matches TimeoutStartSec; a Raspberry Pi can take minutes to load models
EXTEND_INTERVAL_SECONDS = 10


def send_state(*lines: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    # A failed send must not stop the daemon. Repeated failures trigger the watchdog.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
        name = "\0" + address[1:] if address.startswith("@") else address
        sender.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, name)


def get_watchdog_seconds() -> float | None:
    microseconds = os.environ.get("WATCHDOG_USEC")
    return int(microseconds) / 1e6 if microseconds else None


def set_watchdog_timeout(seconds: float) -> None:
    send_state(f"WATCHDOG_USEC={seconds * 1e6:.0f}")


def extend_start_timeout() -> None:
    """Extend the timeout until the process exits. A download can take hours, and times out itself."""

    def send_extensions() -> None:
        while True:
            extension = f"EXTEND_TIMEOUT_USEC={START_TIMEOUT_SECONDS * 10**6}"
            send_state(extension, "WATCHDOG=1", "STATUS=Getting models and programs")
            time.sleep(EXTEND_INTERVAL_SECONDS)

    threading.Thread(target=send_extensions, daemon=True).start()
