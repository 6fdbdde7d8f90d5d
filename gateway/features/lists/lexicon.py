"""Segments text into phrases with the grocery lexicons of all languages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gateway.locales.loader import load_locale_file
from gateway.locales.normalization import HAN

type PhraseKind = Literal[
    "ingredient", "head", "product", "quantity", "modifier", "preposition", "conjunction", "comma", "unknown"
]

_COMMA = re.compile(r"[,，、;；。]")
_WORD = rf"[^\W_{HAN}]+"
_TOKEN = re.compile(rf"[{HAN}&]|{_COMMA.pattern}|{_WORD}(?:(?:['’&]|(?<=\d)[.,/](?=\d)){_WORD})*")
_LOCALE_DATA = load_locale_file("groceries").values()
_STEM_RULES = [(re.compile(rule), stem) for data in _LOCALE_DATA for rule, stem in data["stems"].items()]
_PLURALS = [re.compile(data["plural"]) for data in _LOCALE_DATA if "plural" in data]


@dataclass(frozen=True, slots=True)
class Phrase:
    kind: PhraseKind
    start: int
    end: int
    is_singular: bool  # the lexicon has the plural of a countable noun, which makes this form attributive
    is_plural: bool

    @property
    def is_item(self) -> bool:
        return self.kind in ("ingredient", "head", "product")

    @property
    def is_qualifier(self) -> bool:
        return self.kind in ("quantity", "modifier")


def stem_word(word: str) -> str:
    word = word.casefold()
    for rule, replacement in _STEM_RULES:
        word = rule.sub(replacement, word)
    return word


def _is_plural(text: str) -> bool:
    return any(pattern.search(text) for pattern in _PLURALS)


_ENTRIES: dict[tuple[str, ...], tuple[PhraseKind, bool]] = {  # each entry's kind, and whether it is plural
    tuple(map(stem_word, _TOKEN.findall(entry))): (kind, _is_plural(entry))
    for data in _LOCALE_DATA
    for kind, entries in data["phrases"].items()
    for entry in entries
}
_MAX_ENTRY_TOKENS = max(map(len, _ENTRIES))


def iter_phrases(text: str) -> Iterator[Phrase]:
    """Yield the longest lexicon entry at each offset, or else a single token."""
    tokens = list(_TOKEN.finditer(text))
    stems, index = tuple(stem_word(token[0]) for token in tokens), 0
    while index < len(tokens):
        size = _measure_entry(stems, index)
        is_conjunction = _ENTRIES.get((stems[index],), ("unknown",))[0] == "conjunction"
        if is_conjunction and _measure_entry(stems, index + 1) >= size:  # 和牛奶 does not start with 和牛
            size = 1
        start, end, key = tokens[index].start(), tokens[index + size - 1].end(), stems[index : index + size]
        kind, is_countable = _ENTRIES.get(key) or (_classify_token(key[0]), False)
        is_plural = _is_plural(text[start:end])
        yield Phrase(kind, start, end, is_countable and not is_plural, is_plural)
        index += size


def is_grocery(item: str) -> bool:
    """Whether the lexicon covers every word of `item`."""
    phrases = [phrase for phrase in iter_phrases(item) if phrase.kind != "conjunction"]
    has_item = any(phrase.is_item for phrase in phrases)
    return has_item and all(phrase.is_item or phrase.is_qualifier for phrase in phrases)


def _measure_entry(stems: tuple[str, ...], index: int) -> int:
    """Return the token count of the longest entry that starts at `index`, or 1 if none does."""
    sizes = range(min(_MAX_ENTRY_TOKENS, len(stems) - index), 0, -1)
    return next((size for size in sizes if stems[index : index + size] in _ENTRIES), 1)


def _classify_token(token: str) -> PhraseKind:
    return "comma" if _COMMA.fullmatch(token) else "quantity" if token[0].isdigit() else "unknown"
