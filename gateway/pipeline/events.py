"""The events of a turn. Exactly one `TurnCompleted` or `TurnFailed` ends each turn."""

from collections.abc import Mapping
from dataclasses import dataclass

from gateway.core.errors import ErrorCode
from gateway.speech.codecs import Samples


@dataclass(frozen=True, slots=True)
class Transcript:
    text: str


@dataclass(frozen=True, slots=True)
class ReplyChunk:
    """Reply text without markup. Chunks concatenate without a separator."""

    text: str
    failure: ErrorCode | None = None  # set on the error sentence that precedes `TurnFailed`


@dataclass(frozen=True, slots=True)
class FillerPhrase:
    """A phrase that masks latency. Its audio follows, and is not part of the reply."""

    text: str


@dataclass(frozen=True, slots=True)
class AudioChunk:
    samples: Samples
    rate: int
    remaining_seconds: float = 0  # the duration of the later audio of the same `ReplyChunk`

    @property
    def duration_seconds(self) -> float:
        return len(self.samples) / self.rate


@dataclass(frozen=True, slots=True)
class TurnCompleted:
    route: str | None
    timings: Mapping[str, float]
    cancelled: bool = False
    listen: bool = False  # the reply is a question


@dataclass(frozen=True, slots=True)
class TurnFailed:
    code: ErrorCode
    message: str


TerminalEvent = TurnCompleted | TurnFailed
TurnEvent = Transcript | ReplyChunk | FillerPhrase | AudioChunk | TerminalEvent
