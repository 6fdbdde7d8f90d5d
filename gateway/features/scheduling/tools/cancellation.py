"""The tools that cancel entries, skip occurrences of a series, and dismiss what is ringing."""

from dataclasses import dataclass
from functools import partial

from gateway.core.settings import Settings
from gateway.features.scheduling.entry import EntryKind, Interval, ScheduleEntry
from gateway.features.scheduling.formatter import EntryFormatter
from gateway.features.scheduling.repository import Entries, ScheduleRepository
from gateway.features.scheduling.selection import SELECTOR_KEYS, EntryFinder
from gateway.features.scheduling.tools.kinds import KINDS
from gateway.features.scheduling.tools.writer import Plan, ScheduleChange, ScheduleWriter
from gateway.fleet.device_registry import Caller
from gateway.tools.response_formatter import FORMATTERS, MAX_SPOKEN_ITEMS
from gateway.tools.schemas import build_tool_spec
from gateway.tools.tool import Arguments, Tool, ToolContext

_ARGUMENTS = {
    "all": {"type": "boolean", "description": "Every one that fits"},
    "others": {"type": "boolean", "description": "Keep the one that fits, and cancel all others"},
}
_SKIP = {"skip": {"type": "boolean", "description": "Only the next time that it repeats"}}


@dataclass
class CancellationTools:
    schedule: ScheduleRepository
    finder: EntryFinder
    formatter: EntryFormatter
    writer: ScheduleWriter
    settings: Settings

    def build_tools(self) -> list[Tool]:
        tools = []
        for kind, info in KINDS.items():
            description = f"Cancel one of the user's {info.noun}s, or all of them."
            arguments = {**info.selector, **_ARGUMENTS, **(_SKIP if kind in ("alarm", "reminder") else {})}
            spec = build_tool_spec(info.cancel_tool, description, arguments)
            planner = partial(self._plan_cancellation, kind)
            tools.append(self.writer.build_tool(spec, info.skill, planner, min_role=info.min_role))
        return tools

    def _plan_cancellation(self, kind: EntryKind, arguments: Arguments, context: ToolContext) -> Plan:
        caller, matches = context.caller, self.finder.find_pending(kind, arguments, context.caller)
        if arguments.get("others"):
            return self._plan_others(kind, matches if arguments.keys() & SELECTOR_KEYS else [], caller)
        ringing = [] if arguments.get("skip") else self.finder.find_ringing(kind, arguments, caller)
        if ringing and not (matches and arguments.get("all")):
            return ScheduleChange(ringing, [], FORMATTERS[caller.language].render_text("dismissed"))
        if not matches or (len(matches) > 1 and not arguments.get("all")):
            return self.finder.request_choice(kind, arguments, matches, caller)
        now, remaining, cancelled = self.schedule.read_clock().wall, [], []
        for entry in matches:
            interval = self._get_skipped_interval(entry, arguments)
            if interval and (series := entry.with_skipped(interval, now, self.settings.zone)):
                remaining.append(series)
            cancelled += self._list_occurrences(entry, interval) if interval else [entry]
        return self._build_change([*ringing, *matches], remaining, cancelled, caller)

    def _plan_others(self, kind: EntryKind, kept: Entries, caller: Caller) -> Plan:
        """If the exception matches nothing, ask for it instead of cancelling everything."""
        entries = self.finder.find_pending(kind, {}, caller)
        if not kept:
            return self.finder.request_choice(kind, {"others": True}, entries, caller)
        if not (cancelled := [entry for entry in entries if entry not in kept]):
            return FORMATTERS[caller.language].build_result("no_other_entries")
        return self._build_change(cancelled, [], cancelled, caller)

    def _get_skipped_interval(self, entry: ScheduleEntry, arguments: Arguments) -> Interval | None:
        """Return None if the whole entry is cancelled."""
        if not entry.rrule:
            return None
        if days := self.finder.get_selected_days(arguments):
            return days
        return self.finder.get_skip_interval(entry, entry.due) if arguments.get("skip") else None

    def _list_occurrences(self, series: ScheduleEntry, interval: Interval) -> list[ScheduleEntry]:
        occurrences, (start, end) = list[ScheduleEntry](), interval
        for _ in range(MAX_SPOKEN_ITEMS):
            if not (occurrence := series.find_occurrence((start, end), self.settings.zone)):
                break
            occurrences.append(occurrence)
            start = occurrence.due + 1
        return occurrences

    def _build_change(self, before: Entries, after: Entries, cancelled: Entries, caller: Caller) -> Plan:
        message = self.formatter.describe_entries("cancelled", cancelled, caller)
        description = self.formatter.describe_entries("describe_cancel_entries", cancelled, caller)
        return ScheduleChange(before, after, message, description)
