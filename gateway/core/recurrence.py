"""Recurrence rules. Times of day are wall-clock times, so they are stable across DST changes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import count, islice
from typing import Literal

from dateutil import rrule
from dateutil.relativedelta import relativedelta, weekday

DAY_CODES = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
STEP_SECONDS = {"MINUTELY": 60, "HOURLY": 3600}  # these count elapsed time, not wall-clock time
STEP_MONTHS = {"MONTHLY": 1, "YEARLY": 12}
LAST = -1  # as a day of the month, or as the position of a weekday in it
_DAY = f"(?:{'|'.join(DAY_CODES)})"
# The subset of iCalendar's RRULE that a short spoken reply can describe. UNTIL is a local date or time.
RRULE_PATTERN = (
    "^FREQ=(MINUTELY|HOURLY|DAILY|WEEKLY|MONTHLY|YEARLY)(?:;INTERVAL=([1-9][0-9]{0,2}))?"
    f"(?:;BYDAY=(-1|[1-4])?({_DAY}(?:,{_DAY}){{0,6}})|;BYMONTHDAY=(-1|[12][0-9]?|3[01]?|[4-9]))?"
    "(?:;COUNT=([1-9][0-9]{0,2})|;UNTIL=([0-9]{8})(T[0-9]{6})?)?$"
)


def resolve_wall_time(wall_time: datetime, zone: tzinfo | None) -> datetime:
    """Attach the UTC offset. An ambiguous time is the first of the two; a skipped time is an hour later."""
    timestamp = wall_time.replace(tzinfo=zone, fold=0).timestamp()
    offset_seconds = round(wall_time.replace(tzinfo=UTC).timestamp() - timestamp)
    return wall_time.replace(tzinfo=timezone(timedelta(seconds=offset_seconds)))


def select_weekday(position: int, day: int) -> relativedelta:
    """Return the delta that moves a date to weekday `day` at `position` in its month."""
    return relativedelta(day=31 if position == LAST else 1, weekday=weekday(day, position))


@dataclass(frozen=True, slots=True)
class Recurrence:
    frequency: str
    interval: int = 1
    weekdays: tuple[int, ...] = ()
    position: int | None = None  # of the only weekday in its month
    month_day: int | None = None
    count: int | None = None  # of all occurrences, from the first
    until: datetime | None = None  # wall-clock time, inclusive

    @classmethod
    def from_rrule(cls, rule: str) -> Recurrence:
        if not (match := re.match(RRULE_PATTERN, rule)):
            raise ValueError(rule)
        frequency, interval, position, codes, month_day, total, last_day, last_time = match.groups("")
        weekdays = tuple(sorted({DAY_CODES.index(code) for code in codes.split(",") if code}))
        required_frequency = "MONTHLY" if position or month_day else "WEEKLY" if weekdays else frequency
        if frequency != required_frequency or (position and len(weekdays) > 1):
            raise ValueError(rule)
        nth, day, limit = (int(value) if value else None for value in (position, month_day, total))
        until = datetime.fromisoformat(last_day + (last_time or "T235959")) if last_day else None
        return cls(frequency, int(interval or 1), weekdays, nth, day, limit, until)

    def __str__(self) -> str:
        parts = {
            "FREQ": self.frequency,
            "INTERVAL": self.interval > 1 and self.interval,
            "BYDAY": ",".join(f"{self.position or ''}{DAY_CODES[day]}" for day in self.weekdays),
            "BYMONTHDAY": self.month_day,
            "COUNT": self.count,
            "UNTIL": self.until and f"{self.until:%Y%m%dT%H%M%S}",
        }
        return ";".join(f"{name}={value}" for name, value in parts.items() if value)

    def find_next_occurrence(self, timestamp: float, first: datetime, zone: tzinfo | None) -> datetime | None:
        """Return the first occurrence after `timestamp`, or None if the series has ended.

        The series starts at wall-clock time `first`.
        """
        at: datetime | None
        if step := STEP_SECONDS.get(self.frequency, 0) * self.interval:
            start = resolve_wall_time(first, zone).timestamp()
            index = max(0, (timestamp - start) // step + 1)
            if self.count and index >= self.count:
                return None
            at = datetime.fromtimestamp(start + index * step, UTC).astimezone(zone)
        else:
            wall_times = islice(self._iter_wall_times(first), self.count)
            occurrences = (resolve_wall_time(wall_time, zone) for wall_time in wall_times)
            at = next((at for at in occurrences if at.timestamp() > timestamp), None)
        return None if at and self.until and at.replace(tzinfo=None) > self.until else at

    def _iter_wall_times(self, first: datetime) -> Iterator[datetime]:
        if not (months := STEP_MONTHS.get(self.frequency, 0) * self.interval):
            frequency: Literal[2, 3] = rrule.DAILY if self.frequency == "DAILY" else rrule.WEEKLY
            return iter(
                rrule.rrule(frequency, first, self.interval, rrule.MO, byweekday=self.weekdays or None)
            )
        # RRULE would skip months without a 31st, whereas relativedelta clamps to the last day.
        day = relativedelta(day=31 if self.month_day == LAST else self.month_day)
        if self.position:
            day = select_weekday(self.position, self.weekdays[0])
        wall_times = (first + relativedelta(months=months * index) + day for index in count())
        return (wall_time for wall_time in wall_times if wall_time >= first)
