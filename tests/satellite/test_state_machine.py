"""The satellite's logic, without audio hardware, network or clock."""

import asyncio
import json

import pytest
from gpiozero import Device
from gpiozero.pins.mock import MockFactory
from hearth_satellite import buttons
from hearth_satellite.errors import UserError
from hearth_satellite.messages import AudioFrame, Message, parse_message
from hearth_satellite.reorder_buffer import ReorderBuffer
from hearth_satellite.state_machine import STREAMING_PHASES, Phase, SatelliteStateMachine
from hypothesis import given
from hypothesis import strategies as st

from gateway.transports.json_protocol import parse_client_message
from gateway.transports.mqtt.frames import pack_frame

pytestmark = pytest.mark.unit


class FakeDevice:
    """Implements the state machine's `HubChannel` and `AudioOutput`."""

    def __init__(self):
        self.sent, self.audio, self.played, self.is_playing, self.turn = [], [], [], False, ""
        self.state_machine = SatelliteStateMachine(self, lambda _: None)
        self.state_machine.on_connected(self)

    def send(self, kind, **fields):
        assert parse_client_message(json.dumps({"type": kind} | fields).encode())
        self.sent.append(fields.get("mode", kind))
        self.turn = fields["turn"] if kind == "start" else self.turn

    def send_audio(self, turn, sequence, pcm):
        self.audio.append(pcm)

    def play_audio(self, pcm):
        self.played.append(pcm)
        self.is_playing = True

    def play_cue(self, cue):
        self.played.append(cue)

    def stop_playback(self):
        self.is_playing = False

    def feed_audio(self, seconds, block=b"quiet"):
        for _ in range(round(seconds * 50)):
            self.state_machine.process_audio(block)

    def receive_from_hub(self, *kinds, **fields):
        for kind in kinds:
            item = AudioFrame(self.turn, b"reply") if kind == "sound" else Message(kind, self.turn, **fields)
            self.state_machine.on_message(item)

    def tap_button(self):
        self.state_machine.press_button()
        self.state_machine.release_button()


@pytest.fixture
def device():
    return FakeDevice()


def test_no_audio_is_sent_outside_pre_roll_and_turn(device):
    device.feed_audio(60, b"private")
    device.feed_audio(2.5)
    assert not device.sent and not device.audio
    device.state_machine.process_audio(b"wake", wake_detected=True)
    device.receive_from_hub("listening", "transcript")
    device.feed_audio(5, b"private")
    assert device.sent == ["wake", "stop"] and set(device.audio) == {b"quiet", b"wake"}


def test_lost_wake_word_arbitration_plays_no_cue(device):
    device.state_machine.process_audio(b"wake", wake_detected=True)
    device.feed_audio(5)
    assert device.sent == ["wake", "cancel", "stop"]
    assert device.played == []
    assert device.state_machine.phase == Phase.IDLE


def test_held_button_streams_audio_from_press(device):
    device.feed_audio(1, b"private")
    device.state_machine.press_button()
    device.feed_audio(1, b"speech")
    device.state_machine.release_button()
    assert device.sent == ["push", "stop"] and device.audio == [b"speech"] * 50


def test_tap_starts_turn_and_second_tap_interrupts_reply(device):
    device.tap_button()
    device.receive_from_hub("transcript", "audio", "sound")
    device.tap_button()
    device.receive_from_hub("sound", "done")
    assert device.sent == ["auto", "stop", "cancel"]
    assert device.played == ["listening", b"reply"]
    assert device.is_playing is False


def test_follow_up_starts_only_after_playback_ends(device):
    device.tap_button()
    device.receive_from_hub("transcript", "audio", "sound", "done", listen=True)
    device.feed_audio(2, b"echo")
    assert device.sent == ["auto", "stop"]
    device.is_playing = False
    device.feed_audio(1)
    assert device.sent[2:] == ["auto"] and b"echo" not in device.audio


