"""Finds the phrases that sound like a span of a transcript: common phrases, and the household's terms."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from gateway.rescoring.language_model import load_language_model
from gateway.rescoring.pronunciation import encode_phones, phonemize_words
from gateway.rescoring.vocabulary import TermGroup
from gateway.rescoring.words import PRONUNCIATION_DATA, list_word_texts

MAX_MATCHES = 8  # for one span in one lexicon
MAX_DISTANCE = 8  # four phones
MAX_TERM_DISTANCE_RATIO = 0.5  # of the longer pronunciation; for a common phrase, the locale sets it
RANK_COST = 0.5  # in units of distance, for each factor of e in a common phrase's frequency rank


@dataclass(frozen=True, slots=True)
class Match:
    text: str
    distance: int  # between the encoded pronunciations
    tokens: tuple[str, ...]  # for the language model: the words, or the kind of a term
    log_probability: float  # of a term within its group; 0 for a common phrase
    is_term: bool


class Lexicon:
    """The terms of `group`, or without one, the language model's phrases."""

    def __init__(self, language: str, group: TermGroup | None) -> None:
        texts = group.terms if group else load_language_model(language).phrases
        phrases = [list_word_texts(text) if group else text.lower().split() for text in texts]
        codes = encode_words([word for phrase in phrases for word in phrase], language)
        entries = [
            (text, "".join(codes[word] for word in phrase))
            for text, phrase in zip(texts, phrases, strict=True)
            if phrase and all(codes[word] for word in phrase)
        ]
        self._group = group
        self._max_ratio = (
            MAX_TERM_DISTANCE_RATIO if group else PRONUNCIATION_DATA[language].max_distance_ratio
        )
        self._texts, self._codes = [text for text, _ in entries], [code for _, code in entries]
        self._lengths = np.array([len(code) for code in self._codes], np.float32)
        self._rank_costs = np.log1p(np.arange(len(entries), dtype=np.float32)) * (0 if group else RANK_COST)

    def find_matches(self, span_codes: Sequence[str]) -> Iterator[list[Match]]:
        """Yield the closest entries for each encoded pronunciation."""
        rows = cdist(span_codes, self._codes, scorer=Levenshtein.distance, score_cutoff=MAX_DISTANCE)
        for code, distances in zip(span_codes, rows, strict=True):
            limits = np.minimum(np.maximum(self._lengths, len(code)) * self._max_ratio, MAX_DISTANCE)
            indices = np.flatnonzero(distances <= limits)
            closest = indices[np.argsort(distances[indices] + self._rank_costs[indices])[:MAX_MATCHES]]
            yield [self._create_match(self._texts[index], int(distances[index])) for index in closest]

    def _create_match(self, text: str, distance: int) -> Match:
        if group := self._group:
            return Match(text, distance, (f"<{group.kind}>",), -math.log(len(group.terms)), is_term=True)
        return Match(text, distance, tuple(text.lower().split()), 0, is_term=False)


def encode_words(words: Sequence[str], language: str) -> dict[str, str]:
    """Map each word to its encoded pronunciation, which is empty if it has none."""
    known = load_language_model(language).phones
    phones = {word: known[word].split() for word in words if word in known}
    unknown = [word for word in dict.fromkeys(words) if word not in known]
    pronunciations = [*phones.items(), *zip(unknown, phonemize_words(unknown, language), strict=True)]
    return {word: encode_phones(pronunciation, language) for word, pronunciation in pronunciations}


@cache
def load_phrase_lexicon(language: str) -> Lexicon:
    return Lexicon(language, None)


@lru_cache(maxsize=32)  # most groups are the same in the next turn, and for the next caller
def build_term_lexicon(language: str, group: TermGroup) -> Lexicon:
    return Lexicon(language, group)
