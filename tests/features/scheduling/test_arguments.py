"""The arguments that are parsed from a request, on the template path and the learned path."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.features.scheduling.tools.kinds import TOOL_KINDS
from gateway.nlu.frames import IntentFrame, SlotSpan
from tests.features.scheduling.matchers import MATCHERS
from tests.support.text_interpreter import TemplateInterpreter

pytestmark = pytest.mark.unit

NOW = datetime(2027, 1, 8, 22, tzinfo=ZoneInfo("Europe/Berlin"))  # a Friday
PARSER = TemplateInterpreter(*MATCHERS)
WEEKDAYS = "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR"


def parse_commands(text, tool=None, name=None, now=NOW):
    """`tool` and `name` are the intent model's prediction. Without them, only the templates match."""
    slots = (SlotSpan("text", text.index(name), text.index(name) + len(name)),) if name else ()
    PARSER.model.frames = {text: IntentFrame(tool, slots=slots)}
    return PARSER.parse_commands(text, now)


def format_commands(commands):
    """Return "tool key=value, key=value; tool ...". A date omits its year, and a time its seconds."""
    lines = []
    for command in commands:
        pairs = (f"{key}={value}" for key, value in sorted(command.arguments.items()))
        lines.append(f"{command.tool} {', '.join(pairs)}".strip())
    return "; ".join(lines).replace("=2027-", "=").replace(":00+01:00", "").replace("'", "")


def check_templates(expected):
    assert {text: format_commands(parse_commands(text)) for text in expected} == expected


def test_zones_holidays_and_series_are_resolved():
    check_templates(
        {
            "set an alarm for 7 am New York time": "set_alarm at=01-09T13:00",
            "remind me at 5 est to call": "set_reminder at=01-08T23:00, text=call",
            "remind me on Christmas Eve at 9 to hang stockings": (
                "set_reminder at=12-24T09:00, text=hang stockings"
            ),
            "remind me every second Thursday at 7 pm to mop": (
                "set_reminder at=01-14T19:00, repeat=FREQ=WEEKLY;INTERVAL=2;BYDAY=TH, text=mop"
            ),
            "remind me every 8 hours for 5 days to rest": (
                "set_reminder at=01-09T06:00, repeat=FREQ=HOURLY;INTERVAL=8;UNTIL=20270113T220000, text=rest"
            ),
            "remind me at 8 every day for a week to take my pills": (
                "set_reminder at=01-09T08:00, repeat=FREQ=DAILY;UNTIL=20270115T235959, text=take my pills"
            ),
            "wake me at 6 every weekday except Wednesday": (
                "set_alarm at=01-11T06:00, repeat=FREQ=WEEKLY;BYDAY=MO,TU,TH,FR"
            ),
            "remind me on the last Friday of the month to file": (
                "set_reminder at=01-29T09:00, repeat=FREQ=MONTHLY;BYDAY=-1FR, text=file"
            ),
            "明天晚上八点差十分提醒我出门": "set_reminder at=01-09T19:50, text=出门",
            "remind me in a fortnight to call": "set_reminder at=01-22T22:00, text=call",
            "每个月最后一天提醒我交房租": (
                "set_reminder at=01-31T09:00, repeat=FREQ=MONTHLY;BYMONTHDAY=-1, text=交房租"
            ),
        }
    )


def test_alarm_ignores_a_rejected_hour_and_the_hour_of_an_event():
    expected = {
        "wake me at 7 not 8": "set_alarm at=01-09T07:00",
        "定七点的闹钟不是八点": "set_alarm at=01-09T07:00",
        "my flight is at 9 on Monday so wake me at 5:30": "set_alarm at=01-11T05:30",
        "后天早上八点上班七点叫我": "set_alarm at=01-10T07:00, name=上班",
    }
    assert {text: format_commands(parse_commands(text, "set_alarm")) for text in expected} == expected


def test_pausing_an_alarm_is_a_cancellation_to_confirm():
    [command] = parse_commands("pause my alarm until Thursday", "change_alarm")
    assert (command.tool, command.arguments["end_date"], command.is_doubtful) == (
        "cancel_alarm",
        "2027-01-14",
        True,
    )


def test_tomorrow_after_midnight_is_the_coming_morning():
    commands = parse_commands("wake me at 7 tomorrow", now=NOW.replace(hour=0, minute=40))
    assert format_commands(commands) == "set_alarm at=01-08T07:00"


