"""JSON messages shared by the WebSocket and MQTT transports."""

import json
from collections.abc import Mapping

from pydantic import BaseModel

from gateway.core.declarations import Json
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.json_parsing import MAX_MESSAGE_BYTES, check_size, parse_object, validate_model
from gateway.pipeline import client_messages, events, playback
from gateway.pipeline.client_messages import ClientMessage, TurnId
from gateway.pipeline.playback import ServerMessage
from gateway.tools.device_tools import HaltActuators, InvokeTool

MAX_FRAME_BYTES = 8 << 20  # fits the audio of a maximum-length turn

CLIENT_MESSAGES: dict[str, type[ClientMessage]] = {
    "hello": client_messages.HelloMessage,
    "start": client_messages.StartMessage,
    "stop": client_messages.StopMessage,
    "cancel": client_messages.CancelMessage,
    "text": client_messages.TextMessage,
    "played": client_messages.PlayedMessage,
    "ack": client_messages.AckMessage,
    "result": client_messages.ToolResultMessage,
    "status": client_messages.StatusMessage,
}
# The wire `type` and fields of each class. An attribute that is not listed here is not sent.
SERVER_MESSAGES: dict[type[ServerMessage], tuple[str, list[str]]] = {
    playback.ListeningStarted: ("listening", []),
    events.Transcript: ("transcript", ["text"]),
    events.ReplyChunk: ("reply", ["text", "failure"]),
    events.FillerPhrase: ("holding", ["text"]),
    playback.AudioFormat: ("audio", ["codec", "rate"]),
    events.TurnCompleted: ("done", ["route", "timings", "cancelled", "listen"]),
    events.TurnFailed: ("error", ["code", "message"]),
    playback.AnnounceMessage: ("announce", ["id", "kind", "text"]),
    InvokeTool: ("call", ["id", "name", "arguments"]),
    HaltActuators: ("halt", []),
}


def parse_typed_message[M: BaseModel](data: bytes, models: Mapping[str, type[M]]) -> M | None:
    """Returns None for an unknown `type`, for forward compatibility with newer firmware."""
    check_size("JSON message", len(data), MAX_MESSAGE_BYTES)
    value = parse_object(data)
    if not isinstance(value.get("type"), str):
        raise HearthError(ErrorCode.BAD_REQUEST, f"type: Required, and one of {', '.join(models)}.")
    return validate_model(models[value["type"]], value) if value["type"] in models else None


def parse_client_message(data: bytes) -> ClientMessage | None:
    return parse_typed_message(data, CLIENT_MESSAGES)


def serialize_server_message(turn: TurnId, message: ServerMessage, **extra: Json) -> str:
    """Omits fields that are None or False, except the `route` of `done`."""
    type_name, names = SERVER_MESSAGES[type(message)]
    fields = {"type": type_name, "turn": turn} | {name: getattr(message, name) for name in names} | extra
    present = {key: value for key, value in fields.items() if value is not None and value is not False}
    if "route" in fields:
        present["route"] = fields["route"]
    return json.dumps(present, ensure_ascii=False)
