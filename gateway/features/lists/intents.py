"""Matches requests to read, change or share a list."""

from gateway.core.data_labels import HOUSEHOLD
from gateway.features.lists import follow_ups, frames, templates
from gateway.features.lists.matching import extract_stems
from gateway.features.lists.mentions import mark_list
from gateway.features.lists.requests import (
    ADD,
    CLEAR,
    READ,
    REMOVE,
    SHARE,
    ListRequest,
    build_commands,
    parse_person,
    parse_position,
)
from gateway.nlu.command import Command, PendingQuestion, PreviousCommand, build_command
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance


class ListMatcher(IntentMatcher):
    position = 50
    tools = (ADD, REMOVE, READ, CLEAR, SHARE)

    def match_request(self, utterance: Utterance) -> MatchResult:
        return templates.match_templates(utterance) if utterance.has_match("list_keyword") else None

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        return frames.resolve_frame(utterance, utterance.frame.tool or READ)

    def match_reference(self, utterance: Utterance, previous: PreviousCommand) -> MatchResult:
        return follow_ups.match_reference(utterance, previous)

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        return follow_ups.amend_command(fragment, command, kind)

    def match_choice(self, utterance: Utterance, pending: PendingQuestion) -> MatchResult:
        question, text = pending.question, utterance.normalized
        if question.name == "list_ask_choice":
            items = _select_options(utterance, list(question.options))
            return build_command(REMOVE, list=question.slots["list"], items=items) if items else None
        # "Add socks" answers with the list that was asked about, where a template would take the default.
        request = templates.parse_request(text, utterance.grammar)
        name = pending.command.arguments.get("list")
        if request and name and request.tool == pending.command.tool and not request.marked.name:
            return build_commands(utterance, request, name)
        return None

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> MatchResult:
        command, grammar, text = pending.command, utterance.grammar, utterance.normalized
        marked, name = mark_list(text, grammar), command.arguments.get("list", "")
        match pending.question.name:
            case "list_ask_name" | "list_ask_new_name":
                mention = utterance.replace_text(grammar.rewrite_text("list_name_answer", text))
                answer = mark_list(mention.normalized, grammar)
                if (name := marked.name or answer.name) and not grammar.has_match("list_remark", name):
                    return Command(command.tool, {**command.arguments, "list": name})
            case "list_ask_person" | "list_ask_other_person":
                person = parse_person(utterance, grammar.remove_matches("list_person_edge", text))
                is_name = person == HOUSEHOLD or not grammar.has_match("list_remark", text)
                return Command(SHARE, {**command.arguments, "person": person}) if is_name else None
            case "ask_items" | "list_ask_removal":
                if parse_position(utterance, text) or follow_ups.is_item_text(utterance, text, name):
                    return build_commands(utterance, ListRequest(command.tool, marked, {"items": text}), name)
        return None


def _select_options(utterance: Utterance, options: list[str]) -> list[str]:
    """Return the options that an answer selects. A plain yes selects the only one."""
    if (slots := utterance.match_slots("list_agreement")) is not None:
        return options if "all" in slots or len(options) == 1 else []
    text = utterance.grammar.remove_matches("list_choice_edge", utterance.normalized)
    if position := parse_position(utterance, utterance.normalized):
        return [options[position - (position > 0)]] if abs(position) <= len(options) else []
    stems = set(extract_stems(text))
    selected = [option for option in options if stems and stems <= set(extract_stems(option))]
    return selected if len(selected) == 1 else []
