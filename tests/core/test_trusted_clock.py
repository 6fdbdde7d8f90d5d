"""The trusted clock, with both system clocks injected."""

import pytest

from gateway.core.trusted_clock import DAY_SECONDS, MAX_HOLD_SECONDS, TrustedClock
from tests.support.manual_clock import ManualClock

pytestmark = pytest.mark.unit

START_TIME = 1_800_000_000


@pytest.fixture
def clock():
    return ManualClock(START_TIME)


@pytest.fixture
def trusted_clock(clock, tmp_path):
    return TrustedClock(tmp_path / "clock", clock=clock)


def restart_clock(trusted_clock, clock, tmp_path, downtime):
    trusted_clock.save_state()
    clock.wall_time, clock.uptime = clock.wall_time + downtime, 5
    return TrustedClock(tmp_path / "clock", clock=clock)


def test_estimate_follows_wall_clock_and_small_steps(trusted_clock, clock):
    clock.advance_time(400 * DAY_SECONDS)
    clock.wall_time += 30
    assert trusted_clock.get_trusted_time() == trusted_clock.get_timestamp() == clock.wall_time


@pytest.mark.parametrize("jump", [3600, 400 * DAY_SECONDS, -3600, -START_TIME])
def test_transient_jump_does_not_advance_trusted_time(trusted_clock, clock, jump):
    clock.wall_time += jump
    assert trusted_clock.get_offset_seconds() == jump
    clock.advance_time(60)
    assert trusted_clock.get_trusted_time() == START_TIME + 60 + min(jump, 0)
    assert trusted_clock.get_timestamp() == START_TIME + 60 + max(jump, 0)
    clock.wall_time -= jump
    assert trusted_clock.get_trusted_time() == trusted_clock.get_timestamp() == START_TIME + 60


def test_repeated_jumps_do_not_accumulate(trusted_clock, clock):
    for _ in range(5):
        clock.wall_time += 400 * DAY_SECONDS
        trusted_clock.get_trusted_time()
        clock.advance_time(2 * DAY_SECONDS)
        assert trusted_clock.get_trusted_time() == clock.wall_time - 400 * DAY_SECONDS
        clock.wall_time -= 400 * DAY_SECONDS
        trusted_clock.get_trusted_time()


def test_restarts_during_a_jump_do_not_accept_it(trusted_clock, clock, tmp_path):
    for downtime in (400 * DAY_SECONDS, 10, 10):
        trusted_clock = restart_clock(trusted_clock, clock, tmp_path, downtime)
        assert trusted_clock.get_trusted_time() == START_TIME


@pytest.mark.parametrize(("downtime", "hold"), [(3600, 3600), (200 * DAY_SECONDS, MAX_HOLD_SECONDS)])
def test_estimate_converges_after_downtime(trusted_clock, clock, tmp_path, downtime, hold):
    trusted_clock = restart_clock(trusted_clock, clock, tmp_path, downtime)
    trusted_clock.get_trusted_time()
    clock.advance_time(hold - 1)
    assert trusted_clock.get_offset_seconds() == downtime
    clock.advance_time(1)
    assert trusted_clock.get_trusted_time() == clock.wall_time


def test_estimate_converges_despite_nightly_downtime(trusted_clock, clock, tmp_path):
    clock.wall_time += 200 * DAY_SECONDS
    for _ in range(40):
        trusted_clock = restart_clock(trusted_clock, clock, tmp_path, DAY_SECONDS / 3)
        trusted_clock.get_trusted_time()
        clock.advance_time(2 * DAY_SECONDS / 3)
    assert trusted_clock.get_offset_seconds() < 3 * DAY_SECONDS


def test_second_jump_does_not_inherit_hold_time_of_first(trusted_clock, clock):
    clock.wall_time += 30 * DAY_SECONDS
    trusted_clock.get_trusted_time()
    clock.advance_time(MAX_HOLD_SECONDS)
    clock.wall_time += 400 * DAY_SECONDS
    assert trusted_clock.get_trusted_time() == clock.wall_time - 400 * DAY_SECONDS


@pytest.mark.parametrize("content", [b"", bytes(28), b"x" * 100])
def test_corrupt_state_falls_back_to_last_known_time(clock, tmp_path, content):
    (tmp_path / "clock").write_bytes(content)
    assert (
        TrustedClock(tmp_path / "clock", START_TIME - 400 * DAY_SECONDS, clock).get_trusted_time()
        == START_TIME - 400 * DAY_SECONDS
    )
