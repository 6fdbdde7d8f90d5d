"""Builds, expands and edits iCalendar events and their alarms. It is CPU-bound and slow to import."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

import recurring_ical_events
from icalendar import Calendar, Event, vRecur

from gateway.core.recurrence import Recurrence
from gateway.features.calendar import models, properties
from gateway.features.calendar.compiler import compile_index_rows
from gateway.features.calendar.models import IndexRow, Occurrence, Series, Trigger, to_zoned_datetime
from gateway.features.calendar.properties import PARSE_ERRORS, AddWarning, get_property_text

MAX_OFFSET = timedelta(days=62)  # between an alarm and its event
MIN_MONTH_DAYS = 28
MAX_ALARMS = 10  # of one event


def merge_calendars(texts: Iterable[str]) -> str:
    merged, zones = _create_calendar(), dict[str, Any]()
    for text in texts:
        part = _parse_calendar(text)
        zones |= {timezone.tz_name: timezone for timezone in part.timezones}
        merged.subcomponents += part.events
    merged.subcomponents[:0] = zones.values()
    merged.add_missing_timezones()
    return str(merged.to_ical().decode())


def create_series(first: Occurrence, recurrence: Recurrence | None, zone: tzinfo) -> Series:
    event = Event()
    fields: dict[str, object] = {"uid": str(uuid.uuid4()), "dtstamp": datetime.now(UTC)}
    fields |= {"dtstart": first.start, "dtend": first.end, "summary": first.title, "location": first.location}
    if recurrence:
        fields["rrule"] = rule = vRecur.from_ical(str(recurrence))
        has_fixed_day = recurrence.frequency == "MONTHLY" and not (
            recurrence.weekdays or recurrence.month_day
        )
        if has_fixed_day and first.start.day > MIN_MONTH_DAYS:  # a shorter month has it on its last day
            rule["BYMONTHDAY"], rule["BYSETPOS"] = list(range(MIN_MONTH_DAYS, first.start.day + 1)), [-1]
        if until := recurrence.until:  # RFC 5545 requires the type of DTSTART, and a time in UTC
            has_time = isinstance(first.start, datetime)
            rule["UNTIL"] = [to_zoned_datetime(until, zone).astimezone(UTC) if has_time else until.date()]
    for name, value in fields.items():
        if value:
            event.add(name, value)
    return build_series([event], [], zone)


def parse_series(text: str, zone: tzinfo) -> Series:
    """Return the series whose stored text is `text`."""
    calendar = _parse_calendar(text)
    return replace(build_series(calendar.events, calendar.timezones, zone), ical=text)


def expand_series(text: str, start: datetime, end: datetime, zone: tzinfo) -> list[Occurrence]:
    calendar = _parse_calendar(text)
    repeats = properties.has_recurrence(calendar)

    def to_local_time(moment: date) -> date:
        return to_zoned_datetime(moment, zone) if isinstance(moment, datetime) else moment

    def build_occurrence(event: Any) -> Occurrence:
        title, location = get_property_text(event, "SUMMARY"), get_property_text(event, "LOCATION")
        times = to_local_time(event.start), to_local_time(event.end)
        return Occurrence(title, *times, location, repeats, event["RECURRENCE-ID"].dt)

    events = recurring_ical_events.of(calendar, skip_bad_series=True).between(start, end)
    return [build_occurrence(event) for event in events if not properties.is_cancelled(event)]


def compile_text(text: str, first: float, last: float) -> list[IndexRow]:
    """The index rows of a stored series whose bounds are `first` and `last`."""
    try:
        return compile_index_rows(_parse_calendar(text), first, last)
    except PARSE_ERRORS:
        return [IndexRow(first, last, "")]


def exclude_occurrences(text: str, occurrences: Sequence[Occurrence], zone: tzinfo) -> Series | None:
    """Return the series `text` without `occurrences`, or None if it consisted of their overrides."""
    calendar = _parse_calendar(text)
    events = calendar.events
    for occurrence in occurrences:
        events = [event for event in events if not _is_override_of(event, occurrence, zone)]
        for event in events:
            if "RECURRENCE-ID" not in event:
                event.add("exdate", occurrence.recurrence_id)
    return build_series(events, calendar.timezones, zone) if events else None


def move_occurrence(text: str, occurrence: Occurrence, start: date, end: date, zone: tzinfo) -> Series:
    """Move one occurrence, as an override if the series recurs. Its other properties are preserved."""
    calendar = _parse_calendar(text)
    events = calendar.events
    event: Any = next((item for item in events if _is_override_of(item, occurrence, zone)), None)
    if event is None:
        event = next((item for item in events if "RECURRENCE-ID" not in item), events[0])
        if occurrence.repeats:
            events.append(event := Event.from_ical(event.to_ical()))
            for name in properties.TIME_PROPERTIES:
                event.pop(name, None)
            event.add("recurrence-id", occurrence.recurrence_id)
    event.pop("DURATION", None)
    event.DTSTART, event.DTEND, event.sequence = start, end, event.sequence + 1
    return build_series(events, calendar.timezones, zone)


def _is_override_of(event: Any, occurrence: Occurrence, zone: tzinfo) -> bool:
    expected = to_zoned_datetime(occurrence.recurrence_id, zone)
    return "RECURRENCE-ID" in event and to_zoned_datetime(event["RECURRENCE-ID"].dt, zone) == expected


def build_series(events: Sequence[Any], zones: Sequence[Any], zone: tzinfo) -> Series:
    calendar = _create_calendar()
    calendar.subcomponents += events
    used_tzids = calendar.get_used_tzids()
    calendar.subcomponents[:0] = [timezone for timezone in zones if timezone.tz_name in used_tzids]
    times = [to_zoned_datetime(at, zone).timestamp() for event in events for at in (event.start, event.end)]
    margin = timedelta(days=1).total_seconds()  # the household's zone may change
    first = -models.MAX_TIMESTAMP if any("RDATE" in event for event in events) else min(times) - margin
    last = models.MAX_TIMESTAMP if properties.has_recurrence(calendar) else max(times) + margin
    text = calendar.to_ical().decode()
    return Series(str(events[0]["UID"]), first, last, text, compile_index_rows(calendar, first, last))


def _create_calendar() -> Any:
    calendar = Calendar()
    calendar.add("prodid", "-//Hearth//Calendar//EN")
    calendar.add("version", "2.0")
    return calendar


def _parse_calendar(text: str) -> Any:
    return Calendar.from_ical(text.encode())


def normalize_alarms(event: Any, zone: tzinfo, add_warning: AddWarning) -> int:
    """Make absolute triggers relative, so that they move with the event. Returns the valid alarm count."""
    alarms = [alarm for alarm in event.walk("VALARM") if _is_audible(alarm)]
    for alarm in alarms:
        trigger_time = getattr(alarm.get("TRIGGER"), "dt", None) if not alarm.errors else None
        if isinstance(trigger_time, datetime) and not ("RRULE" in event or "RDATE" in event):
            del alarm["TRIGGER"]
            start = to_zoned_datetime(event["DTSTART"].dt, zone)
            alarm.TRIGGER = to_zoned_datetime(trigger_time, zone) - start
    count = len(_get_offsets(event))
    if count < len(alarms):
        add_warning(
            f"{len(alarms) - count} of its alarms will not ring: at most {MAX_ALARMS} do, and each needs a"
            f" TRIGGER relative to the event, within {MAX_OFFSET.days} days"
        )
    return count


def find_triggers(text: str, start: float, end: float, zone: tzinfo) -> list[Trigger]:
    """In order, at least the alarms of the series `text` that are due by `end` and unexpired at `start`."""
    calendar = _parse_calendar(text)
    offsets = [timedelta(), *(offset for event in calendar.events for offset, _ in _get_offsets(event))]
    margin = timedelta(hours=2)  # for a DST change, and for the expiry of an alarm after its event
    if properties.has_recurrence(calendar) or len(calendar.events) > 1:
        events = recurring_ical_events.of(calendar, skip_bad_series=True).between(
            datetime.fromtimestamp(start, zone) - max(offsets) - margin,
            datetime.fromtimestamp(end, zone) - min(offsets) + margin,
        )
    else:
        events = calendar.events
    triggers = []
    for event in events:
        event_start, event_end = to_zoned_datetime(event.start, zone), to_zoned_datetime(event.end, zone)
        display_start = event_start if isinstance(event.start, datetime) else event.start
        title = get_property_text(event, "SUMMARY")
        for offset, is_from_end in () if properties.is_cancelled(event) else _get_offsets(event):
            anchor = event_end if is_from_end else event_start
            # Days are wall-clock days, and smaller units are elapsed time.
            whole_days = timedelta(int(offset / timedelta(1)))
            due = (anchor + whole_days).timestamp() + (offset - whole_days).total_seconds()
            triggers.append(Trigger(due, title, display_start, event_end.timestamp()))
    return sorted(triggers, key=lambda trigger: trigger.due)


def _is_audible(alarm: Any) -> bool:
    """Apple writes ACTION:NONE for "no alert", and Google itself sends those of ACTION:EMAIL."""
    return str(alarm.get("ACTION", "DISPLAY")).upper() in ("DISPLAY", "AUDIO")


def _get_offsets(event: Any) -> list[tuple[timedelta, bool]]:
    """Each alarm's offset, and whether it is relative to the event's end."""
    offsets = []
    for alarm in event.walk("VALARM"):
        if _is_audible(alarm) and not alarm.errors:
            offset = getattr(trigger := alarm.get("TRIGGER"), "dt", None)
            if isinstance(offset, timedelta) and abs(offset) <= MAX_OFFSET:
                offsets.append((offset, str(trigger.params.get("RELATED")).upper() == "END"))
    return offsets[:MAX_ALARMS]
