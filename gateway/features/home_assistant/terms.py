"""Finds the names, numbers and vocabulary words in a sentence. Terms may overlap."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from gateway.core.declarations import Json
from gateway.features.home_assistant.entities import EntityResolver
from gateway.features.home_assistant.names import get_token_key, join_keys, split_tokens
from gateway.nlu.grammar import Grammar
from gateway.nlu.numbers import parse_number

MAX_NUMBER_TOKENS = 8

# The locale files document the types that are not Home Assistant's.
type TermType = Literal[
    "name", "area", "floor", "zone", "number", "kind", "all", "everywhere", "here", "pronoun", "article",
    "preposition", "suffix", "conjunction", "exclusion", "exclusion_end", "unknown",
]  # fmt: skip


class Term(NamedTuple):
    type: TermType
    value: Json
    start: int  # token indexes
    end: int
    is_inexact: bool = False  # a name that may also denote all devices of a kind


class Vocabulary:
    def __init__(self, phrases: Iterable[tuple[str, TermType, Json]]) -> None:
        self._by_first_token = defaultdict[str, list[tuple[list[str], TermType, Json]]](list)
        for phrase, term_type, value in phrases:
            tokens = split_tokens(phrase)
            self._by_first_token[tokens[0]].append((tokens, term_type, value))

    def find_terms(self, tokens: list[str]) -> Iterator[Term]:
        for start, token in enumerate(tokens):
            for phrase, term_type, value in self._by_first_token.get(token, ()):
                if tokens[start : start + len(phrase)] == phrase:
                    yield Term(term_type, value, start, start + len(phrase))


def find_names(
    tokens: Sequence[str], resolver: EntityResolver, space: str, plural_suffix: str
) -> Iterator[Term]:
    """Yield the entities, areas, floors and zones. An entity's name may differ by `plural_suffix`."""
    token_keys = [get_token_key(token) for token in tokens]
    for start in filter(token_keys.__getitem__, range(len(tokens))):
        for end in range(start + 1, len(tokens) + 1):
            if not token_keys[end - 1]:
                continue
            key = join_keys(token_keys[start:end])
            if not resolver.has_key_prefix(singular := key.removesuffix(plural_suffix)):
                break
            text = space.join(tokens[start:end])
            if resolver.get_entities_by_key(key):
                yield Term("name", text, start, end)
            elif resolver.get_entities_by_key(singular):
                yield Term("name", text.removesuffix(plural_suffix), start, end, is_inexact=True)
            elif resolver.get_entities_by_key(key + plural_suffix):
                yield Term("name", text + plural_suffix, start, end, is_inexact=True)
            if key in resolver.areas:
                yield Term("area", resolver.areas[key].name, start, end)
            if key in resolver.floors:
                yield Term("floor", resolver.floors[key], start, end)
            if key in resolver.zones:
                yield Term("zone", resolver.zones[key], start, end)


def find_numbers(tokens: Sequence[str], grammar: Grammar, space: str) -> Iterator[Term]:
    """Yield the longest number at each position."""
    start = 0
    while start < len(tokens):
        term = None
        if tokens[start][0].isdigit() or any(
            tokens[start] in grammar.tables[name] for name in ("digits", "scales")
        ):
            for end in range(start + 1, min(start + MAX_NUMBER_TOKENS, len(tokens)) + 1):
                if slots := grammar.match_slots("home_number", space.join(tokens[start:end])):
                    with suppress(ValueError):
                        number = float(parse_number(slots["number"], grammar)) + 0.5 * ("half" in slots)
                        term = Term("number", int(number) if number.is_integer() else number, start, end)
        if term:
            yield term
        start = term.end if term else start + 1
