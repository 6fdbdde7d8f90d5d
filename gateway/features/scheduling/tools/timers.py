"""The tools `set_timer` and `change_timer`. A timer counts elapsed time, not wall-clock time."""

from dataclasses import dataclass, replace

from gateway.features.scheduling.entry import ScheduleEntry
from gateway.features.scheduling.formatter import EntryFormatter
from gateway.features.scheduling.repository import Entries, ScheduleRepository
from gateway.features.scheduling.selection import TIMER_SELECTOR, EntryFinder, describes_entry
from gateway.features.scheduling.tools.snooze import SnoozeTools
from gateway.features.scheduling.tools.writer import Plan, ScheduleChange, ScheduleWriter
from gateway.fleet.device_registry import Caller
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schedule import ClockReading
from gateway.tools.schemas import build_integer_schema, build_tool_spec
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult
from gateway.tools.tool_factory import build_name_schema

MAX_TIMER_DAYS = 30  # a longer delay needs a reminder
MAX_TIMER_SECONDS = MAX_TIMER_DAYS * 86_400
LENGTH_ACTIONS = ("add", "subtract", "set")  # these take `seconds`

_AMOUNT = {"amount": {"type": "number", "description": "In place of seconds: a number said with no unit"}}
_SET_ARGUMENTS = _AMOUNT | {
    "seconds": build_integer_schema("How long it runs. Leave it out to ask the user"),
    "name": build_name_schema("What it is for, such as pasta"),
}
_CHANGE_ARGUMENTS = {
    **TIMER_SELECTOR,
    **_AMOUNT,
    "action": {"type": "string", "enum": [*LENGTH_ACTIONS, "pause", "resume", "restart", "rename"]},
    "seconds": build_integer_schema("To add or subtract, or the new length"),
    "new_name": build_name_schema("For rename"),
    "all": {"type": "boolean"},
}
_SET_SPEC = build_tool_spec("set_timer", "Start a timer.", _SET_ARGUMENTS)
_CHANGE_SPEC = build_tool_spec(
    "change_timer", "Change a timer's time or name, or pause or resume it.", _CHANGE_ARGUMENTS, "action"
)


