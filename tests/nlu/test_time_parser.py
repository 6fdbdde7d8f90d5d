"""Parsing and resolution of times, ranges, recurrences and durations."""

from contextlib import suppress
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.nlu.frames import IntentFrame, SlotSpan
from gateway.nlu.grammar import GRAMMARS, normalize_utterance
from gateway.nlu.holidays import get_holiday_date
from gateway.nlu.intents import Utterance
from gateway.nlu.numbers import find_durations
from gateway.nlu.recurrence_resolution import resolve_recurrence
from gateway.nlu.time_expressions import (
    extract_time,
    find_time_expressions,
    merge_expressions,
    parse_time_answer,
    remove_expressions,
)
from gateway.nlu.time_ranges import resolve_range
from gateway.nlu.time_resolution import amend_time, resolve_date, resolve_time
from gateway.nlu.unparsed_time import find_unparsed_times
from tests.support.text_interpreter import CALLER

pytestmark = pytest.mark.unit

LONDON = ZoneInfo("Europe/London")
NOW = datetime(2027, 1, 13, 10, tzinfo=LONDON)  # a Wednesday
FORMAT = "%m-%d %H:%M"


def parse_whole_text(text, **options):
    rest, spec = extract_time(*normalize_utterance(text), **options)
    assert not rest, text
    return spec


def list_unparsed_words(text, tagged=""):
    utterance = Utterance("", "", None, NOW, CALLER, None, IntentFrame(None)).replace_text(text)
    if tagged:
        slot = SlotSpan("time", text.index(tagged), text.index(tagged) + len(tagged))
        utterance = utterance.with_frame(IntentFrame("set_reminder", slots=(slot,)))
    expressions = find_time_expressions(utterance.normalized, utterance.grammar)
    return [
        utterance.normalized[span.start : span.end] for span in find_unparsed_times(utterance, expressions)
    ]


def test_time_is_resolved():
    expected = {
        "7 am New York time": "01-13 12:00",
        "tomorrow at 9 Tokyo time": "01-14 00:00",
        "at 5 p.m. E.S.T.": "01-13 22:00",
        "on Christmas Eve at 9": "12-24 09:00",
        "on Easter Sunday": "03-28 09:00",
        "on New Year's Day at noon": "01-01 12:00",
        "the day before Christmas": "12-24 09:00",
        "in a fortnight": "01-27 10:00",
        "a week on Friday": "01-22 09:00",
        "a week tomorrow": "01-21 09:00",
        "in a couple of hours": "01-13 12:00",
        "in like 3 minutes": "01-13 10:03",
        "in a month": "02-13 09:00",
        "at the end of next month": "02-28 09:00",
        "Thursday the 14th": "01-14 09:00",
        "next month on the 5th": "02-05 09:00",
        "on Feb 3 at 4": "02-03 16:00",
        "on ten March": "03-10 09:00",
        "the first Friday of next month": "02-05 09:00",
        "Friday next week": "01-22 09:00",
        "tomorrow lunchtime": "01-14 12:00",
        "first thing tomorrow": "01-14 09:00",
        "tonight at midnight": "01-14 00:00",
        "Friday week": "01-22 09:00",
        "今晚一点": "01-14 01:00",
        "at half seven": "01-13 19:30",
        "at ten to eight": "01-13 19:50",
        "北京時間明天早上八點": "01-14 00:00",
        "大后天": "01-16 09:00",
        "下下周三": "01-27 09:00",
        "差五分八点": "01-13 19:55",
        "下个月五号": "02-05 09:00",
        "月底": "01-31 09:00",
        "春节": "02-06 09:00",
        "除夕晚上八点": "02-05 20:00",
        "中秋节": "09-15 09:00",
        "清明节": "04-05 09:00",
        "农历八月十五": "09-15 09:00",
        "腊月廿三": "01-30 09:00",
    }
    assert {text: f"{resolve_time(parse_whole_text(text), NOW):{FORMAT}}" for text in expected} == expected


