"""Resolves references, corrections and additions that follow a list command."""

from dataclasses import replace

from gateway.core.data_labels import HOUSEHOLD
from gateway.features.lists.lexicon import is_grocery, iter_phrases
from gateway.features.lists.matching import extract_stems
from gateway.features.lists.mentions import MarkedText, mark_list
from gateway.features.lists.names import SHOPPING, TO_DO, resolve_synonym
from gateway.features.lists.quantities import is_quantity, parse_added_quantity, replace_quantity
from gateway.features.lists.requests import (
    ADD,
    CLEAR,
    READ,
    REMOVE,
    SHARE,
    ListRequest,
    build_commands,
    build_move,
    parse_items,
    parse_person,
    parse_position,
)
from gateway.features.lists.splitting import is_certain_task, is_task
from gateway.features.lists.templates import parse_request
from gateway.nlu.command import UNDO_LAST, Command, PreviousCommand, build_command
from gateway.nlu.grammar import normalize_utterance
from gateway.nlu.intents import Amendment, Utterance

MAX_UNKNOWN_PHRASES = 5  # a longer text with no known item is a sentence


def match_reference(utterance: Utterance, previous: PreviousCommand) -> list[Command]:
    referent, grammar = previous.referent or previous.command.arguments, utterance.grammar
    if not (name := referent.get("list")):
        return []
    items, marked = referent.get("items"), mark_list(utterance.normalized, grammar)
    for tool in (READ, CLEAR, SHARE):
        if (slots := utterance.match_slots(f"{tool}_reference")) is not None:
            return build_commands(utterance, ListRequest(tool, MarkedText(marked.text), slots), name)
    if commands := build_move(utterance, name, items or ()):
        return commands
    if items and utterance.match_slots("add_to_list_reference") is not None:
        return [build_command(ADD, list=name, items=items)]
    if previous.command.tool == ADD and items and (commands := _revise_addition(utterance, previous, name)):
        return commands
    if not (request := parse_request(utterance.normalized, grammar)):
        return []
    if grammar.match_pattern("list_pronoun", request.items_text):
        return [build_command(request.tool, list=marked.name or name, items=items)]
    if marked.is_demonstrative:
        return build_commands(utterance, request, name)
    if marked.has_mention or "statement" in request.slots:
        return []
    # "Add socks" continues with the same list, but groceries are not tasks.
    text = request.items_text
    name = SHOPPING if resolve_synonym(name) == TO_DO and is_grocery(text) else name
    if "replacement" in request.slots:  # "change the dentist to Friday" is about something else
        is_value = bool(_select_items(utterance, text, items or []))
    else:
        is_value = bool(parse_position(utterance, text)) or is_item_text(utterance, text, name)
    return build_commands(utterance, request, name) if is_value else []


def _revise_addition(utterance: Utterance, previous: PreviousCommand, name: str) -> list[Command]:
    """Match a remark about the items that were just added: "two of them", "just the plums"."""
    items = list(previous.command.arguments.get("items", ()))
    if (slots := utterance.match_slots("list_retracted_items")) is not None:
        selected = _select_items(utterance, slots["items"], items) if slots else items
        return [build_command(REMOVE, list=name, items=selected)] if selected else []
    revised = []
    verbatim, grammar = normalize_utterance(utterance.text, utterance.grammar.code)  # it still has "just"
    if slots := grammar.match_slots("list_restricted_items", verbatim):
        revised = _select_items(utterance, slots["items"], items)
    elif quantity := parse_added_quantity(utterance.normalized, grammar):
        revised = _correct_items(utterance, quantity, items, name)
    reversal = [UNDO_LAST] if previous.has_written else []
    return [*reversal, build_command(ADD, list=name, items=revised)] if revised else []


def _select_items(utterance: Utterance, text: str, items: list[str]) -> list[str]:
    """Return those of `items` that `text` denotes, by their words or as "the second one"."""
    if position := parse_position(utterance, text):
        return [items[position - (position > 0)]] if len(items) >= max(2, abs(position)) else []
    spoken = [set(extract_stems(part)) for part in parse_items(utterance, text, SHOPPING)]
    matches = [[item for item in items if stems and stems <= set(extract_stems(item))] for stems in spoken]
    return [match[0] for match in matches] if all(len(match) == 1 for match in matches) else []


