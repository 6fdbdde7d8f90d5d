"""Matches an utterance to the installed skills by their descriptions and examples, without training.

An embedding mostly encodes topic, so similarity alone would match "who invented chess?" to a chess skill. To
override the chat route, the utterance also needs a tools probability close to the example's.
"""

from dataclasses import dataclass

import numpy as np

from gateway.llm.embedding_model import EmbeddingModel
from gateway.llm.text_classifier import hash_ngrams
from gateway.locales.normalization import normalize_text, split_words
from gateway.memory.records import Embedding
from gateway.nlu.routing.classifier import RouteClassifier

# Similarity is cosine similarity plus this weight times the n-gram overlap. The overlap links "how many
# calories in a bagel" to "how many calories in an apple".
NGRAM_WEIGHT = 0.4
MIN_SIMILARITY = 0.55  # sufficient to choose the skill of a turn that is already routed to tools
# The similarity that overrides chat is interpolated between these two, as the tools probability rises from 0
# to REQUEST_RATIO times that of the example.
CHAT_THRESHOLD, REQUEST_THRESHOLD = 1.0, 0.66
REQUEST_RATIO = 0.4
CHAT_LIKE_PROBABILITY = 0.25  # an example with a lower tools probability is chat-like
# For a chat-like example the probability is uninformative, so the first words are compared instead.
CHAT_LIKE_THRESHOLD = 0.88
SAME_PREFIX_THRESHOLD = 0.65
PREFIX_WORDS = 3


@dataclass(frozen=True)
class SkillHint:
    name: str
    description: str
    examples: tuple[str, ...]


@dataclass(frozen=True)
class SkillMatch:
    name: str
    overrides_chat: bool


class SkillIndex:
    def __init__(self, encoder: EmbeddingModel, classifier: RouteClassifier, skills: list[SkillHint]) -> None:
        hints = [(skill, text) for skill in skills for text in (skill.description, *skill.examples)]
        hints = [(skill, text) for skill, text in hints if text.strip()]
        self._names = [skill.name for skill, _ in hints]
        self._embeddings = np.array([encoder.encode_cached(text) for _, text in hints])
        normalized = [normalize_text(text) for _, text in hints]
        self._ngrams = [set(hash_ngrams(text).tolist()) for text in normalized]
        self._prefixes = [split_words(text)[:PREFIX_WORDS] for text in normalized]
        probabilities = np.ones(len(hints))  # a description is not an utterance, so it stays at 1
        for index, (skill, text) in enumerate(hints):
            if text in skill.examples:
                prediction = classifier.predict_probabilities(normalized[index], self._embeddings[index])
                probabilities[index] = prediction.tools
        self._is_chat_like = probabilities < CHAT_LIKE_PROBABILITY
        self._request_probabilities = REQUEST_RATIO * np.maximum(probabilities, CHAT_LIKE_PROBABILITY)

    def match_skill(self, text: str, embedding: Embedding, tools_probability: float) -> SkillMatch | None:
        """`text` must be normalized."""
        if not self._names:
            return None
        ngrams, prefix = set(hash_ngrams(text).tolist()), split_words(text)[:PREFIX_WORDS]
        overlap = np.array([2 * len(ngrams & other) / (len(ngrams) + len(other)) for other in self._ngrams])
        similarity = self._embeddings @ embedding + NGRAM_WEIGHT * overlap
        ratios = tools_probability / self._request_probabilities
        thresholds = np.interp(ratios, [0, 1], [CHAT_THRESHOLD, REQUEST_THRESHOLD])
        has_same_prefix = [prefix == other for other in self._prefixes]
        chat_like_thresholds = np.where(has_same_prefix, SAME_PREFIX_THRESHOLD, CHAT_LIKE_THRESHOLD)
        overrides = (similarity >= thresholds) | (self._is_chat_like & (similarity >= chat_like_thresholds))
        best = int((similarity + overrides).argmax())
        if similarity[best] < MIN_SIMILARITY:
            return None
        return SkillMatch(self._names[best], bool(overrides[best]))
