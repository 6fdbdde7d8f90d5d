"""End-to-end turns with no fakes: Whisper base, SmolLM2-360M in Ollama, Piper and Mosquitto."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import openai
import pytest

from gateway.locales.normalization import normalize_transcript
from gateway.speech.codecs import decode_file
from tests.support.audio_samples import encode_file, make_utterance
from tests.support.daemon_process import wait_until
from tests.support.external_processes import (
    build_namespace_command,
    create_namespace,
    create_veth_pair,
    ensure_executable,
    require_or_skip,
    run_process,
)
from tests.support.voice_clients import WebSocketClient

pytestmark = pytest.mark.system

QUESTION = "What is the capital of France?"


@pytest.fixture
def device(real_hub):
    return real_hub.add_device()


@pytest.fixture
def sdk(real_hub, device):
    return openai.OpenAI(base_url=f"{real_hub.url}/v1", api_key=device.token)


def test_openai_sdk_completes_chat(sdk):
    messages = [{"role": "user", "content": QUESTION}]
    assert "Paris" in sdk.chat.completions.create(model="any", messages=messages).choices[0].message.content
    chunks = list(
        sdk.chat.completions.create(
            model="any", messages=messages, stream=True, stream_options={"include_usage": True}
        )
    )
    assert "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1])
    assert chunks[-1].usage.total_tokens > 0
    assert [model.id for model in sdk.models.list()] == ["hearth", "echo"]


@pytest.mark.parametrize("file_format", ["mp3", "opus", "aac", "flac", "wav", "pcm"])
def test_openai_sdk_round_trips_tts_through_asr(sdk, file_format):
    text = "The children are playing in the park."
    audio = sdk.audio.speech.create(
        model="tts-1", voice="alloy", input=text, response_format=file_format
    ).read()
    if file_format == "pcm":
        audio = encode_file(np.frombuffer(audio, np.int16)).replace(
            b"\x80\x3e\0\0\0\x7d\0\0", b"\xc0\x5d\0\0\x80\xbb\0\0", 1
        )
    if file_format == "wav":
        assert int.from_bytes(audio[40:44], "little") == len(audio) - 44
    transcript = sdk.audio.transcriptions.create(model="whisper-1", file=("a.wav", audio)).text
    assert normalize_transcript(transcript) == normalize_transcript(text)


def test_voice_turn_over_http_returns_audio(real_hub, device):
    response = real_hub.http.post(
        "/v1/turn", content=encode_file(make_utterance(QUESTION)), headers=device.headers
    )
    assert "Paris" in real_hub.transcribe_audio(device, response.content)


def test_voice_turn_over_websocket_returns_audio(real_hub, device):
    with WebSocketClient(real_hub, device).disable_pacing() as client:
        response = client.run_push_to_talk_turn(make_utterance(QUESTION))
    assert "Paris" in real_hub.transcribe_audio(device, encode_file(response.samples))


def test_mosquitto_clients_drive_voice_turn(real_hub, device, tmp_path):
    login = ["-h", "127.0.0.1", "-p", str(real_hub.mqtt_port), "--cafile", real_hub.data_directory / "ca.pem"]
    login += ["-u", device.id, "-P", device.token]
    downlink_file = tmp_path / "down"

    def publish_message(topic, payload):
        command = [
            ensure_executable("mosquitto", "mosquitto_pub"),
            *login,
            "-t",
            f"hearth/{device.id}/{topic}",
            "-s",
        ]
        subprocess.run(command, input=payload, check=True)

    subscribe = [
        "stdbuf",
        "-oL",
        ensure_executable("mosquitto", "mosquitto_sub"),
        *login,
        "-d",
        "-F",
        "%t %x",
    ]
    with (
        downlink_file.open("w") as output_file,
        run_process([*subscribe, "-t", f"hearth/{device.id}/down/#"], stdout=output_file),
    ):
        wait_until(lambda: "SUBACK" in downlink_file.read_text())
        publish_message("up", b'{"type": "start", "turn": "t1"}')
        publish_message("up/audio", b"\x02t1\0\0\0\0" + make_utterance(QUESTION).tobytes())
        publish_message("up", b'{"type": "stop", "turn": "t1", "frames": 1}')
        wait_until(lambda: b'"type": "done"'.hex() in downlink_file.read_text())
    pcm = b"".join(
        bytes.fromhex(frame)[7:] for frame in re.findall(r"/down/audio (\w+)\n", downlink_file.read_text())
    )
    assert "Paris" in real_hub.transcribe_audio(device, encode_file(np.frombuffer(pcm, np.int16)))


def test_ask_command_accepts_text_and_audio(real_hub, tmp_path):
    assert "Paris" in real_hub.run("ask", QUESTION).stdout
    (tmp_path / "in.mp3").write_bytes(encode_file(make_utterance("What time is it?"), "mp3", "libmp3lame"))
    output = real_hub.run("ask", "--audio", tmp_path / "in.mp3", "--out", tmp_path / "out.wav").stdout
    assert re.fullmatch(r"> What time is it\?\nIt's \d+:\d\d [ap]\.m\.\n", output)
    assert len(decode_file((tmp_path / "out.wav").read_bytes(), 60)) > 8000
    assert (real_hub.data_directory / "admin.sock").stat().st_mode & 0o777 == 0o600


def test_notes_work_and_current_events_fail_without_cloud(real_hub):
    device = real_hub.add_device("--person", "note taker")
    assert (
        real_hub.get_reply(device, "Make a note that the spare key is under the red pot.")
        == "I saved that note."
    )
    assert "under the red pot" in real_hub.get_reply(device, "What did I note about the spare key?")
    assert real_hub.get_error(device, "Who won the match last night?")["code"] == "cannot_do"


def test_fact_is_retrieved_after_restart(create_hub, ollama_url):
    hub = create_hub(fork=False, local={"url": ollama_url})
    device = hub.add_device("--person", "dog owner")
    hub.start().get_reply(device, "My dog is called Biscuit.")
    hub.stop()
    # The client sends its own history, so only memory retrieval can supply the name.
    assert "Biscuit" in hub.start().get_reply(device, "Hello.", "Hello!", "What is my dog called?")
    assert hub.log.count("On this machine the latency of a voice turn is") == 1


CLIENT_SCRIPT = """
import json, sys, urllib.error, urllib.request
body = json.dumps({"model": "x", "messages": [{"role": "user", "content": sys.argv[2]}]}).encode()
try:
    print(urllib.request.urlopen(sys.argv[1] + "/chat/completions", body).read().decode())
