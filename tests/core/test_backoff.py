import asyncio

import pytest

from gateway.core.backoff import Backoff
from gateway.core.process_supervisor import RestartBackoff

pytestmark = pytest.mark.unit


def test_delay_doubles_up_to_maximum_and_resets():
    backoff = Backoff(1, 5)
    assert [backoff.next_delay() for _ in range(5)] == [1, 2, 4, 5, 5]
    backoff.reset()
    assert backoff.next_delay() == 1


async def test_restart_delay_resets_only_after_long_run(clock):
    backoff, delays = RestartBackoff(1, 30), []
    for run_seconds in (0, 5, 29, 31, 0):
        await asyncio.sleep(run_seconds)
        started_at = clock.get_monotonic()
        await backoff.wait()
        delays.append(round(clock.get_monotonic() - started_at))
    assert delays == [1, 2, 4, 1, 2]
