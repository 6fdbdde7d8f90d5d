"""A linear classifier that predicts, from the words before a pause, whether the utterance is complete."""

import re
import zlib
from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.locales.normalization import normalize_text, split_words

WEIGHTS_FILE = RESOURCE_DIRECTORY / "models/heads/completeness.npz"
BUCKET_COUNT = 2**17  # feature hashing keeps the training text out of the weights
MAX_CONTEXT_WORDS = 24
MAX_SUFFIX_WORDS = 6
MAX_LENGTH_FEATURE = 12
RARE_WORD = "_"

# "2" and "4" stay distinct from other numbers, since ASR writes them for a trailing "to" and "for".
_NUMBER = re.compile(r"(?!^[24]$)\d+")


class Completeness(NamedTuple):
    """The probabilities of the model's classes, which sum to 1."""

    incomplete: float
    question: float  # complete, and asks only for information or conversation
    other: float  # complete, and a statement or an instruction


def split_transcript(text: str) -> list[str]:
    return [_NUMBER.sub("0", word) for word in split_words(normalize_text(text))]


def hash_word(word: str) -> int:
    return zlib.crc32(word.encode())


def hash_features(words: Sequence[str], frequent_hashes: Set[int]) -> list[int]:
    """Return the feature buckets of a non-empty word sequence. Its end matters most, and then its start."""
    last = words[-1]
    # Replacing rare words yields a syntactic pattern that generalizes: "who wrote _ and _".
    pattern = [word if hash_word(word) in frequent_hashes else RARE_WORD for word in words]
    start, padded = " ".join(pattern[:2]), ["^", *pattern]
    features = [
        *(f"end {' '.join(words[-size:])}" for size in (1, 2, 3)),
        *(f"pattern {size} {' '.join(padded[-size:])}" for size in range(1, MAX_SUFFIX_WORDS + 1)),
        *(f"ending {last[-size:]} {pattern[-1]}" for size in (2, 3)),
        *(f"start {' '.join(words[:size])}" for size in (1, 2, 3)),
        *(f"contains {word}" for word in words[-MAX_CONTEXT_WORDS:]),
        *(f"pair {word} {pattern[-1]}" for word in pattern[-MAX_SUFFIX_WORDS:-1]),
        *(f"frame {start} | {' '.join(pattern[-size:])}" for size in (1, 2)),
        f"first {pattern[0]} {pattern[-1]}",
        f"length {min(len(words), MAX_LENGTH_FEATURE)} {start}",
        f"length {min(len(words), MAX_LENGTH_FEATURE)} {last.isascii()}",
    ]
    return sorted({hash_word(feature) % BUCKET_COUNT for feature in features})


class CompletenessModel:
    """Loads the weights that `models/completeness/train.py` writes. A prediction takes about 0.1 ms."""

    def __init__(self) -> None:
        with np.load(WEIGHTS_FILE) as arrays:
            self._weights, self._bias = arrays["weights"], arrays["bias"]
            self._frequent_hashes = frozenset(arrays["frequent_hashes"].tolist())

    def predict_completeness(self, text: str) -> Completeness:
        if not (words := split_transcript(text)):
            return Completeness(1, 0, 0)
        buckets = hash_features(words, self._frequent_hashes)
        logits = self._weights[buckets].sum(axis=0, dtype=np.float32) + self._bias
        exponentials = np.exp(logits - logits.max())
        return Completeness(*(exponentials / exponentials.sum()).tolist())