def amend_command(fragment: Utterance, command: Command, kind: Amendment) -> list[Command]:
    grammar, arguments = fragment.grammar, command.arguments
    marked = mark_list(fragment.normalized, grammar)
    if (slots := grammar.match_slots("list_fragment", marked.text)) is None:
        return []
    text, name = slots.get("items") or slots.get("item", ""), marked.name or arguments.get("list", "")
    if not text:
        # "What about the to-do list" does not ask to write to it.
        is_query = kind == "addition" and command.tool != READ and fragment.text.endswith(("?", "？"))
        amended = Command(READ, {"list": name}) if is_query else _set_arguments(command, list=name)
        return [amended] if marked.name else []
    if command.tool == SHARE:
        person = parse_person(fragment, grammar.remove_matches("list_person_edge", text))
        is_known = person == HOUSEHOLD or (fragment.devices and fragment.devices.people.find_person(person))
        return [_set_arguments(command, person=person)] if is_known else []
    if command.tool == CLEAR or not (arguments.keys() & {"items", "position"} or kind == "correction"):
        return []
    if command.tool != ADD and (position := parse_position(fragment, text)):
        return [build_command(command.tool, list=name, position=position)]
    name = SHOPPING if marked.has_mention and not marked.name and not marked.is_demonstrative else name
    is_known_item = is_grocery(grammar.remove_matches("list_item_edge", text))
    if kind == "correction" and "items" in arguments:
        items = _correct_items(fragment, text, list(arguments["items"]), name)
    elif kind == "addition" and not fragment.is_slice and command.tool != READ and not is_known_item:
        return []  # without "and", only a known item continues a write
    else:
        items = parse_items(fragment, text, name) if is_item_text(fragment, text, name) else []
    return [build_command(command.tool, list=name, items=items)] if items else []


def is_item_text(utterance: Utterance, text: str, list_name: str) -> bool:
    """Whether the normalized `text` is only items, and neither a remark nor another request."""
    grammar, list_name = utterance.grammar, resolve_synonym(list_name)
    if is_grocery(text := grammar.remove_matches("list_item_edge", text)):
        return True
    if is_quantity(text) or any(grammar.has_match(name, text) for name in ("question", "list_other_request")):
        return False
    if is_certain_task(text, grammar) or (list_name == TO_DO and is_task(text, grammar)):
        return list_name != SHOPPING
    unknown_count = sum(phrase.kind == "unknown" for phrase in iter_phrases(text))
    return unknown_count <= MAX_UNKNOWN_PHRASES and not grammar.has_match("list_remark", text)


def _set_arguments(command: Command, **arguments: object) -> Command:
    return replace(command, arguments={**command.arguments, **arguments})


def _correct_items(fragment: Utterance, text: str, items: list[str], list_name: str) -> list[str]:
    """Return `items` with the correction in `text`, or none if `text` is not one."""
    rejected, text = _split_rejected(fragment, text, items)
    if not text:  # "no, not the eggs"
        return [item for item in items if item != rejected]
    if is_quantity(text):
        return [*items[:-1], replace_quantity(items[-1], fragment.restore_spelling(text), fragment.grammar)]
    replacements = parse_items(fragment, text, list_name) if is_item_text(fragment, text, list_name) else []
    if not replacements or (len(replacements) > 1 and not rejected):
        return replacements
    index = items.index(rejected or _find_replaced(replacements[0], items))
    return [*items[:index], *replacements, *items[index + 1 :]]


def _split_rejected(fragment: Utterance, text: str, items: list[str]) -> tuple[str, str]:
    """Return the one of `items` that "not eggs, bread" or "bread, not eggs" rejects, and the other text."""
    grammar = fragment.grammar
    for item in items:
        product = item[next((phrase.start for phrase in iter_phrases(item) if not phrase.is_qualifier), 0) :]
        for name in (item, product):
            marked = text.replace(normalize_utterance(name, grammar.code)[0], "@", 1)
            if (slots := grammar.match_slots("list_rejection", marked)) is not None:
                return item, slots.get("items", "")
    return "", text


def _find_replaced(replacement: str, items: list[str]) -> str:
    """Return the item that shares the most words with `replacement`, or else the last one."""
    stems = set(extract_stems(replacement))
    return max(reversed(items), key=lambda item: len(stems.intersection(extract_stems(item))))
