"""The input of a turn, and the stages that it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto

from gateway.agent.turn_context import ClientHistoryMessage
from gateway.core.errors import ErrorCode, HearthError
from gateway.fleet.device_registry import Caller
from gateway.pipeline.audio_input import AudioInput

MAX_TEXT_CHARS = 8000  # about half of the local LLM's context


class Stage(IntEnum):
    ASR = auto()  # audio to transcript
    ROUTE = auto()  # transcript to route
    RESPOND = auto()  # run a command, the local LLM or the tool loop
    TTS_TEXT = auto()  # strip markup from the reply
    TTS = auto()  # text to audio


_END_STAGES = {
    Stage.ASR: (Stage.ASR, Stage.TTS_TEXT, Stage.TTS),
    Stage.ROUTE: (Stage.TTS_TEXT, Stage.TTS),
    Stage.TTS_TEXT: (Stage.TTS_TEXT, Stage.TTS),
}


@dataclass(frozen=True, slots=True)
class TurnRequest:
    caller: Caller
    start_stage: Stage
    end_stage: Stage = Stage.TTS
    audio: AudioInput | None = None  # the input of Stage.ASR
    text: str = ""  # the input of any later start stage
    client_history: Sequence[ClientHistoryMessage] = ()
    speed: float = 1
    is_streamed: bool = True  # false if the client waits for the whole reply
    unprompted: bool = False  # the hub opened the microphone, so silence is not an error

    def __post_init__(self) -> None:
        if self.end_stage not in _END_STAGES.get(self.start_stage, ()):
            raise ValueError(f"a turn cannot run from {self.start_stage!r} to {self.end_stage!r}")
        if self.has_stage(Stage.ASR) != bool(self.audio):
            raise ValueError("audio must be set if and only if start_stage is Stage.ASR")

    def has_stage(self, stage: Stage) -> bool:
        return self.start_stage <= stage <= self.end_stage

    def validate_input(self, text: str) -> None:
        """Check the text or transcript that is about to be routed."""
        check_text_length(text)
        if not (text or self.unprompted):
            raise HearthError(ErrorCode.NO_SPEECH, "No speech was detected.")


def check_text_length(text: str) -> None:
    if len(text) > MAX_TEXT_CHARS:
        message = f"The text is longer than the limit of {MAX_TEXT_CHARS} characters."
        raise HearthError(ErrorCode.TOO_LARGE, message)
