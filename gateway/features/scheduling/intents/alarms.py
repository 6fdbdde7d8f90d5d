"""Matches requests to set or snooze an alarm."""

from dataclasses import dataclass, replace

from gateway.features.scheduling.intents.arguments import update_command
from gateway.features.scheduling.intents.due_times import DueTimeParser, join_expressions, split_times
from gateway.features.scheduling.intents.labels import extract_label, has_time_words, mark_span, mask_spans
from gateway.features.scheduling.intents.lengths import MINUTE_SECONDS, find_lengths, match_masked
from gateway.nlu.command import Command, PendingQuestion, build_command
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance
from gateway.nlu.numbers import find_durations
from gateway.nlu.time_expressions import (
    TimeExpression,
    extract_time,
    find_time_expressions,
)
from gateway.nlu.time_resolution import PERIOD_HOURS, resolve_time
from gateway.nlu.time_spec import MORNING_PERIODS, TimeSpec
from gateway.nlu.unparsed_time import find_unparsed_times


@dataclass(frozen=True)
class AlarmMatcher(IntentMatcher):
    position = 20
    tools = ("set_alarm",)

    times: DueTimeParser

    def match_request(self, utterance: Utterance) -> list[Command] | None:
        if not utterance.has_match("alarm_keyword"):
            return None
        utterance = _remove_rejected_time(utterance)
        grammar, (rest, expressions) = utterance.grammar, split_times(utterance)
        is_timed = any(item.spec.has_time for item in expressions) and grammar.match_pattern(
            "timed_alarm", rest
        )
        return self._parse_alarms(utterance) if is_timed or grammar.match_pattern("set_alarm", rest) else None

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        try:
            return self._parse_alarms(_remove_rejected_time(utterance))
        except ValueError:  # a time such as 25:70
            return Command("set_alarm")

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> MatchResult:
        return self.times.amend_times(utterance, pending.command)

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        if kind == "addition":  # the name describes only the first alarm
            command = update_command(command, ["name"])
        if commands := self.times.amend_times(fragment, command):
            return commands
        rest, expressions = split_times(fragment)
        if not fragment.grammar.match_pattern("alarm_fragment", rest):
            return None
        command = update_command(command, name=extract_label(fragment, rest))
        if not expressions:
            return command if kind == "correction" else None
        return self.times.amend_times(fragment.replace_text(join_expressions(fragment, expressions)), command)

    def _parse_alarms(self, utterance: Utterance) -> list[Command]:
        grammar, text = utterance.grammar, utterance.normalized
        expressions = _drop_event_hour(utterance, find_time_expressions(text, grammar))
        if not expressions and utterance.has_match("nap"):  # "I'm napping for an hour, wake me"
            durations = find_durations(text, grammar)
            expressions = [
                TimeExpression(item.start, item.end, TimeSpec(delay=item.seconds)) for item in durations
            ]
        masked = mask_spans(text, expressions)
        is_complete = not (has_time_words(masked, grammar) or find_unparsed_times(utterance, expressions))
        # Otherwise the words may describe the time: "an hour before the taxi comes".
        has_name = is_complete and not any(item.spec.lead for item in expressions)
        command = build_command("set_alarm", name=has_name and extract_label(utterance, masked))
        return self.times.add_times(utterance, command, expressions, is_complete)


def _remove_rejected_time(utterance: Utterance) -> Utterance:
    """Remove the suffix of "wake me at 7, not 8"."""
    return replace(
        utterance, normalized=utterance.grammar.remove_matches("rejected_time", utterance.normalized)
    )


def _drop_event_hour(utterance: Utterance, expressions: list[TimeExpression]) -> list[TimeExpression]:
    """In "my flight is at 9 on Friday, so wake me at 6", only the day of the event applies to the alarm."""
    text, timed = utterance.normalized, [item for item in expressions if item.spec.hour is not None]
    # Before an event later in the day, the alarm's hour could be in either half of the day.
    events = [
        item
        for item in timed
        if item.spec.period in (None, *MORNING_PERIODS)
        and (item.spec.hour or 0) in PERIOD_HOURS["morning"]
        and utterance.grammar.has_match("event_time", mark_span(text, item.start, item.end))
    ]
    if len(timed) != 2 or len(events) != 1:
        return expressions
    return [
        replace(item, spec=replace(item.spec, hour=None, minute=None, exact=None)) if item in events else item
        for item in expressions
    ]


class SnoozeMatcher(IntentMatcher):
    position = 15
    tools = ("snooze",)

    def match_request(self, utterance: Utterance) -> MatchResult:
        if utterance.has_match("snooze_keyword") and match_masked(utterance, "snooze"):
            return self.resolve_frame(utterance)
        return None

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        grammar, now = utterance.grammar, utterance.now
        _, spec = extract_time(utterance.normalized, grammar)
        if spec and spec.hour is not None and (at := resolve_time(spec, now, is_alarm=True)) and at > now:
            return build_command("snooze", seconds=round(at.timestamp() - now.timestamp()))
        lengths = find_lengths(utterance.normalized, grammar)
        command = Command("snooze", lengths.to_arguments(MINUTE_SECONDS))
        return replace(command, is_doubtful=has_time_words(lengths.masked, grammar))

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        is_length = kind == "correction" and match_masked(fragment, "length_fragment")
        return self.resolve_frame(fragment) if is_length else None
