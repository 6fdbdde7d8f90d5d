"""A trigram back-off language model of what people say to the hub. `models/rescoring/train.py` writes it."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.privacy.redaction.dictionary import DEFAULT_DIRECTORY, load_dictionary
from gateway.rescoring.words import is_number

START, END, UNKNOWN, NUMBER = "<s>", "</s>", "<other>", "<number>"
TOKEN_ID_BITS = 16
# NUMBER and UNKNOWN each stand for many words. These are the log probabilities of one of them: a number,
# a word of the dictionary, and anything else, which is more often an ASR error than a name.
NUMBER_LOG_PROBABILITY, WORD_LOG_PROBABILITY, NON_WORD_LOG_PROBABILITY = -2.0, -6.0, -10.0

type History = tuple[int, int]  # the ids of the two preceding tokens


def get_weights_file(language: str) -> Path:
    return RESOURCE_DIRECTORY / f"models/heads/ngrams.{language}.npz"


def compute_ngram_key(token_ids: Sequence[int]) -> int:
    """Token ids start at 1, so n-grams of different lengths have different keys."""
    key = 0
    for token_id in token_ids:
        key = key << TOKEN_ID_BITS | token_id
    return key


class LanguageModel:
    """Immutable. The n-grams stay in sorted arrays, since a dict of them would take ten times the memory."""

    def __init__(self, language: str) -> None:
        self.language = language
        with np.load(get_weights_file(language)) as arrays:
            self._keys = arrays["keys"].data
            self._log_probabilities = arrays["log_probabilities"].astype(np.float32).data
            self._backoffs = arrays["backoffs"].astype(np.float32).data
            tokens, pronunciations, phrases = (
                arrays[name].tobytes().decode().split("\n") for name in ("tokens", "phones", "phrases")
            )
        self._token_ids = {token: token_id for token_id, token in enumerate(tokens, 1)}
        self.phones = dict(zip(self._token_ids, pronunciations, strict=True))  # separated by spaces
        # The words and the frequent word sequences, in their usual case, with the most frequent first.
        self.phrases = phrases
        self.start_history = (self._token_ids[START], self._token_ids[START])

    def score_tokens(self, history: History, tokens: Sequence[str]) -> tuple[float, History]:
        """Return the log probability of `tokens` after `history`, and the history that follows them."""
        total = 0.0
        for token in tokens:
            if not (token_id := self._token_ids.get(token)):
                class_token, log_probability = _classify_word(token, self.language)
                token_id, total = self._token_ids[class_token], total + log_probability
            total += self._get_log_probability(history, token_id)
            history = history[1], token_id
        return total, history

    def _get_log_probability(self, history: History, token_id: int) -> float:
        backoff = 0.0
        for context_key in (history[0] << TOKEN_ID_BITS | history[1], history[1]):
            if (index := self._find_index(context_key << TOKEN_ID_BITS | token_id)) is not None:
                return backoff + float(self._log_probabilities[index])
            if (index := self._find_index(context_key)) is not None:
                backoff += self._backoffs[index]
        return backoff + float(self._log_probabilities[token_id - 1])  # the unigrams sort first

    def _find_index(self, key: int) -> int | None:
        index = bisect_left(self._keys, key)
        return index if index < len(self._keys) and self._keys[index] == key else None


@lru_cache(maxsize=64)  # each path of a search scores the same words
def _classify_word(word: str, language: str) -> tuple[str, float]:
    if is_number(word, language):
        return NUMBER, NUMBER_LOG_PROBABILITY
    is_ordinary = load_dictionary(DEFAULT_DIRECTORY).is_ordinary_word(word.removesuffix("'s"))
    return UNKNOWN, WORD_LOG_PROBABILITY if is_ordinary else NON_WORD_LOG_PROBABILITY


@cache
def load_language_model(language: str) -> LanguageModel:
    return LanguageModel(language)
