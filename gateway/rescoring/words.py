"""Splits a transcript into words, and identifies the words that a correction must not change. No I/O."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from pydantic import BaseModel

from gateway.locales.loader import load_locale_file
from gateway.locales.normalization import HAN, fold_case
from gateway.nlu.grammar import GRAMMARS

_LETTERS = rf"[^\W\d_{HAN}]+"
_WORD = re.compile(
    rf"[{HAN}]|\d+(?:[.,:]\d+)*(?:st|nd|rd|th)?|(?:[a-z]\.)+[a-z]\b|{_LETTERS}(?:'{_LETTERS})*"
)


class PronunciationData(BaseModel, frozen=True):
    """A locale's `pronunciation.toml`. The English file documents the keys."""

    phonemizer: Literal["espeak", "pinyin"]
    voice: str = ""
    respellings: dict[str, str] = {}
    phone_groups: tuple[tuple[str, ...], ...]
    max_distance_ratio: float
    number_words: frozenset[str]
    confusable_numbers: tuple[tuple[str, str], ...] = ()
    subject: re.Pattern[str] | None = None
    negations: frozenset[str] = frozenset()
    contrasts: tuple[frozenset[str], ...] = ()


PRONUNCIATION_DATA = {
    code: PronunciationData.model_validate(data) for code, data in load_locale_file("pronunciation").items()
}


@dataclass(frozen=True, slots=True)
class Word:
    text: str  # in lower case and simplified, without the full stops of an abbreviation
    start: int
    end: int


def find_words(text: str) -> list[Word]:
    """Each Chinese character is a word."""
    return [
        Word(match[0] if match[0][0].isdigit() else match[0].replace(".", ""), *match.span())
        for match in _WORD.finditer(fold_case(text))
    ]


def list_word_texts(text: str) -> tuple[str, ...]:
    return tuple(word.text for word in find_words(text))


def is_number(word: str, language: str) -> bool:
    return word[0].isdigit() or word in _get_number_words(language)


def list_numbers(words: Sequence[str], language: str) -> list[str]:
    return [word for word in words if is_number(word, language)]


def preserves_values(original: Sequence[str], words: Sequence[str], language: str) -> bool:
    """False if `words` has other numbers or negations than `original`, or swaps "on" for "off"."""
    data = PRONUNCIATION_DATA[language]
    removed, added = Counter(original) - Counter(words), Counter(words) - Counter(original)
    is_swapped = any(contrast & removed.keys() and contrast & added.keys() for contrast in data.contrasts)
    has_same_numbers = list_numbers(words, language) == list_numbers(original, language)
    return has_same_numbers and not is_swapped and data.negations.isdisjoint(removed + added)


def swap_confusable_number(text: str, language: str) -> str | None:
    """Return `text` with its first confusable number swapped, as 15 for 50, or None if it has none."""
    pairs = PRONUNCIATION_DATA[language].confusable_numbers
    counterparts = {word: other for pair in pairs for word, other in (pair, pair[::-1])}
    word = next((word for word in find_words(text) if word.text in counterparts), None)
    return text[: word.start] + counterparts[word.text] + text[word.end :] if word else None


def find_subject(text: str, language: str) -> tuple[str, ...]:
    """Return the words that make `text` a statement and not an order, as in "we turned off the lights"."""
    pattern = PRONUNCIATION_DATA[language].subject
    match = pattern.match(fold_case(text)) if pattern else None
    return list_word_texts(match[0]) if match else ()


@cache
def _get_number_words(language: str) -> frozenset[str]:
    tables = GRAMMARS[language].tables
    words = (word for name in ("digits", "ordinals", "scales") for word in tables[name])
    return PRONUNCIATION_DATA[language].number_words.union(words)