@pytest.mark.parametrize(
    ("text", "hour", "is_wake_up", "expected"),
    [
        ("at 7 tomorrow", 0, True, "01-13 07:00"),
        ("明天早上七点", 0, False, "01-13 07:00"),
        ("tomorrow morning", 3, False, "01-13 09:00"),
        ("tomorrow at 7 pm", 0, True, "01-14 19:00"),
        ("tomorrow at 9", 0, False, "01-14 09:00"),
        ("at 7 tomorrow", 4, True, "01-14 07:00"),
    ],
)
def test_tomorrow_morning_is_today_in_the_small_hours(text, hour, is_wake_up, expected):
    at = resolve_time(parse_whole_text(text), NOW.replace(hour=hour, minute=40), is_wake_up=is_wake_up)
    assert f"{at:{FORMAT}}" == expected


def test_holiday_that_depends_on_country_follows_the_zone():
    mothers_day = parse_whole_text("on Mother's Day")
    assert resolve_date(mothers_day, NOW) == date(2027, 3, 7)
    assert resolve_date(mothers_day, NOW.astimezone(ZoneInfo("America/Chicago"))) == date(2027, 5, 9)
    assert resolve_time(mothers_day, NOW.astimezone(ZoneInfo("Europe/Oslo"))) is None
    assert get_holiday_date("thanksgiving", 2027, "CA") == date(2027, 10, 11)


def test_every_holiday_name_has_a_date():
    keys = {key for grammar in GRAMMARS.values() for key in grammar.tables["holidays"].values()}
    assert {get_holiday_date(key, 2028, "US").year for key in keys} == {2028}


def test_joined_times_share_their_day_and_half_of_day():
    expected = {
        "at 8 and 8 pm tomorrow take pills": ["01-14 08:00", "01-14 20:00", "take pills"],
        "tomorrow at 7 am and 7:30": ["01-14 07:00", "01-14 07:30", ""],
        "on Friday at 8 am, 1 pm and 6 pm": ["01-15 08:00", "01-15 13:00", "01-15 18:00", ""],
        "tomorrow and Friday at 8": ["01-14 08:00", "01-15 08:00", ""],
        "提醒我早上八点和晚上八点吃药": ["01-14 08:00", "01-13 20:00", "提醒我吃药"],
        "on March 3 and 4": ["03-03 09:00", "03-04 09:00", ""],
        "every morning and evening at 8": ["01-14 08:00", "01-13 20:00", ""],
        "alarms for 8, 8:15 and 8:30 tomorrow": ["01-14 08:00", "01-14 08:15", "01-14 08:30", "alarms"],
        "at 7 on weekdays and 9 on weekends": ["01-14 07:00", "01-16 09:00", ""],
        "工作日七点，周末九点": ["01-14 07:00", "01-16 09:00", ""],
        "每天早晚八点": ["01-14 08:00", "01-13 20:00", ""],
        "记一下，周六九点": ["01-16 09:00", "记一下"],
        "晚上八点一起吃饭": ["01-13 20:00", "一起吃饭"],
        "明天晚上八点和九点": ["01-14 20:00", "01-14 21:00", ""],
        "at 6 pm about the match at 7 pm": ["about the match"],
    }
    for text, values in expected.items():
        normalized, grammar = normalize_utterance(text)
        expressions = find_time_expressions(normalized, grammar)
        times = [
            f"{resolve_time(spec, NOW):{FORMAT}}"
            for spec in merge_expressions(expressions, normalized, grammar)
        ]
        assert [*times, remove_expressions(normalized, expressions, grammar)] == values


