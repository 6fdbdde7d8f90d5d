"""MCP servers behind a running daemon: mcp-server-time, and a fake server on both transports."""

import json
import sys
from pathlib import Path

import pytest

from tests.support import external_processes, fake_servers
from tests.support.daemon_process import DaemonProcess, get_free_port, is_listening, wait_until
from tests.support.external_processes import FAKE_MCP_SERVER, TIME_SERVER
from tests.support.fake_servers import make_tool_call

pytestmark = pytest.mark.system

READ_ONLY = {"risk": "low", "read_only": True}
# Exits on version discovery, like servers built on early versions of the SDK.
LEGACY_SERVER_SCRIPT = (
    'read -r line; case "$line" in *discover*) exit 1;; esac; { echo "$line"; cat; } | "$0"'
)
REQUEST = "Ask the cloud to look in the pantry"


class RedirectingServer(fake_servers.ScriptedServer):
    def handle_request(self, handler, raw, body):
        self.requests.append(handler.path)
        self.headers.append(handler.headers)
        fake_servers.send_headers(handler, 307, {"Location": "/elsewhere"})


class McpScenario:
    def __init__(self, hub, cloud, redirector):
        self.hub, self.cloud, self.redirector, self._person_count = hub, cloud, redirector, 0

    def get_statuses(self):
        return {server["name"]: server for server in self.hub.run_json("mcp", "list")}

    def call_tool(self, tool, **arguments):
        """Returns the reply, and the tool result that the LLM received, if any."""
        self._person_count += 1
        self.device = self.hub.add_device("--person", f"cook {self._person_count}")
        self.cloud.reset().script = [[make_tool_call(tool, arguments)]]
        return self.hub.get_reply(self.device, REQUEST), self.get_last_result()

    def get_last_result(self):
        last = self.cloud.requests[-1]["messages"][-1]
        return json.loads(last["content"]) if last["role"] == "tool" else None


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    cloud, redirector, port = fake_servers.FakeCloud(), RedirectingServer(), get_free_port()
    secrets = {"OPENAI_API_KEY": "sk-test-key", "PANTRY_TOKEN": "granted"}
    proxy = {"HTTP_PROXY": f"http://127.0.0.1:{get_free_port()}", "NO_PROXY": "", "no_proxy": ""}
    hub = DaemonProcess(tmp_path_factory.mktemp("mcp"), cloud={"url": cloud.url}, env=secrets | proxy)
    tool_options = dict.fromkeys(("count_jars", "list_variables", "raise_error"), READ_ONLY)
    servers = {
        "time": {"command": TIME_SERVER, "local": True, "tools": {"convert_time": READ_ONLY}},
        "pantry": {
            "command": sys.executable,
            "args": [FAKE_MCP_SERVER],
            "env": {"SHELF": "${PANTRY_TOKEN}"},
            "local": True,
            "tools": tool_options | {"exit_process": {"risk": "low"}, "get_status": {"disabled": True}},
        },
        "cellar": {"type": "http", "url": f"http://127.0.0.1:{port}/mcp", "tools": {"count_jars": READ_ONLY}},
        "moved": {"url": f"{redirector.url}/mcp", "headers": {"Authorization": "Bearer ${PANTRY_TOKEN}"}},
        "old": {"command": "sh", "args": ["-c", LEGACY_SERVER_SCRIPT, TIME_SERVER]},
        "missing": {"command": "no-such-program"},
        "failing": {"command": "sh", "args": ["-c", "echo no licence key >&2; exit 3"]},
        "mute": {"command": "sleep", "args": ["600"]},
        "off": {"command": "sleep", "disabled": True},
    }
    (hub.data_directory / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    with external_processes.run_process([sys.executable, FAKE_MCP_SERVER, str(port)]):
        wait_until(lambda: is_listening(port))
        try:
            hub.start()
            wait_until(lambda: hub.log.count("is running, with") == 4)
            yield McpScenario(hub, cloud, redirector)
            children = hub.get_child_pids()
        finally:
            hub.stop()
            cloud.close()
            redirector.close()
    assert len(children) >= 3 and not [pid for pid in children if Path(f"/proc/{pid}").exists()]
    assert "Traceback" not in hub.log, hub.log


def test_published_time_server_converts_time(scenario):
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    _, result = scenario.call_tool("time_convert_time", time="03:00", **zones)
    assert result["status"] == "ok" and "+9.0h" in result["message"]
    egress_records = scenario.hub.run_json("trace")["left"]
    assert egress_records[1]["url"].startswith(scenario.cloud.url)  # none for the local tool


def test_status_is_reported_per_server_and_unresponsive_server_does_not_block_startup(scenario):
    statuses = scenario.get_statuses()
    assert {name: status["state"] for name, status in statuses.items()} == {
        **dict.fromkeys(("time", "pantry", "cellar", "old"), "running"),
        **dict.fromkeys(("moved", "missing", "failing"), "down"),
        "mute": "starting",
        "off": "disabled",
    }
    assert "does not exist" in statuses["missing"]["problem"]
    assert statuses["failing"]["stderr"] == "no licence key" and "licence" not in scenario.hub.log
    assert (
        "pantry_get_status" not in statuses["pantry"]["tools"]
        and "cellar_get_status" in statuses["cellar"]["tools"]
    )


def test_redirect_is_not_followed_and_is_logged_once(scenario):
    wait_until(lambda: len(scenario.redirector.requests) >= 2)
    assert set(scenario.redirector.requests) == {"/mcp"}
    assert scenario.redirector.headers[0]["Authorization"] == "Bearer granted"
    assert scenario.hub.log.count("server moved is down: it redirects") == 1


def test_http_server_requests_are_written_to_egress_log(scenario):
    assert scenario.call_tool("cellar_count_jars", food="plums")[1]["message"] == "There are 7 jars of plums."
    sent = [row["sent"] for row in scenario.hub.run_json("ledger", "-n", "999") if "cellar at" in row["url"]]
    assert [text for text in sent if "plums" in text] == ['{"food": "plums"}']
    assert any("tools/list" in text for text in sent)


def test_read_only_annotation_does_not_skip_confirmation(scenario):
    reply, result = scenario.call_tool("pantry_clear_inventory")
    assert "pantry clear inventory" in reply and reply.endswith("?") and result is None
    scenario.hub.get_reply(scenario.device, "yes")
    assert scenario.get_last_result()["message"] == "The inventory is empty."


def test_write_after_local_server_result_requires_confirmation(scenario):
    scenario.call_tool("pantry_count_jars", food="quinces")
    scenario.cloud.script = [[make_tool_call("save_note", {"text": "buy more"})]]
    assert scenario.hub.get_reply(scenario.device, "Ask the cloud to make a note of that").endswith("?")
    assert REQUEST.encode() in scenario.cloud.raw_bodies[-1] and "quinces" not in scenario.hub.log


def test_server_gets_only_configured_environment_variables(scenario):
    output = scenario.call_tool("pantry_list_variables")[1]["message"]
    assert "granted" in output and "OPENAI" not in output and "HEARTH" not in output


def test_tool_error_is_returned_to_llm(scenario):
    result = scenario.call_tool("pantry_raise_error")[1]
    assert result["status"] == "error" and "raise_error" in result["diagnosis"]


def test_server_is_restarted_after_crash_during_call(scenario):
    assert scenario.call_tool("pantry_exit_process")[1]["message"] == "Its server has gone."
    wait_until(lambda: scenario.hub.log.count("server pantry is running") == 2)
    assert scenario.hub.log.count("server pantry is down") == 1
    assert scenario.call_tool("pantry_count_jars", food="figs")[1]["status"] == "ok"
