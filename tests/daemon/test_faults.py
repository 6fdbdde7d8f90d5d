"""Fault injection: other devices are still served or get an error, and no acknowledged write is lost."""

import itertools
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from gateway.core.paths import DataPaths
from tests.support.daemon_process import (
    CACHE_DIRECTORY,
    LAZY_DAEMON,
    TIMEOUT_SECONDS,
    DaemonProcess,
    get_free_port,
    is_listening,
    wait_until,
)
from tests.support.data_directories import dump_tables
from tests.support.external_processes import FAKE_MCP_SERVER, require_or_skip
from tests.support.fake_servers import FakeCloud, FakeOllama, make_tool_call, send_headers
from tests.support.fork_server import ForkedProcess
from tests.support.lazy_daemon import use_fake_speech
from tests.support.voice_clients import MqttClient, WebSocketClient

pytestmark = pytest.mark.system

TOOL_REQUEST = "Ask the cloud to look in the pantry"

_numbers = itertools.count()


class StallingOllama(FakeOllama):
    """Stalls after the first chunk of a story. As with Ollama, HTTP framing reveals a truncated response."""

    def handle_request(self, handler, raw, body):
        if b"story" not in raw:
            super().handle_request(handler, raw, body)
            return
        send_headers(handler, 200, {"Content-Length": "9999"})
        handler.wfile.write(b'{"message": {"role": "assistant", "content": "Once upon a time. There "}}\n')
        threading.Event().wait()


def serve_stalling_ollama(port):
    StallingOllama(port)
    threading.Event().wait()


class Deployment:
    def __init__(self, directory, stack):
        self._stack, self._port, self.cloud = stack, get_free_port(), FakeCloud()
        stack.callback(self.cloud.close)
        self.start_ollama()
        self.hub = DaemonProcess(
            directory,
            prepare=use_fake_speech,
            mqtt={"enabled": True},
            local={"url": f"http://127.0.0.1:{self._port}"},
            cloud={"url": self.cloud.url, "timeout": 3},
            env={"OPENAI_API_KEY": "sk-test-key"},
        )
        pantry = {"command": sys.executable, "args": [FAKE_MCP_SERVER]}
        pantry |= {"local": True, "tools": {"count_jars": {"risk": "low", "read_only": True}}}
        (self.hub.data_directory / "mcp.json").write_text(json.dumps({"mcpServers": {"pantry": pantry}}))
        stack.callback(self.hub.stop)
        self.hub.start()
        self.other_devices = [self.add_device() for _ in range(3)]
        self.acknowledged = []

    def start_ollama(self):
        self.ollama = ForkedProcess(partial(serve_stalling_ollama, self._port), os.environ)
        self._stack.callback(self.ollama.kill)
        wait_until(lambda: is_listening(self._port))

    def add_device(self):
        return self.hub.add_device("--person", f"member {next(_numbers)}")

    def assert_serves_other_devices(self, client_classes=(WebSocketClient, MqttClient)):
        """Each of the other devices adds a list item, and gets an acknowledgement."""
        for client_class, device in zip((None, *client_classes), self.other_devices, strict=False):
            request = f"Add {(item := f'parcel {next(_numbers)}')} to the shopping list"
            if client_class:
                with client_class(self.hub, device).disable_pacing() as client:
                    response = client.run_text_turn(request)
                assert response.last_message["type"] == "done" and response.packets
            assert f"added {item}" in (
                response.reply if client_class else self.hub.get_reply(device, request)
            )
            self.acknowledged.append(item)


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with ExitStack() as stack:
        yield (deployment := Deployment(tmp_path_factory.mktemp("faults"), stack))
    assert "Traceback" not in deployment.hub.log and 'File "' not in deployment.hub.log, deployment.hub.log


def is_spoken_failure(response, code):
    return (
        response.last_message.get("code") == code
        and response.get_messages("reply")[-1]["failure"] == code
        and response.packets
    )


def test_turn_fails_aloud_when_ollama_is_killed_mid_reply(deployment):
    with WebSocketClient(deployment.hub, deployment.add_device()).disable_pacing() as client:
        client.send("text", text="Tell me a story")
        response = client.receive_response(until=["reply"])
        deployment.ollama.kill()
        assert is_spoken_failure(client.receive_response(response=response), "model_unavailable")
        deployment.assert_serves_other_devices()
    deployment.start_ollama()
    wait_until(
        lambda: deployment.hub.get_reply(deployment.other_devices[0], "Tell me a joke") == "All right."
    )


