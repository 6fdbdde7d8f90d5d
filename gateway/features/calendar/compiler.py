"""Compiles a parsed iCalendar series to patterns. It blocks, and is slow to import."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, tzinfo
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

import recurring_ical_events
from icalendar import vRecur
from recurring_ical_events.util import compare_greater, to_recurrence_ids

from gateway.core.recurrence import DAY_CODES
from gateway.features.calendar.models import IndexRow
from gateway.features.calendar.pattern import DAY_SECONDS, Pattern, Rule
from gateway.features.calendar.properties import PARSE_ERRORS, get_property_text, has_recurrence, is_cancelled

MAX_DAY = date(9999, 1, 1).toordinal()
MAX_COUNTED_DAYS = 36_525  # limit for expanding COUNT; the library expands a longer series
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_RULE_PARTS = {"FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYMONTH", "BYMONTHDAY", "BYDAY", "BYSETPOS"}


class _UnsupportedError(ValueError):
    """Patterns cannot express this series."""


def compile_index_rows(calendar: Any, first: float, last: float) -> list[IndexRow]:
    """A series that patterns cannot express, such as an hourly one, gets one row from `first` to `last`."""
    try:
        patterns = _compile_series(calendar)
    except PARSE_ERRORS:
        return [IndexRow(first, last, "")]
    # A margin of one day on each side covers any time zone.
    return [
        IndexRow(
            (pattern.first_day - _EPOCH_DAY - 1) * DAY_SECONDS,
            (pattern.last_day - _EPOCH_DAY + 2) * DAY_SECONDS + pattern.duration_seconds,
            pattern.to_json(),
        )
        for pattern in patterns
    ]


def _compile_series(calendar: Any) -> list[Pattern]:
    series: Any
    (series,) = recurring_ical_events.of(calendar).series
    if series.this_and_future or any(item.has_recurrence_rules() for item in series.modifications):
        raise _UnsupportedError
    repeats, recurrence = has_recurrence(calendar), series.recurrence
    patterns = [_compile_master(series, repeats)] if recurrence.has_core else []
    patterns += [
        _compile_event(item, repeats)
        for item in sorted(series.modifications, key=lambda item: item.recurrence_ids)
        if recurrence.check_exdates_datetime.isdisjoint(item.recurrence_ids)
    ]
    return [item for item in patterns if item]


def _compile_event(adapter: Any, repeats: bool) -> Pattern | None:
    """Compile the VEVENT's own occurrence. Returns None if it is cancelled."""
    event, (start, end) = adapter.as_component(), adapter.span
    if is_cancelled(event):
        return None
    if (event.start, event.end) != (start, end):
        raise _UnsupportedError
    zone, recurrence_id = _get_zone_key(start), None
    if adapter.is_modification():
        if _get_zone_key(end) != zone:
            raise _UnsupportedError
        moment = event["RECURRENCE-ID"].dt
        recurrence_id = (moment.isoformat()[:19], _get_zone_key(moment))
    seconds = start.hour * 3600 + start.minute * 60 + start.second if isinstance(start, datetime) else None
    title, location = get_property_text(event, "SUMMARY"), get_property_text(event, "LOCATION")
    day, duration = start.toordinal(), int(adapter.duration.total_seconds())
    return Pattern(title, location, repeats, day, day, seconds, duration, zone, (), None, recurrence_id)


def _compile_master(series: Any, repeats: bool) -> Pattern | None:
    recurrence, core = series.recurrence, series.recurrence.core
    if recurrence.rdates or len(core.rrules) > 1 or recurrence.tzinfo != getattr(core.start, "tzinfo", None):
        raise _UnsupportedError
    if not (pattern := _compile_event(core, repeats)):
        return None
    for text in core.rrules:
        parts = vRecur.from_ical(text)
        pattern = pattern._replace(rule=_compile_rule(parts, core.start))
        pattern = pattern._replace(last_day=_find_last_day(pattern, parts, recurrence.rrules[-1].until))
    # The library matches an exception by both UTC and wall-clock time, so check the adjacent days too.
    exceptions = recurrence.check_exdates_datetime | series.recurrence_id_to_modification.keys()
    skipped_days = {day.toordinal() for day in recurrence.check_exdates_date} | {
        day
        for day in _get_nearby_days(exceptions)
        if not exceptions.isdisjoint(to_recurrence_ids(pattern.get_start(day)))
    }
    return pattern._replace(skipped_days=sorted(skipped_days))


def _compile_rule(parts: Any, start: date) -> Rule:
    frequency = str(parts["FREQ"][0]).upper()
    months, month_days, positions = (
        [int(value) for value in parts.get(name, [])] for name in ("BYMONTH", "BYMONTHDAY", "BYSETPOS")
    )
    days = [(int(code[:-2] or 0), DAY_CODES.index(code[-2:].upper())) for code in parts.get("BYDAY", [])]
    weekdays, nth_weekdays = [weekday for n, weekday in days if not n], [day for day in days if day[0]]
    if not (days or month_days):
        if frequency == "WEEKLY":
            weekdays = [start.weekday()]
        elif frequency != "DAILY":
            month_days = [start.day]
            months = months or ([start.month] if frequency == "YEARLY" else [])
    counts_in_month = frequency == "MONTHLY" or (frequency == "YEARLY" and bool(months))
    if (
        frequency not in ("DAILY", "WEEKLY", "MONTHLY", "YEARLY")
        or parts.keys() - _RULE_PARTS
        or 0 in month_days
        or (nth_weekdays and (weekdays or not counts_in_month))
        or (positions and (not counts_in_month or (frequency == "YEARLY" and len(months) > 1)))
    ):
        raise _UnsupportedError
    if (interval := int(parts.get("INTERVAL", [1])[0])) < 1:
        raise _UnsupportedError
    week_start = DAY_CODES.index(str(parts.get("WKST", ["MO"])[0]).upper())
    return Rule(frequency, interval, week_start, months, month_days, weekdays, nth_weekdays, positions)


def _find_last_day(pattern: Pattern, parts: Any, until: date | None) -> int:
    assert pattern.rule
    origin, last_day = pattern.first_day, MAX_DAY
    if until:
        last_day = min(last_day, until.toordinal() + 1)
        while last_day >= origin and compare_greater(pattern.get_start(last_day), until):
            last_day -= 1
    if "COUNT" in parts:
        if (count := int(parts["COUNT"][0])) < 1:
            raise _UnsupportedError
        days = pattern.rule.iter_days(origin, origin, min(origin + MAX_COUNTED_DAYS, MAX_DAY))
        if (final_day := next(islice(days, count - 1, None), None)) is None:
            raise _UnsupportedError
        last_day = min(last_day, final_day)
    return last_day


def _get_nearby_days(times: Iterable[date]) -> set[int]:
    return {moment.toordinal() + offset for moment in times for offset in (-1, 0, 1)}


def _get_zone_key(moment: date) -> str | None:
    zone: tzinfo | None = getattr(moment, "tzinfo", None)
    if zone is None:
        return None
    if zone is UTC:
        return "UTC"
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    raise _UnsupportedError