def test_several_times_give_several_commands():
    pills = "set_reminder at=01-09T09:00, text=take my pills; set_reminder at=01-09T17:00, text=take my pills"
    check_templates(
        {
            "set an alarm for 7 and 8": "set_alarm at=01-09T07:00; set_alarm at=01-09T08:00",
            "remind me at 9 and 9 tomorrow to rest": (
                "set_reminder at=01-09T09:00, text=rest; set_reminder at=01-09T21:00, text=rest"
            ),
            "set an alarm for 7 am and 8 am": "set_alarm at=01-09T07:00; set_alarm at=01-09T08:00",
            "remind me at 9 am and at 5 pm to take my pills": pills,
            "remind me to take my pills at 9 am and 5 pm": pills,
            "提醒我早上八点和晚上八点吃药": (
                "set_reminder at=01-09T08:00, text=吃药; set_reminder at=01-09T20:00, text=吃药"
            ),
            "remind me every day at 8 am and 8 pm for a week to rest": (
                "set_reminder at=01-09T08:00, repeat=FREQ=DAILY;UNTIL=20270115T235959, text=rest; "
                "set_reminder at=01-09T20:00, repeat=FREQ=DAILY;UNTIL=20270115T235959, text=rest"
            ),
            "提醒我八点和十点吃药": (
                "set_reminder at=01-09T08:00, text=吃药; set_reminder at=01-09T10:00, text=吃药"
            ),
            "a rice timer for 15 minutes and a chicken timer for 40": (
                "set_timer name=rice, seconds=900; set_timer name=chicken, seconds=2400"
            ),
            "wake me at six on Monday and remind me at seven to pack": (
                "set_alarm at=01-11T06:00; set_reminder at=01-11T07:00, text=pack"
            ),
        }
    )


def test_uncertain_time_is_omitted_and_known_parts_are_kept():
    check_templates(
        {
            "set a timer for five six minutes": "set_timer",
            "wake me at seven unless it's raining": "set_alarm partial_time=at seven",
            "wake me at 7 on my birthday": "set_alarm partial_time=at 7",
            "set an alarm for two hours before the taxi comes": "set_alarm",
            "remind me on my birthday to call mum": "set_reminder text=call mum",
            "remind me to call mum on my birthday": "set_reminder text=call mum",
            "remind me on February 30th to call": "set_reminder text=call",
            "remind me to buy milk when I get to the shop": "set_reminder text=buy milk",
            "when I get home remind me to feed the cat": "set_reminder text=feed the cat",
            "remind me after lunch tomorrow to call Sam": "set_reminder day=tomorrow, text=call Sam",
            "remind me to stretch every day": "set_reminder day=every day, text=stretch",
            "remind me tonight to lock up": "set_reminder day=tonight, text=lock up",
            "remind me at noon to ask about the fair on Sunday": (
                "set_reminder partial_time=at noon, text=ask about the fair on Sunday"
            ),
            "两三分钟后提醒我看锅": "set_reminder text=看锅",
            "下班后提醒我买菜": "set_reminder text=买菜",
            "开学那天早上七点叫我": "set_alarm partial_time=早上七点",
        }
    )


def test_unresolved_time_before_the_trigger_stays_out_of_the_subject():
    assert (
        format_commands(parse_commands("两周后的周三提醒我续药", "set_reminder")) == "set_reminder text=续药"
    )


def test_long_time_inside_a_subject_causes_no_exponential_backtracking():
    text = "remind me of my sister's birthday party tomorrow an hour before it starts"
    [command] = parse_commands(text, "set_reminder")
    assert "at" not in command.arguments


def test_subject_keeps_the_times_that_describe_it():
    check_templates(
        {
            "remind me on Thursday to confirm the 3 pm appointment": (
                "set_reminder at=01-14T09:00, text=confirm the 3 pm appointment"
            ),
            "remind me at 11 pm to tell Bob about tomorrow": (
                "set_reminder at=01-08T23:00, text=tell Bob about tomorrow"
            ),
            "remind me at 7 am to take the pills after breakfast": (
                "set_reminder at=01-09T07:00, text=take the pills after breakfast"
            ),
            "remind me on Monday to book a table for 7 pm": (
                "set_reminder at=01-11T09:00, text=book a table for 7 pm"
            ),
            "晚上十一点提醒我明天要带伞": "set_reminder at=01-08T23:00, text=明天要带伞",
            "明天八点提醒我在家等快递": "set_reminder at=01-09T08:00, text=在家等快递",
        }
    )


