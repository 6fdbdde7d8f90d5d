"""Converts a TimeSpec to a recurrence rule."""

from dataclasses import replace
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from gateway.core.recurrence import LAST, STEP_SECONDS, Recurrence
from gateway.nlu.time_ranges import resolve_days, resolve_end_time
from gateway.nlu.time_resolution import resolve_date
from gateway.nlu.time_spec import TimeSpec

_END_OF_DAY = time(23, 59, 59)


def resolve_recurrence(spec: TimeSpec, first: datetime, now: datetime) -> Recurrence | None:
    """Return the rule of the series that starts at `first`. Raises ValueError if no rule expresses it."""
    if not spec.frequency:
        return None
    frequency, weekdays = spec.frequency, set(spec.weekdays or ())
    if frequency not in ("WEEKLY", "MONTHLY") and len(weekdays) == 1 and not spec.position:
        weekdays = set()  # "every day from Monday"
    if spec.excluded:
        if frequency == "DAILY" and (spec.interval or 1) == 1:
            frequency, weekdays = "WEEKLY", set(range(7))
        if not (weekdays := weekdays - set(spec.excluded)):
            raise ValueError("the exception leaves no weekday")
    month_day = LAST if spec.day == LAST and frequency == "MONTHLY" else None
    if spec.zone and (offset_days := (first.date() - first.astimezone(ZoneInfo(spec.zone)).date()).days):
        if frequency == "MONTHLY":
            raise ValueError("the day of the month differs between the zones")
        weekdays = {(day + offset_days) % 7 for day in weekdays}
    if spec.holiday or spec.is_lunar:
        following = resolve_date(replace(spec, year=None, year_offset=None), first + timedelta(days=2))
        if frequency != "YEARLY" or following != first.date() + relativedelta(years=1):
            raise ValueError("the date moves in the solar calendar")
    until = _resolve_until(spec, first, now)
    if until and until < first.replace(tzinfo=None):
        raise ValueError("the series ends before it starts")
    days = tuple(sorted(weekdays))
    rule = Recurrence(frequency, spec.interval or 1, days, spec.position, month_day, spec.count, until)
    return Recurrence.from_rrule(str(rule))  # validates it


def _resolve_until(spec: TimeSpec, first: datetime, now: datetime) -> datetime | None:
    """Return the wall-clock time that the last occurrence may have."""
    is_elapsed_time = spec.frequency in STEP_SECONDS
    if not (until := spec.until):
        # "Every day next week" and "every hour tomorrow" end with that period.
        is_period = replace(spec, weekdays=None).is_whole_period and spec.frequency not in (
            "MONTHLY",
            "YEARLY",
        )
        if spec.is_start or spec.count or not (is_period or (is_elapsed_time and spec.has_date)):
            return None
        period = replace(spec, weekdays=None) if is_period else spec
        return datetime.combine(resolve_days(replace(period, frequency=None), now)[1], _END_OF_DAY)
    if until.delay or until.delay_months:
        length = relativedelta(months=until.delay_months or 0, seconds=until.delay or 0)
        if not is_elapsed_time:
            return datetime.combine(first.date() + length - timedelta(1), _END_OF_DAY)
        step = timedelta(seconds=STEP_SECONDS[spec.frequency or ""] * (spec.interval or 1))
        start = first.replace(tzinfo=None)
        return start + (start + length - start - timedelta(seconds=1)) // step * step
    is_dated = until.has_date or until.is_whole_period
    day = resolve_days(until, now)[1] if is_dated else first.date()
    if day < first.date() and until.weekdays:  # "until Friday", said on a Friday evening
        day += timedelta(weeks=1)
    if until.has_time and is_elapsed_time:
        return resolve_end_time(until, first, day, now).replace(tzinfo=None)
    return datetime.combine(day, _END_OF_DAY)
