"""Voice turns with the xiaozhi firmware simulator."""

import secrets
import threading

import pytest

from gateway.locales.normalization import normalize_transcript
from tests.support import audio_samples
from tests.support.fake_servers import make_tool_call
from tests.support.gate import gate_reply
from tests.support.voice_clients import RECEIVE_TIMEOUT_SECONDS, WebSocketClient
from tests.support.xiaozhi_simulator import XiaozhiSimulator

pytestmark = pytest.mark.integration


STORY = ["This is one more sentence of a very long story. "] * 8
TOOL_REQUEST = "Ask the cloud to do the job"


@pytest.fixture
def robot(hub, fake_ollama, fake_cloud):
    name = f"dog{secrets.randbits(12)}"
    with XiaozhiSimulator.from_device(
        hub, hub.add_device("--person", name, name=name), "manual"
    ) as simulator:
        simulator.name = name
        simulator.wait_until(lambda: simulator.tools_listed)
        yield simulator


def send_text(simulator, text):
    simulator.send("listen", state="detect", text=text)
    return simulator.wait_for_response()


@pytest.mark.parametrize("mode", ["auto", "realtime"])
def test_conversation_continues_after_wake_word_until_silence(hub, device, fake_ollama, mode):
    fake_ollama.script = [["The air."], ["Yes."]]
    with XiaozhiSimulator.from_device(hub, device, mode) as simulator:
        simulator.trigger_wake_word()
        first, second = simulator.run_turn("Why is the sky blue?"), simulator.run_turn("Is that really true?")
        simulator.wait_until(lambda: simulator.recording)
        simulator.record_audio(audio_samples.make_silence(9))
        simulator.wait_until(lambda: simulator.closed)
    assert normalize_transcript(first.transcript) == "why is the sky blue"
    assert first.reply == "The air."
    assert second.reply == "Yes."
    assert [normalize_transcript(text) for text in fake_ollama.prompt] == [
        "why is the sky blue",
        "the air",
        "is that really true",
    ]
    assert (len(simulator.responses), simulator.system_messages, simulator.dropped_packets) == (2, [], 0)


def test_silence_after_wake_word_produces_one_error(hub, device, fake_ollama):
    with XiaozhiSimulator.from_device(hub, device) as simulator:
        simulator.trigger_wake_word()
        simulator.record_audio(audio_samples.make_silence(9))
        assert simulator.wait_for_response().stop["error"] == "no_speech"
        simulator.wait_until(lambda: simulator.closed)
    assert (len(simulator.responses), fake_ollama.requests) == (1, [])


@pytest.mark.parametrize(
    ("mode", "interrupt"),
    [
        ("manual", lambda _: None),
        ("auto", XiaozhiSimulator.trigger_wake_word),
        ("realtime", XiaozhiSimulator.press_button),
        ("realtime", lambda _: None),
    ],
    ids=["button", "wake word", "click", "barge-in"],
)
def test_reply_can_be_interrupted(hub, device, fake_ollama, mode, interrupt):
    fake_ollama.script = [STORY, ["Yes."]]
    with XiaozhiSimulator.from_device(hub, device, mode) as simulator:
        simulator.start_utterance("Tell me a story.")
        simulator.wait_for_audio()
        if interrupt in (XiaozhiSimulator.trigger_wake_word, XiaozhiSimulator.press_button):
            interrupt(simulator)
            simulator.wait_until(lambda: simulator.responses[0].stop)
        simulator.start_utterance("Are you still there?")
        story, after = simulator.wait_for_response(), simulator.wait_for_response()
    assert story.reply.count("story") < len(STORY)
    assert (normalize_transcript(after.transcript), after.reply) == ("are you still there", "Yes.")


