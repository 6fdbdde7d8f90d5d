"""Converts the times in a request to `set_alarm` or `set_reminder` commands, or to one that asks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from gateway.core.recurrence import STEP_SECONDS
from gateway.features.scheduling.intents.arguments import add_hints, update_command
from gateway.features.scheduling.intents.labels import MASK
from gateway.features.scheduling.intents.lengths import find_lengths
from gateway.features.scheduling.settings import SchedulingSettings
from gateway.features.scheduling.tools.due_times import TIME_ARGUMENTS, has_due_time
from gateway.nlu.command import Command
from gateway.nlu.grammar import Grammar
from gateway.nlu.intents import Utterance
from gateway.nlu.recurrence_resolution import resolve_recurrence
from gateway.nlu.time_expressions import (
    TimeExpression,
    find_time_expressions,
    merge_expressions,
    parse_time_answer,
    remove_expressions,
)
from gateway.nlu.time_resolution import amend_time, resolve_time
from gateway.nlu.time_spec import DATE_FIELDS, DAY_SECONDS, SERIES_FIELD_GROUPS, TIME_FIELDS, TimeSpec
from gateway.nlu.unparsed_time import find_unparsed_times

# An amendment replaces each of these groups as a whole.
_FIELD_GROUPS = (
    *SERIES_FIELD_GROUPS,
    (*DATE_FIELDS, "delay"),
    ("hour", "minute", "exact"),
    ("period",),
    ("zone",),
)


@dataclass(frozen=True)
class DueTimeParser:
    """Each method takes a `command` that has the other arguments, and returns it once for each time.

    The hint `spec` keeps the time as it was said, since "no, 5 pm" depends on whether a day was named.
    """

    settings: SchedulingSettings

    def add_times(
        self, utterance: Utterance, command: Command, expressions: Sequence[TimeExpression], is_complete: bool
    ) -> list[Command]:
        """`is_complete` is false if words outside `expressions` could change the time."""
        grammar, text = utterance.grammar, utterance.normalized
        command = replace(command, hints={"is_wake_up": utterance.has_match("wake_up")})
        specs = merge_expressions(expressions, text, grammar)
        if is_complete and (commands := self.resolve_specs(command, specs, utterance.now)):
            return commands
        specs = [spec for spec in specs if not spec.day or resolve_time(spec, utterance.now)]  # 30 February
        return [_build_question(command, specs, join_expressions(utterance, expressions), is_complete)]

    def amend_times(self, fragment: Utterance, command: Command) -> list[Command]:
        """Apply an answer, a correction or an addition. Returns [] unless `fragment` is nothing but times."""
        grammar, arguments = fragment.grammar, command.arguments
        if not has_due_time(arguments) and fragment.has_match("same_time"):
            day = grammar.remove_matches("same_time", fragment.normalized)
            return self.reuse_time(fragment, command, grammar.join_words(arguments.get("day", ""), day))
        if not (text := grammar.remove_matches("time_fragment_edge", fragment.normalized)):
            return []
        if not has_due_time(arguments):
            return self._complete_times(fragment.replace_text(text), command)
        if "spec" not in command.hints:  # an LLM made the call
            return []
        lengths = find_lengths(text, grammar)
        if "seconds" in arguments and lengths.amount and not lengths.masked.strip(MASK):
            specs = [TimeSpec(delay=lengths.to_arguments(arguments["seconds"]).get("seconds"))]
        elif len(lengths.durations) == 1 and grammar.match_pattern("shift_fragment", lengths.masked):
            sign = -1 if grammar.has_match("shift_earlier", lengths.masked) else 1
            specs = [_shift_spec(command, sign * lengths.durations[0].seconds, fragment.now)]
        elif (slots := grammar.match_slots("adjacent_day", text)) is not None:
            specs = [_shift_spec(command, -DAY_SECONDS if "earlier" in slots else DAY_SECONDS, fragment.now)]
        else:
            limits = parse_series_limits(text, grammar) if "repeat" in arguments else []
            specs = [_amend_spec(command, new, fragment.now) for new in limits or _parse_specs(text, grammar)]
            if any(spec.excluded and not spec.frequency for spec in specs):  # "not Monday, Tuesday"
                return []
        return self._resolve_or_ask(command, specs, text, fragment.now)

    def reuse_time(self, utterance: Utterance, command: Command, day: str) -> list[Command]:
        """Resolve "the same time" to the hint `previous_at`, on `day` if that is not empty."""
        specs = _parse_specs(day, utterance.grammar) if day else [TimeSpec()]
        if any(spec.has_time for spec in specs):
            return []
        if previous_at := command.hints.get("previous_at"):
            previous = _convert_datetime(datetime.fromisoformat(previous_at))
            specs = [_overlay_spec(previous, spec) for spec in specs]
            return self._resolve_or_ask(command, specs, day, utterance.now)
        return [update_command(command, TIME_ARGUMENTS, day=day)] if specs else []

    def _complete_times(self, answer: Utterance, command: Command) -> list[Command]:
        """Combine `answer` with the part of the time that `command` already has."""
        grammar, text = answer.grammar, answer.normalized
        known_words = command.arguments.get("day") or command.arguments.get("partial_time", "")
        known, words = _parse_specs(known_words, grammar), grammar.join_words(known_words, text)
        specs = [
            _overlay_spec(old, new) for new in _parse_specs(text, grammar) for old in known or [TimeSpec()]
        ]
        # "For ten days" is a time only after the recurrence that it ends.
        specs = list(dict.fromkeys(specs)) or _parse_specs(words, grammar)
        if not specs and not remove_expressions(text, find_unparsed_times(answer, []), grammar):
            return [command]  # "after lunch" gets the question again
        return self._resolve_or_ask(add_hints(command, is_wake_up=True), specs, words, answer.now)

    def _resolve_or_ask(
        self, command: Command, specs: Sequence[TimeSpec], words: str, now: datetime
    ) -> list[Command]:
        if not specs:
            return []
        return self.resolve_specs(command, specs, now) or [_build_question(command, specs, words, True)]

    def resolve_specs(self, command: Command, specs: Sequence[TimeSpec], now: datetime) -> list[Command]:
        """Return [] if any time would be a guess, or does not exist."""
        try:
            return [self._resolve_spec(command, spec, now) for spec in specs]
        except ValueError, OverflowError:
            return []

    def _resolve_spec(self, command: Command, spec: TimeSpec, now: datetime) -> Command:
        is_alarm = command.tool == "set_alarm"
        if is_alarm and len(spec.weekdays or ()) > 1:  # "on the weekend" means both days
            spec = replace(spec, frequency=spec.frequency or "WEEKLY")
        is_wake_up = is_alarm and bool(command.hints.get("is_wake_up"))
        at = resolve_time(spec, now, is_alarm=is_alarm, is_wake_up=is_wake_up, morning=self.settings.morning)
        if not at or not _is_sufficient(spec, is_alarm) or (at <= now and not spec.has_time):
            raise ValueError("the time does not exist, or would be a guess")
        recurrence = resolve_recurrence(spec, at, now)
        is_countdown = spec == TimeSpec(delay=spec.delay) and (not spec.delay or spec.delay % DAY_SECONDS)
        seconds, repeat = spec.delay if is_countdown else None, recurrence and str(recurrence)
        resolved = update_command(command, TIME_ARGUMENTS, at=at.isoformat(), seconds=seconds, repeat=repeat)
        return add_hints(resolved, spec=spec)


def split_times(utterance: Utterance) -> tuple[str, list[TimeExpression]]:
    """Return the text without its time expressions, and those expressions."""
    grammar, text = utterance.grammar, utterance.normalized
    expressions = find_time_expressions(text, grammar)
    return grammar.remove_matches("courtesy", remove_expressions(text, expressions, grammar)), expressions


def join_expressions(utterance: Utterance, expressions: Sequence[TimeExpression]) -> str:
    parts = (utterance.normalized[item.start : item.end] for item in expressions)
    return utterance.grammar.join_words(*(utterance.grammar.remove_matches("topic", part) for part in parts))


def _is_sufficient(spec: TimeSpec, is_alarm: bool) -> bool:
    """Only a reminder has default times: for a part of the day, and for a day other than today."""
    if spec.lead and (spec.delay or spec.frequency or (spec.lead % DAY_SECONDS and not spec.has_time)):
        return False
    if not spec.frequency and (spec.is_whole_period or spec.until or spec.count or spec.excluded):
        return False
    is_routine = spec.frequency and len(spec.weekdays or ()) > 1
    has_default = bool(spec.period) or (spec.has_date and spec.days != 0 and not is_routine)
    return spec.has_time or spec.frequency in STEP_SECONDS or (has_default and not is_alarm)


def _build_question(command: Command, specs: Sequence[TimeSpec], words: str, is_complete: bool) -> Command:
    """Return `command` with no time but the `words` that were understood, so that its tool asks."""
    if not specs or any(spec.lead or spec.delay for spec in specs):
        return update_command(command, TIME_ARGUMENTS)
    if not any(spec.has_time or spec.frequency in STEP_SECONDS for spec in specs):
        return update_command(command, TIME_ARGUMENTS, day=words)
    is_extensible = not is_complete or all(spec.is_whole_period for spec in specs)
    return update_command(command, TIME_ARGUMENTS, partial_time=is_extensible and words)


def _parse_specs(text: str, grammar: Grammar) -> list[TimeSpec]:
    """Return [] unless `text` consists of one or more times."""
    templates = grammar.tables["time_answers"]["templates"] if text else ()
    for phrase in (text, *(template.format(text) for template in templates)):
        with suppress(ValueError):  # a template may turn a minute into an invalid hour: 七点四十点
            expressions = find_time_expressions(phrase, grammar)
            if len(expressions) > 1 and not remove_expressions(phrase, expressions, grammar):
                return merge_expressions(expressions, phrase, grammar)
    return [spec] if (spec := parse_time_answer(text, grammar)) else []


def parse_series_limits(text: str, grammar: Grammar) -> list[TimeSpec]:
    """Parse "except Fridays" or "for a week", which the parser accepts only after a recurrence."""
    specs = _parse_specs(grammar.join_words(grammar.tables["prompts"]["series"], text), grammar)
    limits = [replace(spec, frequency=None) for spec in specs]
    return [spec for spec in limits if spec == spec.select_fields("count", "until", "excluded")]


def _convert_datetime(at: datetime) -> TimeSpec:
    return TimeSpec(year=at.year, month=at.month, day=at.day, hour=at.hour, minute=at.minute, exact=True)


def _shift_spec(command: Command, seconds: int, now: datetime) -> TimeSpec:
    """Return the time of `command`, later by `seconds`."""
    old = datetime.fromisoformat(command.arguments["at"])
    at = old + timedelta(seconds=seconds)
    spec = _convert_datetime(at)
    if "repeat" not in command.arguments:
        return spec
    if at.date() != old.date():
        raise ValueError("the series would move to other days")
    return replace(_amend_spec(command, spec.select_fields(*TIME_FIELDS), now), period=None, zone=None)


def _amend_spec(command: Command, new: TimeSpec, now: datetime) -> TimeSpec:
    """Return `new`, completed from the time of `command`."""
    old: TimeSpec = command.hints["spec"]
    if (
        new.hour is not None
        and not (new.period or new.exact or old.zone)
        and (old.period or old.hour is not None)
    ):
        original = datetime.fromisoformat(command.arguments["at"])
        if at := amend_time(new, original, now, is_alarm=command.tool == "set_alarm"):
            new, old = replace(new, hour=at.hour, exact=True), replace(old, period=None)
    if new.period and old.hour:
        old = replace(old, hour=old.hour % 12 or 12, exact=False)
    spec = _overlay_spec(old, new)
    has_passed = not new.has_date and (at := resolve_time(spec, now)) and at <= now
    return replace(spec, days=None) if has_passed else spec  # "at eight tonight", then "no, in the morning"


def _overlay_spec(old: TimeSpec, new: TimeSpec) -> TimeSpec:
    """Return `new` with each group of fields that it omits taken from `old`."""
    if new.delay and new.delay % DAY_SECONDS:
        return new
    for names in _FIELD_GROUPS:
        is_omitted = new.select_fields(*names) == TimeSpec() and not (new.has_time and "hour" in names)
        if is_omitted or ("days" in names and old.is_whole_period):  # "next week", then "on Tuesday"
            new = new.merge_with(old.select_fields(*names)) or new
    return new
