"""Matches requests to change a timer."""

from gateway.features.scheduling.intents.arguments import update_command
from gateway.features.scheduling.intents.labels import MASK, extract_label, mask_spans
from gateway.features.scheduling.intents.lengths import LENGTH_KEYS, fill_length, find_lengths, match_masked
from gateway.features.scheduling.intents.selectors import parse_selector
from gateway.features.scheduling.selection import SELECTOR_KEYS
from gateway.features.scheduling.tools.timers import LENGTH_ACTIONS
from gateway.nlu.command import Command, PendingQuestion, build_command
from gateway.nlu.grammar import Grammar
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance
from gateway.nlu.numbers import Duration, find_durations

_ACTIONS = ("resume", "pause", "subtract", "add", "restart")  # by precedence of their keywords


class TimerChangeMatcher(IntentMatcher):
    position = 9
    tools = ("change_timer",)

    def match_request(self, utterance: Utterance) -> MatchResult:
        if not utterance.has_match("timer_keyword"):
            return None
        is_change = match_masked(utterance, "change_timer") or _is_extension(utterance)
        return parse_timer_change(utterance) if is_change else None

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        return parse_timer_change(utterance)

    def match_ringing_reference(self, utterance: Utterance) -> MatchResult:
        """The empty `ids` select no running timer, so only a ringing one restarts."""
        is_restart = utterance.match_slots("timer_again") is not None
        return Command("change_timer", {"action": "restart", "ids": []}) if is_restart else None

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> MatchResult:
        if pending.question.name != "ask_new_name":
            return None if pending.question.name == "ask_which" else fill_length(utterance, pending)
        name = extract_label(utterance, utterance.normalized)
        return update_command(pending.command, new_name=name) if name else None

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        text, arguments = fragment.normalized, command.arguments
        if kind == "correction" and match_masked(fragment, "length_fragment"):
            action = arguments["action"] if arguments["action"] in LENGTH_ACTIONS else "set"
            length = find_lengths(text, fragment.grammar).to_arguments(arguments.get("seconds"))
            return update_command(command, LENGTH_KEYS, action=action, **length)
        if fragment.match_slots("selector_fragment") is None:
            return None
        return update_command(command, [*SELECTOR_KEYS, "all"], **parse_selector(fragment, text, "timer"))


def is_timer_reference(utterance: Utterance) -> bool:
    """Whether `utterance` changes a timer that it does not name: "pause it"."""
    is_change = any(match_masked(utterance, name) for name in ("change_that_timer", "timer_again"))
    return is_change or _is_extension(utterance)


def parse_timer_change(utterance: Utterance) -> Command:
    grammar, text = utterance.grammar, utterance.normalized
    if slots := utterance.match_slots("rename_entry"):
        selector = parse_selector(utterance, slots.get("target", ""), "timer")
        new_name = utterance.restore_spelling(slots.get("name"))
        return build_command("change_timer", action="rename", new_name=new_name, **selector)
    action = next((action for action in _ACTIONS if utterance.has_match(f"timer_{action}_verb")), "set")
    if action in ("pause", "resume"):
        selector = parse_selector(utterance, text, "timer", "change_word")
        return build_command("change_timer", action=action, **selector)
    selecting = _find_selecting_duration(text, grammar, is_optional=action == "restart")
    lengths = find_lengths(mask_spans(text, [selecting] if selecting else []), grammar)
    length = {} if grammar.has_match("stray_time", lengths.masked) else lengths.to_arguments()
    selector = parse_selector(utterance, lengths.masked, "timer", "change_word")
    action = "set" if action == "restart" and length else action  # "reset the timer to ten minutes"
    return build_command(
        "change_timer", action=action, **length, **selector | {"length": selecting and selecting.seconds}
    )


def _is_extension(utterance: Utterance) -> bool:
    """The length in "five more minutes" includes the keyword, so no masked pattern can match it."""
    is_worded = utterance.match_slots("more_time") is not None
    return is_worded and MASK in find_lengths(utterance.normalized, utterance.grammar).masked


def _find_selecting_duration(text: str, grammar: Grammar, is_optional: bool) -> Duration | None:
    """Find the length in "the 5 minute timer". Unless a new length `is_optional`, a single one is that."""
    durations = find_durations(text, grammar)
    candidates = durations if len(durations) > 1 or is_optional else []
    selecting = (
        item for item in candidates if grammar.has_match("timer_of_length", mask_spans(text, [item]))
    )
    return next(selecting, None)