def test_pending_reminder_is_delivered_after_broker_is_killed(deployment):
    hub, device = deployment.hub, deployment.add_device()
    with MqttClient(hub, device).disable_pacing() as client:
        response = client.run_text_turn("Remind me in 2 seconds to stir the soup", speak=False)
        assert "I'll remind you" in response.reply
        connection_count = hub.log.count("broker is connected")
        os.kill(hub.find_child_pid("mosquitto"), signal.SIGKILL)
        assert client.disconnected.wait(TIMEOUT_SECONDS)
    deployment.assert_serves_other_devices([WebSocketClient])
    wait_until(lambda: hub.log.count("broker is connected") > connection_count)
    with MqttClient(hub, device).disable_pacing() as client:
        assert "stir the soup" in client.receive_response(until=["announce"]).last_message["text"]


def test_turn_completes_when_mcp_server_is_killed_mid_call(deployment):
    hub, cloud = deployment.hub, deployment.cloud.reset()
    wait_until(lambda: "server pantry is running" in hub.log)
    (server,) = (
        pid for pid in hub.get_child_pids() if b"fake_mcp_server" in Path(f"/proc/{pid}/cmdline").read_bytes()
    )
    os.kill(server, signal.SIGSTOP)
    cloud.script = [[make_tool_call("pantry_count_jars", {"food": "figs"})], ["I could not look."]]
    with WebSocketClient(hub, deployment.add_device()).disable_pacing() as client:
        client.send("text", text=TOOL_REQUEST)
        wait_until(lambda: cloud.requests)
        deployment.assert_serves_other_devices([])
        os.kill(server, signal.SIGKILL)
        assert client.receive_response().reply
    wait_until(lambda: "its server has gone" in cloud.received_text)
    deployment.assert_serves_other_devices()


def test_concurrent_turns_time_out_when_cloud_stalls(deployment):
    cloud = deployment.cloud.reset()
    cloud.script = [[20.0]] * 99
    with ExitStack() as stack:
        clients = [
            stack.enter_context(WebSocketClient(deployment.hub, deployment.add_device()).disable_pacing())
            for _ in range(3)
        ]
        for client in clients:
            client.send("text", text=TOOL_REQUEST)
        wait_until(lambda: len(cloud.requests) >= len(clients))
        deployment.assert_serves_other_devices()
        for client in clients:
            assert is_spoken_failure(client.receive_response(), "cloud_unavailable")


def count_descriptors(hub):
    return len(list(Path(f"/proc/{hub.process.pid}/fd").iterdir()))


@contextmanager
def connect_without_reading(hub):
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.connect(("127.0.0.1", hub.port))
        yield connection


