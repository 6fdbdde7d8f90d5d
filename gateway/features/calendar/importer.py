"""Parses an iCalendar file one event at a time, so that an invalid event affects no other. It blocks."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import Any

import recurring_ical_events
import x_wr_timezone
from icalendar import Calendar, Event, Timezone, vDDDTypes

from gateway.core.text_files import content_lines
from gateway.core.text_files.content_lines import Property, parse_property
from gateway.core.text_files.decoding import DecodingError, decode_text
from gateway.core.text_files.report import ImportReport
from gateway.features.calendar import repairs
from gateway.features.calendar.ical import build_series, normalize_alarms
from gateway.features.calendar.models import MAX_TIMESTAMP, CalendarError, CalendarFile
from gateway.features.calendar.properties import PARSE_ERRORS, TIME_PROPERTIES, AddWarning, get_property_text

MAX_BYTES = 16 << 20  # about 20 years of a busy calendar
MAX_EVENTS = 20_000
MAX_ZONES = 500
MAX_REPEATS_PER_DAY = 24  # of one event; more would make each query slow
_TOP_LEVEL_COMPONENTS = ("VEVENT", "VTODO", "VJOURNAL", "VFREEBUSY", "VTIMEZONE")
_OPTIONAL_TIMES = ("DTSTAMP", "CREATED", "LAST-MODIFIED", "TRIGGER", "ACKNOWLEDGED")
_TZID = re.compile(r';TZID=(?:"([^"]*)"|([^;]*))', re.IGNORECASE)
# Outlook does not always quote a display name, although it has a colon.
_UNQUOTED_DISPLAY_NAME = re.compile(r"^([A-Z-]+;TZID=)(\((?:UTC|GMT)[^)]*\)[^:]*):")


@dataclass
class _Component:
    name: str
    line_number: int
    calendar_zone: str | None  # X-WR-TIMEZONE
    lines: list[str] = field(default_factory=list)
    is_complete: bool = False

    def format_label(self) -> str:
        titles = (parse_property(line) for line in self.lines if line[:7].upper() == "SUMMARY")
        title = next((summary.value for summary in titles if summary), "")
        return f"the {'event' if self.name == 'VEVENT' else self.name} {title[:80]!r}"


@dataclass
class _ParsedEvent:
    source: _Component
    event: Any
    alarm_count: int


def read_calendar(data: bytes, zone: tzinfo) -> CalendarFile:
    """Skips and reports each invalid event. Raises CalendarError if no event can be parsed."""
    if len(data) > MAX_BYTES:
        raise CalendarError(f"it is larger than {MAX_BYTES >> 20} MiB.")
    if data.startswith(b"PK\x03\x04"):
        raise CalendarError("it is a ZIP archive. Extract it, and import the .ics files.")
    try:
        text, encoding = decode_text(content_lines.join_split_characters(data))
    except DecodingError as error:
        raise CalendarError(f"{error}.") from None
    return _Reader(zone, CalendarFile(ImportReport(encoding))).read_text(text)


class _Reader:
    def __init__(self, zone: tzinfo, result: CalendarFile) -> None:
        self._zone, self._result, self._report = zone, result, result.report
        self._timezones: dict[str, Any] = {}
        self._zone_keys: dict[str, str] = {}  # by TZID

    def read_text(self, text: str) -> CalendarFile:
        events = []
        for component in self._split_components(text):
            if not component.is_complete:
                self._skip_component(component, f"it has no END:{component.name}")
            elif component.name == "VTIMEZONE":
                self._read_timezone(component)
            elif component.name != "VEVENT":
                self._skip_component(component, "it is not an event")
            else:
                events.append(component)
            if len(events) > MAX_EVENTS:
                raise CalendarError(f"it has more than {MAX_EVENTS} events.")
        by_uid: dict[str, list[_ParsedEvent]] = {}
        for component in events:
            try:
                parsed = self._parse_event(component)
                by_uid.setdefault(str(parsed.event["UID"]), []).append(parsed)
            except PARSE_ERRORS as error:
                self._skip_component(component, error)
        for same_uid in by_uid.values():
            for group in self._split_series(same_uid):
                self._add_series(group)
        if self._report.skipped_count and not self._result.series:
            raise CalendarError("; ".join(self._report.warnings[:3]) + ".")
        return self._result

    def _skip_component(self, component: _Component, cause: object) -> None:
        self._report.skip_entry(component.line_number, component.format_label(), cause)

    def _split_components(self, text: str) -> Iterator[_Component]:
        component, calendar_zone, has_begun, is_open, number = None, None, False, False, 0
        for number, line in repairs.join_broken_lines(content_lines.unfold_lines(text)):
            name, _, value = (part.strip().upper() for part in line[:100].partition(":"))
            starts_component = name == "BEGIN" and value in _TOP_LEVEL_COMPONENTS
            is_calendar_delimiter = name in ("BEGIN", "END") and value == "VCALENDAR"
            if component and (starts_component or is_calendar_delimiter):
                yield component
                component = None
            if is_calendar_delimiter:
                has_begun, is_open, calendar_zone = True, name == "BEGIN", None
            elif starts_component:
                component = _Component(value, number, calendar_zone)
            elif component and (name, value) == ("END", component.name):
                component.is_complete = True
                yield component
                component = None
            elif component:
                component.lines.append(line)
            elif name.partition(";")[0] == "X-WR-TIMEZONE":
                calendar_zone = line.partition(":")[2].strip()
            elif name.partition(";")[0] == "DTSTART":
                self._report.skip_entry(number, "an event", "it has no BEGIN:VEVENT")
        if not has_begun:
            raise CalendarError("it is not an iCalendar (.ics) file: it has no BEGIN:VCALENDAR.")
        if component:
            yield component
        if is_open:
            self._result.is_truncated = True
            self._report.add_warning(number, "END:VCALENDAR is missing, so the file may be truncated")

    def _read_timezone(self, component: _Component) -> None:
        if len(self._timezones) >= MAX_ZONES:
            raise CalendarError(f"it defines more than {MAX_ZONES} time zones.")
        try:
            # Parsing also registers the zone with the library, for the events.
            timezone = Timezone.from_ical(_join_lines(component.name, component.lines))
            self._timezones[str(timezone["TZID"])] = timezone
        except PARSE_ERRORS as error:
            self._report.add_warning(component.line_number, f"ignored an invalid VTIMEZONE: {error}")

    def _parse_event(self, component: _Component) -> _ParsedEvent:
        """Raises one of PARSE_ERRORS."""

        def add_warning(message: str) -> None:
            self._report.add_warning(component.line_number, f"{component.format_label()}: {message}")

        lines = []
        for line in component.lines:
            if parsed := parse_property(_UNQUOTED_DISPLAY_NAME.sub(r'\1"\2":', line)):
                name, parameters, value = self._replace_zone(repairs.normalize_value(parsed), add_warning)
                if name in _OPTIONAL_TIMES and not _is_valid_time(value):
                    add_warning(f"ignored an invalid {name}")
                elif value or name == "DTSTART":
                    lines.append(f"{name}{parameters}:{value}")
            elif line.upper().startswith(TIME_PROPERTIES):
                raise ValueError(f"it has an invalid line: {line[:80]!r}")
            else:
                add_warning(f"ignored the invalid line {line[:80]!r}")
        event: Any = Event.from_ical(_join_lines(component.name, lines))
        _check_event(event, add_warning)
        if not event.get("UID"):
            event["UID"] = hashlib.sha256(event.to_ical()).hexdigest()[:32]
        if component.calendar_zone:
            calendar = Calendar({"X-WR-TIMEZONE": component.calendar_zone})
            calendar.add_component(event)
            (event,) = x_wr_timezone.to_standard(calendar).events
        repairs.repair_end(event, self._zone, add_warning)
        for rule in _get_rules(event):
            if "RSCALE" in rule:
                repairs.convert_scaled_rule(event, rule)
            repairs.repair_until(rule, event["DTSTART"].dt)
        return _ParsedEvent(component, event, normalize_alarms(event, self._zone, add_warning))

    def _replace_zone(self, line: Property, add_warning: AddWarning) -> Property:
        """Replaces a display name that the file does not define."""
        match = _TZID.search(line.parameters)
        if not match or (tzid := match[1] or match[2] or "") in self._timezones:
            return line
        if tzid not in self._zone_keys:
            key, is_guess = repairs.resolve_display_name(tzid, self._zone) or (tzid, False)
            self._zone_keys[tzid] = key
            if is_guess:
                add_warning(f"read the time zone {tzid!r} as {key}, here and in later events")
        if self._zone_keys[tzid] == tzid:
            return line
        return line._replace(parameters=line.parameters.replace(match[0], f";TZID={self._zone_keys[tzid]}"))

    def _split_series(self, same_uid: Sequence[_ParsedEvent]) -> list[list[_ParsedEvent]]:
        """Some exporters give every event the same UID. Merge revisions, and give other events new UIDs."""
        masters = [item for item in same_uid if "RECURRENCE-ID" not in item.event]
        overrides = [item for item in same_uid if "RECURRENCE-ID" in item.event]
        if len(masters) < 2:
            return [[*masters, *overrides]]
        distinct: dict[tuple[bytes, str], _ParsedEvent] = {}
        newest: dict[bytes | str, int] = {}  # the highest SEQUENCE, by start and by title
        for item in sorted(masters, key=lambda item: (-_get_sequence(item.event), -item.source.line_number)):
            key = item.event["DTSTART"].to_ical(), get_property_text(item.event, "SUMMARY")
            sequence = _get_sequence(item.event)
            if key in distinct or any(newest.get(part, sequence) > sequence for part in key):
                self._result.duplicate_count += 1
                message = f"{item.source.format_label()}: merged into a later version with the same UID"
                self._report.add_warning(item.source.line_number, message)
            else:
                distinct[key] = item
                newest.update({part: newest.get(part, sequence) for part in key})
        groups = [[item] for item in distinct.values()]
        next((group for group in groups if "RRULE" in group[0].event), groups[0]).extend(overrides)
        if len(groups) > 1:
            self._result.split_uids.append(str(masters[0].event["UID"]))
            for key, group in zip(distinct, groups, strict=True):
                # The suffix depends on the content, so that importing the file again adds nothing.
                uid = f"{group[0].event['UID']}-{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}"
                for item in group:
                    item.event["UID"] = uid
        return groups

    def _add_series(self, group: Sequence[_ParsedEvent]) -> None:
        try:
            series = build_series([item.event for item in group], list(self._timezones.values()), self._zone)
            if series.last == MAX_TIMESTAMP and not all(row.pattern for row in series.index_rows):
                recurring_ical_events.of(Calendar.from_ical(series.ical.encode()))  # validates the rules
        except PARSE_ERRORS as error:
            self._skip_component(group[0].source, error)
        else:
            self._result.series.append(series)
            self._result.alarm_count += sum(item.alarm_count for item in group)


def _join_lines(name: str, lines: Sequence[str]) -> bytes:
    """Returns bytes, because the library treats a single-line string as a file path."""
    return "\r\n".join([f"BEGIN:{name}", *lines, f"END:{name}", ""]).encode()


def _is_valid_time(value: str) -> bool:
    try:
        vDDDTypes.from_ical(value)  # type: ignore[no-untyped-call]
    except PARSE_ERRORS:
        return False
    return True


def _get_rules(event: Any) -> list[Any]:
    rules = event.get("RRULE", [])
    return rules if isinstance(rules, list) else [rules]


def _get_sequence(event: Any) -> int:
    return sequence if isinstance(sequence := event.get("SEQUENCE"), int) else 0


def _check_event(event: Any, add_warning: AddWarning) -> None:
    """Raise ValueError for what the library would ignore, such as an invalid value or an unknown zone."""
    for name, error in event.errors:
        if name in TIME_PROPERTIES or (not name and any(key in error for key in TIME_PROPERTIES)):
            raise ValueError(f"it has an invalid {name or 'line'}: {error[:200]!r}")
        add_warning(f"ignored an invalid {name or 'line'}")
        event.pop(name or "", None)
    if "DTSTART" not in event:
        raise ValueError("it has no DTSTART")
    for name in ("DTSTART", "DTEND", "RECURRENCE-ID"):
        if isinstance(value := event.get(name), list):
            raise ValueError(f"it has more than one {name}")
        if value and "TZID" in value.params and isinstance(value.dt, datetime) and not value.dt.tzinfo:
            raise ValueError(f"it is in the unknown time zone {value.params['TZID']!r}")
    for rule in _get_rules(event):
        hour_count = len(rule.get("BYHOUR", range(24 if rule.get("FREQ") == ["HOURLY"] else 1)))
        daily_count = hour_count * len(rule.get("BYMINUTE", [0])) * len(rule.get("BYSECOND", [0]))
        if daily_count > MAX_REPEATS_PER_DAY or rule.get("FREQ") in (["SECONDLY"], ["MINUTELY"]):
            raise ValueError(f"it repeats more than {MAX_REPEATS_PER_DAY} times a day")
        if min(rule.get("INTERVAL", [1])) < 1:
            raise ValueError("its INTERVAL is below 1")
