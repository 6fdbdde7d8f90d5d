"""Lists the dates that a TimeSpec can denote."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta

from dateutil.relativedelta import relativedelta

from gateway.core.recurrence import LAST
from gateway.nlu.holidays import convert_lunar_date, get_holiday_date
from gateway.nlu.time_spec import DAY_SECONDS, TimeSpec
from gateway.nlu.time_zones import get_zone_country

MAX_SEARCH_YEARS = 9  # enough to reach any 29 February
MAX_SEARCH_DAYS = 15  # enough to reach any weekday twice
SATURDAY = 5


def iter_candidate_days(spec: TimeSpec, now: datetime) -> Iterator[date]:
    """Yield the nearest first. They are in the past only if `spec` says so."""
    for day in _iter_unshifted_days(spec, now):
        if day.weekday() not in (spec.excluded or ()):
            yield day + timedelta(spec.shift or 0)


def _iter_unshifted_days(spec: TimeSpec, now: datetime) -> Iterator[date]:
    today = now.date()
    if spec.days is not None or spec.delay or spec.delay_months:
        offset_days = (spec.days or 0) + (spec.delay or 0) // DAY_SECONDS
        first = today + relativedelta(months=spec.delay_months or 0, days=offset_days)
        yield from (first + timedelta(offset) for offset in range(MAX_SEARCH_DAYS if spec.excluded else 1))
        return
    step = -1 if spec.direction == "previous" else 1
    year = spec.year or (None if spec.year_offset is None else today.year + spec.year_offset)
    if spec.holiday or spec.is_lunar:
        years = [year] if year else range(today.year - step, today.year + step * MAX_SEARCH_YEARS, step)
        days = (day for candidate in years for day in _list_days_in_year(spec, candidate, now))
    elif spec.day or spec.position or spec.month or spec.month_offset is not None or year:
        months = _iter_months(spec, today, year, step)
        days = (day for month in months for day in _list_days_in_month(spec, month)[::step])
    else:
        yield from _iter_days_in_weeks(spec, today, step)
        return
    # A year or month that was named may be past, whereas a whole one that is current starts today.
    is_anchored = (year or spec.month_offset is not None) and (spec.has_date or spec.is_past)
    for day in days:
        if is_anchored or (day - today).days * step >= bool(spec.direction):
            if spec.weekdays and day.weekday() not in spec.weekdays:
                return  # the weekday contradicts the date
            yield day


def _iter_days_in_weeks(spec: TimeSpec, today: date, step: int) -> Iterator[date]:
    first = today + timedelta(step if spec.direction else 0)
    # At the weekend, "Tuesday this week" is the coming one.
    is_in_current_week = spec.week_offset == 0 and spec.weekdays and today.weekday() < SATURDAY
    if spec.week_offset or is_in_current_week:
        first = today + timedelta(7 * (spec.week_offset or 0) - today.weekday())
    days = (first + timedelta(step * offset) for offset in range(MAX_SEARCH_DAYS))
    for day in days:
        if day.weekday() in (spec.weekdays or range(7)):
            yield day
            if spec.has_date and not spec.frequency and (spec.is_past or spec.week_offset is not None):
                return


def _iter_months(spec: TimeSpec, today: date, year: int | None, step: int) -> Iterator[date]:
    first = date(year, 1, 1) if year else today + relativedelta(day=1, months=spec.month_offset or 0)
    month_count = 12 if year else 12 * MAX_SEARCH_YEARS if spec.month_offset is None else 1
    for offset in range(month_count):
        index = first.year * 12 + first.month - 1 + step * offset
        if spec.month in (None, index % 12 + 1):
            yield date(index // 12, index % 12 + 1, 1)


def _list_days_in_month(spec: TimeSpec, month: date) -> list[date]:
    days = [month.replace(day=day) for day in range(1, (month + relativedelta(day=31)).day + 1)]
    if not spec.day:
        days = [day for day in days if day.weekday() in (spec.weekdays or range(7))]
    if (position := spec.day or spec.position) is None:
        return days
    return days[-1:] if position == LAST else days[position - 1 : position]


def _list_days_in_year(spec: TimeSpec, year: int, now: datetime) -> list[date]:
    days = []
    for month in [spec.month] if spec.month or spec.holiday else range(1, 13):
        with suppress(ValueError):
            if spec.holiday:
                days.append(get_holiday_date(spec.holiday, year, get_zone_country(now.tzinfo)))
            else:
                days.append(convert_lunar_date(year, month or 1, spec.day or 1))
    return days[:: -1 if spec.direction == "previous" else 1]
