"""Compiled events, which expand by date arithmetic in microseconds and need no iCalendar library.

`compiler.py` produces them. tests/features/calendar/test_index.py checks that they match the library.
"""

import json
from calendar import monthrange
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from gateway.features.calendar.models import Occurrence, to_zoned_datetime

DAY_SECONDS = 86_400


class Rule(NamedTuple):
    """An RRULE with its defaults filled in. An empty sequence is no constraint. Monday is 0."""

    frequency: str
    interval: int
    week_start: int
    months: Sequence[int]
    month_days: Sequence[int]  # negative from the end of the month
    weekdays: Sequence[int]
    nth_weekdays: Sequence[Sequence[int]]  # (n, weekday) within the month
    positions: Sequence[int]  # BYSETPOS, within the month

    def iter_days(self, origin: int, first_day: int, last_day: int) -> Iterator[int]:
        """The matching days in [first_day, last_day] of a series that starts on `origin`, as ordinals."""
        if self.frequency in ("DAILY", "WEEKLY"):
            period_days = 1 if self.frequency == "DAILY" else 7
            origin -= (origin - 1 - self.week_start) % period_days
            for day in range(first_day, last_day + 1):
                if (day - origin) // period_days % self.interval == 0 and self._matches_day(day):
                    yield day
            return
        period_months = 1 if self.frequency == "MONTHLY" else 12
        first_period = _get_month_index(origin) // period_months
        for month_index in range(_get_month_index(first_day), _get_month_index(last_day) + 1):
            year, month = month_index // 12, month_index % 12 + 1
            is_between_periods = (month_index // period_months - first_period) % self.interval
            if is_between_periods or (self.months and month not in self.months):
                continue
            month_start = date(year, month, 1).toordinal()
            days: Sequence[int] = range(month_start, month_start + monthrange(year, month)[1])
            if self.positions:
                days = [day for day in days if self._matches_day(day)]
                days = sorted({days[n - (n > 0)] for n in self.positions if abs(n) <= len(days)})
                yield from (day for day in days if first_day <= day <= last_day)
            else:
                days = range(max(days[0], first_day), min(days[-1], last_day) + 1)
                yield from filter(self._matches_day, days)

    def _matches_day(self, ordinal: int) -> bool:
        weekday = (ordinal - 1) % 7
        if self.weekdays and weekday not in self.weekdays:
            return False
        if not (self.months or self.month_days or self.nth_weekdays):
            return True
        month, day, day_from_end = _split_day(ordinal)
        nth = (day + 6) // 7, day_from_end // 7
        return (
            (not self.months or month in self.months)
            and (not self.month_days or day in self.month_days or day_from_end in self.month_days)
            and (not self.nth_weekdays or any(n in nth and code == weekday for n, code in self.nth_weekdays))
        )


class Pattern(NamedTuple):
    """One occurrence on `first_day`, and those of `rule` through `last_day`. Days are ordinals in `zone`."""

    title: str
    location: str
    repeats: bool
    first_day: int
    last_day: int
    start_seconds: int | None  # after midnight; None for an all-day event
    duration_seconds: int  # of wall-clock time
    zone: str | None  # None for the household's
    skipped_days: Sequence[int]
    rule: Rule | None
    recurrence_id: tuple[str, str | None] | None  # of a moved occurrence: ISO 8601, and its zone

    def to_json(self) -> str:
        return json.dumps(self, ensure_ascii=False, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Pattern:
        *fields, rule, recurrence_id = json.loads(text)
        return cls._make((*fields, rule and Rule._make(rule), recurrence_id))

    def get_start(self, day: int) -> datetime:
        """The start of the occurrence on `day`. It is naive if `zone` is None."""
        start = datetime.fromordinal(day) + timedelta(0, self.start_seconds or 0)
        return start.replace(tzinfo=ZoneInfo(self.zone)) if self.zone else start

    def iter_days(self, first_day: int, last_day: int) -> Iterator[int]:
        first_day, last_day = max(first_day, self.first_day), min(last_day, self.last_day)
        if first_day > last_day:
            return
        if first_day == self.first_day:  # DTSTART counts even if the rule does not match it
            yield first_day
            first_day += 1
        if self.rule and first_day <= last_day:
            yield from self.rule.iter_days(self.first_day, first_day, last_day)


class Expander:
    """Expands patterns over [start, end)."""

    def __init__(self, start: datetime, end: datetime, household_zone: tzinfo) -> None:
        self._start, self._end, self._household_zone = start, end, household_zone
        self._bounds: dict[str | None, tuple[int, int]] = {}

    def expand_pattern(self, pattern: Pattern) -> list[Occurrence]:
        min_seconds, max_seconds = self._get_wall_bounds(pattern.zone)
        start_seconds, occurrences = pattern.start_seconds or 0, []
        first_day = -((start_seconds + pattern.duration_seconds - min_seconds) // DAY_SECONDS)
        for day in pattern.iter_days(first_day, (max_seconds - start_seconds) // DAY_SECONDS):
            if day in pattern.skipped_days:
                continue
            start = pattern.get_start(day)
            end = start + timedelta(0, pattern.duration_seconds)
            if self._overlaps_span(start, end):
                occurrences.append(self._build_occurrence(pattern, start, end))
        return occurrences

    def _get_wall_bounds(self, zone: str | None) -> tuple[int, int]:
        """The span on the wall clock of `zone`, in seconds since ordinal 0, widened for a DST change."""
        if zone not in self._bounds:
            start, end = (at.astimezone(ZoneInfo(zone)) if zone else at for at in (self._start, self._end))
            self._bounds[zone] = _get_wall_seconds(start) - 7200, _get_wall_seconds(end) + 7200
        return self._bounds[zone]

    def _overlaps_span(self, start: datetime, end: datetime) -> bool:
        if not start.tzinfo:
            start, end = start.replace(tzinfo=self._start.tzinfo), end.replace(tzinfo=self._start.tzinfo)
        if start == end:
            return start == self._start if self._start == self._end else self._start <= start < self._end
        if self._start == self._end:
            return start <= self._start < end
        return start < self._end and self._start < end

    def _build_occurrence(self, pattern: Pattern, start: datetime, end: datetime) -> Occurrence:
        recurrence_id: date
        if pattern.start_seconds is None:
            times = recurrence_id, _ = start.date(), end.date()
        else:
            recurrence_id, local_zone = start, self._household_zone
            times = to_zoned_datetime(start, local_zone), to_zoned_datetime(end, local_zone)
        if pattern.recurrence_id:
            text, zone = pattern.recurrence_id
            recurrence_id = date.fromisoformat(text[:10])
            if "T" in text:
                time_of_day = time.fromisoformat(text[11:])
                recurrence_id = datetime.combine(recurrence_id, time_of_day, ZoneInfo(zone) if zone else None)
        return Occurrence(pattern.title, *times, pattern.location, pattern.repeats, recurrence_id)


def _get_wall_seconds(moment: datetime) -> int:
    return moment.toordinal() * DAY_SECONDS + moment.hour * 3600 + moment.minute * 60 + moment.second


def _get_month_index(ordinal: int) -> int:
    day = date.fromordinal(ordinal)
    return day.year * 12 + day.month - 1


@lru_cache(512)
def _split_day(ordinal: int) -> tuple[int, int, int]:
    """The month, the day of the month, and that day counted from the end (-1 is the last)."""
    day = date.fromordinal(ordinal)
    return day.month, day.day, day.day - monthrange(day.year, day.month)[1] - 1
