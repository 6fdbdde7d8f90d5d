"""Selects the few tools to offer to the LLM for a request.

The score is the sum of embedding similarity, IDF-weighted term overlap and intent affinity. The last is
needed because an embedding mostly encodes topic: "play Yellow Submarine" is closer to boats than to a music
player. A small classifier predicts the intent, and each intent favors the tools near its prototype embedding.
The classifier is independent of the installed tools.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.llm.embedding_model import EmbeddingModel
from gateway.memory.records import Embedding
from gateway.tools.tool import Tool

MAX_SELECTED_TOOLS = 8
CLASSIFIER_FILE = RESOURCE_DIRECTORY / "models/heads/selection.npz"

TERM_WEIGHT = 0.03
INTENT_WEIGHT = 0.08
INTENT_TEMPERATURE = 6  # softens the softmax, since the intent may be absent from the training data
AFFINITY_SCALE = 15  # how strongly an intent favors its nearest tools
MIN_AFFINITY = 0.005  # bounds the classifier's penalty for a tool
STEM_CHARS = 5
MAX_REQUEST_CHARS = 1000  # for term extraction


@dataclass(frozen=True)
class IntentClassifier:
    """A linear classifier with one row per intent."""

    names: NDArray[np.str_]
    weights: NDArray[np.float32]
    biases: NDArray[np.float32]
    prototypes: NDArray[np.float32]  # unit vectors
    terms: Mapping[str, int]  # term -> column of `term_weights`
    term_weights: NDArray[np.float16]

    def predict_probabilities(self, embedding: Embedding, terms: Collection[str]) -> NDArray[np.float32]:
        columns = sorted(self.terms[term] for term in terms if term in self.terms)
        term_scores = self.term_weights[:, columns].sum(axis=1, dtype=np.float32)
        return _compute_softmax((self.weights @ embedding + self.biases + term_scores) / INTENT_TEMPERATURE)


@cache
def load_intent_classifier() -> IntentClassifier:
    with np.load(CLASSIFIER_FILE) as arrays:
        keys = ("weights", "biases", "typical")
        weights, biases, prototypes = (arrays[key].astype(np.float32) for key in keys)
        terms = {term: index for index, term in enumerate(arrays["terms"].tolist())}
        return IntentClassifier(arrays["names"], weights, biases, prototypes, terms, arrays["term_weights"])


class ToolSelector:
    """Blocking, and immutable after construction."""

    def __init__(
        self, encoder: EmbeddingModel, tools: Sequence[Tool], classifier: IntentClassifier | None = None
    ) -> None:
        self._names = [tool.name for tool in tools]
        if not tools:
            return
        texts = [_list_tool_texts(tool) for tool in tools]
        self._embeddings = np.stack([encoder.encode_cached(text) for text in chain(*texts)])
        self._offsets = np.cumsum([0, *map(len, texts[:-1])])
        sums = np.add.reduceat(self._embeddings, self._offsets)
        self._centroids = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        self._classifier = classifier or load_intent_classifier()
        self._affinities = _compute_softmax(AFFINITY_SCALE * self._classifier.prototypes @ self._centroids.T)
        self._inverted_index: dict[str, list[int]] = defaultdict(list)
        for index, tool_texts in enumerate(texts):
            for term in extract_terms(" ".join(tool_texts)):
                self._inverted_index[term].append(index)

    def has_tools(self, tools: Collection[Tool]) -> bool:
        return {tool.name for tool in tools}.issubset(self._names)

    def rank_tools(self, text: str, embedding: Embedding, candidates: Collection[str]) -> list[str]:
        """Return up to MAX_SELECTED_TOOLS names from `candidates`, best first."""
        if not self._names:
            return []
        nearest = np.maximum.reduceat(self._embeddings @ embedding, self._offsets)
        terms = extract_terms(text[:MAX_REQUEST_CHARS])
        affinity = self._classifier.predict_probabilities(embedding, terms) @ self._affinities
        scores = (nearest + self._centroids @ embedding) / 2 + INTENT_WEIGHT * np.log(affinity + MIN_AFFINITY)
        for term in terms & self._inverted_index.keys():
            tool_indices = self._inverted_index[term]
            scores[tool_indices] += TERM_WEIGHT * np.log((len(self._names) + 1) / len(tool_indices))
        ranked = (self._names[index] for index in np.argsort(-scores, kind="stable"))
        return [name for name in ranked if name in candidates][:MAX_SELECTED_TOOLS]


def _list_tool_texts(tool: Tool) -> list[str]:
    name, description = _split_identifier(tool.name), tool.spec.description
    arguments = [
        str(schema.get("description") or _split_identifier(key))
        for key, schema in tool.spec.parameters.get("properties", {}).items()
        if isinstance(schema, dict)
    ]
    # An MCP description typically has a one-sentence summary, followed by usage details.
    summary = re.split(r"(?<=[.!?])\s|[。\n]", description.strip(), maxsplit=1)[0]
    return [name, summary or name, f"{name}: {description} {', '.join(arguments)}", *tool.examples]


def _split_identifier(name: str) -> str:
    return re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def extract_terms(text: str) -> set[str]:
    """Word stems, and character unigrams and bigrams for Chinese."""
    terms = {word[:STEM_CHARS].rstrip("s") or word for word in re.findall(r"[a-z]+", text.lower())}
    for run in re.findall(r"[\u4e00-\u9fff]+", text):
        terms.update(run, (run[index : index + 2] for index in range(len(run) - 1)))
    return terms


def _compute_softmax(scores: NDArray[np.floating]) -> NDArray[np.float32]:
    exponentials: NDArray[np.float32] = np.exp(scores - scores.max(axis=-1, keepdims=True))
    exponentials /= exponentials.sum(axis=-1, keepdims=True)
    return exponentials
