"""Resolves a TimeSpec to a range of time, for queries and events."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta

from dateutil.relativedelta import relativedelta

from gateway.core.recurrence import resolve_wall_time
from gateway.nlu.time_resolution import PERIOD_HOURS, resolve_date, resolve_time, resolve_time_on
from gateway.nlu.time_spec import DAY_SECONDS, TimeSpec

_ONE_DAY = timedelta(1)
_SUNDAY = 6


@dataclass(frozen=True, slots=True)
class TimeRange:
    start: datetime
    end: datetime  # exclusive; equal to `start` for a single time

    @property
    def first_day(self) -> date:
        return self.start.date()

    @property
    def last_day(self) -> date:
        return max(self.start, self.end - timedelta(seconds=1)).date()

    @property
    def is_whole_days(self) -> bool:
        return self.start < self.end and self.start.time() == self.end.time() == time()


def resolve_range(spec: TimeSpec, now: datetime) -> TimeRange:
    """An empty `spec` is today, and the current week, month or year starts today.

    Raises ValueError if no date matches.
    """
    if spec.delay is not None and spec.delay % DAY_SECONDS and (at := resolve_time(spec, now)):
        return TimeRange(at, at)
    if spec.end and spec.end.delay and spec.end.delay % DAY_SECONDS:  # "the next two hours"
        start = now.replace(microsecond=0).astimezone(now.tzinfo)
        return TimeRange(*sorted([start, start + timedelta(seconds=spec.end.delay)]))
    first_day, last_day = resolve_days(spec, now)
    time_range = _select_hours(spec, first_day, last_day, now)
    is_undated = not (spec.has_date or spec.delay or spec.is_whole_period)
    if is_undated and time_range.end.timestamp() <= now.timestamp():
        return _select_hours(spec, first_day + _ONE_DAY, last_day + _ONE_DAY, now)
    return time_range


def resolve_days(spec: TimeSpec, now: datetime) -> tuple[date, date]:
    """Return the first and last day of `spec`, whatever its time of day."""
    if spec.year and spec.is_whole_period and spec.year < now.year:
        spec = replace(spec, year=None, year_offset=spec.year - now.year)
    first = last = resolve_date(spec, now)
    if (end := spec.end) and (end.delay or end.delay_months):
        length = relativedelta(months=end.delay_months or 0, seconds=end.delay or 0)
        return (first + length, first) if end.is_past else (first, first + length - _ONE_DAY)
    if end and (end.has_date or end.is_whole_period):
        # "Tomorrow" counts from today, and "Friday" from the start of the range.
        is_relative = end.days is not None or end.week_offset is not None or end.month_offset is not None
        last = resolve_days(end, now if is_relative else datetime.combine(first, time(12), now.tzinfo))[1]
        if last < first:
            raise ValueError("the range ends before it starts")
    elif spec.is_whole_period:
        last = _find_period_end(spec, first)
    elif spec.is_range:
        weekdays = spec.weekdays or ()
        while (
            spec.direction == "previous"
            and (first - _ONE_DAY).weekday() in weekdays
            and (last - first).days < 6
        ):
            first -= _ONE_DAY
        while (last + _ONE_DAY).weekday() in weekdays and (last - first).days < 6:
            last += _ONE_DAY
    return first, last


def _find_period_end(spec: TimeSpec, first: date) -> date:
    if spec.week_offset is not None:  # on a Sunday, "this week" includes the coming one
        return first + timedelta(_SUNDAY - first.weekday() or 7)
    is_month = spec.month or spec.month_offset is not None
    return first + relativedelta(month=None if is_month else 12, day=31)


def _select_hours(spec: TimeSpec, first_day: date, last_day: date, now: datetime) -> TimeRange:
    def get_hour(day: date, hour: int) -> datetime:
        return resolve_wall_time(datetime.combine(day, time()) + timedelta(hours=hour), now.tzinfo)

    has_end_time = spec.end and spec.end.has_time and not spec.end.delay
    if spec.hour is None and not (spec.has_time and (spec.bound or has_end_time)):
        hours = PERIOD_HOURS.get(spec.period or "", range(24))
        return TimeRange(get_hour(first_day, hours.start), get_hour(last_day, hours.stop))
    start = resolve_time_on(first_day, spec, now)
    if spec.bound == "before":
        return TimeRange(get_hour(first_day, 0), start)
    if spec.bound == "after":
        return TimeRange(start, get_hour(last_day, 24))
    if spec.end and has_end_time:
        return TimeRange(start, resolve_end_time(replace(spec.end, zone=spec.zone), start, last_day, now))
    return TimeRange(start, resolve_time_on(last_day, spec, now))


def resolve_end_time(end: TimeSpec, start: datetime, day: date, now: datetime) -> datetime:
    """Return the first time from `day` on that has the time of day of `end` and is after `start`."""
    periods = [end.period] if end.period or end.exact else ["am", "pm"]
    days = (day, day + _ONE_DAY, day + 2 * _ONE_DAY)  # a zone's date may be a day behind
    times = (resolve_time_on(day, replace(end, period=period), now) for day in days for period in periods)
    return min(at for at in times if at > start)
