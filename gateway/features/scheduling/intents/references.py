"""Matches requests about the entry of the previous turn: "cancel it", "ten minutes earlier"."""

from dataclasses import dataclass, replace
from datetime import datetime

from gateway.features.scheduling.entry import EntryKind
from gateway.features.scheduling.intents.alarms import AlarmMatcher
from gateway.features.scheduling.intents.arguments import add_hints
from gateway.features.scheduling.intents.cancellation import parse_cancellations
from gateway.features.scheduling.intents.due_times import (
    DueTimeParser,
    join_expressions,
    split_times,
)
from gateway.features.scheduling.intents.edits import parse_edit
from gateway.features.scheduling.intents.lengths import match_masked
from gateway.features.scheduling.intents.refinements import get_recurrence, parse_refinement
from gateway.features.scheduling.intents.reminders import ReminderMatcher
from gateway.features.scheduling.intents.selectors import Selector, find_named_kind
from gateway.features.scheduling.intents.timer_changes import is_timer_reference, parse_timer_change
from gateway.features.scheduling.intents.timers import TimerMatcher
from gateway.features.scheduling.selection import SELECTOR_KEYS
from gateway.features.scheduling.tools.due_times import has_due_time
from gateway.features.scheduling.tools.edits import CHANGE_KEYS
from gateway.features.scheduling.tools.kinds import KINDS, TOOL_KINDS
from gateway.locales.normalization import fold_case
from gateway.nlu.clauses import split_clauses
from gateway.nlu.command import Command, PreviousCommand
from gateway.nlu.frames import IntentFrame
from gateway.nlu.intents import IntentMatcher, MatchResult, Utterance
from gateway.nlu.time_spec import DATE_FIELDS, TimeSpec
from gateway.nlu.unparsed_time import find_unparsed_times


@dataclass(frozen=True)
class ReferenceMatcher(IntentMatcher):
    position = 32
    tools = tuple(TOOL_KINDS)

    timers: TimerMatcher
    alarms: AlarmMatcher
    reminders: ReminderMatcher
    times: DueTimeParser

    def match_reference(self, utterance: Utterance, previous: PreviousCommand) -> MatchResult:
        kind = TOOL_KINDS[previous.command.tool]
        if not previous.referent and (commands := self._inherit_day(utterance, previous.command)):
            return commands
        if previous.referent and (commands := self._inherit_time(utterance, previous.command)):
            return commands
        if find_named_kind(utterance.normalized, utterance.grammar) not in (None, kind):
            return None
        if utterance.match_slots("set_another") is not None:
            return self._parse_new_entry(utterance, previous.command, kind)
        commands = parse_refinement(utterance, previous) or _parse_request(utterance, previous)
        return [_add_referent(command, previous) for command in commands]

    def _match_new_entry(self, utterance: Utterance) -> list[Command]:
        return self.alarms.match_request(utterance) or self.reminders.match_request(utterance) or []

    def _inherit_time(self, utterance: Utterance, earlier: Command) -> list[Command]:
        """Give a new entry the time of `earlier`, if its request or a later answer says "the same time"."""
        grammar = utterance.grammar
        if "at" not in earlier.arguments or len(split_clauses(fold_case(utterance.text), grammar)) > 1:
            return []
        text = grammar.remove_matches("same_time", utterance.normalized)
        request = replace(utterance, normalized=text, frame=IntentFrame(None))
        if len(commands := self._match_new_entry(request)) != 1:
            return []
        command = add_hints(commands[0], previous_at=earlier.arguments["at"])
        _, expressions = split_times(request)
        if find_unparsed_times(request, expressions) or request.has_match("correction_marker"):
            return []
        if utterance.has_match("same_time"):
            return self.times.reuse_time(request, command, join_expressions(request, expressions))
        return [] if has_due_time(command.arguments) else [command]

    def _parse_new_entry(self, utterance: Utterance, earlier: Command, kind: EntryKind) -> MatchResult:
        """In "delete my alarm and set one for eight", "one" is an alarm."""
        matchers: dict[str, IntentMatcher] = {"timer": self.timers, "alarm": self.alarms}
        matcher = matchers.get(kind, self.reminders)
        [tool] = matcher.tools
        base = earlier if earlier.tool == tool else Command(tool)
        return matcher.amend_command(utterance, base, "addition") or matcher.resolve_frame(utterance)

    def _inherit_day(self, clause: Utterance, earlier: Command) -> list[Command]:
        """In "wake me at six tomorrow and remind me at seven to pack", both are tomorrow."""
        if not (old := earlier.hints.get("spec")) or not old.has_date or old.days == 0 or old.frequency:
            return []
        commands, day = self._match_new_entry(clause), old.select_fields(*DATE_FIELDS)
        return [dated for command in commands for dated in self._add_day(command, day, clause.now)]

    def _add_day(self, command: Command, day: TimeSpec, now: datetime) -> list[Command]:
        spec: TimeSpec | None = command.hints.get("spec")
        is_hour_only = spec and spec == spec.select_fields("hour", "minute", "exact")
        dated = spec.merge_with(day) if spec and is_hour_only else None
        return self.times.resolve_specs(command, [dated] if dated else [], now) or [command]