@dataclass
class TimerTools:
    schedule: ScheduleRepository
    finder: EntryFinder
    formatter: EntryFormatter
    writer: ScheduleWriter
    snooze: SnoozeTools

    def build_tools(self) -> list[Tool]:
        return [
            self.writer.build_tool(_SET_SPEC, "timers", self._plan_timer, min_role="guest"),
            self.writer.build_tool(_CHANGE_SPEC, "timers", self._plan_change, min_role="guest"),
        ]

    def _plan_timer(self, arguments: Arguments, context: ToolContext) -> Plan:
        caller, name = context.caller, arguments.get("name", "")
        formatter = FORMATTERS[caller.language]
        if "seconds" not in arguments:
            if "amount" in arguments:
                return formatter.build_result("ask_unit", name=name, amount=f"{arguments['amount']:g}")
            return formatter.build_result("ask_length", name=name)
        if not 1 <= (seconds := int(arguments["seconds"])) <= MAX_TIMER_SECONDS:
            return _build_range_error(caller.language)
        timer = replace(ScheduleEntry.from_context("timer", name, context), duration=seconds)
        timer = timer.with_countdown(seconds, self.schedule.read_clock())
        slots = {"name": name, "length": formatter.format_duration(seconds)}
        warning = self.formatter.format_delivery_warning(caller.owner_id, caller)
        message = formatter.join_sentences(formatter.render_text("timer_set", **slots), warning)
        return ScheduleChange([], [timer], message, formatter.render_text("describe_set_timer", **slots))

    def _plan_change(self, arguments: Arguments, context: ToolContext) -> Plan:
        caller, action = context.caller, arguments["action"]
        formatter, timers = FORMATTERS[caller.language], self._find_targets(arguments, caller)
        if not timers or (len(timers) > 1 and not arguments.get("all")):
            return self.finder.request_choice("timer", arguments, timers, caller)
        seconds = _get_seconds(arguments, timers[0])
        if (action in LENGTH_ACTIONS and not seconds) or (action == "rename" and "new_name" not in arguments):
            return _request_missing_value(arguments, timers[0], caller.language)
        if timers[0].kind != "timer":
            return self.snooze.plan_delay(timers[0], seconds, caller)
        now, changed = self.schedule.read_clock(), []
        for timer in timers:
            if action == "subtract" and seconds >= timer.get_remaining_seconds(now):
                message = self.formatter.format_timer_status(timer, caller, "timer_too_short")
                result = self.formatter.build_result([timer], caller, message)
                return replace(result, status="error", diagnosis="`seconds` exceeds the remaining time.")
            if action == "rename":
                changed.append(timer.with_text(arguments["new_name"], context.labels))
            else:
                changed.append(_apply_action(timer, action, seconds, now))
        if any(timer.get_remaining_seconds(now) > MAX_TIMER_SECONDS for timer in changed):
            return _build_range_error(caller.language)
        statuses = (self.formatter.format_timer_status(timer, caller) for timer in changed)
        description = formatter.render_text(
            f"describe_{action}_timers",
            entries=self.formatter.describe_entries("entries", timers, caller),
            length=formatter.format_duration(seconds),
            name=arguments.get("new_name", ""),
        )
        return ScheduleChange(timers, changed, formatter.join_sentences(*statuses), description)

    def _find_targets(self, arguments: Arguments, caller: Caller) -> Entries:
        """With no selector, "five more minutes" may denote an alarm or reminder that has fired."""
        action, timers = arguments["action"], self.finder.find_pending("timer", arguments, caller)
        if action in ("pause", "resume"):
            return [timer for timer in timers if timer.is_running == (action == "pause")] or timers
        if action not in ("add", "set", "restart") or arguments.get("all"):
            return timers
        ringing = self.finder.find_ringing("timer", arguments, caller)
        accepts_any_kind = action == "add" and not describes_entry(arguments)
        fired = [
            entry
            for entry in (*self.finder.find_fired(None, arguments, caller), *ringing)
            if entry.kind == "timer" or (accepts_any_kind and not entry.call)
        ]
        return fired[-1:] if not timers or (fired and fired[-1] in ringing) else timers


def _get_seconds(arguments: Arguments, timer: ScheduleEntry) -> int:
    """A number without a unit is in minutes if the timer was set in minutes. Returns 0 if unknown."""
    minutes, seconds = divmod((timer.duration or 0) % 3600, 60)
    implied_seconds = arguments.get("amount", 0) * 60 if minutes and not seconds else 0
    return max(0, round(arguments.get("seconds", implied_seconds)))


def _request_missing_value(arguments: Arguments, timer: ScheduleEntry, language: str) -> ToolResult:
    formatter, action = FORMATTERS[language], arguments["action"]
    if action == "rename":
        return formatter.build_result("ask_new_name")
    if "amount" in arguments:
        return formatter.build_result("ask_change_unit", amount=f"{arguments['amount']:g}")
    if action == "set":
        return formatter.build_result("ask_length", name=timer.text)
    return formatter.build_result("ask_change_length")


def _apply_action(timer: ScheduleEntry, action: str, seconds: int, now: ClockReading) -> ScheduleEntry:
    if action in ("set", "restart"):
        duration = seconds if action == "set" else timer.duration or 0
        return replace(timer, duration=duration).with_countdown(duration, now)
    remaining = max(0, timer.get_remaining_seconds(now)) + {"add": seconds, "subtract": -seconds}.get(
        action, 0
    )
    if action == "pause" or (timer.paused_seconds is not None and action != "resume"):
        return replace(timer, paused_seconds=remaining)
    return timer.with_countdown(remaining, now)


def _build_range_error(language: str) -> ToolResult:
    diagnosis = "Use a reminder for a longer wait."
    return FORMATTERS[language].build_error("timer_out_of_range", diagnosis, days=MAX_TIMER_DAYS)
