"""Timers, alarms, reminders and scheduled actions, on an injected clock."""

from dataclasses import replace

import pytest

from gateway.features.scheduling import repository

pytestmark = pytest.mark.unit

YEAR_SECONDS = 365 * 86400


@pytest.mark.parametrize(
    ("duration", "seconds", "expected_duration"),
    [
        ("an hour", 3600, "1 hour"),
        ("half an hour", 1800, "30 minutes"),
        ("three hours and a half", 12600, "3 hours 30 minutes"),
        ("1/2 hour", 1800, "30 minutes"),
        ("twelve minutes", 720, "12 minutes"),
    ],
)
async def test_timer_is_confirmed_and_fires_on_time(features, duration, seconds, expected_duration):
    assert await features.send_text(f"set a timer for {duration}") == f"Timer set for {expected_duration}."
    assert await features.advance_clock(seconds - 1) == []
    assert await features.advance_clock(1) == [f"The timer for {expected_duration} is done."]
    assert await features.advance_clock(9999) == []


async def test_mandarin_in_either_script_is_parsed_and_answered_in_mandarin(features):
    caller = await features.add_caller("安娜", language="zh")
    assert await features.send_text("計時 一個 半 小時", caller) == "1小时30分钟的计时器已经开始。"
    assert await features.advance_clock(5399) == []
    assert await features.advance_clock(1) == ["1小时30分钟的计时器时间到了。"]
    assert await features.send_text("提醒我買菜", caller) == "什么时候提醒你：买菜？"
    assert await features.send_text("明天下午三点", caller) == "我会明天下午3点提醒你：买菜。"
    assert await features.send_text("定个闹钟", caller) == "这个闹钟要定在几点？"
    assert await features.send_text("七点半", caller) == "闹钟定好了，明天早上7点30分响。"
    assert await features.send_text("取消七点半的闹钟", caller) == "已取消明天早上7点30分的闹钟。"
    assert await features.send_text("设置一个计时器", caller) == "这个计时器要定多久？"
    assert await features.send_text("十", caller) == "这个计时器是定10秒、分钟还是小时？"
    assert await features.send_text("分钟", caller) == "10分钟的计时器已经开始。"


async def test_missing_slots_are_filled_by_follow_up_questions(features):
    assert (
        await features.send_text("set a timer for ten")
        == "Should the timer run for 10 seconds, minutes or hours?"
    )
    assert not features.schedule.entries
    assert await features.send_text("minutes") == "Timer set for 10 minutes."
    assert await features.send_text("start a rice timer") == "How long should the rice timer run?"
    assert (await features.send_text("twenty")).endswith("minutes or hours?")
    assert await features.send_text("Minutes.") == "Rice timer set for 20 minutes."
    assert await features.send_text("set a reminder") == "What should I remind you about?"
    assert await features.send_text("To call Dr. Okafor.") == "When should I remind you: call Dr. Okafor?"
    assert await features.send_text("ten thirty") == "I'll remind you today at 10:30 p.m.: call Dr. Okafor."
    assert (
        await features.send_text("set an alarm for every monday")
        == "What time every monday should the alarm ring?"
    )
    assert (
        await features.send_text("six")
        == "Alarm set to ring every Monday, starting on Monday, March 29 at 6 a.m."
    )


async def test_new_question_or_late_reply_does_not_fill_slot(features):
    await features.send_text("set a reminder")
    assert await features.send_text("what is the capital of Peru") is None
    await features.send_text("set a timer")
    await features.advance_clock(120)
    assert await features.send_text("ten minutes") is None


async def test_multiple_timers_are_selected_changed_paused_and_cancelled(features):
    await features.send_text("set a pasta timer for 10 minutes")
    await features.send_text("set a timer for 20 minutes")
    await features.advance_clock(60)
    assert (
        await features.send_text("add two minutes to the pasta timer")
        == "The pasta timer has 11 minutes left."
    )
    assert (
        await features.send_text("take an hour off the pasta timer")
        == "The pasta timer has only 11 minutes left."
    )
    assert (await features.send_text("pause the timer")).endswith("Which one do you mean?")
    assert await features.send_text("the pasta one") == "The pasta timer is paused, with 11 minutes left."
    assert await features.send_text("cancel the 20 minute timer") == "I cancelled the timer for 20 minutes."
    assert await features.advance_clock(7200) == []
    await features.start()
    assert await features.send_text("resume the timer") == "The pasta timer has 11 minutes left."
    assert await features.advance_clock(660) == ["The pasta timer is done."]
    assert await features.send_text("add 2 minutes") == "The pasta timer has 2 minutes left."
    assert await features.send_text("cancel all timers") == "I cancelled the pasta timer."
    assert await features.send_text("how much time is left") == "You have no timers."


