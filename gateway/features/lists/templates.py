"""Matches the exact forms of list requests."""

from dataclasses import replace

from gateway.features.lists.lexicon import is_grocery
from gateway.features.lists.mentions import mark_list
from gateway.features.lists.requests import (
    ADD,
    CLEAR,
    READ,
    REMOVE,
    SHARE,
    ListRequest,
    build_commands,
    build_move,
)
from gateway.nlu.command import Command
from gateway.nlu.grammar import Grammar
from gateway.nlu.intents import Utterance


def match_templates(utterance: Utterance) -> list[Command]:
    grammar = utterance.grammar
    if utterance.match_slots("list_names") is not None:
        return [Command(READ)]
    if commands := build_move(utterance) or _match_clauses(utterance):
        return commands
    request = parse_request(utterance.normalized, grammar)
    if request and request.tool == READ and utterance.has_match("list_generic"):
        return []
    return build_commands(utterance, request) if request and _is_certain(request, grammar) else []


def parse_request(text: str, grammar: Grammar) -> ListRequest | None:
    """Also matches a verb without a list, as in "add milk", which may not be a list request at all."""
    marked = mark_list(text, grammar)
    for tool in (READ, SHARE, CLEAR, REMOVE, ADD):
        if (slots := grammar.match_slots(tool, marked.text)) is not None:
            request = ListRequest(tool, marked, slots)
            return request if _has_plain_values(request, grammar) else None
    return None


def _has_plain_values(request: ListRequest, grammar: Grammar) -> bool:
    text = request.items_text
    return not (
        any("@" in value for value in request.slots.values())
        or grammar.has_match("list_other_kind", request.marked.name)
        or grammar.has_match("list_not_items", text)
        or grammar.has_match("question", text)
        or grammar.has_match("list_not_replacement", request.slots.get("replacement", ""))
    )


def _is_certain(request: ListRequest, grammar: Grammar) -> bool:
    if request.marked.has_mention or grammar.has_match("list_removal_keyword", request.marked.text):
        return True
    if grammar.match_pattern("list_number", request.slots.get("replacement", "")):
        return False  # "change the pasta to 12" may be about a timer
    return _names_groceries(request, grammar)


def _names_groceries(request: ListRequest, grammar: Grammar) -> bool:
    text = grammar.remove_matches("list_excluded", request.items_text)
    return is_grocery(grammar.remove_matches("list_item_edge", text))


def _match_clauses(utterance: Utterance) -> list[Command]:
    """Match "add eggs and remove cheese", or "milk to the shopping list and eggs to the to-do list"."""
    grammar, requests = utterance.grammar, list[ListRequest]()
    if len(clauses := grammar.patterns["list_clause_boundary"][0].split(utterance.normalized)) < 2:
        return []
    for clause in clauses:
        request = parse_request(clause, grammar) or _parse_elliptical_clause(clause, grammar, requests)
        if not request or not _has_plain_values(request, grammar) or not request.items_text:
            return []
        requests.append(request)
    if not any(_is_certain(request, grammar) for request in requests):
        return []
    name = next((request.marked.name for request in requests if request.marked.name), "")
    return [
        command
        for request in requests
        for command in build_commands(utterance, request, "" if request.marked.has_mention else name)
    ]


def _parse_elliptical_clause(text: str, grammar: Grammar, earlier: list[ListRequest]) -> ListRequest | None:
    """Parse a clause without a verb ("eggs to the to-do list"). It may be only a list, or only groceries."""
    marked = mark_list(text, grammar)
    if (slots := grammar.match_slots("list_elliptical_clause", marked.text)) is None:
        return None
    if not slots:
        return replace(earlier[-1], marked=marked) if earlier else None
    if "item" in slots:
        request = replace(earlier[-1], slots=slots) if earlier else None
        return request if request and _names_groceries(request, grammar) else None
    request = ListRequest(REMOVE if "removal" in slots else ADD, marked, slots)
    return request if earlier or is_grocery(request.items_text) else None  # it may start with an unknown verb
