"""Matches requests to set a timer."""

from dataclasses import dataclass

from gateway.features.scheduling.intents.alarms import AlarmMatcher
from gateway.features.scheduling.intents.arguments import update_command
from gateway.features.scheduling.intents.labels import MASK, extract_label, has_time_words, list_labels
from gateway.features.scheduling.intents.lengths import LENGTH_KEYS, fill_length, find_lengths, match_masked
from gateway.features.scheduling.intents.timer_changes import is_timer_reference
from gateway.nlu.command import Command, PendingQuestion, build_command
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance
from gateway.nlu.time_expressions import find_time_expressions


@dataclass(frozen=True)
class TimerMatcher(IntentMatcher):
    position = 10
    tools = ("set_timer",)

    alarms: AlarmMatcher

    def match_request(self, utterance: Utterance) -> MatchResult:
        if utterance.has_match("timer_keyword") and match_masked(utterance, "set_timer"):
            return self.resolve_frame(utterance)
        return None

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        grammar, lengths = utterance.grammar, find_lengths(utterance.normalized, utterance.grammar)
        if not lengths.durations and utterance.has_match("clock_suffix"):  # "set a timer for 5 pm"
            return self.alarms.resolve_frame(utterance)
        rest = grammar.remove_matches("timer_remark", lengths.masked)
        name = extract_label(utterance, lengths.masked)
        if has_time_words(rest, grammar) or find_time_expressions(rest, grammar):
            return build_command("set_timer", name=name)
        count, names = len(lengths.durations), list_labels(lengths.masked, grammar)
        if not names and grammar.has_match("several_timers", rest):
            names = [""] * count
        if count < 2 or len(names) != count:
            return build_command("set_timer", **lengths.to_arguments(), name=name)
        return [
            build_command("set_timer", seconds=duration.seconds, name=utterance.restore_spelling(label))
            for duration, label in zip(lengths.durations, names, strict=True)
        ]

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> MatchResult:
        return fill_length(utterance, pending) or self.amend_command(utterance, pending.command, "correction")

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        lengths = find_lengths(fragment.normalized, fragment.grammar)
        pattern_name = "timer_fragment" if MASK in lengths.masked else "timer_name_fragment"
        if not fragment.grammar.match_pattern(pattern_name, lengths.masked) or is_timer_reference(fragment):
            return None
        name = extract_label(fragment, lengths.masked)
        length = lengths.to_arguments(command.arguments.get("seconds"))
        if kind == "addition" and "seconds" in command.arguments:
            return build_command("set_timer", **length, name=name)
        name = name or command.arguments.get("name", "")
        return update_command(command, LENGTH_KEYS if length else (), **length, name=name)
