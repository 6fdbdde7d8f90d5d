"""Recurrence rules: their stored form, their occurrences and their spoken form."""

from datetime import UTC, datetime
from itertools import islice

import pytest
from dateutil.rrule import rrulestr
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.recurrence import Recurrence
from gateway.tools.response_formatter import FORMATTERS

pytestmark = pytest.mark.unit

PATTERNS = [
    "FREQ=HOURLY;INTERVAL=8", "FREQ=DAILY", "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO,TH", "FREQ=MONTHLY;BYDAY=-1FR",
    "FREQ=MONTHLY;INTERVAL=3;BYDAY=2TU", "FREQ=MONTHLY;BYMONTHDAY=-1", "FREQ=MONTHLY;BYMONTHDAY=15",
]  # fmt: skip
ENDS = ["", ";COUNT=1", ";COUNT=4", ";UNTIL=20270301T120000"]


def iter_occurrences(recurrence, first):
    timestamp = 0
    while at := recurrence.find_next_occurrence(timestamp, first, UTC):
        timestamp = at.timestamp()
        yield at.replace(tzinfo=None)


@settings(max_examples=60, derandomize=True)
@given(
    st.sampled_from(PATTERNS), st.sampled_from(ENDS), st.datetimes(datetime(2027, 1, 1), datetime(2027, 3, 2))
)
def test_rule_round_trips_and_agrees_with_dateutil(pattern, end, first):
    recurrence, first = Recurrence.from_rrule(pattern + end), first.replace(microsecond=0)
    assert str(recurrence) == pattern + end
    expected = rrulestr(pattern + end, dtstart=first)
    assert list(islice(iter_occurrences(recurrence, first), 6)) == list(islice(expected, 6))


def test_monthly_rule_uses_last_day_of_shorter_month():
    occurrences = iter_occurrences(Recurrence.from_rrule("FREQ=MONTHLY;COUNT=3"), datetime(2027, 1, 31))
    assert [at.day for at in occurrences] == [31, 28, 31]


@pytest.mark.parametrize(
    "rule",
    [
        "FREQ=DAILY;BYDAY=MO",
        "FREQ=WEEKLY;BYDAY=1MO",
        "FREQ=MONTHLY;BYDAY=1MO,TU",
        "FREQ=DAILY;UNTIL=20271345",
    ],
)
def test_unsupported_rule_is_rejected(rule):
    with pytest.raises(ValueError, match=r"FREQ|month"):
        Recurrence.from_rrule(rule)


@pytest.mark.parametrize(
    ("language", "rule", "expected"),
    [
        ("en", "FREQ=MONTHLY;BYDAY=-1FR", "every month on the last Friday"),
        ("en", "FREQ=WEEKLY;INTERVAL=2;BYDAY=TH;COUNT=3", "every 2 weeks on Thursday, 3 times"),
        ("en", "FREQ=DAILY;UNTIL=20270115", "every day until Friday, January 15"),
        ("en", "FREQ=HOURLY;UNTIL=20270115T180000", "every hour until Friday, January 15 at 6 p.m."),
        ("zh", "FREQ=MONTHLY;BYMONTHDAY=-1;COUNT=2", "每月的最后一天，共2次"),
    ],
)
def test_spoken_form_has_position_and_end(language, rule, expected):
    assert FORMATTERS[language].format_recurrence(Recurrence.from_rrule(rule)) == expected
