"""Mutated input on each listener of a running hub causes no crash, and the hub keeps serving."""

import re
import socket
import ssl
from contextlib import suppress
from urllib.parse import quote

import httpx
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.fuzz.mutations import encode_seed, generate_mutants
from tests.fuzz.seeds import CLIENT_MESSAGES, JSON_BODIES, WYOMING, XIAOZHI
from tests.support.audio_samples import encode_file, make_silence
from tests.support.daemon_process import call_operation, wait_until
from tests.support.voice_clients import RECEIVE_TIMEOUT_SECONDS, MqttClient, WebSocketClient
from tests.support.wyoming_client import WyomingClient

pytestmark = pytest.mark.integration


@pytest.fixture
def fuzzing_device(hub, device):
    """A separate device, which is revoked at teardown to remove the tools that it declared."""
    log_offset, fuzzing_device = len(hub.log), hub.add_device("--person", f"fuzzer {device.id}")
    yield fuzzing_device
    call_operation(hub, "revoke_device", name=fuzzing_device.id)
    assert hub.get_reply(device, "Tell me a joke") == "All right."
    log = hub.log[log_offset:]
    assert not re.search('crashed|File "', log), log[-3000:]


@pytest.fixture
def client(hub, fuzzing_device):
    tls_context = ssl.create_default_context(cafile=hub.data_directory / "ca.pem")
    options = {
        "verify": tls_context,
        "trust_env": False,
        "headers": fuzzing_device.headers,
        "timeout": RECEIVE_TIMEOUT_SECONDS,
    }
    with httpx.Client(base_url=f"https://127.0.0.1:{hub.tls_port}", **options) as http:
        yield http


def assert_no_internal_error(response, data):
    assert response.status_code != 500 and "internal" not in response.headers.values(), data[:600]


def test_mutated_json_bodies_cause_no_internal_error(client, fuzzing_device):
    for path, body in JSON_BODIES.items():
        for data in generate_mutants([body], 30):
            assert_no_internal_error(
                client.post(path.replace("TOKEN", fuzzing_device.token), content=data), data
            )


@pytest.mark.filterwarnings("ignore::aiohttp.BadContentDispositionHeader")
def test_mutated_forms_paths_and_headers_cause_no_internal_error(client):
    part = b'--b\r\nContent-Disposition: form-data; name="%s"\r\nContent-Type: text/plain\r\n\r\n%s\r\n'
    form = part % (b"language", b"en") + part % (b"file", encode_file(make_silence(0.01))) + b"--b--\r\n"
    content_type = {"Content-Type": "multipart/form-data; boundary=b"}
    for data in generate_mutants([form], 100):
        assert_no_internal_error(
            client.post("/v1/audio/transcriptions", content=data, headers=content_type), data
        )
    for data in generate_mutants([b"d/ab/v1/v1/models/", b"esphome/ab.flac", b"console/app.js"], 60):
        assert_no_internal_error(client.get("/" + quote(data[:2000]).lstrip("/")), data)
    headers = {
        ("POST", "/v1/turn?rate=1", "Content-Type"): b"audio/pcm; rate=16000",
        ("POST", "/v1/audio/transcriptions", "Content-Type"): b"multipart/form-data; boundary=b",
        ("GET", "/v1/firmware/image", "Range"): b"bytes=5-9",
        ("GET", "/v1/models", "Authorization"): b"Bearer abc",
        ("GET", "/metrics", "Authorization"): b"Bearer abc",
        ("GET", "/v1/nothing", "Host"): b"[fd00::1]:8443",
        ("POST", "/xiaozhi/ota/activate", "Client-Id"): b"6f9619ff-8b86-4011-b42d-00c04fc964ff",
    }
    for (method, path, name), value in headers.items():
        for data in generate_mutants([value], 25):
            header_value = re.sub(rb"[\0-\x1f\x7f]", b"", data[:6000]).strip()
            request_headers = {"Device-Id": "0a:1b:2c:3d:4e:5f", name: header_value}
            assert_no_internal_error(
                client.request(method, path, headers=request_headers, content=b"--b--"), data
            )


@pytest.mark.parametrize("client_class", [WebSocketClient, MqttClient])
def test_voice_protocol_survives_mutated_messages(hub, fuzzing_device, client_class):
    with client_class(hub, fuzzing_device) as voice_client:
        voice_client.turn, voice_client.frame_count = "a", 0
        for index, data in enumerate(generate_mutants(CLIENT_MESSAGES, 250)):
            voice_client.send_raw(data.decode(errors="replace"))
            if index % 4 == 0:
                voice_client.send_audio(data)
            if index % 100 == 99:  # the connection must still work
                assert_turn_completes(voice_client, f"check {index}")
        assert_turn_completes(voice_client, "last")


def assert_turn_completes(voice_client, turn):
    voice_client.send("text", text="What time is it?", turn=turn, speak=False)
    while voice_client.receive_response().last_message.get("turn") != turn:
        pass


def test_xiaozhi_socket_survives_mutated_messages(hub, fuzzing_device):
    inputs, url = list(generate_mutants(XIAOZHI, 120)), f"ws://127.0.0.1:{hub.port}/xiaozhi/v1/"
    for offset in range(0, len(inputs), 4):
        # Earlier connections may still be closing, and each device has a connection limit.
        wait_until(lambda: hub.http.get("/v1/models", headers=fuzzing_device.headers).status_code != 429)
        options = {"additional_headers": fuzzing_device.headers, "proxy": None, "max_queue": None}
        with suppress(ConnectionClosed), connect(url, **options) as voice:
            voice.send(encode_seed(XIAOZHI[0]).decode())
            assert "hello" in voice.recv(RECEIVE_TIMEOUT_SECONDS)
            for data in inputs[offset : offset + 4]:
                voice.send(data.decode(errors="replace"))
                voice.send(data)
            voice.ping().wait(RECEIVE_TIMEOUT_SECONDS)


def test_wyoming_port_survives_mutated_messages(hub, fuzzing_device):
    with WyomingClient(hub, fuzzing_device) as host:
        for data in generate_mutants(WYOMING, 120):
            with (
                suppress(ConnectionError),
                socket.create_connection(("127.0.0.1", host.port), RECEIVE_TIMEOUT_SECONDS) as connection,
            ):
                connection.sendall(data + b'\n{"type": "describe"}\n')
                connection.shutdown(socket.SHUT_WR)
                while connection.recv(1 << 16):
                    pass
        call_operation(hub, "revoke_device", name=host.id)