def test_client_that_never_reads_is_disconnected(deployment):
    hub, device, before = deployment.hub, deployment.add_device(), count_descriptors(deployment.hub)
    deployment.cloud.reset().script = [["This goes on and on, and on and on. " * 12]]
    with connect_without_reading(hub) as http, connect_without_reading(hub) as raw:
        body = json.dumps({"input": "This goes on and on. " * 4, "response_format": "pcm"})
        head = f"Host: hub\r\nAuthorization: Bearer {device.token}\r\nContent-Length: {len(body)}"
        http.sendall(f"POST /v1/audio/speech HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        options = {"additional_headers": device.headers, "max_queue": 1, "close_timeout": 0}
        with connect(f"ws://127.0.0.1:{hub.port}/v1/voice", sock=raw, **options) as voice:
            # At this sample rate, the reply overflows the socket buffers.
            voice.send(json.dumps({"type": "hello", "buffer_ms": 600_000, "rate": 192_000}))
            voice.send(json.dumps({"type": "text", "text": TOOL_REQUEST}))
            wait_until(lambda: deployment.cloud.requests)
            deployment.assert_serves_other_devices()
            wait_until(lambda: f"device {device.id} disconnected" in hub.log)
    wait_until(lambda: count_descriptors(hub) <= before)


def frame_message(client_class, device, message):
    if client_class is WebSocketClient:
        return bytes([0x81, 0x80 | len(message), 0, 0, 0, 0]) + message
    topic = f"hearth/{device.id}/up".encode()
    packet_body = bytes([0, len(topic)]) + topic + b"\0" + message  # a PUBLISH of MQTT 5, with no properties
    return bytes([0x30, len(packet_body)]) + packet_body


@pytest.mark.parametrize("client_class", [WebSocketClient, MqttClient])
def test_flooding_device_does_not_starve_others(deployment, client_class):
    """Requests and invalid messages, framed in advance and sent as fast as the hub reads."""
    device, turn_count = deployment.add_device(), deployment.hub.log.count(" turn t")
    messages = [b'{"type": "text", "text": "Tell me a joke", "speak": false}', *[b"junk"] * 9] * 100
    burst = b"".join(frame_message(client_class, device, message) for message in messages)

    def send_forever(connection):
        with suppress(OSError):
            while True:
                connection.sendall(burst)

    with client_class(deployment.hub, device) as client, ThreadPoolExecutor() as executor:
        if client_class is MqttClient:
            client.client.loop_stop()
            (connection := client.client.socket()).setblocking(True)
        else:
            connection = client.socket.socket
        flood_future = executor.submit(send_forever, connection)
        try:
            wait_until(lambda: deployment.hub.log.count(" turn t") > turn_count)
            deployment.assert_serves_other_devices()
            deployment.assert_serves_other_devices()
            assert not flood_future.done()
        finally:
            socket.socket.shutdown(connection, socket.SHUT_RDWR)


def test_acknowledged_writes_survive_sigkill(deployment):
    hub = deployment.hub
    deployment.assert_serves_other_devices()
    with WebSocketClient(hub, deployment.other_devices[1]) as client:
        hub.process.kill()
        with pytest.raises(ConnectionClosed):
            client.receive_response()
    hub.process.wait()
    stored_items = [row[2] for row in dump_tables(hub.paths)["list_items"]]
    assert stored_items == deployment.acknowledged
    hub.start()
    deployment.assert_serves_other_devices()


def test_writes_fail_aloud_while_disk_is_full(create_hub, fake_ollama, tmp_path):
    can_mount = shutil.which("unshare") and not subprocess.run(["unshare", "-m", "true"]).returncode
    require_or_skip(can_mount, "root, to make a mount namespace")
    (disk := tmp_path / "disk").mkdir()
    mount_script = (
        'mount -t tmpfs -o size=16m small "$0" && cp -a "$HEARTH_HOME"/. "$0" && HEARTH_HOME="$0" exec '
        + shlex.join([*LAZY_DAEMON, "serve"])
    )
    hub = create_hub(
        wrapper=["unshare", "-m", "sh", "-c", mount_script, disk], local={"url": fake_ollama.url}
    )
    first_device, second_device = hub.add_device("--person", "Ada"), hub.add_device("--person", "Ben")
    mounted_disk = Path(f"/proc/{hub.start().process.pid}/root{disk}")
    assert "added tea" in hub.get_reply(first_device, "Add tea to the shopping list")
    with WebSocketClient(hub, second_device).disable_pacing() as client:
        assert "I'll remind you" in client.run_text_turn("Remind me in 1 second to stir the soup").reply
        announcement = client.receive_response().get_messages("announce")[0]
        with suppress(OSError), (mounted_disk / "filler").open("wb", buffering=0) as filler:
            while filler.write(bytes(4096)):
                pass
        client.send("ack", id=announcement["id"])
        response = client.run_text_turn("Remind me in 2 hours to call home")
        assert is_spoken_failure(response, "store_failed") and "I'll remind" not in response.reply
        error = hub.get_error(first_device, "Add jam to the shopping list")
        assert error["code"] == "store_failed" and "disk is full" in error["message"]
        assert hub.get_reply(first_device, "Tell me a joke").startswith("All right.")
        (mounted_disk / "filler").unlink()
        assert "added rice" in client.run_text_turn("Add rice to the shopping list").reply
    hub.process.send_signal(signal.SIGSTOP)
    copy = DataPaths(
        shutil.copytree(mounted_disk, tmp_path / "copy", ignore=shutil.ignore_patterns("*.sock")),
        CACHE_DIRECTORY,
    )
    hub.process.kill()
    hub.process.wait()
    assert [row[2] for row in dump_tables(copy)["list_items"]] == ["tea", "rice"]
    assert "Traceback" not in hub.log and 'File "' not in hub.log, hub.log


def test_daemon_starts_on_full_disk(create_hub, fake_ollama, tmp_path):
    require_or_skip(os.geteuid() == 0, "root, to make a mount namespace")
    (disk := tmp_path / "disk").mkdir()
    mount_script = (
        'mount -t tmpfs -o size=16m small "$0" && cp -a "$HEARTH_HOME"/. "$0" && '
        # An earlier start has used most of the disk reserve, and the disk fills again after each stop.
        '{ export HEARTH_HOME="$0"; truncate -s 64K "$0/reserve"; cat /dev/zero >"$0/filler"; '
        '"$1" device list; cat /dev/zero >>"$0/filler"; exec "$@"; }'
    )
    hub = create_hub(
        wrapper=["unshare", "-m", "sh", "-c", mount_script, disk],
        local={"url": fake_ollama.url},
        mqtt={"enabled": True},
    )
    device = hub.add_device()
    assert hub.start().get_reply(device, "What time is it?").startswith("It's")