async def test_alarm_set_in_evening_fires_next_morning_and_can_be_snoozed(features):
    assert await features.send_text("wake me at seven") == "Alarm set to ring tomorrow at 7 a.m."
    assert await features.advance_clock(until="2027-03-27T06:59:59") == []
    assert await features.advance_clock(1) == ["It's 7 a.m. This is your alarm."]
    await features.start()
    assert await features.send_text("snooze") == "Snoozed for 9 minutes."
    assert await features.advance_clock(539) == []
    assert await features.advance_clock(1) == ["It's 7:09 a.m. This is your alarm."]


async def test_weekday_alarm_keeps_wall_time_across_dst(features):
    await features.simulate_reboot("2027-03-25T22:00")
    await features.send_text("set an alarm for every weekday at 06:30")
    for day in ("03-26", "03-29", "03-30"):
        assert await features.advance_clock(until=f"2027-{day}T06:29:59") == []
        assert await features.advance_clock(1) == ["It's 6:30 a.m. This is your alarm."]


@pytest.mark.parametrize(("evening", "expected_time"), [("03-27", "3:30"), ("10-30", "2:30")])
async def test_alarm_in_skipped_or_repeated_dst_hour_fires_once(features, evening, expected_time):
    await features.simulate_reboot(f"2027-{evening}T22:00")
    await features.send_text("set an alarm for 2:30 am every day")
    fired = [text for _ in range(4 * 36) for text in await features.advance_clock(900)]
    assert fired == [f"It's {time} a.m. This is your alarm." for time in (expected_time, "2:30")]


@pytest.mark.parametrize("jump", [YEAR_SECONDS, -YEAR_SECONDS])
async def test_clock_jump_does_not_affect_countdowns(features, jump):
    await features.send_text("set a timer for 10 minutes")
    await features.send_text("remind me in 10 minutes to stir")
    await features.start()
    assert await features.advance_clock(60, jump=jump) == []
    assert await features.advance_clock(539) == []
    assert sorted(await features.advance_clock(1)) == ["Reminder: stir.", "The timer for 10 minutes is done."]


@pytest.mark.parametrize(
    ("wrong_time", "jump"), [("2026-03-26T22:01", YEAR_SECONDS), ("2028-03-25T22:01", -YEAR_SECONDS)]
)
async def test_entries_fire_on_time_after_boot_with_wrong_clock(features, wrong_time, jump):
    await features.send_text("set a timer for 10 minutes")
    await features.send_text("remind me at 11 pm to lock up")
    await features.simulate_reboot(wrong_time, is_settled=False)
    assert await features.advance_clock(30) == []
    features.now = replace(features.now, is_settled=True)
    assert await features.advance_clock(jump=jump) == []
    assert await features.advance_clock(until="2027-03-26T22:10") == ["The timer for 10 minutes is done."]
    assert await features.advance_clock(until="2027-03-26T23:00") == ["Reminder: lock up."]


async def test_recurring_alarm_is_rescheduled_after_clock_was_ahead(features):
    await features.send_text("wake me every day at seven")
    assert len(await features.advance_clock(jump=YEAR_SECONDS)) == 1
    await features.advance_clock(jump=-YEAR_SECONDS)
    assert await features.advance_clock(until="2027-03-27T07:00") == ["It's 7 a.m. This is your alarm."]


async def test_missed_occurrences_fire_once_and_are_marked_late(features):
    await features.send_text("remind me every day at 8 am to water the fern")
    await features.simulate_reboot("2027-03-28T07:00")
    late = "Reminder: water the fern. This is late: it was due {} at 8 a.m."
    assert await features.advance_clock(acknowledge=False) == [late.format("yesterday")]
    assert await features.advance_clock(3600, acknowledge=False) == ["Reminder: water the fern."]
    assert await features.advance_clock(600) == [late.format("today")]


