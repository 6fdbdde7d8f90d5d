"""The agent over a live connection: device tools, spoken confirmation, announcements and `hearth eval`."""

import json
import threading

import pytest

from tests.support import audio_samples
from tests.support.daemon_process import call_operation
from tests.support.fake_servers import make_tool_call
from tests.support.gate import gate_reply
from tests.support.in_process_hub import InProcessHub
from tests.support.voice_clients import MqttClient, WebSocketClient

CLOUD_REQUEST = "Ask the cloud to do the job"
ANGLE_SCHEMA = {"type": "object", "properties": {"angle": {"type": "number"}}, "required": ["angle"]}
TOOLS = [
    {"name": "turn", "description": "Turn the arm", "parameters": ANGLE_SCHEMA, "state": {"angle": 0}},
    {"name": "beep", "description": "Beep once"},
    {"name": "heat", "description": "Read the temperature", "kind": "sensor"},
]
LIMITS = """
[tools.risk]
arm_turn = "low"
arm_heat = "low"
[[tools.limits]]
tool = "arm_turn"
argument = "angle"
min = 0
max = 90
change_a_second = 100
[[tools.limits]]
tool = "arm_heat"
calls_a_minute = 1
"""


@pytest.fixture(scope="module")
def settings(_fake_servers):
    return {"local": {"url": _fake_servers[0].url}, "cloud": {"url": _fake_servers[1].url}}


@pytest.fixture(scope="module")
def job_hub(tmp_path_factory, settings):
    """Every request that waits for the cloud becomes a background job."""
    directory = tmp_path_factory.mktemp("jobs")
    hub = InProcessHub(directory, tools={"background_after": 0.2}, mqtt={"enabled": True}, **settings)
    yield hub.start()
    hub.stop()


@pytest.fixture(scope="module")
def hub(tmp_path_factory, settings):
    hub = InProcessHub(tmp_path_factory.mktemp("arm"), **settings)
    with (hub.data_directory / "hearth.toml").open("a") as file:
        file.write(LIMITS)
    yield hub.start()
    hub.stop()


@pytest.fixture
def arm(hub, fake_ollama, fake_cloud):
    device = hub.add_device(name="arm")
    with WebSocketClient(hub, device) as client:
        client.send("hello", tools=TOOLS)
        client.device = device
        yield client


def answer_calls(arm, until=("done", "error")):
    """Answer each tool call. Returns the calls' arguments and the terminal message."""
    arguments = []
    while (message := arm.receive_response(until=["call", *until]).last_message)["type"] == "call":
        arguments.append(message["arguments"])
        arm.send("result", id=message["id"], message="21 degrees")
    return arguments, message


@pytest.mark.integration
def test_device_tool_limits_on_range_speed_and_rate_are_enforced(arm, fake_cloud):
    fake_cloud.script = [
        [make_tool_call("arm_turn", {"angle": 200})],
        [make_tool_call("arm_turn", {"angle": 35})],
    ]
    arm.send("text", text=CLOUD_REQUEST, speak=False)
    assert answer_calls(arm)[0] == [{"angle": angle} for angle in (10, 20, 30, 35)]
    assert "must be within" in fake_cloud.received_text
    for expected in ([{}], []):
        fake_cloud.script = [[make_tool_call("arm_heat", {})]]
        arm.send("text", text=CLOUD_REQUEST, speak=False)
        assert answer_calls(arm)[0] == expected
    assert "21 degrees" in fake_cloud.received_text and "1 times a minute" in fake_cloud.received_text


@pytest.mark.integration
def test_stop_from_any_device_bypasses_llm_and_call_queue(hub, arm, fake_cloud):
    other = hub.add_device()
    fake_cloud.script = [
        [make_tool_call("arm_turn", {"angle": 90}), make_tool_call("arm_turn", {"angle": 80}, 1)]
    ]
    arm.send("text", text=CLOUD_REQUEST, speak=False)
    arm.receive_response(until=["call"])
    assert hub.get_reply(other, "Stop!") == "Okay."
    assert arm.receive_response(until=["halt", "call"]).last_message["type"] == "halt"
    assert answer_calls(arm)[0] == []
    assert fake_cloud.received_text.count("it was stopped") == 2


@pytest.mark.integration
def test_device_tools_change_owner_when_device_is_reassigned(hub, fake_ollama, fake_cloud):
    ben, tim = (hub.add_device("--person", name) for name in ("Ben", "Tim"))
    bell = hub.add_device("--person", "Ben", name="bell")

    def can_call_tool(device):
        fake_cloud.script = [[make_tool_call("bell_beep", {})]]
        return hub.get_reply(device, CLOUD_REQUEST).endswith("Shall I go ahead?")

    with WebSocketClient(hub, bell) as client:
        client.send("hello", tools=TOOLS)
        client.run_text_turn("What time is it?", speak=False)
        assert (can_call_tool(ben), can_call_tool(tim)) == (True, False)
        call_operation(hub, "update_device", name=bell.id, person="Tim")
        assert (can_call_tool(ben), can_call_tool(tim)) == (False, True)