def _parse_request(utterance: Utterance, previous: PreviousCommand) -> list[Command]:
    kind = TOOL_KINDS[previous.command.tool]
    # `amend_command` handles "make it ten", because it has the wording of the earlier time.
    may_correct = previous.has_written and utterance.has_match("correcting_verb")
    if kind == "timer" and is_timer_reference(utterance):
        change = parse_timer_change(utterance)
        replaces_length = change.arguments["action"] == "set" and "seconds" in previous.command.arguments
        return [] if may_correct and replaces_length else [change]
    if utterance.match_slots("cancel_that") is not None:
        return parse_cancellations(utterance, kind)
    if utterance.match_slots("list_that") is not None and previous.command.tool != KINDS[kind].cancel_tool:
        return [Command(KINDS[kind].list_tool)]
    if (
        kind == "timer"
        or not match_masked(utterance, "edit_that")
        or not (edit := parse_edit(utterance, kind))
    ):
        return []
    changes = edit.arguments.keys() & CHANGE_KEYS
    # "Make it 8 on Fridays" may be meant to keep the other days.
    if changes >= {"new_time", "new_repeat"} and get_recurrence(previous.command):
        return [replace(edit, is_doubtful=True)]
    is_correction = may_correct and changes <= {"new_time", "new_date", "is_12_hour"}
    has_value = changes or utterance.match_slots("edit_with_value") is not None  # "put it back" has none
    return [edit] if has_value and not is_correction else []


def _get_referent(previous: PreviousCommand) -> Selector:
    """An earlier clause has not run yet, so its arguments describe the entry."""
    if previous.referent:
        return dict(previous.referent)
    arguments = previous.command.arguments
    if not previous.command.tool.startswith("set_"):
        return {key: value for key, value in arguments.items() if key in SELECTOR_KEYS}
    if "at" in arguments:
        return {"times": [f"{datetime.fromisoformat(arguments['at']):%H:%M}"]}
    return {"length": arguments["seconds"]} if "seconds" in arguments else {}


def _add_referent(command: Command, previous: PreviousCommand) -> Command:
    """A name or a time selects among all entries, whereas "the second one" counts within a listing."""
    referent = _get_referent(previous)
    is_single = len(referent.get("ids", ())) <= 1
    own_keys = (command.arguments.keys() & {*SELECTOR_KEYS, "others"}) - {"position", "date", "end_date"}
    is_listing = previous.command.tool.startswith("list_")
    if own_keys or ("position" in command.arguments and is_single and not is_listing):
        return command
    if "all" in command.arguments and is_single:  # "both" reaches further back
        return replace(command, is_doubtful=command.tool != "change_timer")
    if "date" in command.arguments:
        referent = {key: value for key, value in referent.items() if key == "ids"}
    return replace(command, arguments={**referent, **command.arguments})
