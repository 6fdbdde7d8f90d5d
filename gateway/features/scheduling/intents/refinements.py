"""Parses a fragment that refines the entry just written: "at 10:30", "not tomorrow", "add Saturday"."""

from dataclasses import replace

from gateway.core.recurrence import STEP_SECONDS, Recurrence
from gateway.features.scheduling.intents.cancellation import parse_cancellations
from gateway.features.scheduling.intents.due_times import parse_series_limits
from gateway.features.scheduling.intents.edits import amend_changes
from gateway.features.scheduling.tools.kinds import TOOL_KINDS
from gateway.nlu.command import Command, PreviousCommand
from gateway.nlu.intents import Utterance
from gateway.nlu.time_expressions import parse_time_answer
from gateway.nlu.time_spec import TimeSpec


def parse_refinement(fragment: Utterance, previous: PreviousCommand) -> list[Command]:
    """The commands have no selector for the entry."""
    if not (previous.has_written and previous.referent) or previous.is_interrupted:
        return []
    kind = TOOL_KINDS[previous.command.tool]
    if edit := _parse_hour(fragment, previous.command.hints.get("spec"), Command(f"change_{kind}")):
        return [edit]
    if not (rule := get_recurrence(previous.command)):
        return []
    if slots := fragment.match_slots("skip_day"):
        return parse_cancellations(fragment.replace_text(slots["day"]), kind)
    if not (weekdays := _amend_weekdays(fragment, rule)):
        return []
    rule = replace(rule, frequency="WEEKLY", weekdays=tuple(sorted(weekdays)))
    return [Command(f"change_{kind}", {"new_repeat": str(rule)})]


def get_recurrence(command: Command) -> Recurrence | None:
    rrule = command.arguments.get("repeat") or command.arguments.get("new_repeat")
    return Recurrence.from_rrule(rrule) if rrule else None


def _parse_hour(fragment: Utterance, spec: TimeSpec | None, edit: Command) -> Command | None:
    """A bare hour replaces a default one. It replaces the stated hour of `spec` only with a marker."""
    if not spec or spec.frequency in STEP_SECONDS:
        return None
    grammar, text = fragment.grammar, fragment.normalized
    hour = grammar.remove_matches("time_complaint", text)
    if spec.has_time and hour == text and not grammar.has_match("settled_value", fragment.text):
        return None
    amended = amend_changes(replace(fragment, normalized=hour), edit)
    return amended if amended and amended.arguments.keys() - {"is_12_hour"} == {"new_time"} else None


def _amend_weekdays(fragment: Utterance, rule: Recurrence) -> set[int]:
    """Return the weekdays of `rule` with those that `fragment` adds or excludes. Empty if it does neither."""
    weekdays = set(range(7) if rule.frequency == "DAILY" else rule.weekdays)
    if not weekdays or rule.interval > 1 or rule.position or rule.count:
        return set()
    if slots := fragment.match_slots("add_weekdays"):
        added = parse_time_answer(slots["days"], fragment.grammar)
        return weekdays.union(added.weekdays) if added and added.weekdays else set()
    match parse_series_limits(fragment.normalized, fragment.grammar):
        case [TimeSpec(excluded=tuple() as excluded, count=None, until=None)]:
            return weekdays.difference(excluded)
    return set()
