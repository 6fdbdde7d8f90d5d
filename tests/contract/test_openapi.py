"""Validates the endpoints against the OpenAPI document."""

import hashlib
import json
import re
import secrets
import ssl

import httpx
import pytest
from jsonschema import Draft202012Validator

from gateway.fleet import pairing_codes
from gateway.fleet.updates import release
from gateway.transports.http.api import DeviceApi
from gateway.transports.http.openapi import SCHEMA_PREFIX
from tests.support.audio_samples import encode_file, make_utterance
from tests.support.daemon_process import call_operation
from tests.support.fake_servers import HttpStatus
from tests.support.firmware_simulator import FirmwarePublisher
from tests.support.voice_clients import MqttClient, WebSocketClient

pytestmark = pytest.mark.integration


def forbid_extra_properties(node):
    """Close each object schema, so that an undocumented field fails validation."""
    if isinstance(node, list):
        return [forbid_extra_properties(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {key: forbid_extra_properties(value) for key, value in node.items()} | (
        {"additionalProperties": False} if node.get("type") == "object" and "properties" in node else {}
    )


class ValidatingClient:
    """An HTTP client that validates each request and response against the document."""

    def __init__(self, hub, device):
        tls_context = ssl.create_default_context(cafile=hub.data_directory / "ca.pem")
        url = f"https://127.0.0.1:{hub.tls_port}"
        self.http = httpx.Client(
            base_url=url, verify=tls_context, trust_env=False, headers=device.headers, timeout=120
        )
        self.document, self.called = self.http.get("/v1/openapi.json").json(), set()
        self._components = {"components": forbid_extra_properties(self.document["components"])}

    def validate_value(self, schema, value):
        Draft202012Validator(schema | self._components).validate(value)

    def __call__(self, method, path, status=200, **options):
        operation = self.document["paths"][path][method]
        if "json" in options and status == 200:
            self.validate_value(
                operation["requestBody"]["content"]["application/json"]["schema"], options["json"]
            )
        response = self.http.request(method, path, **options)
        assert response.status_code == status, response.text
        response_spec = (
            operation["responses"].get(str(status)) or self.document["components"]["responses"]["Refused"]
        )
        content_type = response.headers["Content-Type"].partition(";")[0]
        content = response_spec["content"][re.sub("^audio/.*", "audio/*", content_type)]
        self.called |= {(method, path)} if status == 200 else set()
        if content_type == "application/json":
            self.validate_value(content.get("schema", {}), response.json())
            return response.json()
        return response


@pytest.fixture
def api(hub, device):
    yield (client := ValidatingClient(hub, device))
    client.http.close()


def get_operations(api):
    return {(method, path) for path, item in api.document["paths"].items() for method in item}


def test_every_endpoint_is_documented_and_every_reference_resolves(hub, api):
    routes = re.findall(
        r"(GET|POST) https://[^/]+(/\S+)[,.]", api.http.get("/v1/x").json()["error"]["message"]
    )
    routes += [
        (route.method, route.resource.canonical)
        for route in hub.resolve_instance(DeviceApi).app.router.routes()
        if route.resource.canonical.startswith("/pair/") and route.method != "HEAD"
    ]
    routes += [("GET", "/healthz"), ("GET", "/metrics")]
    assert {(method.lower(), path) for method, path in routes} == get_operations(api)
    for reference in set(re.findall(r"'#/([^']+)'", str(api.document))):
        node = api.document
        for name in reference.split("/"):
            node = node[name]
    for method, path in get_operations(api):
        is_unauthorized = api.http.request(method, path, headers={"Authorization": ""}).status_code == 401
        assert is_unauthorized == (api.document["paths"][path][method].get("security") != []), path


def test_responses_match_openapi_document(hub, api, device, fake_ollama):
    for path in ("/healthz", "/v1/models", "/v1/openapi.json"):
        api("get", path)
    token = call_operation(hub, "create_metrics_token")["token"]
    api("get", "/metrics", headers={"Authorization": f"Bearer {token}"})
    chat = {"messages": [{"role": "user", "content": "Tell me a joke"}]}
    fake_ollama.script = [HttpStatus(500)]
    for extra_fields in ({}, {"model": "any"}, {"model": "echo"}, {"stream": True}):
        api("post", "/v1/chat/completions", json=chat | extra_fields)
    api("post", "/v1/chat/completions", 400, json={})
    api("post", "/v1/audio/speech", json={"input": "Hello.", "response_format": "opus"})
    recording = encode_file(make_utterance("What time is it?", 0.3))
    api(
        "post",
        "/v1/audio/transcriptions",
        files={"file": recording},
        data={"response_format": "verbose_json"},
    )
    api("post", "/v1/turn", content=recording, params={"format": "flac", "rate": 8000})

    owner = FirmwarePublisher(hub, release.generate_key())
    report = {"hardware": owner.hardware, "version": "1", "sequence": 1}
    assert not api("post", "/v1/firmware", json=report)["update"]
    owner.publish_release(release.Release.from_image("files", owner.hardware, 2, "2", b"an image"))
    owner.start_rollout()
    assert api("post", "/v1/firmware", json=report)["update"]
    api("get", "/v1/firmware/image")
    api("get", "/v1/firmware/image", 206, headers={"Range": "bytes=3-"})

    api("get", "/pair/hub")
    call_operation(hub, "close_pairing")
    call_operation(hub, "open_pairing")
    fingerprint = hashlib.sha256(
        ssl.PEM_cert_to_DER_cert((hub.data_directory / "ca.pem").read_text())
    ).digest()
    nonce = secrets.token_bytes(32)
    ticket = api(
        "post",
        "/pair/commit",
        json={"commitment": pairing_codes.compute_commitment(fingerprint, nonce).hex()},
    )["ticket"]
    api("post", "/pair/reveal", json={"ticket": ticket, "nonce": nonce.hex()})
    api("post", "/pair/poll", json={"ticket": ticket})
    code = call_operation(hub, "create_pairing_invitation", name="described")["code"].replace("-", "")
    secret = code[-2 * pairing_codes.SECRET_BYTES :]
    paired = api("post", "/pair/redeem", json={"secret": secret, "nonce": nonce.hex(), "name": "described"})
    api("post", "/pair/token", json={"id": paired["id"], "key": paired["key"]})
    call_operation(hub, "close_pairing")
    assert get_operations(api) - api.called == {("get", "/v1/voice")}


@pytest.mark.parametrize("client_class", [WebSocketClient, MqttClient])
def test_voice_messages_match_openapi_document(hub, api, device, fake_ollama, client_class):
    fake_ollama.script = [["Why not?"], HttpStatus(500)]
    with client_class(hub, device).disable_pacing() as client:
        send = client.send_raw
        client.send_raw = lambda text: (
            api.validate_value({"$ref": f"{SCHEMA_PREFIX}VoiceUp"}, json.loads(text)),
            send(text),
        )
        responses = [client.run_text_turn("Tell me a joke") for _ in range(2)]
        responses.append(client.run_push_to_talk_turn(make_utterance("Set a timer for one second.", 0.3)))
        responses.append(client.receive_response(until=["announce"]))
        client.send("ack", id=responses[-1].last_message["id"])
    messages = [message for response in responses for message in response.messages]
    assert {message["type"] for message in messages} >= {
        "transcript",
        "reply",
        "audio",
        "done",
        "error",
        "announce",
    }
    for message in messages:
        api.validate_value({"$ref": f"{SCHEMA_PREFIX}VoiceDown"}, message)
