"""Startup, shutdown, and what the daemon writes to disk."""

import json
import os
import re
import shutil
import signal
import socket
import time
from contextlib import closing
from pathlib import Path

import pytest

from gateway.app.models import SLOW_SECONDS, describe_latency
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from tests.support.audio_samples import encode_file, ensure_model, make_utterance
from tests.support.daemon_process import TIMEOUT_SECONDS, call_operation, get_free_port, wait_until
from tests.support.external_processes import is_process_alive, require_or_skip
from tests.support.fake_servers import FakeOllama, make_tool_call
from tests.support.voice_clients import MqttClient, WebSocketClient


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.system
def test_managed_processes_are_restarted_and_exit_with_daemon(create_hub, ollama_url, stop_signal):
    hub = create_hub(mqtt={"enabled": True}, local={"start": True}).start()
    device, ollama_pid = hub.add_device(), hub.find_child_pid("ollama")
    if stop_signal == signal.SIGTERM:
        os.kill(ollama_pid, signal.SIGKILL)
        wait_until(lambda: "Paris" in hub.get_reply(device, "What is the capital of France?"))
        assert hub.find_child_pid("ollama") != ollama_pid
    children = [hub.find_child_pid("ollama"), hub.find_child_pid("mosquitto")]
    runners = Path(f"/proc/{children[0]}/task").glob("*/children")
    children += [int(pid) for path in runners for pid in path.read_text().split()]
    assert len(children) > 2
    with WebSocketClient(hub, device):
        hub.process.send_signal(stop_signal)
        assert hub.process.wait(TIMEOUT_SECONDS) == (0 if stop_signal == signal.SIGTERM else -stop_signal)
    wait_until(lambda: not any(map(is_process_alive, children)))


@pytest.mark.system
def test_daemon_starts_without_ollama_logs_once_and_connects_later(create_hub):
    port = get_free_port()
    hub = create_hub(local={"url": f"http://127.0.0.1:{port}"}).start()
    device = hub.add_device()
    assert hub.get_error(device, "Tell me a joke")["code"] == "model_unavailable"
    assert hub.post_chat(device, "What time is it?")["hearth"]["route"] == "command"
    time.sleep(1.5)
    model = FakeOllama(port)
    assert hub.get_reply(device, "Tell me a joke") == "All right."
    model.close()
    assert len(re.findall(r"\d Ollama is not reachable", hub.log)) == 1
    assert hub.log.count("Ollama is up") == 1


@pytest.mark.system
def test_remote_ollama_model_receives_no_request(create_hub):
    model = FakeOllama()
    model.model_info = {"remote_host": "https://ollama.example"}
    hub = create_hub(warm_up=True, local={"url": model.url}).start()
    assert "forward" in hub.get_error(hub.add_device(), "Tell me a joke")["message"]
    assert model.requests == []
    model.close()


@pytest.mark.system
def test_slow_first_start_logs_remediation(create_hub):
    # Not the shared server, whose script another hub could consume.
    with closing(FakeOllama()) as model:
        model.script = [[SLOW_SECONDS + 0.1, "Paris."]]
        hub = create_hub(warm_up=True, local={"url": model.url}).start()
    assert "set local.model to a smaller one" in hub.log


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        ((0.5, 0.5, 0.5), []),
        ((0.9, 0.8, 0.7), ["asr"]),
        ((0.3, 2.1, 0.2), ["local"]),
        ((9, 2.1, 3), ["asr", "local", "voice"]),
    ],
)
@pytest.mark.unit
def test_each_slow_stage_gets_its_remediation(tmp_path, seconds, expected):
    stages = dict(zip(("ASR", "LLM", "TTS"), seconds, strict=True))
    text = describe_latency(stages, DataPaths(tmp_path, tmp_path), Settings())
    assert re.findall(r"toml, [a-z ]+ (asr|local|voice)\.", text) == expected


