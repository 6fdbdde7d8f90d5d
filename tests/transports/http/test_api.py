"""The HTTP endpoints, with a scripted LLM."""

import socket
import ssl
import struct

import httpx
import numpy as np
import pytest

from gateway.locales import LANGUAGES
from gateway.locales.normalization import normalize_transcript
from tests.support import audio_samples, fake_servers
from tests.support.transcription import transcribe_samples, with_fake_and_real_engines

EN = LANGUAGES["en"]
ECHO_REQUEST = {"model": "echo", "messages": [{"role": "user", "content": "hi"}]}
EXPECTED_TRANSCRIPT = "please water the plants in the garden"


@pytest.fixture
def api_device(hub):
    return hub.add_device()


def create_speech():
    return audio_samples.make_utterance("Please water the plants in the garden.", 0.3)


def get_error(response):
    return response.status_code, response.json()["error"]["code"]


@pytest.mark.integration
@pytest.mark.parametrize("token_in_path", [True, False])
@pytest.mark.parametrize("base_suffix", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
@pytest.mark.parametrize("appended", ["/chat/completions", "/v1/chat/completions"])
def test_base_url_variants_are_accepted(hub, api_device, token_in_path, base_suffix, appended):
    base = api_device.url.removesuffix("/v1") if token_in_path else hub.url
    headers = {"Authorization": "Bearer made-up"} if token_in_path else api_device.headers
    completion = hub.http.post(base + base_suffix + appended, json=ECHO_REQUEST, headers=headers).json()
    assert completion["choices"][0]["message"]["content"] == EN.phrases["echo"]


@pytest.mark.integration
def test_not_found_error_lists_endpoints_without_token(hub, api_device):
    response = hub.http.post(api_device.url, json=ECHO_REQUEST)
    assert get_error(response) == (404, "not_found")
    assert f"POST {hub.url}/d/TOKEN/v1/chat/completions" in response.text
    assert api_device.token not in response.text + hub.log


@pytest.mark.integration
def test_authentication_failures_have_distinct_codes(hub):
    device = hub.add_device()
    assert get_error(hub.http.get("/v1/models")) == (401, "no_token")
    assert get_error(hub.http.get("/v1/models", headers={"Authorization": "Bearer nope"})) == (
        401,
        "bad_token",
    )
    assert hub.http.get("/v1/models", headers=device.headers).status_code == 200
    assert get_error(hub.http.post("/device_list", json={}, headers=device.headers)) == (404, "not_found")
    hub.run("device", "revoke", device.id)
    assert get_error(hub.http.get("/v1/models", headers=device.headers)) == (401, "revoked")


@pytest.mark.integration
@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("chat/completions", b'{"messages": 3}', (400, "bad_request")),
        ("chat/completions", b'{"messages": [{"role": "user", "content": " "}]}', (400, "bad_request")),
        (
            "chat/completions",
            b'{"messages": [{"role": "user", "content": "%b"}]}' % (b"a " * 5000),
            (413, "too_large"),
        ),
        ("audio/speech", b'{"input": "hi", "response_format": "midi"}', (400, "bad_request")),
        ("audio/speech", b'{"input": "***"}', (400, "empty_reply")),
        ("audio/transcriptions", b"not a form", (400, "bad_request")),
        ("turn", b"", (400, "bad_audio")),
        ("turn", b"RIFF and then nonsense" * 99, (400, "bad_audio")),
        ("turn", b"ffconcat version 1.0\nfile other.wav\n", (400, "bad_audio")),
        ("turn", audio_samples.encode_file(audio_samples.make_silence(121)), (413, "audio_too_long")),
    ],
    ids=lambda value: str(value)[:24],
)
def test_invalid_request_returns_error_code_and_next_request_succeeds(
    hub, api_device, fake_ollama, path, body, expected
):
    assert get_error(hub.http.post(f"/v1/{path}", content=body, headers=api_device.headers)) == expected
    assert hub.get_reply(api_device, "Tell me a joke") == "All right."


@pytest.mark.integration
def test_tls_certificate_is_signed_by_hub_ca(hub, api_device):
    context = ssl.create_default_context(cafile=hub.data_directory / "ca.pem")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    url = f"https://127.0.0.1:{hub.tls_port}/v1/models"
    assert httpx.get(url, verify=context, headers=api_device.headers, trust_env=False).status_code == 200
    with context.wrap_socket(
        socket.create_connection(("127.0.0.1", hub.tls_port)), server_hostname="hearth.local"
    ) as tls:
        assert tls.version()


@pytest.mark.integration
def test_chat_accepts_content_parts_any_model_and_client_history(hub, device, fake_ollama):
    fake_ollama.script = [["**Blue**", ", I think 🎉"]]
    messages = [
        {"role": "system", "content": "Be cheerful."},
        {"role": "user", "content": "My hat is blue."},
        {"role": "assistant", "content": [{"type": "text", "text": "Nice."}]},
        {"role": "user", "content": [{"type": "text", "text": "What colour is it?"}, {"type": "image_url"}]},
    ]
    completion = hub.http.post(
        f"{device.url}/chat/completions", json={"model": "gpt-9", "messages": messages}
    ).json()
    assert completion["choices"][0]["message"]["content"] == "Blue, I think"
    assert fake_ollama.prompt == ["Be cheerful.", "My hat is blue.", "Nice.", "What colour is it?"]


