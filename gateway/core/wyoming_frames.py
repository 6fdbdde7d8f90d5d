"""Wyoming framing: a JSON header line, then JSON data and a payload of the lengths it declares.

The `wyoming` library's reader is not used, because it does not bound those lengths.
"""

import json
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field, StrictInt

from gateway.core.declarations import Json
from gateway.core.json_parsing import MAX_MESSAGE_BYTES, check_size, parse_model, parse_object

MAX_PAYLOAD_BYTES = 4 << 20  # fits a maximum-length turn at 16 kHz

Length = Annotated[StrictInt, Field(ge=0)] | None


class Header(BaseModel, frozen=True):
    type: str
    data: dict[str, Json] | None = None
    data_length: Length = None
    payload_length: Length = None

    @property
    def body_length(self) -> int:
        return (self.data_length or 0) + (self.payload_length or 0)


@dataclass(frozen=True, slots=True)
class Frame:
    type: str
    data: dict[str, Json]
    payload: bytes = b""


def parse_header(line: bytes, max_data_bytes: int = MAX_MESSAGE_BYTES) -> Header:
    header = parse_model(Header, line)
    check_size("event data", header.data_length or 0, max_data_bytes)
    check_size("event payload", header.payload_length or 0, MAX_PAYLOAD_BYTES)
    return header


def parse_frame(header: Header, body: bytes) -> Frame:
    data_length = header.data_length or 0
    extra_data = parse_object(body[:data_length]) if data_length else {}
    return Frame(header.type, (header.data or {}) | extra_data, body[data_length:])


def serialize_frame(frame: Frame) -> bytes:
    data = json.dumps(frame.data, ensure_ascii=False).encode()
    header = {"type": frame.type, "data_length": len(data), "payload_length": len(frame.payload)}
    return b"".join((json.dumps(header).encode(), b"\n", data, frame.payload))


def get_base_language(tag: str) -> str:
    """Peers spell a language in many ways, such as en, en-GB and zh_CN."""
    return tag.lower().replace("_", "-").partition("-")[0]