async def test_dismissing_or_skipping_recurring_alarm_keeps_later_occurrences(features):
    await features.send_text("wake me every day at seven")
    await features.advance_clock(until="2027-03-27T07:00", acknowledge=False)
    assert await features.send_text("turn off the alarm") == "Okay, it's off."
    assert await features.send_text("cancel tomorrow's alarm") == "I cancelled the alarm tomorrow at 7 a.m."
    assert await features.advance_clock(until="2027-03-29T06:59") == []
    assert len(await features.advance_clock(60)) == 1


async def test_disambiguation_answer_creates_no_entry(features):
    for text in ("timer for 5 minutes", "timer for 10 minutes", "wake me at six", "wake me at seven"):
        await features.send_text(text)
    await features.send_text("cancel the timer")
    assert await features.send_text("the ten minute timer") == "I cancelled the timer for 10 minutes."
    await features.send_text("取消闹钟")
    assert await features.send_text("七点的闹钟") == "I cancelled the alarm tomorrow at 7 a.m."
    assert len(features.schedule.entries) == 2


async def test_moving_alarm_keeps_recurrence_and_requires_single_alarm(features):
    await features.send_text("wake me every day at seven")
    assert (
        await features.send_text("change my alarm to eight")
        == "Alarm set to ring every day, starting tomorrow at 8 a.m."
    )
    await features.send_text("wake me at nine")
    assert (await features.send_text("change my alarm to six")).endswith("Which one do you mean?")
    result = await features.call_tool("set_alarm", {"at": "2027-03-27T06:00", "move": True})
    assert result.message.startswith("You have several alarms.")
    assert await features.advance_clock(until="2027-03-27T08:00") == ["It's 8 a.m. This is your alarm."]


async def test_reminder_for_other_person_reaches_only_them_with_labels(features):
    anna, other = await features.add_caller("Anna"), await features.add_caller("Ben")
    assert (
        await features.send_text("remind Zoe to go at noon")
        == "I don't know anyone called Zoe in this household."
    )
    await features.call_tool(
        "set_reminder", {"seconds": 60, "text": "feed the cat", "person": "anna"}, local_only=True
    )
    assert "for Anna" in await features.send_text("what reminders do I have")
    assert await features.send_text("cancel all reminders", other) == "You have no reminders."
    assert (await features.call_tool("list_reminders", {}, anna)).labels[0].local_only
    await features.advance_clock(60, acknowledge=False)
    [announcement] = features.outbox.list_due(anna)
    assert (announcement.text, announcement.labels.local_only) == ("Reminder from Maya: feed the cat.", True)
    assert features.outbox.list_due(features.caller) == features.outbox.list_due(other) == []


async def test_invalid_time_or_full_schedule_is_rejected(features, monkeypatch):
    assert await features.send_text("remind me today at 3 pm to go") == "That time has already passed."
    assert (
        await features.send_text("set a timer for 0 seconds") == "A timer can run from one second to 30 days."
    )
    for at in ("soon", "9999-12-31T23:59", "2027-02-30T08:00"):
        assert (await features.call_tool("set_alarm", {"at": at})).status == "error"
    assert not features.schedule.entries
    monkeypatch.setattr(repository, "MAX_ENTRIES", 1)
    await features.send_text("wake me at seven")
    assert await features.send_text("wake me at eight") == "You have 1 things set already. Cancel some first."


async def test_scheduled_action_survives_restart_and_runs_once_silently(features):
    await features.schedule_add_milk()
    await features.start()
    assert await features.send_text("list my scheduled actions") == "You have add milk, today at 11 p.m."
    assert await features.advance_clock(3600) == []
    assert await features.send_text("what's on the shopping list") == "The shopping list has milk."
    await features.start()
    assert not features.schedule.entries and not features.outbox.pending


@pytest.mark.parametrize("change", ["demoted", "revoked", "missed", "cancelled"])
async def test_scheduled_action_is_reauthorized_when_due(features, change):
    await features.schedule_add_milk()
    if change == "demoted":
        await features.devices.people.save_person(replace(features.caller.person, role="guest"))
    elif change == "revoked":
        await features.devices.save_device(replace(features.caller.device, revoked=True))
    elif change == "cancelled":
        await features.send_text("cancel the scheduled action")
    announcements = await features.advance_clock(9000 if change == "missed" else 3600)
    assert [text.split(".")[0] for text in announcements] == ["I couldn't do this as planned: add milk"] * (
        change != "cancelled"
    )
    assert await features.send_text("what's on the shopping list") == "The shopping list is empty."
