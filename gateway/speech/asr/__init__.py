"""The ASR engine protocol. Every method blocks.

An engine is a module of this package with a function `load_engine(model_path, language) -> AsrEngine`.
Its name is the `kind` of its models in the catalogue, and the value of the setting `asr.engine`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from gateway.speech.codecs import Samples


@dataclass(frozen=True, slots=True)
class AsrHints:
    """Decoding hints, which an engine may ignore."""

    hotwords: Sequence[str] = ()  # names from the household, the most probable first
    wake_word: str | None = None  # as written, if the speech starts with it


@dataclass(frozen=True, slots=True)
class ScoredWord:
    text: str  # with its punctuation; in Mandarin, one or a few characters
    probability: float  # given the audio and the preceding words


@dataclass(frozen=True, slots=True)
class ScoredText:
    text: str
    log_probability: float  # of the whole text, given the audio
    words: Sequence[ScoredWord] = ()


class AcousticScorer(Protocol):
    """Evaluates other texts against the audio of one hypothesis, without encoding it again."""

    def list_alternatives(self) -> list[str]:
        """Return the distinct results of a beam search, the most probable first."""

    def score_texts(self, texts: Sequence[str], hotwords: Sequence[str] = ()) -> list[ScoredText]:
        """Force-decode each text. Case, punctuation and the spelling of numbers affect its score.

        `hotwords` replace the stream's hints. Each one adds to the time for every text.
        """


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """An engine's best transcript. Only `text` is required."""

    text: str
    confidence: float = 1.0  # the geometric mean of the tokens' probabilities
    scorer: AcousticScorer | None = field(default=None, compare=False)


class AsrStream(Protocol):
    """The decoding state of one utterance."""

    def feed(self, speech: Samples) -> None:
        """Append speech. The VAD has already removed long silences."""

    def decode_speech(self) -> Hypothesis:
        """Transcribe the speech so far. More may be fed afterwards."""


class AsrEngine(Protocol):
    def open_stream(self, language: str, hints: AsrHints) -> AsrStream: ...
