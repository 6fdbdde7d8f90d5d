"""Reading the properties of parsed iCalendar components."""

from collections.abc import Callable
from typing import Any

MAX_TITLE_CHARS = 200
TIME_PROPERTIES = ("DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")
# What the iCalendar libraries raise on malformed input.
PARSE_ERRORS = (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError, RecursionError)

type AddWarning = Callable[[str], None]


def get_property_text(event: Any, name: str) -> str:
    return " ".join(str(event.get(name, "")).split())[:MAX_TITLE_CHARS]


def has_recurrence(calendar: Any) -> bool:
    return any(name in event for event in calendar.events for name in ("RRULE", "RDATE"))


def is_cancelled(event: Any) -> bool:
    return str(event.get("STATUS", "")).upper() == "CANCELLED"
