"""JSON messages of the xiaozhi WebSocket protocol."""

from typing import Literal

from pydantic import BaseModel

from gateway.core.declarations import Json
from gateway.core.errors import ErrorCode
from gateway.speech.codecs import OPUS_RATE_HZ, PACKET_SECONDS
from gateway.transports.json_protocol import parse_typed_message

OutboundMessage = dict[str, Json]
ListenMode = Literal["manual", "auto", "realtime"]


class Features(BaseModel, frozen=True):
    mcp: bool = False
    aec: bool = False  # the device expects server-side echo cancellation


class AudioParams(BaseModel, frozen=True):
    format: Literal["opus"] = "opus"


class DeviceHello(BaseModel, frozen=True):
    version: Literal[1] = 1  # raw Opus packets, as configured by the OTA endpoint
    features: Features = Features()
    audio_params: AudioParams = AudioParams()


class Listen(BaseModel, frozen=True):
    state: Literal["start", "stop", "detect"]
    mode: ListenMode = "auto"
    text: str = ""


class Abort(BaseModel, frozen=True):
    pass


class Mcp(BaseModel, frozen=True):
    payload: dict[str, Json]


InboundMessage = DeviceHello | Listen | Abort | Mcp
MESSAGE_TYPES: dict[str, type[InboundMessage]] = {
    "hello": DeviceHello,
    "listen": Listen,
    "abort": Abort,
    "mcp": Mcp,
}


def parse_message(data: bytes) -> InboundMessage | None:
    return parse_typed_message(data, MESSAGE_TYPES)


def build_hello() -> OutboundMessage:
    duration = round(PACKET_SECONDS * 1000)
    audio = {"format": "opus", "sample_rate": OPUS_RATE_HZ, "channels": 1, "frame_duration": duration}
    return {"type": "hello", "version": 1, "transport": "websocket", "audio_params": audio}


def build_tts_message(state: Literal["start", "sentence_start", "stop"], **fields: str) -> OutboundMessage:
    return {"type": "tts", "state": state} | fields


def build_alert(code: ErrorCode, message: str) -> OutboundMessage:
    return {"type": "alert", "status": code, "message": message, "emotion": "sad"}
