"""Scripted replies that wait for the test, where a sleep would race against a slow host."""

import threading

from tests.support.daemon_process import TIMEOUT_SECONDS


def gate_reply(*steps):
    """A reply for a fake server's `script`. A step that is a `threading.Event` blocks until it is set."""

    def generate_steps(_):
        for step in steps:
            if isinstance(step, threading.Event):
                step.wait(TIMEOUT_SECONDS)
            else:
                yield step

    return generate_steps
