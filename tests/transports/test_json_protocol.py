"""Parsing of client messages, and serialization of server messages."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import HearthError
from gateway.pipeline.client_messages import ClientMessage
from gateway.pipeline.events import TurnCompleted
from gateway.transports.json_protocol import CLIENT_MESSAGES, parse_client_message, serialize_server_message

pytestmark = pytest.mark.unit


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["push", "opus"]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
fields = st.dictionaries(
    st.sampled_from(["turn", "mode", "codec", "rate", "text", "frames", "ms", "codecs"]), values
)
messages = st.builds(
    lambda kind, other_fields: json.dumps(other_fields | {"type": kind}).encode(),
    st.sampled_from(list(CLIENT_MESSAGES)) | values,
    fields,
)


@given(messages | st.binary(max_size=40))
def test_any_message_is_parsed_ignored_or_rejected_with_code(data):
    try:
        assert isinstance(parse_client_message(data), ClientMessage | None)
    except HearthError as error:
        assert error.code in ("bad_json", "bad_request", "too_large")


@pytest.mark.parametrize(
    "data", [b"[" * 50_000, b'{"type": "text", "text": "\\ud800"}', b"\xff\xfe{\0", b"[]"]
)
def test_malformed_json_is_rejected(data):
    with pytest.raises(HearthError) as raised:
        parse_client_message(data)
    assert raised.value.code == "bad_json"


def test_done_omits_false_fields_but_keeps_null_route():
    message = json.loads(serialize_server_message(7, TurnCompleted(None, {}), frames=0))
    assert message == {"type": "done", "turn": 7, "route": None, "timings": {}, "frames": 0}
