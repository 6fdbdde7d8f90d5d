"""Matches requests to list entries."""

from gateway.features.scheduling.entry import EntryKind
from gateway.features.scheduling.intents.arguments import update_command
from gateway.features.scheduling.intents.labels import list_tagged_phrases
from gateway.features.scheduling.intents.selectors import find_kind, parse_selector, parse_selector_fragment
from gateway.features.scheduling.tools.kinds import KINDS
from gateway.nlu.command import Command, build_command
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance


class ListingMatcher(IntentMatcher):
    position = 31
    tools = tuple(info.list_tool for info in KINDS.values())

    def match_request(self, utterance: Utterance) -> MatchResult:
        if not utterance.has_match("entry_keyword") or utterance.has_match("other_alarm"):
            return None
        if (slots := utterance.match_slots("list_entries")) is None:
            return None
        return _parse_listing(utterance, slots.get("selection", ""), find_kind(utterance, "list_timers"))

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        if not utterance.frame.tool or utterance.has_match("other_alarm"):
            return None
        command = _parse_listing(utterance, utterance.normalized, find_kind(utterance, utterance.frame.tool))
        # Only the tagger tells a name from the words of a freely worded question.
        names = list_tagged_phrases(utterance, command.arguments.get("name", "").lower())
        return update_command(command, name=utterance.restore_spelling(next(iter(names), "")))

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        entry_kind = find_kind(fragment, command.tool)
        if (selector := parse_selector_fragment(fragment, entry_kind)) is None:
            return None
        return build_command(KINDS[entry_kind].list_tool, **selector | {"all": None})


def _parse_listing(utterance: Utterance, text: str, kind: EntryKind) -> Command:
    selector = parse_selector(utterance, text, kind, "query_word")
    return build_command(KINDS[kind].list_tool, **selector | {"all": None})
