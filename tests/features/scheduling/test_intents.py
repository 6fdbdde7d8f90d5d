"""Parsing of timer, alarm and reminder requests, and of the times in them."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.recurrence import Recurrence
from tests.features.scheduling.matchers import MATCHERS
from tests.support.text_interpreter import TemplateInterpreter

pytestmark = pytest.mark.unit

BERLIN = ZoneInfo("Europe/Berlin")
NOW = datetime(2027, 1, 8, 22, tzinfo=BERLIN)  # a Friday
PARSER = TemplateInterpreter(*MATCHERS)


def parse_command(text, now=NOW):
    return PARSER.parse_command(text, now)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("Set a 10-minute timer.", 600),
        ("set a timer for an hour and a quarter", 4500),
        ("timer for one and a half minutes", 90),
        ("set a timer for 1½ hours", 5400),
        ("set a timer for 1.5 hours", 5400),
        ("set a half hour timer", 1800),
        ("set a timer for three quarters of an hour", 2700),
        ("Could you start a timer for 2 hours, 5 minutes and 10 seconds, please?", 7510),
        ("set a timer for a hundred and twenty seconds", 120),
        ("SET A TIMER FOR FORTY-FIVE MINUTES", 2700),
        ("set a timer for 1,000 seconds", 1000),
        ("set a pasta timer for 8 mins", 480),
        ("5 minute timer", 300),
        ("設置 一個 十 分鐘 的 計時器", 600),
        ("定一个半小时的计时器", 5400),
        ("定个半小时的计时器", 1800),
        ("倒计时两分半", 150),
        ("帮我计时一刻钟", 900),
        ("设置一个一小时零五分钟的计时器", 3900),
        ("设置一个十五分钟的计时器", 900),
        ("计时１５分钟", 900),
    ],
)
def test_timer_duration_is_parsed(text, seconds):
    command = parse_command(text)
    assert (command.tool, command.arguments["seconds"]) == ("set_timer", seconds)


@pytest.mark.parametrize(
    ("text", "at", "extra_arguments"),
    [
        ("wake me at seven", "01-09T07:00", {}),
        ("Set an alarm for 6:45 a.m.", "01-09T06:45", {}),
        ("set an alarm for 6.45", "01-09T06:45", {}),
        ("set an alarm for eleven", "01-08T23:00", {}),
        ("set an alarm for twelve am", "01-09T00:00", {}),
        ("set an alarm for 12 pm", "01-09T12:00", {}),
        ("set a 7 am alarm", "01-09T07:00", {}),
        ("wake me up at quarter to seven on monday", "01-11T06:45", {}),
        ("wake me at six oh five", "01-09T06:05", {}),
        (
            "set an alarm for half past six every weekday",
            "01-11T06:30",
            {"repeat": "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR"},
        ),
        ("set an alarm for 8 on mondays and thursdays", "01-11T08:00", {"repeat": "FREQ=WEEKLY;BYDAY=MO,TH"}),
        ("Remind me to call Dr. Okafor tomorrow at 3.", "01-09T15:00", {"text": "call Dr. Okafor"}),
        ("remind me tomorrow to call mum at five", "01-09T17:00", {"text": "call mum"}),
        ("remind me at six about the match at seven", "01-09T18:00", {"text": "the match at seven"}),
        ("remind me to book a table for two at noon", "01-09T12:00", {"text": "book a table for two"}),
        ("remind me to buy the sunday paper at 9 am", "01-09T09:00", {"text": "buy the sunday paper"}),
        ("remind me to take the 2 pm pill at 1:30 pm", "01-09T13:30", {"text": "take the 2 pm pill"}),
        (
            "remind me in 20 minutes not to forget the oven",
            "01-08T22:20",
            {"seconds": 1200, "text": "not to forget the oven"},
        ),
        ("remind me on March 3rd to renew it all", "03-03T09:00", {"text": "renew it all"}),
        (
            "remind me to pay rent on the first of every month",
            "02-01T09:00",
            {"repeat": "FREQ=MONTHLY", "text": "pay rent"},
        ),
        (
            "remind me to stretch every two hours",
            "01-09T00:00",
            {"repeat": "FREQ=HOURLY;INTERVAL=2", "text": "stretch"},
        ),
        ("remind me tonight at 11 to lock up", "01-08T23:00", {"text": "lock up"}),
        ("remind Anna to feed the cat at 8 am", "01-09T08:00", {"text": "feed the cat", "person": "Anna"}),
        ("let me know when it's five pm", "01-09T17:00", {}),
        (
            "set a ten minute reminder to check the oven",
            "01-08T22:10",
            {"seconds": 600, "text": "check the oven"},
        ),
        ("请在早上六点把我叫起来", "01-09T06:00", {}),
        ("明天 早上 七點 半 叫 我 起床", "01-09T07:30", {}),
        ("下周三下午三点一刻提醒我開會", "01-13T15:15", {"text": "开会"}),
        ("每天晚上八点提醒我多喝一点水", "01-09T20:00", {"repeat": "FREQ=DAILY", "text": "多喝一点水"}),
        ("周一到周五早上六点半叫我起床", "01-11T06:30", {"repeat": "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR"}),
        ("今晚十二点提醒我睡觉", "01-09T00:00", {"text": "睡觉"}),
        ("中午一点提醒我吃药", "01-09T13:00", {"text": "吃药"}),
        ("每月十五号提醒我还款", "01-15T09:00", {"repeat": "FREQ=MONTHLY", "text": "还款"}),
        ("差一刻八点叫我起床", "01-09T07:45", {}),
        ("半小时后提醒我关火", "01-08T22:30", {"seconds": 1800, "text": "关火"}),
    ],
)
def test_alarm_or_reminder_due_time_is_parsed(text, at, extra_arguments):
    assert parse_command(text).arguments == {"at": f"2027-{at}:00+01:00"} | extra_arguments


@pytest.mark.parametrize(
    "text",
    [
        "is the kitchen light on?",
        "don't set a timer",
        "don't set a timer for ten minutes",
        "how do timers work?",
        "should I set a timer for ten minutes",
        "I set a timer for ten minutes yesterday",
        "set a timer for 5-10 minutes",
        "set a timer for 1,5 hours",
        "set a timer for -5 minutes",
        "set a timer for a few minutes",
        "set an alarm for 25:00",
        "you didn't remind me at five",
        "why did you set a reminder at five",
        "my alarm for work at six didn't go off",
        "the reminder to call mum at five didn't ring",
        "定了七点的闹钟",
        "i am up at six",
        "why can you set an alarm for six",
        "reminder at five didn't ring",
        "我六点起床",
        "提醒取消明天十点的会议",
        "don't wake me at seven",
        "do not remind me at five to call",
        "remind me who wrote Emma",
        "remind me of the capital of Peru",
        "turn off the smoke alarm",
        "add this song to my playlist",
        "list five birds",
        "tell me a joke",
        "what is 9/11",
        "不要设置十分钟的计时器",
        "别在七点叫我起床",
        "明天不用提醒我开会",
        "计时器是怎么工作的",
        "你七点提醒我了吗",
        "三四分钟的计时器",
        "上海的闹钟",
    ],
)
def test_ambiguous_text_is_not_parsed_as_command(text):
    assert parse_command(text) is None


def test_wake_up_hour_is_am_unless_pm_is_near():
    afternoon = NOW.replace(hour=14)
    assert parse_command("wake me at seven", afternoon).arguments["at"] == "2027-01-09T07:00:00+01:00"
    assert parse_command("wake me at three", afternoon).arguments["at"] == "2027-01-08T15:00:00+01:00"


ONES = ["", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]


@given(st.integers(2, 9), st.integers(0, 9))
def test_number_words_are_parsed_exactly(tens, ones):
    chinese = f"{' 一二三四五六七八九'[tens]}十{' 一二三四五六七八九'[ones]}"
    for text in (f"timer for {TENS[tens - 2]} {ONES[ones]} seconds", f"计时{chinese}秒"):
        assert parse_command(text).arguments["seconds"] == tens * 10 + ones


FRAGMENTS = "remind me to|set an alarm|timer|for|at|in|every|0|1/0|31st|99999999999999|february|half|an|"
FRAGMENTS += "hour|pm|what is|+|(|to the power of|cancel|提醒我|闹钟|每|零|点|十|号|万|小时|后|乘以"


@settings(max_examples=600)
@given(st.lists(st.sampled_from(FRAGMENTS.split("|")) | st.text(max_size=3), max_size=8))
def test_arbitrary_text_yields_valid_command_or_none(fragments):
    command = parse_command(" ".join(fragments))
    assert (
        not command or "at" not in command.arguments or datetime.fromisoformat(command.arguments["at"]).tzinfo
    )


@given(
    st.datetimes(datetime(2027, 3, 20), datetime(2027, 3, 28))
    | st.datetimes(datetime(2027, 10, 24), datetime(2027, 10, 31))
)
def test_daily_recurrence_keeps_wall_time_across_dst(first):
    first, timestamp = first.replace(microsecond=0), 0
    for day in range(12):
        at = Recurrence("DAILY").find_next_occurrence(timestamp, first, BERLIN)
        assert at.replace(tzinfo=None) == first + timedelta(day)
        timestamp = at.timestamp()
