"""The protocol of a TTS engine that can stop in mid-clause, and that returns audio incrementally."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from gateway.speech.codecs import Samples


@dataclass(frozen=True, slots=True)
class SynthesisInput:
    """`text` is spoken. The words around it only determine its pronunciation and prosody."""

    text: str
    preceding_text: str = ""  # empty at the start of a clause
    following_text: str = ""  # empty at the end of a clause


@dataclass(frozen=True, slots=True)
class AudioWindow:
    samples: Samples
    remaining_seconds: float = 0  # the duration of the later windows of the same input


@dataclass(frozen=True, slots=True)
class SynthesisCost:
    """An engine's measured speed."""

    seconds_per_character: float
    fixed_seconds: float = 0
    real_time_factor: float = 0  # synthesis time per second of audio, after the first window

    def estimate_latency(self, char_count: int) -> float:
        """Return the seconds until the first audio of a chunk."""
        return self.fixed_seconds + char_count * self.seconds_per_character


@runtime_checkable
class StreamingTtsEngine(Protocol):
    """Optional, in addition to `TtsEngine`. Any other engine gets whole clauses."""

    def estimate_cost(self) -> SynthesisCost: ...

    def stream_audio(
        self, source: SynthesisInput, speed: float, slack_seconds: float
    ) -> Iterator[AudioWindow]:
        """Return at least one window, the first within `slack_seconds` if possible. Only iterating blocks."""


class TimedEngine(Protocol):
    """What a local and a remote engine have in common."""

    seconds_per_character: float


def estimate_engine_cost(engine: TimedEngine) -> SynthesisCost:
    if isinstance(engine, StreamingTtsEngine):
        return engine.estimate_cost()
    return SynthesisCost(engine.seconds_per_character)
