"""Assigns sensitive topics to a request or to a stored fragment, such as a calendar title."""

import asyncio
import hashlib
import re
import threading
from collections.abc import Iterator
from itertools import compress
from typing import Literal, Self, get_args

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.llm.embedding_model import EmbeddingModel
from gateway.llm.text_classifier import TextClassifier
from gateway.locales.normalization import HAN, normalize_text
from gateway.locales.patterns import load_patterns

Topic = Literal["health", "relationships", "religion", "legal", "debt", "security"]
TOPICS: tuple[Topic, ...] = get_args(Topic)  # the model's classes, after "ordinary"
WEIGHTS_FILE = RESOURCE_DIRECTORY / "models/heads/sensitivity.npz"

THRESHOLD = 0.3  # on the total probability of all topics; chosen on the dev set
MIN_TOPIC_RATIO = 0.5  # a further topic is reported if it has this fraction of the top topic's probability
MAX_CACHE_ENTRIES = 8192  # about 3 MB
# An embedding is a mean over tokens, so a longer window would dilute one sensitive clause.
WINDOW_WORDS = 32
WINDOW_OVERLAP_WORDS = 8

_LEXICON = load_patterns("sensitivity")
_SENTENCE_BOUNDARY = re.compile(r"(?<=[。！？；\n])|(?<=[^\W\d]{3}[.!?;])\s|(?<=\d[.!?;])\s")
_WORD = re.compile(rf"[{HAN}]|[^\s{HAN}]{{1,24}}")  # bounded, so a window's length is too


def match_lexicon(text: str) -> frozenset[Topic]:
    """Return the topics that have a lexicon term in `text`, outside excluded phrases like "Doctor Who"."""
    normalized = _LEXICON["exclusions"].sub("_", normalize_text(text))
    return frozenset(topic for topic in TOPICS if _LEXICON[topic].search(normalized))


def split_segments(text: str) -> Iterator[str]:
    """Yield each sentence or line of `text`; one of more than `WINDOW_WORDS` as overlapping windows."""
    for sentence in _SENTENCE_BOUNDARY.split(text):
        spans = [match.span() for match in _WORD.finditer(sentence)]
        for first in range(0, len(spans), WINDOW_WORDS - WINDOW_OVERLAP_WORDS):
            last = min(first + WINDOW_WORDS, len(spans))
            yield sentence[spans[first][0] : spans[last - 1][1]]
            if last == len(spans):
                break


class SensitivityClassifier:
    """Blocking and thread-safe."""

    def __init__(self, encoder: EmbeddingModel) -> None:
        self._encoder = encoder
        self._model = TextClassifier(WEIGHTS_FILE)
        # Keyed by digest, so that deleted content does not stay in memory.
        self._cache: LRUCache[bytes, frozenset[Topic]] = LRUCache(MAX_CACHE_ENTRIES)
        self._cache_lock = threading.Lock()

    @classmethod
    async def create_instance(cls, encoder: EmbeddingModel) -> Self:
        return await asyncio.to_thread(cls, encoder)

    def classify_text(self, text: str, embedding: NDArray[np.float32] | None = None) -> frozenset[Topic]:
        """Return the topics of all of `text`, in linear time.

        `embedding` is the encoder's for `text`. It saves an encoder call if `text` is one segment.
        """
        topics = match_lexicon(text)
        for segment in split_segments(text):
            topics |= self._classify_segment(segment, embedding if segment == text.strip() else None)
        return topics

    def _classify_segment(self, segment: str, embedding: NDArray[np.float32] | None) -> frozenset[Topic]:
        digest = hashlib.blake2b(segment.encode(errors="surrogatepass"), digest_size=16).digest()
        with self._cache_lock:
            if digest in self._cache:
                return self._cache[digest]
        topics = self._predict_topics(segment, embedding)
        with self._cache_lock:
            self._cache[digest] = topics
        return topics

    def _predict_topics(self, segment: str, embedding: NDArray[np.float32] | None) -> frozenset[Topic]:
        normalized = normalize_text(segment)
        if not any(map(str.isalpha, normalized)):
            return frozenset()  # a number or punctuation alone has no topic
        if embedding is None:
            embedding = self._encoder.encode([segment])[0]
        _, *probabilities = self._model.predict_probabilities(normalized, embedding)
        if sum(probabilities) < THRESHOLD:
            return frozenset()
        minimum = MIN_TOPIC_RATIO * max(probabilities)
        return frozenset(compress(TOPICS, (probability >= minimum for probability in probabilities)))
