"""Converts the time arguments of the calendar's tools to dates, periods and recurrences."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Self

from gateway.core.recurrence import STEP_SECONDS, Recurrence
from gateway.features.calendar.models import DEFAULT_DURATION, Occurrence, to_zoned_datetime
from gateway.tools.tool import Arguments

DAY, MINUTE = timedelta(days=1), timedelta(minutes=1)
MAX_QUERY_SPAN = timedelta(days=366)  # of one query, and of a search by title
VALID_YEARS = range(1900, 2200)
FIRST_EVENING_HOUR = 17  # an evening event that is moved "to eight" stays in the evening


class TimeArgumentError(ValueError):
    """The message is a diagnosis for an LLM."""


@dataclass(frozen=True, slots=True)
class Period:
    start: datetime
    end: datetime  # exclusive
    is_open: bool  # the request named no end, so `end` is only a search limit

    @classmethod
    def from_arguments(
        cls, first_text: str | None, last_text: str | None, now: datetime, zone: tzinfo, open_span: timedelta
    ) -> Self:
        """A date alone is a whole day. Without an end, a time starts a period of `open_span`."""
        first, last = parse_moment(first_text, zone), parse_moment(last_text, zone)
        start, is_open = to_zoned_datetime(first or now, zone), False
        if isinstance(last, datetime):
            end = last
        elif last_day := last or (None if isinstance(first, datetime) else first):
            end = to_zoned_datetime(last_day + DAY, zone)
        else:
            end, is_open = start + open_span, open_span > MINUTE
        if not start <= end <= start + MAX_QUERY_SPAN + DAY:
            raise TimeArgumentError("The end must be after the start, by a year at most.")
        return cls(start, end, is_open)


def parse_moment(text: str | None, zone: tzinfo) -> date | None:
    if not (text := (text or "").strip()):
        return None
    with suppress(ValueError, OverflowError):
        if len(text) > len("2030-01-31"):
            parsed: date = to_zoned_datetime(datetime.fromisoformat(text), zone)
        else:
            parsed = date.fromisoformat(text)
        if parsed.year in VALID_YEARS:
            return parsed
    raise TimeArgumentError("Write a time as 2030-01-31T14:30, and a date as 2030-01-31.")


def parse_repeat(repeat: str | None) -> Recurrence | None:
    if not repeat:
        return None
    with suppress(ValueError):
        recurrence = Recurrence.from_rrule(repeat if "=" in repeat else f"FREQ={repeat.upper()}")
        if recurrence.frequency not in STEP_SECONDS:
            return recurrence
    raise TimeArgumentError("`repeat` must be daily, weekly, monthly, yearly, or an RRULE with such a FREQ.")


def resolve_moved_start(arguments: Arguments, original: date, zone: tzinfo) -> date | None:
    """Keeps the day or the time of day that the arguments omit. None if they specify no usable start."""
    if minutes := arguments.get("shift_minutes"):
        shift = timedelta(minutes=minutes)
        return original + shift if isinstance(original, datetime) or not shift % DAY else None
    start = parse_moment(arguments.get("start"), zone)
    if "minutes" in arguments and not arguments.keys() & {"start", "time", "day"}:
        return original  # only the duration changes
    if "time" in arguments:
        start = datetime.combine(start or original, time.fromisoformat(arguments["time"]), zone)
    if not start or not isinstance(original, datetime):
        return start
    if not isinstance(start, datetime):
        return start if arguments.get("end") else datetime.combine(start, original.time(), zone)
    is_evening = arguments.get("may_be_pm") and original.hour >= FIRST_EVENING_HOUR
    return start.replace(hour=start.hour % 12 + 12) if is_evening else start


def resolve_end(arguments: Arguments, start: date, original: Occurrence | None, zone: tzinfo) -> date:
    """A moved event keeps its duration, unless the arguments specify one."""
    end, has_time = parse_moment(arguments.get("end"), zone), isinstance(start, datetime)
    if end:
        if isinstance(end, datetime) != has_time or end < start:
            raise TimeArgumentError("The start and end must both be dates or both be times, in that order.")
        return end if has_time else end + DAY  # iCalendar's end date is exclusive
    if minutes := arguments.get("minutes"):
        return start + max(timedelta(minutes=minutes), MINUTE if has_time else DAY)
    if original and isinstance(original.start, datetime) == has_time:
        return start + (original.end - original.start)
    return start + (DEFAULT_DURATION if has_time else DAY)
