"""Matches answers to "which one do you mean?"."""

from gateway.features.scheduling.intents.arguments import update_command
from gateway.features.scheduling.intents.selectors import parse_selector
from gateway.features.scheduling.tools.edits import EDIT_TOOLS
from gateway.features.scheduling.tools.kinds import TOOL_KINDS
from gateway.locales import extract_content_words
from gateway.nlu.command import PendingQuestion
from gateway.nlu.intents import IntentMatcher, MatchResult, Utterance


class ChoiceMatcher(IntentMatcher):
    position = 30
    tools = tuple(TOOL_KINDS)

    def match_choice(self, utterance: Utterance, pending: PendingQuestion) -> MatchResult:
        """A name must be among the offered options."""
        question, tool = pending.question, pending.command.tool
        if question.name != "ask_which" or utterance.has_match("new_entry_request"):
            return None
        ids = question.slots["ids"].split()
        command = update_command(pending.command, ("name", "position", "all"), ids=ids)
        if len(ids) == 1 and utterance.match_slots("choice_accepted") is not None:
            return command
        if slots := utterance.match_slots("choice_position"):
            return update_command(
                command, position=utterance.grammar.tables["choice_positions"][slots["position"]]
            )
        selector = parse_selector(utterance, utterance.normalized, TOOL_KINDS[tool])
        option_words = extract_content_words(" ".join(question.options))
        is_offered = set(extract_content_words(selector.get("name", ""))).issubset(option_words)
        is_supported = selector and not ("all" in selector and tool in EDIT_TOOLS)
        return update_command(command, **selector) if is_offered and is_supported else None
