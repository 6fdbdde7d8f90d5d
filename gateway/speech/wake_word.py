"""Wake word detection, and removal of the wake word from a transcript."""

import difflib
import re
from typing import Protocol

from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model

from gateway.speech.codecs import Samples

MIN_SIMILARITY_AT_START = 0.62  # ASR may transcribe "hey jarvis" as "Hey, Travis"
MIN_SIMILARITY_ELSEWHERE = 0.85  # but "call Travis" is a request
MAX_SEARCH_WORDS = 8  # the pre-roll holds no more


class WakeWordDetector(Protocol):
    """The detector of one stream. Blocking."""

    def feed(self, samples: Samples) -> bool:
        """Return whether the wake word ended within `samples`."""

    def reset(self) -> None:
        """Clear the model's state, so that the same detection does not fire again."""


class MicroWakeWordDetector:
    def __init__(self, wake_word: str) -> None:
        self._model = MicroWakeWord.from_builtin(Model(wake_word))
        self._features = MicroWakeWordFeatures()

    def feed(self, samples: Samples) -> bool:
        frames = self._features.process_streaming(samples.tobytes())
        return sum(bool(self._model.process_streaming(frame)) for frame in frames) > 0

    def reset(self) -> None:
        self._model.reset()


def strip_wake_word(text: str, wake_word: str) -> str:
    """Remove the wake word and any pre-roll text before it."""
    words = list(re.finditer(r"[A-Za-z']+", text))[:MAX_SEARCH_WORDS]
    phrase, name = wake_word.replace("_", ""), wake_word.rpartition("_")[2]
    best, offset = 0.0, 0
    for start in range(len(words)):
        for end in range(start + 1, min(start + 3, len(words)) + 1):
            candidate = "".join(match[0] for match in words[start:end]).lower()
            similarity = 1 if candidate == name else difflib.SequenceMatcher(None, candidate, phrase).ratio()
            threshold = MIN_SIMILARITY_ELSEWHERE if start else MIN_SIMILARITY_AT_START
            if similarity > best and similarity >= threshold:
                best, offset = similarity, words[end - 1].end()
    return text[offset:].lstrip(" ,.!?:;-，。！？")
