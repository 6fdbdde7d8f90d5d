"""Wyoming framing."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import HearthError
from gateway.core.wyoming_frames import (
    MAX_PAYLOAD_BYTES,
    Frame,
    parse_frame,
    parse_header,
    serialize_frame,
)

pytestmark = pytest.mark.unit


VALUES = st.none() | st.booleans() | st.integers() | st.text(max_size=9)


@given(st.text(), st.dictionaries(st.text(), VALUES), st.binary())
def test_frame_round_trips(kind, data, payload):
    line, _, body = serialize_frame(Frame(kind, data, payload)).partition(b"\n")
    header = parse_header(line)
    assert header.body_length == len(body)
    assert parse_frame(header, body) == Frame(kind, data, payload)


@given(st.fixed_dictionaries({"type": st.text()}, optional={"data_length": VALUES, "payload_length": VALUES}))
def test_header_is_rejected_or_has_bounded_length(fields):
    try:
        header = parse_header(json.dumps(fields).encode())
    except HearthError:
        return
    assert 0 <= header.body_length <= MAX_PAYLOAD_BYTES + (64 << 10)
