"""Computes and validates the due times of alarms and reminders."""

from dataclasses import dataclass, replace
from datetime import datetime

from gateway.core.recurrence import RRULE_PATTERN, Recurrence, resolve_wall_time
from gateway.core.settings import Settings
from gateway.features.scheduling.entry import EntryKind, ScheduleEntry
from gateway.features.scheduling.formatter import EntryFormatter
from gateway.features.scheduling.repository import Entries, ScheduleRepository
from gateway.features.scheduling.tools.writer import Plan, ScheduleChange
from gateway.fleet.device_registry import Caller
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_integer_schema
from gateway.tools.tool import Arguments, ToolResult
from gateway.tools.tool_factory import build_name_schema

MAX_AHEAD_SECONDS = 10 * 366 * 86_400

TIME_ARGUMENTS = {
    "at": build_name_schema("When it first rings: local time in ISO 8601, such as 2027-03-28T06:30"),
    "seconds": build_integer_schema("In place of at: how long from now"),
    "repeat": {"type": "string", "pattern": RRULE_PATTERN, "description": "Such as FREQ=WEEKLY;BYDAY=MO,TH"},
    "day": build_name_schema("Only to ask for the time: the day, as said"),
    "partial_time": build_name_schema("Only to ask for the day: the time, as said"),
}


def has_due_time(arguments: Arguments) -> bool:
    return "at" in arguments or "seconds" in arguments


def request_time(kind: EntryKind, arguments: Arguments, language: str, **slots: str) -> ToolResult:
    """Ask for the part of the due time that `arguments` lack."""
    known = {key: arguments.get(key, "") for key in ("day", "partial_time")}
    missing = "rest" if known["partial_time"] else "hour" if known["day"] else "time"
    return FORMATTERS[language].build_result(f"ask_{kind}_{missing}", **known, **slots)


@dataclass
class DueTimePlanner:
    schedule: ScheduleRepository
    formatter: EntryFormatter
    settings: Settings

    def plan_entry(
        self, entry: ScheduleEntry, arguments: Arguments, caller: Caller, replaced: Entries = ()
    ) -> Plan:
        """Plan to add `entry` at the time that the `TIME_ARGUMENTS` in `arguments` specify."""
        entry = self._apply_arguments(entry, arguments)
        if error := self.check_range(entry, caller):
            return error
        warning = self.formatter.format_delivery_warning(entry.labels.owner, caller)
        confirmation = self.formatter.format_confirmation(entry, caller)
        message = FORMATTERS[caller.language].join_sentences(confirmation, warning)
        description = self.formatter.describe_entries("describe_set_entries", [entry], caller)
        return ScheduleChange(replaced, [entry], message, description)

    def check_range(self, entry: ScheduleEntry, caller: Caller) -> ToolResult | None:
        """Return an error if `entry` is due in the past or too far ahead."""
        formatter, now = FORMATTERS[caller.language], self.schedule.read_clock()
        if (remaining := entry.get_remaining_seconds(now)) <= 0:
            local_time = self.formatter.to_local_time(now.wall)
            return formatter.build_error("time_passed", f"It is {local_time:%Y-%m-%dT%H:%M} now.")
        if remaining > MAX_AHEAD_SECONDS:
            return formatter.build_error("too_far", "The limit is ten years.")
        return None

    def start_series(self, entry: ScheduleEntry, recurrence: Recurrence, first: datetime) -> ScheduleEntry:
        """If the series has no future occurrence, the entry is due now, which `check_range` rejects."""
        now = self.schedule.read_clock().wall
        first_time = first.replace(tzinfo=None).isoformat()
        series = replace(entry.with_due_time(now), rrule=str(recurrence), first_time=first_time)
        return series.with_next_occurrence(now, self.settings.zone) or series

    def _apply_arguments(self, entry: ScheduleEntry, arguments: Arguments) -> ScheduleEntry:
        now = self.schedule.read_clock()
        if "seconds" in arguments and "repeat" not in arguments:
            return entry.with_countdown(arguments["seconds"], now)
        if "at" in arguments:
            requested = datetime.fromisoformat(arguments["at"])
            at = resolve_wall_time(requested.replace(tzinfo=None), self.settings.zone)
            # Keep a wall-clock time that DST skips, such as 02:30, so that later occurrences use it.
            if requested.tzinfo and requested.utcoffset() != at.utcoffset():
                at = self.formatter.to_local_time(requested.timestamp())
        else:
            at = self.formatter.to_local_time(now.wall + arguments["seconds"])
        if "repeat" not in arguments:
            return entry.with_due_time(at.timestamp())
        return self.start_series(entry, Recurrence.from_rrule(arguments["repeat"]), at)
