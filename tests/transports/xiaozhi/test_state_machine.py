"""The state machine's timing on a fake clock, and its invariants under any message order."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import ErrorCode, HearthError
from gateway.pipeline.client_messages import TextMessage
from gateway.pipeline.events import ReplyChunk, Transcript, TurnCompleted, TurnFailed
from gateway.pipeline.playback import ListeningStarted
from gateway.transports.xiaozhi.mcp_client import MAX_PAGES, DeviceMcpClient
from gateway.transports.xiaozhi.messages import Abort, DeviceHello, Listen, build_tts_message, parse_message
from gateway.transports.xiaozhi.settings import XiaozhiSettings
from gateway.transports.xiaozhi.state_machine import Disconnect, Pause, XiaozhiStateMachine

pytestmark = pytest.mark.unit


class StateMachineDriver:
    def __init__(self, mode=None, **settings):
        self.now = 100.0
        self.machine = XiaozhiStateMachine(XiaozhiSettings(**settings), lambda: self.now)
        self.run_steps(self.machine.on_device_message(DeviceHello()))
        if mode:
            self.run_steps(self.machine.on_device_message(Listen(state="start", mode=mode)))
            self.run_steps(self.machine.on_device_audio())

    def run_steps(self, steps):
        executed = []
        for step in steps:
            self.now += step.seconds if isinstance(step, Pause) else 0
            executed.append(step)
        return executed

    def advance_clock(self, seconds):
        self.now += seconds
        return self.run_steps(self.machine.handle_timeout())

    def send_reply(self, end):
        for _ in range(10):
            self.run_steps(self.machine.on_hub_audio())
        return self.run_steps(self.machine.on_hub_message(end))


def test_audio_waits_for_speaking_state_and_tts_stop_for_playback():
    driver = StateMachineDriver("auto")
    assert driver.run_steps(driver.machine.on_hub_audio()) == [
        build_tts_message("start"),
        Pause(pytest.approx(0.05)),
    ]
    assert driver.send_reply(TurnCompleted("chat", {})) == driver.advance_clock(0.7) == []
    assert driver.advance_clock(0.2) == [build_tts_message("stop")]


def test_manual_mode_sends_tts_start_during_asr():
    driver = StateMachineDriver("manual")
    assert driver.run_steps(driver.machine.on_device_message(Listen(state="stop")))[0] == build_tts_message(
        "start"
    )
    driver.advance_clock(0.1)
    assert driver.run_steps(driver.machine.on_hub_audio()) == []


@pytest.mark.parametrize("is_question", [True, False])
def test_disconnects_unless_reply_is_question_when_keep_listening_is_off(is_question):
    driver = StateMachineDriver("auto", keep_listening=False)
    driver.send_reply(TurnCompleted("chat", {}, listen=is_question))
    assert (Disconnect() in driver.advance_clock(1)) != is_question


def test_wake_word_is_not_text_input_and_idle_device_is_disconnected():
    for later_messages, expected in (([], [TextMessage(text="Hi ESP")]), ([Listen(state="start")], [])):
        driver = StateMachineDriver()
        for message in (Listen(state="detect", text="Hi ESP"), *later_messages):
            driver.run_steps(driver.machine.on_device_message(message))
        assert driver.advance_clock(1) == expected
    assert driver.advance_clock(60) == [Disconnect()]


DEVICE_MESSAGES = [Abort(), DeviceHello(), Listen(state="stop"), Listen(state="detect", text="hello")]
DEVICE_MESSAGES += [Listen(state="start", mode=mode) for mode in ("manual", "auto", "realtime")]
HUB_MESSAGES = [
    Transcript("a"),
    ReplyChunk("b"),
    ListeningStarted(),
    TurnCompleted("chat", {}),
    TurnCompleted(None, {}),
    TurnFailed(ErrorCode.BAD_JSON, "c"),
]


@given(
    st.lists(
        st.sampled_from([*DEVICE_MESSAGES, *HUB_MESSAGES, "packet up", "packet down", 0.1, 2.0]), max_size=30
    )
)
def test_any_event_order_pairs_tts_start_with_stop_and_disconnects(events):
    driver, speaking = StateMachineDriver(), False
    for event in [*events, TurnCompleted("chat", {}), 5.0, 61.0]:
        if isinstance(event, float):
            steps = driver.advance_clock(event)
        elif isinstance(event, str):
            is_from_device = event == "packet up"
            steps = driver.run_steps(
                driver.machine.on_device_audio() if is_from_device else driver.machine.on_hub_audio()
            )
        else:
            steps = driver.run_steps(
                (
                    driver.machine.on_device_message
                    if event in DEVICE_MESSAGES
                    else driver.machine.on_hub_message
                )(event)
            )
        for step in steps:
            if isinstance(step, dict) and step["type"] == "tts":
                assert speaking == (step["state"] != "start")
                speaking = step["state"] != "stop"
        assert speaking or event != "packet down"
        if Disconnect() in steps:
            return
    pytest.fail("The device was left connected.")


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(0, 3)
    | st.text(max_size=40)
    | st.sampled_from(["start", "detect"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["id", "result", "tools", "name", "nextCursor", "error"]), inner)
    ),
    max_leaves=6,
)
fields = st.dictionaries(st.sampled_from(["state", "mode", "text", "payload", "features", "version"]), values)


@given(st.sampled_from(["hello", "listen", "abort", "mcp"]) | values, fields)
def test_any_message_is_handled_ignored_or_rejected_with_code(kind, other_fields):
    driver = StateMachineDriver()
    try:
        if message := parse_message(json.dumps(other_fields | {"type": kind}).encode()):
            driver.run_steps(driver.machine.on_device_message(message))
    except HearthError as error:
        assert error.code in ("bad_json", "bad_request")


@given(st.lists(st.fixed_dictionaries({"name": st.text(max_size=60), "description": st.text()}), max_size=8))
def test_tool_listing_terminates_with_endless_pagination(tools):
    client = DeviceMcpClient()
    step = client.build_initialize_request()
    for _ in range(MAX_PAGES + 1):
        *_, step = client.handle_payload(
            {"id": step["payload"]["id"], "result": {"tools": tools, "nextCursor": "x"}}
        )
    assert len({spec.name for spec in step}) == len(step) <= len(tools)
