"""The calendar's tools. Each write is planned first, so that a confirmation prompt can describe it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import time
from functools import partial

from gateway.core.clock import Clock
from gateway.core.data_labels import HOUSEHOLD
from gateway.features.calendar import time_arguments, tool_specs
from gateway.features.calendar.formatter import EventFormatter
from gateway.features.calendar.listing import EventLister
from gateway.features.calendar.models import CalendarError, Occurrence
from gateway.features.calendar.repository import EventRepository, SeriesChange, StoredEvent
from gateway.features.calendar.selection import filter_by_time, filter_by_title, narrow_events
from gateway.features.calendar.time_arguments import MAX_QUERY_SPAN, MINUTE, Period, TimeArgumentError
from gateway.fleet.device_registry import Caller
from gateway.llm.types import ToolSpec
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult, UndoAction, merge_results
from gateway.tools.tool_factory import build_tool

MAX_OFFERED_EVENTS = 4  # in a question or a confirmation prompt
_UNCHANGED = "Nothing was changed."


@dataclass(frozen=True)
class _PlannedWrite:
    description: str
    apply: Callable[[], Awaitable[Sequence[SeriesChange]]]
    result: ToolResult
    undo_result: ToolResult


# Has no side effects. Returns a result instead of a write if it must ask or refuse.
type _Planner = Callable[[Arguments, ToolContext], Awaitable[_PlannedWrite | ToolResult]]


class CalendarTools:
    def __init__(self, repository: EventRepository, lister: EventLister, clock: Clock) -> None:
        self._repository, self._lister, self._clock, self._zone = repository, lister, clock, repository.zone
        self._write_lock = asyncio.Lock()  # serializes the read-modify-write of a series

    def build_tools(self) -> list[Tool]:
        def build_write_tool(spec: ToolSpec, plan: _Planner) -> Tool:
            handler, describe_call = partial(self._run_write, plan), partial(_describe_write, plan)
            return build_tool(spec, "calendar", handler, reversible=True, describe_call=describe_call)

        tools = [
            build_tool(tool_specs.LIST_SPEC, "calendar", self._lister.list_events, read_only=True),
            build_write_tool(tool_specs.ADD_SPEC, self._plan_add),
            build_write_tool(tool_specs.MOVE_SPEC, self._plan_move),
            build_write_tool(tool_specs.CANCEL_SPEC, self._plan_cancel),
        ]
        return [replace(tool, run=partial(_report_errors, tool)) for tool in tools]

    async def _plan_add(self, arguments: Arguments, context: ToolContext) -> _PlannedWrite | ToolResult:
        formatter = self._create_formatter(context)
        title, location = (" ".join(arguments.get(name, "").split()) for name in ("title", "place"))
        if not title:
            return formatter.build_result("ask_event_title")
        if not (start := time_arguments.parse_moment(arguments.get("start"), self._zone)):
            template = "ask_event_time" if "day" in arguments else "ask_event_day"
            return formatter.build_result(template, title=title)
        end = time_arguments.resolve_end(arguments, start, None, self._zone)
        recurrence = time_arguments.parse_repeat(arguments.get("repeat"))
        occurrence = Occurrence(title, start, end, location, bool(recurrence), start)
        text = formatter.format_event(occurrence, recurrence)
        added = [StoredEvent(occurrence, uid="", subscription="", ical="", labels=context.labels)]
        return _PlannedWrite(
            formatter.render_text("describe_calendar_add", events=text),
            partial(self._repository.add_event, occurrence, recurrence, context.labels),
            formatter.build_result("calendar_added", added, events=text),
            formatter.build_result("calendar_removed", added, title),
        )

    async def _plan_move(self, arguments: Arguments, context: ToolContext) -> _PlannedWrite | ToolResult:
        formatter = self._create_formatter(context)
        if isinstance(events := await self._select_events(arguments, context), ToolResult):
            return events
        event, original = events[0], events[0].occurrence
        if not (start := time_arguments.resolve_moved_start(arguments, original.start, self._zone)):
            template = "ask_move_time" if "day" in arguments else "ask_move_day"
            return formatter.build_result(template, events, original.title)
        end = time_arguments.resolve_end(arguments, start, original, self._zone)
        moved = replace(event, occurrence=replace(original, start=start, end=end))
        text, when = formatter.format_event(original), formatter.format_target(start, end)
        previous = formatter.format_target(original.start, original.end)
        return _PlannedWrite(
            formatter.render_text("describe_calendar_move", events=text, when=when),
            partial(self._repository.move_event, event, start, end),
            formatter.build_result("calendar_moved", [moved], original.title, when=when),
            formatter.build_result("calendar_moved_back", events, original.title, when=previous),
        )

    async def _plan_cancel(self, arguments: Arguments, context: ToolContext) -> _PlannedWrite | ToolResult:
        formatter = self._create_formatter(context)
        if isinstance(selected := await self._select_events(arguments, context), ToolResult):
            return selected
        events = [event for event in selected if not _get_refusal(event, context.caller)]
        is_unbounded = arguments.get("all") and not arguments.get("on")
        all_occurrences = bool(is_unbounded or arguments.get("all_repeats"))
        text = formatter.format_selection(events, MAX_OFFERED_EVENTS, all_occurrences=all_occurrences)
        quoted = events[:MAX_OFFERED_EVENTS]
        results = [formatter.build_result("calendar_cancelled", quoted, events=text)]
        if skipped_count := len(selected) - len(events):
            count = formatter.base.format_count(skipped_count, "event")
            results.append(formatter.build_result("calendar_skipped", count=count))
        return _PlannedWrite(
            formatter.render_text("describe_calendar_cancel", events=text),
            partial(self._repository.cancel_events, events, all_occurrences=all_occurrences),
            merge_results(results),
            formatter.build_result("calendar_restored", quoted, events=text),
        )

    async def _select_events(
        self, arguments: Arguments, context: ToolContext
    ) -> list[StoredEvent] | ToolResult:
        """Return one event unless `all` is set. The caller may change at least one of them."""
        formatter, title = self._create_formatter(context), arguments.get("title", "")
        on, until, position, selects_all = (
            arguments.get(name) for name in ("on", "until", "position", "all")
        )
        if not (title or on or position or selects_all):
            return formatter.build_result("ask_event")
        period = Period.from_arguments(on, until, formatter.now, self._zone, MINUTE if on else MAX_QUERY_SPAN)
        candidates = await self._repository.find_events(context.caller.owner_id, period.start, period.end)
        if at := arguments.get("at"):
            candidates = filter_by_time(candidates, time.fromisoformat(at))
        if not (events := narrow_events(candidates, period, title, position)):
            return replace(
                formatter.build_absence_result(title, period), status="error", diagnosis=_UNCHANGED
            )
        # "The meeting" may be any event with a time of day, so a single one that lacks that word is a guess.
        is_guess = period.is_open and not position and not filter_by_title(events, title)
        if not selects_all and (len(events) > 1 or is_guess):
            return formatter.build_choice_result(events[:MAX_OFFERED_EVENTS])
        if not all(refusals := [_get_refusal(event, context.caller) for event in events]):
            return events
        first = events[0]
        result = formatter.build_result(refusals[0], [first], first.occurrence.title, name=first.subscription)
        return replace(result, status="error", diagnosis=_UNCHANGED)

    async def _run_write(self, plan: _Planner, arguments: Arguments, context: ToolContext) -> ToolResult:
        async with self._write_lock:
            if isinstance(write := await plan(arguments, context), ToolResult):
                return write
            changes = await write.apply()
        is_shared = all(change.labels.owner == HOUSEHOLD for change in changes)
        undo = UndoAction(partial(self._revert_write, changes, write.undo_result), is_shared)
        return replace(write.result, undo=undo)

    async def _revert_write(
        self, changes: Sequence[SeriesChange], result: ToolResult, context: ToolContext
    ) -> ToolResult:
        async with self._write_lock:
            if await self._repository.revert_changes(changes):
                return result
        return FORMATTERS[context.caller.language].build_error("calendar_conflict", _UNCHANGED)

    def _create_formatter(self, context: ToolContext) -> EventFormatter:
        return EventFormatter(FORMATTERS[context.caller.language], self._clock.get_datetime(self._zone))


async def _report_errors(tool: Tool, arguments: Arguments, context: ToolContext) -> ToolResult:
    formatter = FORMATTERS[context.caller.language]
    try:
        return await tool.run(arguments, context)
    except TimeArgumentError as error:
        return formatter.build_error("calendar_bad_time", str(error))
    except CalendarError as error:
        return ToolResult("error", formatter.render_text("calendar_full"), str(error))


async def _describe_write(plan: _Planner, arguments: Arguments, context: ToolContext) -> str:
    with suppress(TimeArgumentError):
        if isinstance(write := await plan(arguments, context), _PlannedWrite):
            return write.description.removesuffix(".")  # of "p.m.", which the prompt's own full stop follows
    return ""


def _get_refusal(event: StoredEvent, caller: Caller) -> str:
    """Return the template that explains why `caller` may not change `event`, or ""."""
    if event.subscription:
        return "calendar_read_only"
    is_restricted = event.labels.owner == HOUSEHOLD and caller.role in ("child", "guest")
    return "calendar_not_owner" if is_restricted else ""