@pytest.mark.integration
@pytest.mark.parametrize("action", ["yes", "interrupting", "silence"])
def test_spoken_confirmation_is_accepted_only_directly_after_full_prompt(arm, fake_cloud, action):
    fake_cloud.script = [[make_tool_call("arm_beep", {})]]
    arm.send("text", text=CLOUD_REQUEST)
    if action == "interrupting":
        arm.receive_response(until=["packet"])
        arm.send("cancel")
    assert arm.receive_response().last_message.get("listen", False) == (action != "interrupting")
    if action == "silence":
        arm.run_push_to_talk_turn(audio_samples.make_silence(0.5))
    arm.start()
    arm.stream_audio(audio_samples.make_utterance("Yes, please.", 0.2))
    arm.stop()
    assert len(answer_calls(arm)[0]) == (action == "yes")


@pytest.mark.integration
def test_confirmation_is_ignored_while_prompt_is_in_playback_buffer(arm, fake_cloud):
    fake_cloud.script = [[make_tool_call("arm_beep", {})]]
    arm.disable_pacing().run_text_turn(CLOUD_REQUEST)
    arm.send("text", text="yes")
    assert answer_calls(arm)[0] == []


@pytest.mark.integration
@pytest.mark.parametrize("client_class", [WebSocketClient, MqttClient])
def test_finished_job_is_announced_until_acknowledged(job_hub, fake_ollama, fake_cloud, client_class):
    hub, device = job_hub, job_hub.add_device("--person", f"{client_class.__name__} user")
    fake_cloud.script = [gate_reply(resume := threading.Event(), "The report is ready.")]
    with client_class(hub, device).disable_pacing() as client:
        assert "I'll tell you" in client.run_text_turn(CLOUD_REQUEST, speak=False).reply
        resume.set()
        announced = client.receive_response()
        assert (announced.messages[0]["type"], announced.reply) == ("announce", "The report is ready.")
        assert announced.packets
        if client_class is MqttClient:
            client.send("ack", id=announced.messages[0]["id"])
            client.run_text_turn("stop")
    if client_class is WebSocketClient:
        with WebSocketClient(hub, device).disable_pacing() as reconnected:
            reconnected.send("ack", id=reconnected.receive_response().messages[0]["id"])
            reconnected.run_text_turn("stop")
    with client_class(hub, device).disable_pacing() as client:
        assert client.is_quiet(1)


@pytest.mark.system
def test_job_interrupted_by_restart_is_reported_as_failed(create_hub, settings, fake_ollama, fake_cloud):
    hub = create_hub(tools={"background_after": 0.2}, **settings).start()
    device = hub.add_device("--person", "restart user")
    fake_cloud.script = [gate_reply(resume := threading.Event(), "Too late.")]
    assert "I'll tell you" in hub.get_reply(device, CLOUD_REQUEST)
    hub.process.kill()
    hub.process.wait()
    resume.set()
    assert hub.start().get_reply(device, "Tell me a joke").startswith("Sorry, I couldn't finish the job")


@pytest.mark.integration
def test_eval_reports_changes_without_executing_tools(hub, device, fake_cloud, tmp_path):
    text, path = "Ask the cloud to note that the loft needs painting", tmp_path / "cases.jsonl"
    fake_cloud.script = [[make_tool_call("save_note", {"text": "paint the loft"})]]
    hub.get_reply(device, text)
    assert 'save_note {"text": "paint the loft"} (run: it is low-risk' in hub.run("trace").stdout
    turn = hub.run_json("trace")["id"]
    case = json.loads(hub.run("eval", "--record").stdout.splitlines()[-1])
    assert (case["text"], case["route"], case["tool"]) == (text, "tools", "save_note")
    path.write_text(
        json.dumps(case) + '\n{"text": "what time is it", "route": "command", "tool": "tell_time"}\n'
    )
    fake_cloud.script = [
        [make_tool_call("save_note", {"text": "paint the loft"})],
        [make_tool_call("save_note", {"text": "paint the shed"})],
    ]
    assert hub.run("eval", path).stdout == "0 of 2 changed.\n"
    changed = hub.run("eval", path, check=False)
    assert changed.returncode == 1 and "expected 'paint the loft', got 'paint the shed'" in changed.stdout
    request_count = len(fake_cloud.requests)
    assert hub.run("eval", path, "--offline").returncode == 0 and len(fake_cloud.requests) == request_count
    assert hub.run_json("trace")["id"] == turn
    assert "shed" not in hub.get_reply(device, "Read my notes")