def test_recurrence_is_resolved():
    expected = {
        "every 8 hours for 5 days": "01-13 18:00 FREQ=HOURLY;INTERVAL=8;UNTIL=20270118T100000",
        "every day at 8 until Friday": "01-14 08:00 FREQ=DAILY;UNTIL=20270115T235959",
        "every hour until 6 pm": "01-13 11:00 FREQ=HOURLY;UNTIL=20270113T180000",
        "every 10 minutes three times": "01-13 10:10 FREQ=MINUTELY;INTERVAL=10;COUNT=3",
        "every day next week": "01-18 09:00 FREQ=DAILY;UNTIL=20270124T235959",
        "every day starting next week": "01-18 09:00 FREQ=DAILY",
        "every weekday except Wednesday at 11": "01-14 11:00 FREQ=WEEKLY;BYDAY=MO,TU,TH,FR",
        "every second Thursday": "01-14 09:00 FREQ=WEEKLY;INTERVAL=2;BYDAY=TH",
        "every second Thursday of the month": "01-14 09:00 FREQ=MONTHLY;BYDAY=2TH",
        "the last Friday of the month": "01-29 09:00 FREQ=MONTHLY;BYDAY=-1FR",
        "first Monday of every month": "02-01 09:00 FREQ=MONTHLY;BYDAY=1MO",
        "the next three Sundays": "01-17 09:00 FREQ=WEEKLY;BYDAY=SU;COUNT=3",
        "every half hour": "01-13 10:30 FREQ=MINUTELY;INTERVAL=30",
        "every June 3rd": "06-03 09:00 FREQ=YEARLY",
        "every Monday at 7 am Tokyo time": "01-17 22:00 FREQ=WEEKLY;BYDAY=SU",
        "每个月最后一天": "01-31 09:00 FREQ=MONTHLY;BYMONTHDAY=-1",
        "除了周三每个工作日七点": "01-14 07:00 FREQ=WEEKLY;BYDAY=MO,TU,TH,FR",
        "每天八点，连续五天": "01-14 08:00 FREQ=DAILY;UNTIL=20270118T235959",
        "每八小时，吃两天": "01-13 18:00 FREQ=HOURLY;INTERVAL=8;UNTIL=20270115T100000",
        "at 7 am for the next three days": "01-14 07:00 FREQ=DAILY;UNTIL=20270116T235959",
        "从明天起连续三天早上七点": "01-14 07:00 FREQ=DAILY;UNTIL=20270116T235959",
        "每天八点到月底": "01-14 08:00 FREQ=DAILY;UNTIL=20270131T235959",
        "每隔一天": "01-14 09:00 FREQ=DAILY;INTERVAL=2",
        "每月的第二个周五": "02-12 09:00 FREQ=MONTHLY;BYDAY=2FR",
    }
    for text, rule in expected.items():
        first = resolve_time(spec := parse_whole_text(text), NOW)
        assert f"{first:{FORMAT}} {resolve_recurrence(spec, first, NOW)}" == rule


@pytest.mark.parametrize(
    "text", ["every year on Easter Sunday", "every hour except Sunday", "每年农历八月十五"]
)
def test_inexpressible_recurrence_is_rejected(text):
    spec = parse_whole_text(text)
    with pytest.raises(ValueError, match=r"date moves|no weekday"):
        resolve_recurrence(spec, resolve_time(spec, NOW), NOW)


def test_range_is_resolved():
    expected = {
        "this week": "01-13 00:00 01-18 00:00",
        "next weekend": "01-23 00:00 01-25 00:00",
        "last weekend": "01-09 00:00 01-11 00:00",
        "in March": "03-01 00:00 04-01 00:00",
        "the next three days": "01-13 00:00 01-16 00:00",
        "Thursday afternoon": "01-14 12:00 01-14 18:00",
        "between 3 and 4": "01-13 15:00 01-13 16:00",
        "from 11 to 1 pm tomorrow": "01-14 11:00 01-14 13:00",
        "Friday 10 pm to 2 am": "01-15 22:00 01-16 02:00",
        "after 3 pm": "01-13 15:00 01-14 00:00",
        "March 3 to 7": "03-03 00:00 03-08 00:00",
        "Friday to Sunday": "01-15 00:00 01-18 00:00",
        "yesterday": "01-12 00:00 01-13 00:00",
        "last Friday": "01-08 00:00 01-09 00:00",
        "这周": "01-13 00:00 01-18 00:00",
        "下个月": "02-01 00:00 03-01 00:00",
        "明天下午三到四点": "01-14 15:00 01-14 16:00",
        "未来三天": "01-13 00:00 01-16 00:00",
        "上周五": "01-08 00:00 01-09 00:00",
    }
    for text, bounds in expected.items():
        time_range = resolve_range(parse_whole_text(text, allow_ranges=True), NOW)
        assert f"{time_range.start:{FORMAT}} {time_range.end:{FORMAT}}" == bounds, text


