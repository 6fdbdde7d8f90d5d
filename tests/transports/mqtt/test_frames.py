"""Framing and reordering of MQTT audio."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.pipeline.client_messages import StartMessage, StopMessage
from gateway.transports.mqtt.frames import FrameSequencer, pack_frame, unpack_frame

pytestmark = pytest.mark.unit


@given(st.text(max_size=20) | st.integers(0, 99), st.integers(0, 2**32 - 1), st.binary(max_size=20))
def test_frame_header_round_trips(turn, sequence, packet):
    assert unpack_frame(pack_frame(turn, sequence, packet)) == (str(turn).encode(), sequence, packet)


@given(st.data(), st.integers(0, 40))
def test_sequencer_restores_order_and_drops_duplicates(data, count):
    start, packets = StartMessage(turn="a"), [bytes([sequence]) for sequence in range(count)]
    frames = [pack_frame("a", sequence, packet) for sequence, packet in enumerate(packets)]
    stop = StopMessage(turn="a", frames=count)
    repeats = data.draw(st.lists(st.sampled_from([*frames, stop, pack_frame("other", 0, b"x")]), max_size=10))
    sequencer, steps = FrameSequencer(), []
    for item in data.draw(st.permutations([start, *frames, stop, *repeats])):
        steps += sequencer.add_frame(item, 0) if isinstance(item, bytes) else sequencer.add_message(item, 0)
    assert steps == [start, *packets, StopMessage(turn="a")]


def test_hands_free_stream_skips_lost_frame():
    sequencer = FrameSequencer()
    sequencer.add_message(StartMessage(turn="a", mode="wake"), 0)
    steps = [
        step for sequence in range(1, 40) for step in sequencer.add_frame(pack_frame("a", sequence, b"x"), 0)
    ]
    assert len(steps) == 39
