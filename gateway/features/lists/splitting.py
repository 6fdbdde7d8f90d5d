"""Splits an enumeration, with or without punctuation, into list items."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from gateway.features.lists.lexicon import Phrase, iter_phrases
from gateway.features.lists.quantities import parse_added_quantity, replace_quantity
from gateway.nlu.grammar import Grammar

_PUNCTUATION = " ,.;，、；。"


def split_items(text: str, grammar: Grammar, tagged_items: Sequence[str] = ()) -> list[str]:
    """`tagged_items` are the intent model's spans. They decide only next to words that the lexicon lacks."""
    phrases, spans = list(iter_phrases(text)), _locate_spans(text, tagged_items)
    groups = list(_split_at_separators(phrases, spans))
    # A speaker whose items are separated by commas has not run any together.
    if all(phrase.kind != "comma" for phrase in phrases):
        groups = [part for group in groups for part in _split_adjacent_items(group, spans)]
    parts = [text[group[0].start : group[-1].end] for group in groups] if len(groups) > 1 else [text]
    items: list[str] = []
    for part in parts:
        if items and (quantity := parse_added_quantity(part, grammar)):  # "batteries, four of them"
            items[-1] = replace_quantity(items[-1], quantity, grammar)
        elif item := grammar.remove_matches("list_article", part):
            items.append(item)
    return items


def split_tasks(text: str, grammar: Grammar) -> list[str]:
    """Split "call mum and pay the bills", but not "wash and dry the car" or "buy milk and eggs"."""
    tasks, start = [], 0
    for separator in iter_phrases(text):
        if separator.kind not in ("comma", "conjunction"):
            continue
        task, rest = text[start : separator.start].strip(_PUNCTUATION), text[separator.end :].strip()
        phrases = list(iter_phrases(task))
        if is_task(task, grammar):
            is_complete = len(phrases) > 1 and is_task(grammar.remove_matches("list_article", rest), grammar)
        else:
            is_complete = bool(task and rest) and all(phrase.kind != "preposition" for phrase in phrases)
        if is_complete:
            tasks.append(task)
            start = separator.end
    tasks.append(text[start:].strip(_PUNCTUATION))
    return [task for part in tasks if (task := grammar.remove_matches("list_article", part))]


def is_task(text: str, grammar: Grammar) -> bool:
    """Whether `text` starts with a verb, which is not part of a name such as "washing powder"."""
    return grammar.has_match("list_task", text.lower()) and not next(iter_phrases(text)).is_item


def is_certain_task(text: str, grammar: Grammar) -> bool:
    return grammar.has_match("list_certain_task", text.lower())


def _locate_spans(text: str, items: Sequence[str]) -> list[range]:
    spans, offset = [], 0
    for item in items:
        if (start := text.find(item, offset)) >= 0:
            spans.append(range(start, offset := start + len(item)))
    return spans


def _split_at_separators(phrases: list[Phrase], spans: list[range]) -> Iterator[list[Phrase]]:
    group: list[Phrase] = []
    for index, phrase in enumerate(phrases):
        is_separator = phrase.kind in ("comma", "conjunction")
        if phrase.kind == "conjunction" and index + 1 < len(phrases):
            following = phrases[index + 1]
            if group:
                is_separator = not _is_joined(group, following, spans)
            elif not index or phrases[index - 1].kind == "conjunction":  # it starts a word: 还有和田玉
                is_separator = following.kind != "unknown"
        if not is_separator:
            group.append(phrase)
        elif group:
            yield group
            group = []
    if group:
        yield group


def _is_joined(group: list[Phrase], following: Phrase, spans: list[range]) -> bool:
    """Whether the conjunction between `group` and `following` is inside one item."""
    previous = group[-1]
    if previous.is_qualifier and following.is_qualifier:  # "two and a half", "red and green peppers"
        return True
    if following.kind != "unknown":
        return False
    is_tagged = previous.kind == "unknown" and any(
        previous.start in span and following.start in span for span in spans
    )
    return is_tagged or any(phrase.kind == "preposition" for phrase in group)  # "a card for mum and dad"


def _split_adjacent_items(group: list[Phrase], spans: list[range]) -> Iterator[list[Phrase]]:
    """Split "eggs milk bread", but not "apple juice"."""
    start, has_trailing_quantities = 0, group[0].is_item and group[-1].kind == "quantity"
    item_count = sum(phrase.is_item for phrase in group)
    for index, (previous, phrase) in enumerate(pairwise(group), 1):
        if has_trailing_quantities:
            is_boundary = previous.kind == "quantity" and phrase.is_item
        elif "unknown" in (previous.kind, phrase.kind):
            is_tagged = any(
                previous.end == left.stop and phrase.start == right.start for left, right in pairwise(spans)
            )
            # An unknown word next to a single item is more likely part of a compound: "milk frother".
            is_boundary = is_tagged and (previous.is_plural or (previous.is_item and item_count > 1))
        else:
            is_boundary = (
                previous.is_item and _starts_item(group[index:]) and not _is_compound(previous, phrase)
            )
        if is_boundary:
            yield group[start:index]
            start = index
    yield group[start:]


def _starts_item(phrases: list[Phrase]) -> bool:
    return next((phrase.is_item for phrase in phrases if not phrase.is_qualifier), False)


def _is_compound(first: Phrase, second: Phrase) -> bool:
    if first.kind != "ingredient" or first.is_plural:
        return False
    return second.kind == "head" or (first.is_singular and second.kind == "product")
