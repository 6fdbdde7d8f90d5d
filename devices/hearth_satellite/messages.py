"""Message types, their JSON encoding, and the interfaces that both transports share."""

import json
from dataclasses import dataclass
from typing import Protocol

SAMPLE_RATE_HZ = 16_000  # microphone audio is 16-bit mono
BLOCK_SECONDS = 0.02
BLOCK_BYTES = 2 * round(SAMPLE_RATE_HZ * BLOCK_SECONDS)
MAX_QUEUED_MESSAGES = 1500  # 30 s of audio; a longer backlog closes the connection
PING_INTERVAL_SECONDS = 5  # a dead connection is detected after about two intervals


@dataclass(frozen=True, slots=True)
class Message:
    type: str
    turn: str = ""
    text: str = ""  # also holds an error's `message`
    code: str = ""  # also holds an announcement's `kind`
    listen: bool = False
    frames: int = 0


@dataclass(frozen=True, slots=True)
class AudioFrame:
    turn: str
    pcm: bytes


class HubChannel(Protocol):
    """Sends never block or raise. A channel closes itself when its queue overflows."""

    def send(self, message_type: str, **fields: object) -> None: ...
    def send_audio(self, turn: str, sequence: int, pcm: bytes) -> None: ...


class ConnectionListener(Protocol):
    def on_connected(self, channel: HubChannel) -> None: ...
    def on_message(self, item: Message | AudioFrame) -> None: ...
    def on_disconnected(self) -> None: ...


def parse_message(data: str | bytes) -> Message:
    """Malformed input yields an empty `type`, which is ignored like any unknown type."""
    try:
        fields = json.loads(data)
        return Message(
            str(fields["type"]),
            str(fields.get("turn", "")),
            str(fields.get("text") or fields.get("message") or ""),
            str(fields.get("code") or fields.get("kind") or ""),
            bool(fields.get("listen")),
            int(fields.get("frames", 0)),
        )
    except ValueError, TypeError, KeyError, OverflowError, RecursionError:
        return Message("")


def serialize_message(message_type: str, **fields: object) -> str:
    present = {key: value for key, value in fields.items() if value is not None}
    return json.dumps({"type": message_type} | present)
