"""The router's trained classifier."""

from dataclasses import dataclass
from pathlib import Path

from gateway.llm.text_classifier import TextClassifier
from gateway.memory.records import Embedding

CLASSES = ("chat", "action", "current")  # in output order


@dataclass(frozen=True)
class RouteProbabilities:
    tools: float  # includes `current`
    current: float


class RouteClassifier:
    """Loads the weights that `models/routing/train.py` writes."""

    def __init__(self, path: Path) -> None:
        self._classifier = TextClassifier(path)

    def predict_probabilities(self, normalized: str, embedding: Embedding) -> RouteProbabilities:
        chat, _, current = self._classifier.predict_probabilities(normalized, embedding)
        return RouteProbabilities(tools=1 - chat, current=current)