except urllib.error.HTTPError as error:
    print(error.read().decode())
"""


def test_default_hub_serves_lan_host_without_external_connections(create_hub, ollama_url, tmp_path):
    """The hub starts Ollama and Mosquitto, and strace records every connection of all three."""
    require_or_skip(shutil.which("strace"), "strace")
    trace = tmp_path / "trace"
    with create_namespace("hub") as hub_namespace, create_namespace("device") as device_namespace:
        create_veth_pair(hub_namespace, device_namespace)
        sends = "trace=connect,sendto,sendmsg,sendmmsg"
        tracing = ["strace", "-f", "--seccomp-bpf", "-s0", "-o", trace, "-e", sends]
        hub = create_hub(wrapper=[*tracing, *build_namespace_command(hub_namespace)])
        (hub.data_directory / "hearth.toml").write_text('[asr]\nengine = "whisper"\n')
        hub.start(ready=lambda: "is listening" in hub.log)

        def post_chat(url, text):
            command = [
                *build_namespace_command(device_namespace),
                sys.executable,
                "-c",
                CLIENT_SCRIPT,
                url,
                text,
            ]
            return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

        plaintext_device, tls_device = hub.add_device("--plain"), hub.add_device()
        assert plaintext_device.url == f"http://10.77.0.1:8321/d/{plaintext_device.token}/v1"
        assert "Paris" in post_chat(plaintext_device.url, QUESTION)["choices"][0]["message"]["content"]
        news = post_chat(plaintext_device.url, "What's the news today?")
        assert news["hearth"]["error"]["code"] == "cannot_do"
        tls_only_url = plaintext_device.url.replace(plaintext_device.token, tls_device.token)
        assert post_chat(tls_only_url, QUESTION)["error"]["code"] == "tls_required"
        (tmp_path / "question.wav").write_bytes(encode_file(make_utterance("What time is it?")))
        hub.run("ask", "--audio", tmp_path / "question.wav", "--out", tmp_path / "answer.wav")
        hub.stop()
    destinations = re.findall(r'sin6?_port=htons\((\d+)\).*?"([^"]+)"', trace.read_text())
    assert {address for _, address in destinations} <= {"127.0.0.1", "::1", "224.0.0.251"}  # mDNS
    assert "11434" in dict(destinations) and "53" not in dict(destinations)
    assert "Chat uses granite-4.0-350m" in hub.log
