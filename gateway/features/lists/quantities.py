"""Changes the quantity in an item's text."""

from gateway.features.lists.lexicon import iter_phrases
from gateway.nlu.grammar import Grammar


def is_quantity(text: str) -> bool:
    return all(phrase.kind == "quantity" for phrase in iter_phrases(text))


def parse_added_quantity(text: str, grammar: Grammar) -> str:
    """Return the quantity in "four of them", or "" for any other text."""
    quantity = (grammar.match_slots("list_added_quantity", text) or {}).get("quantity", "")
    return quantity if is_quantity(quantity) else ""


def replace_quantity(item: str, quantity: str, grammar: Grammar) -> str:
    """A number alone keeps the unit: "three" makes "two tins of soup" three tins."""
    if grammar.match_pattern("list_number", quantity.lower()):
        number = grammar.patterns["list_number"][0].match(item.lower())
        return grammar.join_words(quantity, item[number.end() if number else 0 :])
    start = next((phrase.start for phrase in iter_phrases(item) if phrase.kind != "quantity"), 0)
    return grammar.join_words(grammar.rewrite_text("list_quantity_link", quantity), item[start:])
