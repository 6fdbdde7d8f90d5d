"""Moving, skipping and ending the occurrences of alarms and reminders. It is 22:00 on Friday 26 March."""

from datetime import datetime

import pytest

from gateway.tools.registry import ToolRegistry
from tests.features.conftest import BERLIN

pytestmark = pytest.mark.unit


async def list_firing_times(features, count):
    """Fire up to `count` occurrences, and return their local times."""
    times = []
    for _ in range(count):
        for entry in [entry for entry in features.schedule.list_by_due_time() if entry.is_running][:1]:
            assert len(await features.advance_clock(entry.get_remaining_seconds(features.now))) == 1
            times.append(f"{datetime.fromtimestamp(features.now.wall, BERLIN):%a %H:%M}")
    return times


async def test_skipped_and_moved_days_survive_an_edit_and_a_restart(features):
    for text in (
        "wake me at 6:30 every day",
        "skip Monday's alarm",
        "change my daily alarm to 7",
        "change Tuesday's alarm to 8",
    ):
        await features.send_text(text)
    await features.start()
    assert await list_firing_times(features, 4) == ["Sat 07:00", "Sun 07:00", "Tue 08:00", "Wed 07:00"]


async def test_series_ends_and_its_last_occurrence_can_be_snoozed(features):
    await features.send_text("remind me every 8 hours for a day to take the pills")
    await features.send_text("push the reminder back half an hour")
    await features.send_text("skip the next reminder")
    assert await list_firing_times(features, 5) == ["Sat 14:30", "Sat 22:30"]
    await features.send_text("snooze")
    assert await list_firing_times(features, 5) == ["Sat 22:39"]


async def test_edit_keeps_the_day_and_the_half_of_the_day(features):
    await features.send_text("remind me on Monday at 6 pm to call mum")
    expected = {
        "move the call mum reminder to 7pm": "on Monday, March 29 at 7 p.m.",
        "move the reminder about calling mum to 8": "on Monday, March 29 at 8 p.m.",
        "postpone the reminder until Tuesday": "on Tuesday, March 30 at 8 p.m.",
        "move the reminder to 2": "on Tuesday, March 30 at 2 p.m.",
        "change the reminder to every Wednesday": (
            "every Wednesday, starting on Wednesday, March 31 at 2 p.m."
        ),
        "move the reminder to Thursday": "every Thursday, starting on Thursday, April 1 at 2 p.m.",
    }
    for text, when in expected.items():
        assert await features.send_text(text) == f"I'll remind you {when}: call mum."


async def test_invalid_edit_changes_nothing(features):
    await features.send_text("wake me every day at seven")
    entries = dict(features.schedule.entries)
    for arguments in (
        {"date": "2027-03-27", "shift_seconds": -86_400},
        {"date": "2027-03-29", "end_date": "2027-04-04", "new_time": "08:00"},
        {"new_time": "25:00"},
        {"new_date": "9999-12-31"},
        {"new_repeat": "often"},
        {"date": "2027-02-30", "new_time": "08:00"},
    ):
        assert (await features.call_tool("change_alarm", arguments)).status == "error"
    other = await features.add_caller("Ben")
    result = await features.call_tool("change_alarm", {"ids": list(entries), "new_time": "08:00"}, other)
    assert (result.message, features.schedule.entries) == ("You have no alarms.", entries)


async def test_move_argument_replaces_the_only_alarm(features):
    await features.send_text("wake me every day at seven")
    await features.call_tool("set_alarm", {"at": "2027-03-27T08:00", "move": True})
    assert await list_firing_times(features, 2) == ["Sat 08:00", "Sun 08:00"]


async def test_private_rename_stays_local_only_after_undo(features):
    await features.send_text("remind me at 8 am to call the bank")
    result = await features.call_tool("change_reminder", {"new_name": "call the clinic"}, local_only=True)
    await result.undo.run(features.build_context())
    [entry] = features.schedule.entries.values()
    assert (entry.text, entry.labels.local_only) == ("call the bank", True)


async def test_description_has_the_values_and_no_side_effect(features):
    await features.send_text("wake me at seven")
    tools, entries = (await features.resolve_instance(ToolRegistry)).tools, dict(features.schedule.entries)
    for tool, arguments, expected in (
        ("set_timer", {"seconds": 300, "name": "tea"}, "set the tea timer for 5 minutes"),
        ("set_timer", {}, ""),
        ("cancel_timer", {}, ""),
        ("cancel_alarm", {}, "cancel the alarm tomorrow at 7 a.m."),
        (
            "change_alarm",
            {"new_time": "08:00"},
            "change the alarm tomorrow at 7 a.m. to the alarm tomorrow at 8 a.m.",
        ),
    ):
        assert tools[tool].describe_call(arguments, features.build_context()) == expected
    assert features.schedule.entries == entries
