"""The tools `change_alarm` and `change_reminder`. What the arguments do not mention stays as it is."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import partial

from gateway.core.recurrence import STEP_MONTHS, STEP_SECONDS, Recurrence, resolve_wall_time
from gateway.core.settings import Settings
from gateway.features.scheduling.entry import EntryKind, ScheduleEntry
from gateway.features.scheduling.formatter import EntryFormatter
from gateway.features.scheduling.repository import ScheduleRepository
from gateway.features.scheduling.selection import DATE_SCHEMA, DATED_SELECTOR, TIME_SCHEMA, EntryFinder
from gateway.features.scheduling.tools.due_times import MAX_AHEAD_SECONDS, DueTimePlanner
from gateway.features.scheduling.tools.writer import Plan, ScheduleChange, ScheduleWriter
from gateway.fleet.device_registry import Caller
from gateway.nlu.time_resolution import amend_time
from gateway.nlu.time_spec import TimeSpec
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_integer_schema, build_tool_spec
from gateway.tools.tool import Arguments, Tool, ToolContext
from gateway.tools.tool_factory import build_name_schema, build_text_schema

_TIME_CHANGES = {
    "new_time": TIME_SCHEMA | {"description": "HH:MM"},
    "new_date": DATE_SCHEMA,
    "new_repeat": build_name_schema("An RRULE"),
    "shift_seconds": build_integer_schema("Later by this much, or earlier if negative", -MAX_AHEAD_SECONDS),
    "seconds": build_integer_schema("The new time, counted from now", 1),
}
_ARGUMENTS = {
    **DATED_SELECTOR,
    **_TIME_CHANGES,
    "is_12_hour": {"type": "boolean", "description": "new_time was said without a.m. or p.m."},
    "new_name": build_text_schema("Its new name or text"),
}
EDIT_TOOLS = ("change_alarm", "change_reminder")
CHANGE_KEYS = _ARGUMENTS.keys() - DATED_SELECTOR.keys()


@dataclass
class EditTools:
    schedule: ScheduleRepository
    finder: EntryFinder
    formatter: EntryFormatter
    due_times: DueTimePlanner
    writer: ScheduleWriter
    settings: Settings

    def build_tools(self) -> list[Tool]:
        return [self._build_tool("alarm"), self._build_tool("reminder")]

    def _build_tool(self, kind: EntryKind) -> Tool:
        description = f"Move or rename one {kind}. With date, only that day of a repeating one changes."
        spec = build_tool_spec(f"change_{kind}", description, _ARGUMENTS)
        return self.writer.build_tool(spec, f"{kind}s", partial(self._plan_edit, kind))

    def _plan_edit(self, kind: EntryKind, arguments: Arguments, context: ToolContext) -> Plan:
        caller, formatter = context.caller, FORMATTERS[context.caller.language]
        if len(matches := self._find_targets(kind, arguments, caller)) != 1:
            return self.finder.request_choice(kind, arguments, matches, caller)
        [original] = matches
        has_new_time = bool(arguments.keys() & _TIME_CHANGES.keys())
        if not has_new_time and "new_name" not in arguments:
            return formatter.build_result("ask_new_time")
        if _selects_part_of_series(original, arguments):
            return formatter.build_error("range_of_series", "Change each day with `date`, or omit the dates.")
        entry, series = original, None
        if original.fired_at:
            entry = replace(original.with_due_time(original.due), fired_at=None).with_new_id()
        elif has_new_time and (occurrence := self._find_single_occurrence(original, arguments)):
            interval = self.finder.get_skip_interval(original, occurrence.due)
            series = original.with_skipped(interval, self.schedule.read_clock().wall, self.settings.zone)
            entry = occurrence.with_new_id()
        if has_new_time:
            entry = self._move_entry(entry, arguments)
        if "new_name" in arguments:
            entry = entry.with_text(arguments["new_name"], context.labels)
        if error := self.due_times.check_range(entry, caller):
            return error
        old, new = (self.formatter.describe_entry(item, caller) for item in (original, entry))
        sentences = [self.formatter.format_confirmation(entry, caller)]
        sentences += [formatter.render_text("other_days_unchanged")] if series else []
        description = formatter.render_text("describe_change_entry", old=old, new=new)
        after = [series, entry] if series else [entry]
        return ScheduleChange([original], after, formatter.join_sentences(*sentences), description)

    def _find_targets(self, kind: EntryKind, arguments: Arguments, caller: Caller) -> list[ScheduleEntry]:
        """An entry that has fired can be moved too, if no pending one matches."""
        matches = self.finder.find_pending(kind, arguments, caller)
        return matches or self.finder.find_fired(kind, arguments, caller)[-1:]

    def _find_single_occurrence(self, entry: ScheduleEntry, arguments: Arguments) -> ScheduleEntry | None:
        """Return the occurrence that `arguments` move, or None if they move the whole entry."""
        if not (recurrence := entry.recurrence) or "new_repeat" in arguments or "end_date" in arguments:
            return None
        # A new date cannot apply to a series that has several occurrences a week.
        is_frequent = recurrence.frequency in ("DAILY", *STEP_SECONDS) or len(recurrence.weekdays) > 1
        if day := arguments.get("date") or (is_frequent and arguments.get("new_date")):
            return entry.with_due_time(self.finder.get_occurrence(entry, {"date": day}).due)
        return entry.with_due_time(entry.due) if "seconds" in arguments else None

    def _move_entry(self, entry: ScheduleEntry, arguments: Arguments) -> ScheduleEntry:
        now, recurrence = self.schedule.read_clock(), entry.recurrence
        if "seconds" in arguments:
            return entry.with_countdown(arguments["seconds"], now)
        old = self.formatter.to_local_time(entry.due).replace(tzinfo=None)
        new = self._compute_wall_time(entry, old, arguments)
        if "new_repeat" in arguments:
            if recurrence and recurrence.frequency == "WEEKLY" and "new_date" not in arguments:
                new = datetime.combine(self.formatter.to_local_time(now.wall), new.time())  # it may add a day
            return self.due_times.start_series(entry, Recurrence.from_rrule(arguments["new_repeat"]), new)
        return (
            self._shift_series(entry, old, new)
            if recurrence
            else entry.with_due_time(self._to_timestamp(new))
        )

    def _shift_series(self, series: ScheduleEntry, old: datetime, new: datetime) -> ScheduleEntry:
        """Shift every occurrence as the next one moves from wall-clock time `old` to `new`."""
        recurrence, now, shift = series.recurrence, self.schedule.read_clock().wall, new - old
        assert recurrence and series.first_time
        first, day_count = datetime.fromisoformat(series.first_time) + shift, (new.date() - old.date()).days
        if day_count and recurrence.frequency in STEP_MONTHS:
            recurrence, first = replace(recurrence, weekdays=(), position=None, month_day=None), new
        if recurrence.frequency in STEP_SECONDS and recurrence.until:  # so that no dose is lost or added
            recurrence = replace(recurrence, until=recurrence.until + shift)
        weekdays = tuple(sorted((day + day_count) % 7 for day in recurrence.weekdays))
        rrule = str(replace(recurrence, weekdays=weekdays))
        series = replace(series, rrule=rrule, first_time=first.isoformat(), due=now)
        # The occurrence that has already fired today must not fire again at the new time.
        after = max(now, self._to_timestamp(new) - 1)
        return series.with_next_occurrence(after, self.settings.zone) or series

    def _compute_wall_time(self, entry: ScheduleEntry, old: datetime, arguments: Arguments) -> datetime:
        day = date.fromisoformat(arguments["new_date"]) if "new_date" in arguments else old.date()
        if "new_time" not in arguments:
            return datetime.combine(day, old.time()) + timedelta(seconds=arguments.get("shift_seconds", 0))
        new_time = time.fromisoformat(arguments["new_time"])
        now = self.formatter.to_local_time(self.schedule.read_clock().wall)
        spec = TimeSpec(hour=new_time.hour, minute=new_time.minute, exact=True)
        if arguments.get("is_12_hour"):
            spec = replace(spec, hour=new_time.hour % 12 or 12, exact=False)
        original = datetime.combine(day, old.time())
        amended = amend_time(spec, original, now, is_alarm=entry.kind == "alarm") or original
        new = amended.replace(tzinfo=None)
        has_passed = not entry.rrule and "new_date" not in arguments and new <= now.replace(tzinfo=None)
        return new + timedelta(days=has_passed)

    def _to_timestamp(self, wall_time: datetime) -> float:
        return resolve_wall_time(wall_time, self.settings.zone).timestamp()


def _selects_part_of_series(entry: ScheduleEntry, arguments: Arguments) -> bool:
    """Whether a range of days is a limit, as "next week" is, and not a name, as "the weekend alarm" is."""
    if not (recurrence := entry.recurrence) or not arguments.keys() >= {"date", "end_date"}:
        return False
    first, last = (date.fromisoformat(arguments[key]) for key in ("date", "end_date"))
    weekdays = {(first.weekday() + offset) % 7 for offset in range(min((last - first).days + 1, 7))}
    return not (recurrence.weekdays and len(weekdays) < 7 and weekdays.issuperset(recurrence.weekdays))
