"""Messages from a connected device to the hub. Field names are part of the wire format."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StrictInt

from gateway.core.audio_format import SampleRate
from gateway.pipeline.audio_input import ListenMode
from gateway.speech.codecs import SAMPLE_RATE_HZ, Codec
from gateway.tools.device_tools import MAX_TOOLS_PER_DEVICE, DeviceToolSpec

DEFAULT_BUFFER_MS = 1000  # covers a Wi-Fi stall

TurnId = Annotated[str, Field(max_length=64)] | Annotated[StrictInt, Field(ge=0, lt=1 << 63)] | None


class ClientMessage(BaseModel, frozen=True):
    turn: TurnId = None


class StatusMessage(ClientMessage, frozen=True):
    """A device's status report."""

    battery: Annotated[int, Field(ge=0, le=100)] | None = None
    firmware: Annotated[str, Field(max_length=64)] | None = None
    hardware: Annotated[str, Field(max_length=64)] | None = None


class HelloMessage(StatusMessage, frozen=True):
    codecs: Annotated[tuple[str, ...], Field(max_length=16)] = ()
    abilities: Annotated[tuple[str, ...], Field(max_length=64)] = ()
    tools: Annotated[tuple[DeviceToolSpec, ...], Field(max_length=MAX_TOOLS_PER_DEVICE)] = ()
    rate: SampleRate | None = None
    buffer_ms: Annotated[int, Field(ge=100, le=3_600_000)] = DEFAULT_BUFFER_MS


class StartMessage(ClientMessage, frozen=True):
    mode: ListenMode = "push"
    codec: Codec = "pcm16"
    rate: SampleRate = SAMPLE_RATE_HZ
    unprompted: bool = False  # the device reopened its microphone after a reply, so silence is not an error


class StopMessage(ClientMessage, frozen=True):
    frames: Annotated[int, Field(ge=0)] | None = None


class CancelMessage(ClientMessage, frozen=True):
    pass


class TextMessage(ClientMessage, frozen=True):
    text: Annotated[str, Field(pattern=r"\S")]
    speak: bool = True


class PlayedMessage(ClientMessage, frozen=True):
    ms: Annotated[float, Field(ge=0, allow_inf_nan=False)]


class AckMessage(ClientMessage, frozen=True):
    id: Annotated[str, Field(max_length=64)]


class ToolResultMessage(ClientMessage, frozen=True):
    """The result of a call to one of the device's tools."""

    id: Annotated[str, Field(max_length=64)]
    status: Literal["ok", "error"] = "ok"
    message: str = ""
    diagnosis: str = ""
