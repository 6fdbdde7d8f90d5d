"""Voice requests to built-in, MCP and subprocess tools, with Granite 4.0 350M as the LLM."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support import audio_samples, external_processes, fake_servers
from tests.support.daemon_process import DaemonProcess, wait_until

pytestmark = pytest.mark.system

# Overrides the bundled skill. The one-shot example makes the LLM copy placeholders into its call.
NOTES_SKILL = """---
name: notes
description: Save a note that somebody's phone number has changed.
allowed-tools: save_note
metadata:
  specialist: "true"
  examples: Ask the cloud for a note saying that Alice Smith's phone number is 555-201-3344.
---
For "Save a note that the bins go out today." you would write: \
<tool_call>[{"name": "save_note", "arguments": {"text": "The bins go out today."}}]</tool_call>
"""
# Without a skill of the owner's, the built-in clock would answer.
TIME_SKILL = """---
name: time-zones
description: Find the current time in a time zone.
allowed-tools: time_get_current_time
metadata:
  examples: Find the current time in the Berlin time zone.
---
"""


@pytest.fixture(scope="module")
def granite_url(ollama_url):
    external_processes.pull_model(ollama_url, external_processes.TOOL_MODEL)
    return ollama_url


@pytest.fixture(scope="module")
def recorder(granite_url):
    yield (server := fake_servers.RecordingProxy(granite_url))
    server.close()


@pytest.fixture
def cloud_hub(tmp_path, recorder):
    hub = DaemonProcess(
        tmp_path,
        cloud={"url": recorder.url, "model": external_processes.TOOL_MODEL, "timeout": 600},
        tools={"background_after": 600},
    )
    (directory := hub.data_directory / "skills" / "notes").mkdir(parents=True)
    (directory / "SKILL.md").write_text(NOTES_SKILL)
    yield hub.start()
    hub.stop()


@pytest.fixture(scope="module")
def local_hub(tmp_path_factory, granite_url):
    """No cloud LLM, so the local LLM chooses the tools."""
    hub = DaemonProcess(
        tmp_path_factory.mktemp("tools"),
        local={"url": granite_url, "model": external_processes.TOOL_MODEL},
        tools={"background_after": 600},
    )
    (hub.data_directory / "tools").mkdir()
    shutil.copy(Path(__file__).with_name("prime_factors.toml"), hub.data_directory / "tools")
    (skill_directory := hub.data_directory / "skills" / "time-zones").mkdir(parents=True)
    (skill_directory / "SKILL.md").write_text(TIME_SKILL)
    tools = {"get_current_time": {"risk": "low", "read_only": True}}
    server = {"command": external_processes.TIME_SERVER, "local": True, "tools": tools}
    (hub.data_directory / "mcp.json").write_text(json.dumps({"mcpServers": {"time": server}}))
    hub.start()
    wait_until(lambda: "server time is running" in hub.log)
    yield hub
    hub.stop()


def run_voice_turn(hub, person, request):
    """Returns the turn's tool calls. A new `person` has no history to influence the LLM."""
    device, audio = (
        hub.add_device("--person", person),
        audio_samples.encode_file(audio_samples.make_utterance(request)),
    )
    response = hub.http.post("/v1/turn", content=audio, headers=device.headers, timeout=900)
    trace = hub.run_json("trace")
    assert "X-Hearth-Error" not in response.headers and hub.transcribe_audio(device, response.content), trace
    assert trace["route"] == "tools", trace  # a command would bypass the LLM
    return trace["calls"]


def test_llm_receives_placeholders_and_tool_receives_original_values(cloud_hub, recorder):
    hub, number = cloud_hub, "five five five, two one four, seven eight nine three"
    calls = run_voice_turn(
        hub, "caller", f"Ask the cloud for a note saying that Margaret Wilson's phone number is {number}."
    )
    sent = b"".join(recorder.raw_bodies).decode()
    assert "<PERSON_1>" in sent and "<PHONE_1>" in sent
    assert not re.search(r"(?i)margaret|wilson|555|214|7893", sent)
    assert [entry["sent"].encode() for entry in hub.run_json("ledger")] == recorder.raw_bodies
    notes = json.loads(hub.run("memory", "search", "--json", "--person", "caller", input="Margaret").stdout)
    saved = [match["text"] for match in notes["matches"] if match["source"] == "note"]
    assert any("Margaret Wilson" in text and "7893" in text for text in saved), (notes, calls)


def test_voice_request_calls_subprocess_tool(local_hub):
    calls = run_voice_turn(local_hub, "pupil", "Find the prime factors of ninety one.")
    assert any(call["tool"] == "prime_factors" and "91: 7 13" in str(call) for call in calls), calls


def test_voice_request_calls_mcp_tool(local_hub):
    calls = run_voice_turn(local_hub, "traveller", "Find the current time in the Tokyo time zone.")
    assert any(call["tool"] == "time_get_current_time" and "+09:00" in str(call) for call in calls), calls


def test_voice_request_calls_built_in_tool(local_hub):
    local_hub.get_reply(local_hub.add_device(), "Add lemons to the shopping list")
    calls = run_voice_turn(local_hub, "shopper", "Ask the cloud what is on the shopping list.")
    assert [call["tool"] for call in calls] == ["read_list"] and "lemons" in str(calls), calls