@pytest.mark.parametrize(("kind", "expected_acks"), [("reminder", ["ack"]), ("alarm", [])])
def test_reminder_is_acked_after_playback_and_alarm_after_tap(device, kind, expected_acks):
    device.turn = "a1"
    device.receive_from_hub("announce", "audio", "sound", "done", code=kind)
    device.feed_audio(1)
    assert not device.sent
    device.is_playing = False
    device.feed_audio(1)
    assert device.sent == expected_acks
    device.tap_button()
    assert device.sent == (["ack", "auto"] if expected_acks else ["ack"])


@pytest.mark.parametrize("scenario", ["offline", "disconnect", "timeout", "rejected"])
def test_failure_plays_one_cue(device, scenario):
    if scenario == "offline":
        device.state_machine.on_disconnected()
    device.tap_button()
    if scenario == "disconnect":
        device.state_machine.on_disconnected()
    device.receive_from_hub(*["error"] * (scenario == "rejected"))
    device.feed_audio(200)
    assert device.played.count("failure") == 1 and device.state_machine.phase is Phase.IDLE


STEPS = [
    "press",
    "release",
    "wake",
    "wait",
    "disconnect",
    "connect",
    "announce",
    "listening",
    "audio",
    "sound",
    "done",
    "error",
]


@given(st.lists(st.sampled_from(STEPS), max_size=30), st.booleans())
def test_any_event_sequence_streams_only_in_turn_and_ends_idle(steps, listen):
    device = FakeDevice()
    state_machine = device.state_machine
    actions = {
        "press": state_machine.press_button,
        "release": state_machine.release_button,
        "wake": lambda: state_machine.process_audio(b"", wake_detected=True),
        "wait": lambda: device.feed_audio(0.5),
        "disconnect": state_machine.on_disconnected,
        "connect": lambda: state_machine.on_connected(device),
    }
    for step in [*steps, "release"]:
        actions.get(step, lambda step=step: device.receive_from_hub(step, listen=listen))()
        streams = [kind for kind in device.sent if kind in ("push", "auto", "wake", "stop")]
        assert state_machine.phase not in STREAMING_PHASES or streams[-1] != "stop"
    device.is_playing = False
    device.feed_audio(155)
    assert state_machine.phase is Phase.IDLE


@given(st.permutations(["message"] * 2 + ["frame"] * 4))
def test_reorder_buffer_restores_mqtt_order(arrivals):
    buffer, messages = ReorderBuffer(), [Message("audio", "t"), Message("done", "t", frames=3)]
    for _ in range(2):  # a redelivered announcement reuses its id
        remaining, frames, items = list(messages), [0, 1, 1, 2], []
        for kind in arrivals:
            sequence = frames.pop(0) if kind == "frame" else None
            items += (
                buffer.add_message(remaining.pop(0))
                if sequence is None
                else buffer.add_frame(pack_frame("t", sequence, b"%d" % sequence))
            )
        assert [getattr(item, "pcm", None) or item.type for item in items] == [
            "audio",
            b"0",
            b"1",
            b"2",
            "done",
        ]


@given(
    st.binary()
    | st.dictionaries(st.sampled_from(["type", "turn", "frames"]), st.floats() | st.text()).map(json.dumps)
)
def test_parse_message_accepts_any_input(data):
    assert isinstance(parse_message(data).type, str)


async def test_gpio_button_is_push_to_talk(device, monkeypatch):
    monkeypatch.setattr(Device, "pin_factory", pins := MockFactory())
    with buttons.attach_gpio_button(17, device.state_machine):
        for drive in (pins.pin(17).drive_low, pins.pin(17).drive_high):
            drive()
            await asyncio.sleep(0)
            device.feed_audio(1)
    assert device.sent == ["push", "stop"]
    with pytest.raises(UserError, match="GPIO 99"), buttons.attach_gpio_button(99, device.state_machine):
        pass