def test_edit_is_split_into_selector_and_change():
    check_templates(
        {
            "change my weekday alarm to 7": (
                f"change_alarm is_12_hour=True, new_time=07:00, repeat={WEEKDAYS}"
            ),
            "move the reminder to call mum to 7pm": "change_reminder name=call mum, new_time=19:00",
            "change my 6 am alarm to ten to seven": (
                "change_alarm is_12_hour=True, new_time=06:50, times=[06:00]"
            ),
            "make tomorrow's alarm half an hour later": "change_alarm date=01-09, shift_seconds=1800",
            "bring my alarm forward ten minutes": "change_alarm shift_seconds=-600",
            "move the alarm by 10 minutes": "",
            "rename the gym alarm to swimming": "change_alarm name=gym, new_name=swimming",
            "把鬧鐘改到八點": "change_alarm is_12_hour=True, new_time=08:00",
            "把开会的提醒改到明天下午三点": "change_reminder name=开会, new_date=01-09, new_time=15:00",
            "add 5 minutes to the 10 minute timer": "change_timer action=add, length=600, seconds=300",
            "reset the timer to twelve minutes": "change_timer action=set, seconds=720",
            "reset the 5 minute timer": "change_timer action=restart, length=300",
            "snooze for fifteen": "snooze seconds=900",
        }
    )


def test_cancellation_selects_no_more_than_was_said():
    check_templates(
        {
            "cancel all alarms except the first": "cancel_alarm others=True, position=1",
            "除了面条的计时器，其他都取消": "cancel_timer name=面条, others=True",
            "cancel all of tomorrow's alarms except the first": "cancel_alarm date=01-09",
            "remove all alarms after 9": "cancel_alarm all=True, name=after 9",
            "delete my morning alarms": "cancel_alarm all=True, period=morning",
            "cancel the pasta and rice timers": "cancel_timer name=pasta; cancel_timer name=rice",
            "cancel the reminder to buy bread and milk": "cancel_reminder name=buy bread and milk",
            "skip my next alarm": "cancel_alarm position=1, skip=True",
            "don't wake me up tomorrow": "cancel_alarm date=01-09",
            "下周的闹钟都跳过": "cancel_alarm all=True, date=01-11, end_date=01-17, skip=True",
        }
    )


def test_frames_are_resolved_without_a_template():
    expected = {
        ("Alexa, make sure I'm up by seven.", "set_alarm"): "set_alarm at=01-09T07:00",
        (
            "i have a flight tomorrow so wake me at four am",
            "set_alarm",
        ): "set_alarm at=01-09T04:00, name=flight",
        ("the alarm needs setting for 25:70", "set_alarm"): "set_alarm",
        ("明天下午三点开会记得提醒", "set_reminder"): "set_reminder at=01-09T15:00, text=开会",
        ("ping me at 3 about the report", "set_reminder"): "set_reminder at=01-09T15:00, text=the report",
        ("be a dear and wake me at 7:20", "set_alarm", "dear"): "set_alarm at=01-09T07:20",
        ("time the eggs for six minutes", "set_timer"): "set_timer name=eggs, seconds=360",
        ("get a timer going for 10 minutes starting in 5 minutes", "set_timer"): "set_timer",
        ("get a timer going for 11 pm", "set_timer"): "set_alarm at=01-08T23:00",
        (
            "蒸蛋定十二分钟，米饭定三十分钟",
            "set_timer",
        ): "set_timer name=蒸蛋, seconds=720; set_timer name=米饭, seconds=1800",
        ("give the bread 4 more minutes", "change_timer"): "change_timer action=add, name=bread, seconds=240",
        ("move the alarm by 10 minutes", "change_alarm"): "change_alarm",
        ("wake me at 8 am instead of 7 am", "change_alarm"): "change_alarm new_time=08:00, times=[07:00]",
        ("scrap the dentist reminder", "cancel_alarm"): "cancel_reminder name=dentist",
        ("kill the smoke alarm", "cancel_alarm"): "",
        ("how are the scones doing", "list_timers", "scones"): "list_timers name=scones",
        ("I forget whether any alarms are coming up", "list_alarms"): "list_alarms",
    }
    assert {frame: format_commands(parse_commands(*frame)) for frame in expected} == expected


WORDS = "remind me|to|alarm|timer|cancel|move|except|and|it|at 7|for|ten|minutes|every|25:70|later|tomorrow|"
WORDS += "31st|提醒我|闹钟|改到|除了|和|八点|每天|十分钟|的"


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.sampled_from(WORDS.split("|")), max_size=7), st.sampled_from([*TOOL_KINDS, "snooze"]))
def test_any_frame_yields_arguments_without_masks_or_empty_values(words, tool):
    for command in parse_commands(" ".join(words), tool):
        assert all(value not in (None, "") and "#" not in str(value) for value in command.arguments.values())
