"""Converts nonstandard iCalendar input to the form that RFC 5545 and the libraries expect. It blocks."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON
from lunardate import LunarDate

from gateway.core.text_files.content_lines import Property, parse_property
from gateway.features.calendar.models import to_zoned_datetime
from gateway.features.calendar.properties import TIME_PROPERTIES, AddWarning

MAX_CONTINUATION_LINES = 200  # of one value with unescaped line breaks
LAST_LUNAR_YEAR = 2099  # the end of lunardate's table
_LUNAR_PARTS = {"FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYMONTH", "BYMONTHDAY"}
_PROPERTY_START = re.compile(rf"(?:BEGIN|END|TRIGGER|{'|'.join(TIME_PROPERTIES)})\b|[A-Z][A-Z-]+[;:]")
_TEXT_PROPERTY = re.compile(r"(?:SUMMARY|DESCRIPTION|LOCATION|COMMENT|X-[\w-]+)[;:]", re.IGNORECASE)
_DISPLAY_NAME = re.compile(r"\((?:UTC|GMT) ?(?:([+-])(\d\d?)[:.]?(\d\d)?)?\)(.*)")
_ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d))?(?:\.\d+)?)?")


def join_broken_lines(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """iCloud writes unescaped line breaks in quoted parameters, and other programs write them in text."""
    start, previous, joined_count = 0, "", 0
    for number, line in lines:
        if (
            _TEXT_PROPERTY.match(previous)
            and joined_count < MAX_CONTINUATION_LINES
            and not _PROPERTY_START.match(line)
            and not (parse_property(line) and parse_property(previous))
        ):
            previous += ("\\n" if parse_property(previous) else " ") + line
            joined_count += 1
            continue
        if previous:
            yield start, previous
        start, previous, joined_count = number, line, 0
    if previous:
        yield start, previous


def normalize_value(line: Property) -> Property:
    """Raises ValueError."""
    name, parameters, value = line.decode_value()
    if name in TIME_PROPERTIES:
        value = _ISO_DATE.sub(_format_compact_date, value)
        value = "".join(value.split()).upper().strip(";")
    return Property(name, parameters, value)


def _format_compact_date(match: re.Match[str]) -> str:
    year, month, day, hour, minute, second = match.groups()
    return f"{year}{month}{day}" + (f"T{hour}{minute}{second or '00'}" if hour else "")


@cache
def _get_zone_keys_by_city() -> dict[str, str]:
    keys = sorted(key for key in available_timezones() if "/" in key and not key.startswith("Etc/"))
    by_city = {key.rpartition("/")[2].replace("_", " ").lower(): key for key in keys}
    return by_city | dict.fromkeys(("beijing", "北京"), "Asia/Shanghai") | {"台北": "Asia/Taipei"}


def resolve_display_name(name: str, household_zone: tzinfo) -> tuple[str, bool] | None:
    """The IANA key for a name such as "(UTC+01:00) Amsterdam, Berlin", and whether it is only a guess."""
    match = _DISPLAY_NAME.fullmatch(name)
    sign, hours, minutes, label = match.groups() if match else (None, None, None, name)
    windows_name = re.sub(r" (?:Daylight )?Time\b.*", " Standard Time", label.strip())
    keys = [WINDOWS_TO_OLSON.get(windows_name)]
    if not match:
        return (keys[0], False) if keys[0] else None
    keys += [_get_zone_keys_by_city().get(city.strip().lower()) for city in re.split("[,，、/:]", label)]
    offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0)) * (-1 if sign == "-" else 1)
    for key in keys:
        if key and _get_standard_offset(ZoneInfo(key)) == offset:
            return key, False
    if isinstance(household_zone, ZoneInfo) and _get_standard_offset(household_zone) == offset:
        return household_zone.key, True
    hour_count, remainder = divmod(offset, timedelta(hours=1))
    return None if remainder or not -12 <= hour_count <= 14 else (f"Etc/GMT{-hour_count:+}", True)


def _get_standard_offset(zone: tzinfo) -> timedelta:
    year = datetime.now(UTC).year
    return min(zone.utcoffset(datetime(year, month, 1)) or timedelta() for month in (1, 7))


def repair_end(event: Any, zone: tzinfo, add_warning: AddWarning) -> None:
    if "DTEND" not in event:
        return
    start, end = event["DTSTART"].dt, event["DTEND"].dt
    if isinstance(start, datetime) != isinstance(end, datetime):
        del event["DTEND"]
        if isinstance(start, datetime):
            event.DTEND = datetime.combine(end + timedelta(end == start.date()), time(), start.tzinfo)
        else:
            event.DTEND = end.date() + timedelta(end.time() != time())
        add_warning("only one of DTSTART and DTEND has a time, so it ends at midnight")
    elif isinstance(start, datetime) and bool(start.tzinfo) != bool(end.tzinfo):
        wall_time = end if start.tzinfo else to_zoned_datetime(end, zone)
        event.DTEND = wall_time.replace(tzinfo=start.tzinfo)
    end, duration = event["DTEND"].dt, event.pop("DURATION", None)
    if duration is not None and start + duration.dt != end:
        add_warning("DURATION contradicts DTEND, and was ignored")
    if end >= start:
        return
    if isinstance(start, datetime) and end.date() == start.date():
        event.DTEND = end + timedelta(1)
        add_warning("DTEND is before DTSTART, so it ends at that time on the next day")
    else:
        del event["DTEND"]
        add_warning("DTEND is before DTSTART, and was ignored")


def repair_until(rule: Any, start: Any) -> None:
    """UNTIL is inclusive. The library reads a date, or a time with no zone, as UTC."""
    if "UNTIL" not in rule or not isinstance(start, datetime):
        return
    until = rule["UNTIL"][0]
    if not isinstance(until, datetime):
        until = datetime.combine(min(until, datetime.max.date() - timedelta(2)), time(23, 59, 59))
    if start.tzinfo and not until.tzinfo:
        until = until.replace(tzinfo=start.tzinfo).astimezone(UTC)
    rule["UNTIL"] = [until]


def convert_scaled_rule(event: Any, rule: Any) -> None:
    """Convert an RFC 7529 rule, which the library lacks, to a plain rule or RDATEs. Raises ValueError."""
    scale, skip = str(rule.pop("RSCALE")[0]).upper(), rule.pop("SKIP", ["OMIT"])[0]
    start, frequency = event["DTSTART"].dt, rule["FREQ"][0]
    if scale not in ("GREGORIAN", "CHINESE"):
        raise ValueError(f"RSCALE={scale} is not supported")
    if frequency not in ("MONTHLY", "YEARLY"):
        return
    if scale == "GREGORIAN":
        if skip == "OMIT" or start.day <= 28:
            return
        if skip != "BACKWARD" or any(name.startswith("BY") for name in rule):
            raise ValueError("SKIP is not supported in this rule")
        rule["BYMONTHDAY"], rule["BYSETPOS"] = list(range(28, start.day + 1)), [-1]
        if frequency == "YEARLY":
            rule["BYMONTH"] = [start.month]
        return
    if unsupported := rule.keys() - _LUNAR_PARTS:
        raise ValueError(f"{min(unsupported)} is not supported in a lunar rule")
    first_day = date.fromordinal(start.toordinal())
    last_ordinal = rule.get("UNTIL", [date.max])[0].toordinal()
    days = (day for day in _iter_lunar_days(first_day, rule, skip) if day > first_day)
    max_count = max(rule["COUNT"][0] - 1, 0) if "COUNT" in rule else None
    starts = [start + (day - first_day) for day in islice(days, max_count) if day.toordinal() <= last_ordinal]
    del event["RRULE"]
    if starts:
        event.add("rdate", starts)


def _iter_lunar_days(first_day: date, rule: Any, skip: str) -> Iterator[date]:
    origin = LunarDate.from_solar_date(first_day.year, first_day.month, first_day.day)
    interval = rule.get("INTERVAL", [1])[0]
    selected = sorted((int(month), month.leap) for month in rule.get("BYMONTH", []))
    if rule["FREQ"][0] == "YEARLY":
        months = [
            (year, *month)
            for year in range(origin.year, LAST_LUNAR_YEAR + 1, interval)
            for month in selected or [(origin.month, bool(origin.is_leap_month))]
        ]
    else:
        months = [
            (year, month, is_leap)
            for year in range(origin.year, LAST_LUNAR_YEAR + 1)
            for month in range(1, 13)
            for is_leap in (False, True)
            if not is_leap or LunarDate.leap_month_for_year(year) == month
        ]
        months = months[months.index((origin.year, origin.month, bool(origin.is_leap_month))) :: interval]
        months = [item for item in months if not selected or item[1:] in selected]
    day_numbers = rule.get("BYMONTHDAY", [origin.day])
    if len(day_numbers) > 4 or len(selected) > 13:
        raise ValueError("a lunar rule can have at most 4 BYMONTHDAY and 13 BYMONTH values")
    for year, month, is_leap in months:
        if is_leap and LunarDate.leap_month_for_year(year) != month:
            if skip == "OMIT" or (skip == "FORWARD" and month == 12):
                continue
            month, is_leap = month + (skip == "FORWARD"), False
        month_start, day_count = LunarDate(year, month, 1, is_leap).to_solar_date(), 29
        with suppress(ValueError):
            LunarDate(year, month, 30, is_leap).to_solar_date()
            day_count = 30
        for number in sorted(item if item > 0 else day_count + 1 + item for item in day_numbers):
            if number <= day_count:
                yield month_start + timedelta(number - 1)
            elif skip != "OMIT":
                yield month_start + timedelta(day_count - (skip == "BACKWARD"))
