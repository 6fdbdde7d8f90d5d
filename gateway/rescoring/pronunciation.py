"""Encodes pronunciations as strings whose edit distance approximates how different they sound."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from gateway.rescoring import pinyin
from gateway.rescoring.words import PRONUNCIATION_DATA

_code_points = itertools.count(1)  # rapidfuzz is fastest for low code points
_SYMBOL_CHARACTERS = defaultdict[str, str](lambda: chr(next(_code_points)))


def phonemize_words(words: Sequence[str], language: str) -> list[tuple[str, ...]]:
    """Return () for a word that `language` cannot pronounce."""
    data = PRONUNCIATION_DATA[language]
    if data.phonemizer == "pinyin" or not words:
        return list(map(pinyin.phonemize_word, words))
    from gateway.rescoring import espeak  # imports Piper, which is slow

    return espeak.phonemize_words([data.respellings.get(word, word) for word in words], data.voice)


def encode_phones(phones: Iterable[str], language: str) -> str:
    """Write each phone as two characters: its group, and itself.

    A substitution within a group therefore has an edit distance of 1, and any other edit has 2.
    """
    return "".join(_encode_phone(phone, language) for phone in phones)


@cache
def _encode_phone(phone: str, language: str) -> str:
    group = next((group for group in PRONUNCIATION_DATA[language].phone_groups if phone in group), (phone,))
    return _SYMBOL_CHARACTERS[f"group {group[0]}"] + _SYMBOL_CHARACTERS[phone]
