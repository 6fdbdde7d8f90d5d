"""Finds the stored rows that a spoken item denotes."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.features.lists.lexicon import iter_phrases, stem_word
from gateway.locales import extract_content_words
from gateway.store.database import Row


@dataclass(frozen=True, slots=True)
class ItemMatch:
    item: str
    rows: list[Row]
    is_certain: bool  # `rows` is one row for the same product, unlike "peanut butter" for "butter"


def match_item(item: str, rows: Sequence[Row], *, are_tasks: bool = False) -> ItemMatch:
    """A task is certain if no other contains `item`: "the dentist" denotes "call the dentist"."""
    if exact := [row for row in rows if row["text"].casefold() == item.casefold()]:
        return ItemMatch(item, exact[:1], True)
    stems = extract_stems(item)
    partial = [row for row in rows if stems and _contains_in_order(extract_stems(row["text"]), stems)]
    product = _extract_product(item)
    same = [row for row in partial if _extract_product(row["text"]) == product]
    if len(same) == 1:
        return ItemMatch(item, same, True)
    if product and not partial:  # another quantity or variety: "two eggs" for "six eggs"
        return ItemMatch(item, [row for row in rows if _extract_product(row["text"]) == product], False)
    return ItemMatch(item, partial, are_tasks and len(partial) == 1)


def extract_stems(text: str) -> list[str]:
    return [stem_word(word) for word in extract_content_words(text)]


def _extract_product(text: str) -> list[str]:
    """Return the stems without quantities and modifiers: "two pints of fresh milk" is milk."""
    phrases = (phrase for phrase in iter_phrases(text) if not phrase.is_qualifier)
    return [stem for phrase in phrases for stem in extract_stems(text[phrase.start : phrase.end])]


def _contains_in_order(stems: list[str], expected: list[str]) -> bool:
    remaining = iter(stems)
    return all(stem in remaining for stem in expected)
