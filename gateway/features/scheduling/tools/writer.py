"""Turns a planned change of the schedule into a tool that can be described, committed and undone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gateway.core.settings import Settings
from gateway.features.scheduling.entry import ScheduleEntry
from gateway.features.scheduling.formatter import EntryFormatter
from gateway.features.scheduling.repository import Entries, ScheduleRepository
from gateway.features.scheduling.selection import EntryFinder
from gateway.fleet.outbox import Outbox
from gateway.llm.types import ToolSpec
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult, UndoAction
from gateway.tools.tool_factory import build_tool


@dataclass(frozen=True, slots=True)
class ScheduleChange:
    """Replaces the entries `before` with the entries `after`."""

    before: Entries
    after: Entries
    message: str
    description: str = ""  # for a confirmation prompt

    @property
    def is_dismissal(self) -> bool:
        return not self.after and all(entry.fired_at for entry in self.before)

    @property
    def referent(self) -> Arguments:
        """After one occurrence of a series has moved, "it" is that occurrence."""
        old_ids = [entry.id for entry in self.before]
        return {"ids": [entry.id for entry in self.after if entry.id not in old_ids] or old_ids}


# A planner has no side effects. It returns a ToolResult for a question or an error, and may raise
# ValueError or OverflowError for an invalid time or rule.
type Plan = ScheduleChange | ToolResult
type Planner = Callable[[Arguments, ToolContext], Plan]


@dataclass
class ScheduleWriter:
    schedule: ScheduleRepository
    finder: EntryFinder
    formatter: EntryFormatter
    outbox: Outbox
    settings: Settings

    def build_tool(self, spec: ToolSpec, skill: str, planner: Planner, **options: Any) -> Tool:
        return build_tool(
            spec,
            skill,
            partial(self._run_planner, planner),
            reversible=True,
            describe_call=partial(_describe_call, planner),
            run_unrecorded=partial(self._run_dismissal, planner),
            **options,
        )

    async def _run_planner(self, planner: Planner, arguments: Arguments, context: ToolContext) -> ToolResult:
        async with self.schedule.lock:
            plan = _create_plan(planner, arguments, context)
            return plan if isinstance(plan, ToolResult) else await self._commit_change(plan, context)

    async def _run_dismissal(
        self, planner: Planner, arguments: Arguments, context: ToolContext
    ) -> ToolResult | None:
        """On a full disk, a ringing entry can still be dismissed."""
        async with self.schedule.lock:
            plan = _create_plan(planner, arguments, context)
            if isinstance(plan, ScheduleChange) and plan.is_dismissal:
                return await self._commit_change(plan, context)
        return None

    async def _commit_change(self, change: ScheduleChange, context: ToolContext) -> ToolResult:
        caller = context.caller
        if len(change.after) > len(change.before):
            self.schedule.check_capacity(caller)
        if change.is_dismissal:
            self.schedule.defer_changes([], change.before)
        else:
            await self.schedule.save_changes(change.after, change.before)
        for entry in change.before:
            if entry.fired_at:
                await self.outbox.dismiss_announcement(entry.id)
        if change.is_dismissal:
            return ToolResult("ok", change.message, values=(), referent=change.referent)
        self.finder.silence_entries(caller)
        return replace(
            self.formatter.build_result([*change.before, *change.after], caller, change.message),
            labels=tuple(entry.labels for entry in change.before),
            undo=UndoAction(partial(self._revert_change, change)),
            referent=change.referent,
        )

    async def _revert_change(self, change: ScheduleChange, context: ToolContext) -> ToolResult:
        caller, formatter = context.caller, FORMATTERS[context.caller.language]
        async with self.schedule.lock:
            current = [self.schedule.entries.get(entry.id) for entry in change.after]
            removed = [entry for entry in current if entry and not entry.fired_at]
            if len(removed) < len(current):
                return formatter.build_error("entry_gone", "The entry has fired or was cancelled since.")
            restored = [entry for entry in map(self._restore_entry, change.before) if entry]
            replaced_ids = {entry.id for entry in change.before}
            cancelled = [entry for entry in removed if entry.id not in replaced_ids]
            if not restored and not cancelled:
                return formatter.build_error("entry_expired", "Its earlier due time is in the past.")
            await self.schedule.save_changes(restored, cancelled)
        sentences = (
            self.formatter.describe_entries(template, entries, caller)
            for template, entries in (("cancelled", cancelled), ("entries_restored", restored))
            if entries
        )
        return self.formatter.build_result([*cancelled, *restored], caller, *sentences)

    def _restore_entry(self, entry: ScheduleEntry) -> ScheduleEntry | None:
        """Return `entry` as it would be now without the change, or None if it would have fired."""
        now = self.schedule.read_clock()
        if entry.fired_at:
            return None
        if current := self.schedule.entries.get(entry.id):  # it may have been marked as local-only since
            entry = replace(entry, labels=current.labels)
        if entry.get_remaining_seconds(now) > 0:
            return entry
        return entry.with_next_occurrence(now.wall, self.settings.zone)


def build_time_error(language: str) -> ToolResult:
    return FORMATTERS[language].build_error(
        "bad_time", "Give times and dates in ISO 8601, and a valid RRULE."
    )


def _create_plan(planner: Planner, arguments: Arguments, context: ToolContext) -> Plan:
    try:
        return planner(arguments, context)
    except ValueError, OverflowError:
        return build_time_error(context.caller.language)


def _describe_call(planner: Planner, arguments: Arguments, context: ToolContext) -> str:
    plan = _create_plan(planner, arguments, context)
    return plan.description if isinstance(plan, ScheduleChange) else ""