@pytest.mark.integration
def test_chat_without_client_history_uses_stored_history(hub, device, fake_ollama):
    hub.get_reply(device, "My hat is blue.")
    hub.get_reply(device, "What colour is it?")
    assert fake_ollama.prompt == ["My hat is blue.", "All right.", "What colour is it?"]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("steps", "code"),
    [
        ([], "empty_reply"),
        (["<think>", "only thoughts"], "empty_reply"),
        ([{"error": "the runner died"}], "model_unavailable"),
        (fake_servers.HttpStatus(500), "model_unavailable"),
    ],
)
def test_failed_chat_turn_returns_sentence_and_error_code(hub, api_device, fake_ollama, steps, code):
    fake_ollama.script = [steps]
    completion = hub.post_chat(api_device, "Tell me a joke")
    assert completion["choices"][0]["message"]["content"] == EN.failures[code]
    assert completion["hearth"]["error"]["code"] == code


def create_wav_with_sizes(size):
    wav = audio_samples.encode_file(create_speech())
    offset = wav.index(b"data") + 4
    return wav[:4] + size + wav[8:offset] + size + wav[offset + 4 :]


def create_wav_with_trailing_metadata():
    tags = b"INFOICMT" + struct.pack("<I", 40_000) + np.random.default_rng(0).bytes(40_000)
    wav = audio_samples.encode_file(create_speech()) + b"LIST" + struct.pack("<I", len(tags)) + tags
    return wav[:4] + struct.pack("<I", len(wav) - 8) + wav[8:]


AUDIO_FILES = {
    "clean": lambda: audio_samples.encode_file(create_speech()),
    "size 0": lambda: create_wav_with_sizes(bytes(4)),
    "size all ones": lambda: create_wav_with_sizes(b"\xff" * 4),
    "metadata after the samples": create_wav_with_trailing_metadata,
    "cut short": lambda: audio_samples.encode_file(create_speech())[:-1001],
    "float": lambda: audio_samples.encode_file(create_speech(), codec="pcm_f32le"),
    "24 bit stereo": lambda: audio_samples.encode_file(create_speech(), codec="pcm_s24le", layout="stereo"),
    "8 kHz": lambda: audio_samples.encode_file(create_speech(), rate=8000),
    "48 kHz": lambda: audio_samples.encode_file(create_speech(), rate=48000),
    "webm": lambda: audio_samples.encode_file(create_speech(), "webm", "libopus", 48000),
    "mp3": lambda: audio_samples.encode_file(create_speech(), "mp3", "libmp3lame", 44100),
    "mp3 cut short": lambda: audio_samples.encode_file(create_speech(), "mp3", "libmp3lame", 44100)[:-700],
    "m4a": lambda: audio_samples.encode_file(create_speech(), "ipod", "aac", 44100),
    "flac": lambda: audio_samples.encode_file(create_speech(), "flac", "flac"),
    "flac cut short": lambda: audio_samples.encode_file(create_speech(), "flac", "flac")[:-700],
}


@pytest.mark.integration
@pytest.mark.parametrize("kind", AUDIO_FILES)
def test_audio_formats_give_same_transcript(hub, api_device, kind):
    assert (
        normalize_transcript(hub.transcribe_audio(api_device, AUDIO_FILES[kind](), "named.wav"))
        == EXPECTED_TRANSCRIPT
    )


@pytest.mark.system
def test_recording_longer_than_whisper_window_is_fully_transcribed(hub, api_device):
    days = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
    jobs = [
        "wash the car",
        "paint the fence",
        "visit the library",
        "bake some bread",
        "clean the windows",
        "walk to the river",
        "read the paper",
    ]
    lines = [
        f"On {day}, if nothing gets in the way, we are going to {job} after lunch."
        for day, job in zip(days, jobs, strict=True)
    ]
    samples = audio_samples.make_utterance(*(part for line in lines for part in (line, 0.6)))
    assert len(samples) > 31 * 16000
    transcript = hub.transcribe_audio(api_device, audio_samples.encode_file(samples))
    assert [word.strip(",.") for word in transcript.split() if word.strip(",.") in days] == days


@pytest.mark.integration
def test_silent_upload_returns_spoken_error_and_header(hub, api_device, fake_ollama):
    response = hub.http.post(
        "/v1/turn",
        content=audio_samples.encode_file(audio_samples.make_silence(1)),
        headers=api_device.headers,
    )
    assert response.headers["X-Hearth-Error"] == "no_speech"
    assert (
        normalize_transcript(hub.transcribe_audio(api_device, response.content)) == "i didn't hear anything"
    )
    assert not fake_ollama.requests


@with_fake_and_real_engines
def test_raw_pcm_upload_accepts_odd_chunk_sizes(hub, api_device, fake_ollama, engines):
    fake_ollama.script = [["The garden is lovely today."]]
    question = audio_samples.split_frames(audio_samples.make_utterance("Tell me a joke about gardens."), 333)
    headers = api_device.headers | {"Content-Type": "audio/pcm;rate=16000"}
    response = hub.http.post("/v1/turn?format=pcm", content=iter(question), headers=headers)
    assert normalize_transcript(response.headers["X-Hearth-Transcript"]) == "tell me a joke about gardens"
    assert (
        transcribe_samples(hub, api_device, np.frombuffer(response.content, np.int16))
        == "the garden is lovely today"
    )
