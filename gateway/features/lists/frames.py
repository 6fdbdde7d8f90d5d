"""Resolves the intent model's frames for the list tools."""

from dataclasses import replace

from gateway.features.lists.lexicon import iter_phrases
from gateway.features.lists.mentions import MarkedText, mark_list
from gateway.features.lists.names import SHOPPING, TO_DO, normalize_list_name
from gateway.features.lists.requests import (
    ADD,
    CLEAR,
    READ,
    REMOVE,
    ListRequest,
    build_commands,
    parse_position,
)
from gateway.features.lists.templates import parse_request
from gateway.nlu.command import Command
from gateway.nlu.grammar import Grammar, extract_slots
from gateway.nlu.intents import Utterance


def resolve_frame(utterance: Utterance, tool: str) -> list[Command]:
    """Further clauses, such as "and add bread", must match the templates, and share the first one's list."""
    first, *others = utterance.grammar.patterns["list_clause_boundary"][0].split(utterance.normalized)
    requests = [request for clause in others if (request := parse_request(clause, utterance.grammar))]
    if not others or len(requests) < len(others):
        return _resolve_clause(utterance, tool)
    frame = replace(
        utterance.frame, slots=tuple(slot for slot in utterance.frame.slots if slot.end <= len(first))
    )
    commands = _resolve_clause(replace(utterance, normalized=first, frame=frame), tool)
    if not commands or "items" not in commands[0].arguments:  # "open my list and add milk"
        return _resolve_clause(utterance, tool)
    name = commands[0].arguments.get("list", "")
    return [
        *commands,
        *(command for request in requests for command in build_commands(utterance, request, name)),
    ]


def _resolve_clause(utterance: Utterance, tool: str) -> list[Command]:
    grammar, marked = utterance.grammar, _mark_list(utterance)
    if grammar.has_match("list_other_kind", marked.name) or utterance.has_match("list_unsupported"):
        return []
    if tool == READ:
        return _resolve_query(utterance, marked)
    items = _match_items(utterance, "list_edited_items", marked)
    is_partial = utterance.has_match("list_partial")
    is_whole = grammar.has_match("list_whole", marked.text) and not is_partial
    if tool != ADD and is_whole:
        tool = CLEAR
    elif utterance.has_match("list_completion") if tool == ADD else items or is_partial:
        tool = REMOVE
    items = items or _find_items(utterance, marked)
    tail = marked.text.partition("@")[2]
    if tool == ADD and items and (qualifier := _parse_qualifier(tail, grammar)):
        items, tail = _qualify_last_item(items, qualifier, grammar), ""
    commands = build_commands(utterance, ListRequest(tool, marked, {"items": items}))
    is_empty = not marked.name and "items" not in commands[0].arguments
    if tool == ADD and is_empty and utterance.has_match("list_creation"):
        return [Command(ADD)]
    # Confirm if no word says that all of the list goes, or if words that may change the request are ignored.
    is_tail_ignored = tool != CLEAR and items not in tail and grammar.has_match("list_significant_tail", tail)
    is_doubtful = (tool == CLEAR and not is_whole) or is_tail_ignored
    return [replace(command, is_doubtful=is_doubtful) for command in commands]


def _parse_qualifier(text: str, grammar: Grammar) -> str:
    """Return the quantity or modifier that follows a request: "add olives to the list, the green ones"."""
    text = grammar.remove_matches("list_qualifier_edge", text)
    return text if all(phrase.is_qualifier for phrase in iter_phrases(text)) else ""


def _qualify_last_item(text: str, qualifier: str, grammar: Grammar) -> str:
    start = max((phrase.start for phrase in iter_phrases(text) if phrase.is_item), default=0)
    return grammar.join_words(text[:start], qualifier, text[start:])


def _resolve_query(utterance: Utterance, marked: MarkedText) -> list[Command]:
    grammar = utterance.grammar
    if not marked.name and utterance.has_match("list_plural"):
        return [Command(READ)]
    slots = {"items": _match_items(utterance, "list_queried_items", marked)}
    if position := grammar.patterns["list_queried_position"][0].search(marked.text):
        slots["items"] = position[0]
    elif not slots["items"] and utterance.has_match("list_count"):
        slots["count"] = "count"
    is_about_tasks = utterance.has_match("list_task_topic") and not utterance.has_match("list_shopping_topic")
    return build_commands(utterance, ListRequest(READ, marked, slots), TO_DO if is_about_tasks else SHOPPING)


def _mark_list(utterance: Utterance) -> MarkedText:
    """Falls back on the tagged span, for a name without the word "list"."""
    marked = mark_list(utterance.normalized, utterance.grammar)
    span = next((slot for slot in utterance.frame.slots if slot.name == "list"), None)
    if marked.has_mention or not span or utterance.has_match("list_plural"):
        return marked
    text, name = marked.text, normalize_list_name(marked.text[span.start : span.end])
    if utterance.grammar.match_pattern("list_stop_word", name):
        return marked
    return replace(marked, text=f"{text[: span.start]}@{text[span.end :]}", name=name)


def _match_items(utterance: Utterance, name: str, marked: MarkedText) -> str:
    """Return the first text that the patterns `name` delimit and that is not just "it" or "an item"."""
    grammar = utterance.grammar
    for pattern in grammar.patterns[name]:
        text = (extract_slots(pattern.search(marked.text)) or {}).get("items", "")
        text = grammar.remove_matches("list_item_edge", text)
        if text and (parse_position(utterance, text) or not grammar.match_pattern("list_vague", text)):
            return text
    return ""


def _find_items(utterance: Utterance, marked: MarkedText) -> str:
    """Return the text from the first to the last item that the tagger, or else the lexicon, finds."""
    spans = [(slot.start, slot.end) for slot in utterance.frame.slots if slot.name == "item"]
    if spans and (text := utterance.normalized[spans[0][0] : spans[-1][1]]) in marked.text:
        return text
    phrases = list(iter_phrases(marked.text))
    if not (indices := [index for index, phrase in enumerate(phrases) if phrase.is_item]):
        return ""
    first = indices[0]
    while first and phrases[first - 1].is_qualifier:
        first -= 1
    is_contiguous = all(phrase.kind != "unknown" for phrase in phrases[first : indices[-1]])
    return marked.text[phrases[first].start : phrases[indices[-1]].end] if is_contiguous else ""