def test_echo_does_not_interrupt_device_without_local_aec(hub, device, fake_ollama):
    echo = audio_samples.make_utterance(STORY[0], 1)
    fake_ollama.script = [gate_reply(STORY[0], echo_received := threading.Event())]
    with XiaozhiSimulator.from_device(hub, device, "realtime", server_aec=True) as simulator:
        simulator.start_utterance("Tell me a story.")
        simulator.wait_for_audio()
        simulator.record_audio(echo)
        assert simulator.socket.ping().wait(RECEIVE_TIMEOUT_SECONDS)
        echo_received.set()  # if the reply ended first, the echo would start a new turn
        assert "long story" in hub.transcribe_audio(
            device, audio_samples.encode_file(simulator.wait_for_response().samples)
        )
    assert len(fake_ollama.requests) == 1


def test_volume_and_status_tools_need_no_confirmation(robot, fake_cloud):
    volume, status = f"{robot.name}_audio_speaker_set_volume", f"{robot.name}_get_device_status"
    fake_cloud.script = [
        [make_tool_call(status, {})],
        [make_tool_call(volume, {"volume": 300})],
        [make_tool_call(volume, {"volume": 30})],
    ]
    assert robot.run_turn("Set your volume to thirty.").reply == "Done."
    assert volume in [tool["function"]["name"] for tool in fake_cloud.requests[0]["tools"]]
    assert robot.calls == [("self.get_device_status", {}), ("self.audio_speaker.set_volume", {"volume": 30})]
    assert "73" in fake_cloud.requests[1]["messages"][-1]["content"]


def test_actuator_needs_confirmation_and_any_caller_can_stop_it(hub, robot, fake_cloud):
    fake_cloud.script = [[make_tool_call(f"{robot.name}_dog_sit", {})]]
    assert send_text(robot, TOOL_REQUEST).reply.endswith("Shall I go ahead?") and not robot.calls
    robot.run_turn("Yes, please.")
    hub.get_reply(hub.add_device(), "Stop!")
    robot.wait_until(lambda: robot.calls == [("self.dog.sit", {}), ("self.dog.stop", {})])


def test_unlisted_tools_and_tools_of_other_people_are_not_called(hub, device, robot, fake_cloud):
    fake_cloud.script = [
        [
            make_tool_call(f"{robot.name}_reboot", {}),
            make_tool_call(f"{robot.name}_camera_take_photo", {"question": "?"}, 1),
        ]
    ]
    send_text(robot, TOOL_REQUEST)
    fake_cloud.script = [[make_tool_call(f"{robot.name}_get_device_status", {})]]
    hub.get_reply(device, TOOL_REQUEST)
    assert (len(fake_cloud.requests), robot.calls) == (4, [])


def test_reminder_is_delivered_to_another_connected_device(hub, fake_ollama):
    person = f"owner {secrets.randbits(32)}"
    device, watch = hub.add_device("--person", person), hub.add_device("--person", person)
    with (
        WebSocketClient(hub, watch).disable_pacing() as client,
        XiaozhiSimulator.from_device(hub, device, "manual") as simulator,
    ):
        assert "next time" not in send_text(simulator, "Remind me in one second to feed the goldfish").reply
        assert "goldfish" in client.receive_response().reply


def test_reminder_is_redelivered_after_disconnect_during_playback(hub, device):
    hub.get_reply(device, "Remind me in one second to feed the goldfish before it gets dark outside")
    hub.advance_time(1.5)
    with XiaozhiSimulator.from_device(hub, device, "manual") as simulator:
        simulator.start_utterance("What time is it?")
        simulator.wait_for_audio()
    with WebSocketClient(hub, device).disable_pacing() as client:
        assert "goldfish" in client.receive_response().reply


def test_new_connection_replaces_old_and_token_rotation_reboots_device(hub, device):
    with XiaozhiSimulator.from_device(hub, device) as old, XiaozhiSimulator.from_device(hub, device) as new:
        old.wait_until(lambda: old.closed)
        hub.run("device", "rotate", device.id)
        new.wait_until(lambda: new.closed)
    assert [message.get("status") or message["command"] for message in new.system_messages] == [
        "rotated",
        "reboot",
    ]
