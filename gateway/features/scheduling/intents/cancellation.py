"""Matches requests to cancel entries, or to skip occurrences of a series."""

from dataclasses import replace

from gateway.features.scheduling.entry import EntryKind
from gateway.features.scheduling.intents.arguments import update_command
from gateway.features.scheduling.intents.selectors import (
    find_kind,
    find_named_kind,
    parse_selector,
    parse_selector_fragment,
)
from gateway.features.scheduling.selection import SELECTOR_KEYS
from gateway.features.scheduling.tools.kinds import KINDS
from gateway.nlu.command import Command, build_command
from gateway.nlu.grammar import Slots
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance


class CancellationMatcher(IntentMatcher):
    position = 17
    tools = tuple(info.cancel_tool for info in KINDS.values())

    def match_request(self, utterance: Utterance) -> MatchResult:
        if not utterance.has_match("entry_keyword") or utterance.has_match("other_alarm"):
            return None
        if not (kind := find_named_kind(utterance.normalized, utterance.grammar)):
            return None
        if utterance.match_slots("cancel_entries") is not None:
            return parse_cancellations(utterance, kind)
        if utterance.match_slots("decline_entry") is None:
            return None
        # "No alarm tomorrow" is a request only if it has a day, and no other words.
        commands = parse_cancellations(utterance, kind)
        is_plain = all("date" in item.arguments and "name" not in item.arguments for item in commands)
        return commands if is_plain else None

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        if not utterance.frame.tool or utterance.has_match("other_alarm"):
            return None
        return parse_cancellations(utterance, find_kind(utterance, utterance.frame.tool))

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        entry_kind = find_kind(fragment, command.tool)
        selector = parse_selector_fragment(fragment, entry_kind)
        if selector is None or (kind == "addition" and "others" in command.arguments):
            return None
        if (tool := KINDS[entry_kind].cancel_tool) != command.tool:
            return build_command(tool, **selector)
        # "And on Tuesday" is about the same series.
        replaced = ["date", "end_date"] if "date" in selector else [*SELECTOR_KEYS, "all"]
        return update_command(command, replaced, **selector)


def parse_cancellations(utterance: Utterance, kind: EntryKind) -> list[Command]:
    if slots := utterance.match_slots("cancel_exception"):
        return [_parse_exception(utterance, slots, kind)]
    commands = _parse_conjoined(utterance, kind) or [
        _parse_cancellation(utterance, utterance.normalized, kind)
    ]
    if utterance.has_match("partial_cancellation"):
        commands = [replace(command, is_doubtful=True) for command in commands]
    if kind not in ("alarm", "reminder") or not utterance.has_match("skip_verb"):
        return commands
    if not any(command.arguments.keys() & SELECTOR_KEYS for command in commands):
        return [build_command(KINDS[kind].cancel_tool, position=1, skip=True)]
    return [update_command(command, skip=True) for command in commands]


def _parse_cancellation(utterance: Utterance, text: str, kind: EntryKind) -> Command:
    selector = parse_selector(utterance, text, kind, "cancel_word")
    is_plural = "all" in selector or "end_date" in selector
    return build_command(KINDS[kind].cancel_tool, **selector | {"all": is_plural})


def _parse_exception(utterance: Utterance, slots: Slots, kind: EntryKind) -> Command:
    text = utterance.grammar.join_words(slots.get("before", ""), slots.get("after", ""))
    scope = update_command(_parse_cancellation(utterance, text, kind), ["all"])
    if scope.arguments:  # "all of tomorrow's except the first" would need two selectors, so the tool asks
        return replace(scope, is_doubtful=True)
    return update_command(
        scope, **parse_selector(utterance, slots["kept"], kind) | {"all": None}, others=True
    )


def _parse_conjoined(utterance: Utterance, kind: EntryKind) -> list[Command]:
    """Parse "the pasta and rice timers" or "my timers and alarms". Returns [] if "and" is part of a name."""
    grammar = utterance.grammar
    if len(parts := grammar.patterns["selector_conjunction"][0].split(utterance.normalized)) == 1:
        return []
    kinds = [find_named_kind(part, grammar) for part in parts]
    commands = [
        _parse_cancellation(utterance, part, named or kind) for part, named in zip(parts, kinds, strict=True)
    ]
    if all(kinds):
        return commands
    if all("date" in command.arguments for command in commands):  # "the gym alarm tomorrow and on Friday"
        names = (command.arguments["name"] for command in commands if "name" in command.arguments)
        name = next(names, None)
        return [update_command(command, name=name) for command in commands]
    commands = [update_command(command, ["all"]) for command in commands]
    return (
        commands
        if utterance.has_match("several_entries") and all(item.arguments for item in commands)
        else []
    )
