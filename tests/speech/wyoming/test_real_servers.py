"""A daemon against the real wyoming-faster-whisper and wyoming-piper, installed from PyPI."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from gateway.locales.normalization import normalize_transcript
from tests.support import audio_samples
from tests.support.daemon_process import CACHE_DIRECTORY, get_free_port, is_listening, wait_until
from tests.support.transcription import transcribe_samples
from tests.support.voice_clients import WebSocketClient

pytestmark = [pytest.mark.system, pytest.mark.slow]

REQUIREMENTS = ["wyoming-faster-whisper==3.15.0", "wyoming-piper==2.5.2"]
ENVIRONMENT = CACHE_DIRECTORY / "wyoming-servers"  # their requirements conflict with Hearth's
TIMEOUT_SECONDS = 60  # allows for a slow and busy host
DEFAULT_VOICE, OTHER_VOICE = "en_US-john-medium", "en_US-ljspeech-medium"


class ServerProcess:
    def __init__(self, directory, module, *arguments):
        self.port, self._log_path, self._process = get_free_port(), directory / f"{module}.log", None
        self.settings = {
            "engine": "wyoming",
            "url": f"tcp://127.0.0.1:{self.port}",
            "timeout": TIMEOUT_SECONDS,
        }
        options = ["--uri", self.settings["url"], "--data-dir", directory, "--local-files-only", "--debug"]
        self._command = [ENVIRONMENT / "bin/python", "-I", "-m", module, *options, *arguments]

    @property
    def log(self):
        return self._log_path.read_text()

    def start(self):
        with self._log_path.open("a") as log:
            self._process = subprocess.Popen(
                self._command, stderr=log, env=os.environ | {"HF_HUB_OFFLINE": "1"}
            )
        wait_until(lambda: self._process.poll() is not None or is_listening(self.port))
        assert self._process.poll() is None, self.log
        return self

    def send_signal(self, number):
        self._process.send_signal(number)

    def close(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture(scope="module")
def _install_servers():
    if not ENVIRONMENT.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    pip_install = [ENVIRONMENT / "bin/python", "-I", "-m", "pip", "install", "-q", "--no-compile"]
    subprocess.run([*pip_install, *REQUIREMENTS], check=True)


@pytest.fixture
def whisper_server(_install_servers, tmp_path):
    model = audio_samples.ensure_model("whisper", "whisper-tiny.en")
    (link := tmp_path / "tiny.en").symlink_to(model)  # the server infers its languages from this name
    options = ["--model", link, "--stt-library", "faster-whisper", "--cpu-threads", "1"]
    with closing(ServerProcess(tmp_path, "wyoming_faster_whisper", *options)) as server:
        yield server.start()


@pytest.fixture
def piper_server(_install_servers, tmp_path):
    for name in (DEFAULT_VOICE, OTHER_VOICE):
        for suffix in (".onnx", ".onnx.json"):
            (tmp_path / (name + suffix)).symlink_to(
                audio_samples.ensure_model("voice", name) / (name + suffix)
            )
    options = ["--voice", DEFAULT_VOICE, "--noise-scale", "0", "--noise-w-scale", "0"]
    with closing(ServerProcess(tmp_path, "wyoming_piper", *options)) as server:
        yield server.start()


def get_degraded_engines(hub):
    return hub.http.get("/healthz").json().get("degraded", [])


def run_hands_free_turn(hub, device):
    with WebSocketClient(hub, device).disable_pacing() as client:
        client.start("auto")
        client.stream_audio(audio_samples.make_utterance("Set a timer for", 0.4, "ten minutes.", 3))
        response = client.receive_response()
    assert "10 minutes" in response.reply, response.transcript
    assert "minutes" in transcribe_samples(hub, device, response.samples)


def test_turns_use_servers_and_survive_their_crash_and_hang(create_hub, whisper_server, piper_server):
    hub = create_hub(warm_up=True, asr=whisper_server.settings, voice=piper_server.settings).start()
    device = hub.add_device()
    run_hands_free_turn(hub, device)
    assert "set a timer" in normalize_transcript(whisper_server.log)
    assert "minutes" in piper_server.log and f"Loading voice: {DEFAULT_VOICE}" in piper_server.log
    assert "falls back" not in hub.log

    whisper_server.close()
    piper_server.send_signal(signal.SIGSTOP)
    run_hands_free_turn(hub, device)
    assert get_degraded_engines(hub) == ["asr.en", "tts.en"]

    whisper_server.start()
    piper_server.send_signal(signal.SIGCONT)
    wait_until(lambda: not get_degraded_engines(hub))
    request_count = whisper_server.log.count("Completed request")
    run_hands_free_turn(hub, device)
    assert whisper_server.log.count("Completed request") > request_count and not get_degraded_engines(hub)


def test_named_voice_is_used_and_missing_language_is_reported(create_hub, whisper_server, piper_server):
    voice = piper_server.settings | {"server_voices.en": OTHER_VOICE}
    hub = create_hub(asr=whisper_server.settings, voice=voice)
    checks = [
        row for row in json.loads(hub.run("doctor", "--json", check=False).stdout) if row["part"] == "speech"
    ]
    assert [row["state"] for row in checks] == ["ok", "ok"], checks
    assert f"Loading voice: {OTHER_VOICE}" in piper_server.log

    hub.update_settings(language="zh", voice={"engine": "piper"})
    assert 'It has no model for the language "zh"' in hub.run("doctor", check=False).stdout