def test_answer_amends_only_what_it_specifies():
    expected = {
        ("01-15 07:00", "eight"): "01-15 08:00",
        ("01-15 07:00", "half six"): "01-15 06:30",
        ("01-15 18:00", "to seven"): "01-15 19:00",
        ("01-15 09:00", "four"): "01-15 16:00",
        ("01-15 23:00", "twelve"): "01-16 00:00",
        ("01-15 07:30", "in the evening"): "01-15 19:30",
        ("01-15 15:30", "Monday"): "01-18 15:30",
        ("01-15 15:30", "the twenty second"): "01-22 15:30",
        ("01-15 15:30", "next week"): "01-22 15:30",
        ("01-15 15:30", "tomorrow lunchtime"): "01-14 12:00",
        ("01-15 15:30", "30 minutes"): "01-13 10:30",
        ("01-15 20:00", "八点半"): "01-15 20:30",
        ("01-15 20:00", "明天"): "01-14 20:00",
    }
    for (original, text), amended in expected.items():
        at = datetime.fromisoformat(f"2027-{original}").replace(tzinfo=LONDON)
        assert f"{amend_time(parse_time_answer(*normalize_utterance(text)), at, NOW):{FORMAT}}" == amended, (
            text
        )
    assert parse_time_answer(*normalize_utterance("seven apples")) is None


def test_durations_are_found():
    expected = {
        "a couple of minutes": [120],
        "a minute thirty": [90],
        "5 more minutes": [300],
        "rice for an hour and a half and eggs for 7 minutes": [5400, 420],
        "a second timer for 5-10 minutes": [],
        "一刻钟": [900],
        "三四分钟": [],
    }
    durations = {text: find_durations(*normalize_utterance(text)) for text in expected}
    assert {text: [duration.seconds for duration in found] for text, found in durations.items()} == expected


def test_words_that_could_change_the_time_are_reported():
    texts = [
        "tomorrow after lunch", "on my birthday at 9", "at sunset", "before the match", "in a bit",
        "in 5-10 minutes", "at 7 or 8", "twice a day", "at 7 am Narnia time", "next month at 9",
        "every day at 8 except holidays", "at 8, 12 and 4", "before Friday", "下班后", "我生日那天九点",
        "every year on my birthday", "tomorrow late afternoon",
        "a recurring one on Friday", "七八点",
        "一天三次", "等会儿", "每天七点除了节假日",
    ]  # fmt: skip
    assert [text for text in texts if not list_unparsed_words(text)] == []
    assert list_unparsed_words("at 9 on Diwali", tagged="at 9 on Diwali") == [" on diwali"]


def test_ordinary_label_is_kept_and_not_reported():
    labels = [
        "take 2 pills", "lunch with sam", "make sunday roast", "buy christmas presents", "look after the dog",
        "take the pill before breakfast", "run for 30 minutes", "turn on the second heater", "it's bath time",
        "send last month's invoice", "买中秋月饼", "多喝一点水", "饭后吃药", "交上个月的报告",
    ]  # fmt: skip
    for label in labels:
        text = f"every day at 6 pm to {label}" if label.isascii() else f"每天晚上六点提醒我{label}"
        assert extract_time(*normalize_utterance(text))[0].endswith(label)
        assert list_unparsed_words(text) == [], label


FRAGMENTS = """at|on the|31st|0|99999|every|other|last|friday|of the month|next|week|february|for|days|until
|from|to|and|except|half|7|pm|christmas|tokyo time|times|in|months|ago
|每|下个月|最后一天|农历|三十|号|点|到|除了|周三|连续|天"""


@settings(max_examples=150, derandomize=True)
@given(st.lists(st.sampled_from(FRAGMENTS.split("|")), max_size=7), st.booleans())
def test_arbitrary_text_resolves_consistently_or_is_rejected(fragments, allow_ranges):
    text, grammar = normalize_utterance(" ".join(fragments))
    with suppress(ValueError, OverflowError):
        expressions = find_time_expressions(text, grammar, allow_ranges=allow_ranges)
        offsets = [offset for expression in expressions for offset in (expression.start, expression.end)]
        assert offsets == sorted(offsets)
        for spec in merge_expressions(expressions, text, grammar):
            if (first := resolve_time(spec, NOW)) and (rule := resolve_recurrence(spec, first, NOW)):
                assert rule.find_next_occurrence(0, first.replace(tzinfo=None), LONDON)
            time_range = resolve_range(spec, NOW)
            assert time_range.start <= time_range.end
