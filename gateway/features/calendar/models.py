"""The calendar's value types."""

from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from gateway.core.text_files.report import ImportReport

MAX_TIMESTAMP = 253_402_300_799  # end of an unbounded series: the last second of the year 9999
DEFAULT_DURATION = timedelta(hours=1)


class CalendarError(ValueError):
    """The message names the event and the cause."""


class IndexRow(NamedTuple):
    """A row of the table calendar_index."""

    first: float
    last: float
    pattern: str  # a Pattern as JSON, or empty if only the iCalendar library can expand the series


@dataclass(frozen=True, slots=True)
class Series:
    """An event, with its recurrence rule and overrides if it has any."""

    uid: str
    first: float
    last: float
    ical: str
    index_rows: list[IndexRow]


@dataclass(frozen=True, slots=True)
class Occurrence:
    title: str
    start: date  # a datetime, except for an all-day event
    end: date
    location: str
    repeats: bool
    recurrence_id: date  # its original start within the series


@dataclass
class CalendarFile:
    report: ImportReport
    series: list[Series] = field(default_factory=list)
    # UIDs that several events shared, and that were made unique
    split_uids: list[str] = field(default_factory=list)
    duplicate_count: int = 0  # of events that were merged into another in the file
    replaced_count: int = 0  # of series whose UID was already stored
    alarm_count: int = 0
    is_truncated: bool = False


class Trigger(NamedTuple):
    """One alarm of one occurrence."""

    due: float
    title: str
    start: date  # a datetime, except for an all-day event
    end: float


def to_zoned_datetime(moment: date, zone: tzinfo) -> datetime:
    """Convert to `zone`. A date means its midnight, and a naive datetime is taken to be in `zone`."""
    if not isinstance(moment, datetime):
        return datetime.combine(moment, time(), zone)
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
