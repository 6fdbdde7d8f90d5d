"""A forward jump of the wall clock loses no entry, and a real correction fires overdue entries."""

import runpy
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from gateway.console.repository import LoginRepository
from gateway.core.data_labels import DataLabels
from gateway.core.errors import AdminError
from gateway.features.scheduling.clock import HOLD_SECONDS
from gateway.fleet.outbox import Announcement
from tests.support.daemon_process import call_operation
from tests.support.shifted_clock import ShiftedClock
from tests.support.voice_clients import WebSocketClient

DAY_SECONDS = 86_400


async def jump_clock(features, seconds, **options):
    """Simulate a jump that the trusted clock has not confirmed."""
    features.now = replace(features.now, offset=features.now.offset + seconds)
    return await features.advance_clock(jump=seconds, **options)


async def schedule_each_kind(features):
    await features.send_text("remind me tomorrow at 9 am to pay the rent")
    await features.send_text("wake me every day at seven")
    await features.send_text("set a timer for 50 minutes")
    await features.schedule_add_milk()


async def assert_each_kind_fires_on_time(features):
    assert await features.advance_clock(until="2027-03-26T22:49") == []
    assert await features.advance_clock(60) == ["The timer for 50 minutes is done."]
    assert await features.advance_clock(until="2027-03-26T23:00") == []
    assert await features.send_text("what's on the shopping list") == "The shopping list has milk."
    assert await features.advance_clock(until="2027-03-27T07:00") == ["It's 7 a.m. This is your alarm."]
    assert await features.advance_clock(until="2027-03-27T09:00") == ["Reminder: pay the rent."]
    assert await features.advance_clock(until="2027-03-28T06:59") == []


@pytest.mark.unit
@pytest.mark.parametrize("restart", [False, True])
async def test_implausible_forward_jump_fires_nothing_early(features, restart):
    await schedule_each_kind(features)
    await features.send_text("remind me at 10:01 pm to stir")
    assert await jump_clock(features, 400 * DAY_SECONDS) == []
    if restart:
        await features.start()
    assert await features.advance_clock(60) == ["Reminder: stir."]
    assert await jump_clock(features, -400 * DAY_SECONDS) == []
    await assert_each_kind_fires_on_time(features)


@pytest.mark.unit
@pytest.mark.parametrize("acknowledged", [False, True])
@pytest.mark.parametrize(("days", "duration_seconds"), [(2, 60), (400, 2 * HOLD_SECONDS)])
async def test_entry_fired_early_fires_again_when_due(features, days, duration_seconds, acknowledged):
    await schedule_each_kind(features)
    fired = await jump_clock(features, days * DAY_SECONDS, acknowledge=acknowledged)
    fired += await features.advance_clock(duration_seconds, acknowledge=acknowledged)
    assert len(set(fired)) == 3
    features.now = replace(features.now, wall=features.now.wall - days * DAY_SECONDS, offset=0)
    await features.start()  # the clock was corrected while the daemon was down
    assert await features.advance_clock() == []
    await assert_each_kind_fires_on_time(features)


@pytest.mark.unit
async def test_backward_jump_fires_nothing_twice(features):
    await features.send_text("remind me at 10:01 pm to stir")
    assert await features.advance_clock(60) == ["Reminder: stir."]
    assert (
        await jump_clock(features, -400 * DAY_SECONDS) == await jump_clock(features, 400 * DAY_SECONDS) == []
    )


@pytest.mark.unit
@pytest.mark.parametrize(("days", "delay_seconds"), [(3, 0), (29, 0), (90, HOLD_SECONDS)])
async def test_clock_correction_after_downtime_fires_overdue_entries(features, days, delay_seconds):
    await features.send_text("remind me tomorrow at 9 am to pay the rent")
    # With no RTC battery, the clock resumes where it stopped.
    await features.simulate_reboot("2027-03-26T22:05")
    [text] = await jump_clock(features, days * DAY_SECONDS) + await features.advance_clock(delay_seconds)
    assert text.startswith("Reminder: pay the rent. This is late")


@pytest.mark.unit
async def test_sessions_invitations_and_broadcasts_survive_clock_jump(features, monkeypatch):
    login, device_id, now = LoginRepository(features.store), features.caller.device.id, time.time()
    await features.store.fetch_rows(
        "INSERT INTO console_owner VALUES (1, ?, '', '')", features.caller.owner_id
    )
    cookie, code = await login.create_session("phone"), await login.create_link("join", "tablet")
    await features.outbox.post(Announcement("broadcast", "Dinner.", DataLabels(device_id), device_id))
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now + 400 * DAY_SECONDS)
        assert await features.advance_clock(acknowledge=False) == ["Dinner."]
        assert await login.get_session(cookie)
        with pytest.raises(AdminError, match="expired"):
            await login.get_link("join", code, consume=True)
        future_code = await login.create_link("join", "laptop")
    assert [item.text for item in features.outbox.list_due(features.caller)] == ["Dinner."]
    assert await login.get_session(cookie) and await login.get_link("join", code)
    with pytest.raises(AdminError, match="expired"):  # otherwise it would be valid for 400 days
        await login.get_link("join", future_code)


@pytest.mark.system
def test_daemon_keeps_reminders_across_clock_jump_and_restart(create_hub, tmp_path):
    clock = ShiftedClock(tmp_path / "clock")
    # A forked daemon starts faster than one with `clock.env`, but must install the clock itself.
    hub = create_hub(prepare=partial(runpy.run_path, str(tmp_path / "clock/sitecustomize.py"))).start()
    device = hub.add_device("--person", "Ada")
    for text, days in (("pay the rent", 1), ("call the vet", 3)):
        at = (datetime.now(UTC) + timedelta(days)).isoformat()
        call_operation(hub, "add_reminder", text=text, at=at, person="Ada")

    def fire_timer():
        """Shows that the scheduler has polled, and that no other announcement was pending."""
        with WebSocketClient(hub, device).disable_pacing() as socket:
            assert (
                socket.run_text_turn("Set a timer for one second", speak=False).reply
                == "Timer set for 1 second."
            )
            announcement = socket.receive_response(until=["announce"]).last_message
            assert announcement["kind"] == "timer"
            socket.send("ack", id=announcement["id"])
            socket.receive_response()

    clock.set_offsets(400 * DAY_SECONDS)
    fire_timer()
    hub.stop()
    hub.start()
    fire_timer()
    clock.set_offsets(0)
    assert [item["text"] for item in call_operation(hub, "list_reminders")] == [
        "pay the rent",
        "call the vet",
    ]

    clock.set_offsets(DAY_SECONDS)
    with WebSocketClient(hub, device).disable_pacing() as socket:
        announcement = socket.receive_response(until=["announce"]).last_message
        assert "pay the rent" in announcement["text"]
        socket.send("ack", id=announcement["id"])
        socket.receive_response()
    hub.stop()
    clock.set_offsets(5 * DAY_SECONDS)
    with WebSocketClient(hub.start(), device).disable_pacing() as socket:
        assert (
            "call the vet. This is late" in socket.receive_response(until=["announce"]).last_message["text"]
        )
    assert "Traceback" not in hub.log
