"""A parsed list request, and its conversion to commands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gateway.core.data_labels import HOUSEHOLD
from gateway.features.lists.lexicon import is_grocery
from gateway.features.lists.mentions import MarkedText, mark_list
from gateway.features.lists.names import SHOPPING, TO_DO, resolve_synonym
from gateway.features.lists.quantities import is_quantity, replace_quantity
from gateway.features.lists.splitting import is_certain_task, split_items, split_tasks
from gateway.nlu.command import Command, build_command
from gateway.nlu.grammar import Slots
from gateway.nlu.intents import Utterance
from gateway.nlu.numbers import parse_number

ADD, REMOVE, READ, CLEAR, SHARE = "add_to_list", "remove_from_list", "read_list", "clear_list", "share_list"


@dataclass(frozen=True, slots=True)
class ListRequest:
    tool: str
    marked: MarkedText
    slots: Slots  # normalized text: items, replacement, person, and the flags count, sharing and stop

    @property
    def items_text(self) -> str:
        return self.slots.get("items") or self.slots.get("item", "")


def build_commands(utterance: Utterance, request: ListRequest, default_name: str = "") -> list[Command]:
    """`default_name` applies if the request names no list."""
    tool, slots, name = request.tool, request.slots, request.marked.name or default_name
    if tool == SHARE:
        person = parse_person(utterance, slots.get("person") or slots.get("recipient", ""))
        return [build_command(tool, list=name, person=person, stop="stop" in slots)]
    if tool == CLEAR:
        name = name or (SHOPPING if utterance.has_match("list_default_clearing") else "")
        return [build_command(tool, list=name, keep=_parse_exceptions(utterance, request.marked.text, name))]
    if tool != ADD and (position := parse_position(utterance, request.items_text)):
        return [build_command(tool, list=name or SHOPPING, position=position)]
    if tool == REMOVE and (positions := _parse_position_range(utterance, request.items_text)):
        return [build_command(tool, list=name or SHOPPING, position=position) for position in positions]
    items = parse_items(utterance, request.items_text, name)
    if not name and items and is_certain_task(items[0], utterance.grammar):
        name = TO_DO if tool != REMOVE else ""
    elif tool != REMOVE or request.marked.has_mention or all(map(is_grocery, items)):
        name = name or SHOPPING  # without a name, a removal searches every list
    commands = [
        build_command(tool, list=name, items=items, count="count" in slots, sharing="sharing" in slots)
    ]
    if items and (
        replacement := _parse_replacement(utterance, slots.get("replacement", ""), items[-1], name)
    ):
        commands.append(build_command(ADD, list=name or SHOPPING, items=replacement))
    return commands


def build_move(
    utterance: Utterance, default_name: str = "", default_items: Sequence[str] = ()
) -> list[Command]:
    """Match "move ham to the Costco list". The defaults are what "it" denotes."""
    if not (slots := utterance.match_slots("list_move")):
        return []
    source, target = (mark_list(slots.get(name, "@"), utterance.grammar) for name in ("source", "target"))
    name = target.name or SHOPPING
    items = parse_items(utterance, slots.get("items", ""), name) or list(default_items)
    if not items or {source.text, target.text} != {"@"} or name == default_name:
        return []
    removal = build_command(REMOVE, list=source.name or default_name, items=items)
    return [removal, build_command(ADD, list=name, items=items)]


def parse_items(utterance: Utterance, text: str, list_name: str) -> list[str]:
    """Return the items in the normalized `text`, as they were spelled. Omits "it" and "something"."""
    grammar, list_name = utterance.grammar, resolve_synonym(list_name)
    text = grammar.remove_matches("list_item_edge", text)
    if not text or grammar.match_pattern("list_vague", text):
        return []
    if grammar.has_match("list_of_titles", list_name):  # "Pride and Prejudice"
        return [utterance.restore_spelling(text)]
    if list_name == TO_DO or (list_name != SHOPPING and is_certain_task(text, grammar)):
        return split_tasks(utterance.restore_spelling(text), grammar)
    text = utterance.restore_spelling(grammar.remove_matches("list_excluded", text))
    tagged = [utterance.restore_spelling(item) for item in utterance.list_slot_values("item")]
    return [_remove_sentence_case(item, utterance.text) for item in split_items(text, grammar, tagged)]


def parse_position(utterance: Utterance, text: str) -> int | None:
    """Parse "the last item" or "number three". A negative position counts from the end."""
    grammar = utterance.grammar
    if (slots := grammar.match_slots("list_position", text)) is None:
        return None
    if "ordinal" in slots:
        position = int(grammar.tables["ordinals"][slots["ordinal"]])
    else:
        position = int(parse_number(slots["number"], grammar)) if "number" in slots else 1
    return -position if "last" in slots else position


def parse_person(utterance: Utterance, text: str) -> str:
    is_household = utterance.grammar.match_pattern("list_everyone", text)
    return HOUSEHOLD if is_household else utterance.restore_spelling(text)


def _parse_position_range(utterance: Utterance, text: str) -> list[int]:
    """Parse "the last two items". In the returned order, no removal shifts a later position."""
    if not (slots := utterance.grammar.match_slots("list_position_range", text)):
        return []
    count = int(parse_number(slots["number"], utterance.grammar))
    return list(range(-count, 0) if "last" in slots else range(count, 0, -1))


def _parse_replacement(utterance: Utterance, text: str, item: str, list_name: str) -> list[str]:
    if text and is_quantity(text):  # "change the onions to five"
        return [replace_quantity(item, text, utterance.grammar)]
    return parse_items(utterance, text, list_name)


def _parse_exceptions(utterance: Utterance, text: str, list_name: str) -> list[str]:
    """A vague exception is kept as it was said. It then matches no item, and nothing is cleared."""
    if not (slots := utterance.grammar.match_slots("list_exception", text)):
        return []
    return parse_items(utterance, slots["items"], list_name) or [slots["items"]]


def _remove_sentence_case(item: str, text: str) -> str:
    starts_sentence = re.search(rf"(?:^|[.!?] ){re.escape(item)}", text)
    return item.lower() if starts_sentence and item == item.capitalize() and is_grocery(item) else item