@pytest.mark.parametrize(
    ("key", "cause"), [(None, "is missing"), ("ab" * 32, "wrong key"), ("oops", "not a Hearth key")]
)
@pytest.mark.system
def test_missing_or_wrong_key_aborts_startup_without_changes(create_hub, tmp_path, key, cause):
    path = tmp_path / "keys" / "the.key"
    hub = create_hub(store={"key_file": str(path)})
    device = hub.add_device()
    correct_key, store = path.read_text(), hub.paths.store_file.read_bytes()
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_text(key) if key else path.unlink()
    process = hub.run("serve", check=False)
    assert process.returncode == 1 and cause in process.stderr and "Traceback" not in process.stderr
    assert (hub.data_directory / "hearth.db").read_bytes() == store and path.exists() == bool(key)
    path.write_text(correct_key)
    assert [row["id"] for row in call_operation(hub, "list_devices")] == [device.id]


@pytest.mark.system
def test_port_conflict_and_second_daemon_are_reported(create_hub):
    assert "Another Hearth is using" in create_hub().start().run("serve", check=False).stderr
    other = create_hub()
    with socket.create_server(("127.0.0.1", other.tls_port)):
        assert "server.tls_port: cannot listen" in other.run("serve", check=False).stderr


@pytest.mark.system
def test_no_audio_or_plaintext_content_is_written_to_disk(create_hub, fake_ollama, fake_cloud, tmp_path):
    require_or_skip(shutil.which("strace"), "strace")
    trace = tmp_path / "trace"
    writes = "trace=write,writev,pwrite64,pwritev,pwritev2,sendfile,ftruncate,memfd_create"
    tracing = ["strace", "-f", "--seccomp-bpf", "-y", "-s0", "-o", trace, "-e", writes]
    hub = create_hub(
        wrapper=tracing, mqtt={"enabled": True}, local={"url": fake_ollama.url}, cloud={"url": fake_cloud.url}
    ).start()
    device = hub.add_device("--person", "Zebracorn")
    speech = make_utterance("My favourite animal is the giraffe.", 40.0)

    before = len(trace.read_text())
    assert "giraffe" in hub.transcribe_audio(device, encode_file(speech))
    assert not re.search(r"write\w*\(\d+</(?!dev/)(?!.*/log>)", trace.read_text()[before:])

    fake_ollama.script = [["A marmalade reply."]] * 9
    fake_cloud.script = [[make_tool_call("save_note", {"text": "the xylophone is in the attic"})]]
    hub.http.post("/v1/turn", content=encode_file(speech), headers=device.headers)
    for client_class in (WebSocketClient, MqttClient):
        with client_class(hub, device).disable_pacing() as client:
            assert "marmalade" in client.run_push_to_talk_turn(speech[:60000]).reply
            client.send_raw('{"giraffe": ')
            client.receive_response()
    hub.get_reply(device, "Ask the cloud to note that the xylophone is in the attic")
    with socket.create_connection(("127.0.0.1", hub.port)) as raw:
        raw.sendall(f"GET /d/{device.token}/v1 giraffe\r\n\r\n".encode())
        raw.recv(99)
    written = re.findall(r"write\w*\(\d+<(/[^>]+)>", trace.read_text()[before:])
    assert {Path(path).name for path in written} <= {
        "log",
        "hearth.db",
        "hearth.db-wal",
        "hearth.db-shm",
        "passwords.new",
    }

    def assert_no_plaintext_on_disk():
        files = [path for path in hub.data_directory.parent.rglob("*") if path.is_file()]
        assert hub.data_directory / "hearth.db" in files
        for path in files:
            assert not re.search(
                f"(?i)giraffe|marmalade|xylophone|zebracorn|{device.token}".encode(), path.read_bytes()
            ), path

    assert_no_plaintext_on_disk()
    assert re.search(r"Max core file size +0 +0", Path(f"/proc/{hub.get_child_pids()[0]}/limits").read_text())
    hub.stop()
    assert_no_plaintext_on_disk()


@pytest.mark.system
def test_missing_phonemes_are_not_logged(create_hub, tmp_path):
    model_path = next(ensure_model("voice", "en_US-ljspeech-medium").glob("*.onnx"))
    config = json.loads(Path(f"{model_path}.json").read_text())
    del config["phoneme_id_map"]["ʒ"]
    (tmp_path / "lisp.onnx").symlink_to(model_path)
    (tmp_path / "lisp.onnx.json").write_text(json.dumps(config))
    hub = create_hub(voice={"en": str(tmp_path / "lisp.onnx")}).start()
    response = hub.http.post(
        "/v1/audio/speech", json={"input": "Treasure."}, headers=hub.add_device().headers
    )
    assert response.status_code == 200 and "ʒ" not in hub.log
