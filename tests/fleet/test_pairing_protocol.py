"""The pairing protocol, and operations on paired devices."""

import hashlib
import subprocess
import threading
from pathlib import Path

import httpx
import pytest
from websockets.asyncio.client import connect

from gateway.core.errors import AdminError
from gateway.fleet import pairing_codes
from tests.support.daemon_process import (
    HEARTH_EXECUTABLE,
    DeviceCredentials,
    call_operation,
    get_device_row,
    get_free_port,
    wait_until,
)
from tests.support.external_broker import create_hub_for_broker, run_external_broker
from tests.support.pairing_client import PairingClient
from tests.support.voice_clients import MqttClient, WebSocketClient


@pytest.mark.unit
def test_documented_test_vector_matches_implementation():
    page = (Path(__file__).parents[2] / "docs/pairing.md").read_text()
    fingerprint, device_nonce, hub_nonce = (bytes([value]) * 32 for value in (1, 2, 3))
    assert f"`{pairing_codes.compute_commitment(fingerprint, device_nonce).hex()[:16]}`" in page
    assert f"`{pairing_codes.compute_short_code(fingerprint, device_nonce, hub_nonce)}`" in page


@pytest.mark.system
def test_interactive_pairing_enrolls_device(hub, fake_ollama):
    call_operation(hub, "close_pairing")
    client = PairingClient(hub)
    assert client.post("commit", commitment="0" * 64) == "pairing_closed"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([HEARTH_EXECUTABLE, "pair"], env=hub.env, **pipes) as process:
        assert "Pairing is open" in process.stdout.readline()
        code = client.request_code(name="pendant\x1b[2J", firmware="1.2")
        assert client.post("poll", ticket=client.ticket)["state"] == "waiting"
        listing = hub.run("pair", "list").stdout
        assert "pendant" in listing and "\x1b" not in listing and code not in listing
        output, _ = process.communicate(f"12345\n\nlocket\nstudy\nOtto\x1b[D\nOttoline\n{code}\n", 60)
    assert "A code has 6 digits" in output and "confirm on the device" in output and process.returncode == 0
    grant = client.post("poll", ticket=client.ticket)
    device = get_device_row(hub, grant["id"])
    assert [device[key] for key in ("name", "room", "person", "version")] == [
        "locket",
        "study",
        "Ottoline",
        "1.2",
    ]
    assert hub.get_reply(DeviceCredentials(grant["id"], grant["token"], ""), "Tell me a joke") == "All right."
    assert not call_operation(hub, "get_pairing_status")["open"]
    assert not any(secret in hub.log for secret in (grant["token"], grant["key"], client.ticket))


@pytest.mark.integration
def test_commitment_to_other_ca_is_rejected(hub, pairing_open):
    client = PairingClient(hub)
    client.fingerprint = hashlib.sha256(b"another CA").digest()
    code = client.request_code()
    assert client.state == "bad_code"
    with pytest.raises(AdminError, match="do not confirm on the device"):
        call_operation(hub, "confirm_pairing", code=code, name="x")


@pytest.mark.integration
def test_invalid_requests_are_rejected_and_attempts_are_limited(hub, pairing_open):
    client = PairingClient(hub)
    assert (
        hub.http.post("/pair/commit", json={"commitment": "0" * 64}).json()["error"]["code"] == "tls_required"
    )
    assert client.post("commit", commitment="xyz") == client.post("poll") == "bad_request"
    assert client.post("commit", commitment="0" * 64, padding="x" * 5000) == "too_large"
    assert client.post("poll", ticket="0" * 32) == "pairing_closed"
    error_codes = [client.post("redeem", secret=f"{n:012}", nonce="0" * 64) for n in range(7)]
    assert error_codes == ["bad_code"] * 5 + ["too_many_attempts"] * 2


@pytest.mark.parametrize(("verb", "expected_code"), [("rotate", "rotated"), ("revoke", "revoked")])
@pytest.mark.integration
def test_rotation_and_revocation_close_all_connections(hub, pairing_open, fake_ollama, verb, expected_code):
    client = PairingClient(hub)
    device, outcomes, release = client.pair_device(hub), [], threading.Event()

    def stream_stalled_body():
        yield b"{"
        release.wait(60)

    def send_request():
        try:
            outcomes.append(
                hub.http.post("/v1/chat/completions", content=stream_stalled_body(), headers=device.headers)
            )
        except httpx.TransportError as error:
            outcomes.append(error)

    before = get_device_row(hub, device.id)["seen"]
    (thread := threading.Thread(target=send_request)).start()
    wait_until(lambda: get_device_row(hub, device.id)["seen"] != before)
    with WebSocketClient(hub, device) as socket, MqttClient(hub, device).disable_pacing() as voice_client:
        wait_until(lambda: get_device_row(hub, device.id)["connections"] == ["mqtt", "websocket"])
        assert "token" not in hub.run_json("device", verb, device.id)
        assert socket.receive_response().last_message["code"] == expected_code
        assert voice_client.disconnected.wait(30)
    release.set()
    thread.join()
    assert isinstance(outcomes[0], httpx.TransportError)
    assert hub.http.get("/v1/models", headers=device.headers).status_code == 401
    with pytest.raises(PermissionError):
        MqttClient(hub, device)
    assert client.post("token", id=device.id, key=device.token) == "bad_token"  # a token is not a key
    if verb == "revoke":
        assert client.fetch_token() == "revoked"
    else:
        response = client.fetch_token()
        assert client.fetch_token() == response
        with MqttClient(
            hub, DeviceCredentials(device.id, response["token"], "")
        ).disable_pacing() as voice_client:
            assert voice_client.run_text_turn("Tell me a joke").reply == "All right."


@pytest.mark.integration
def test_device_list_shows_new_name_room_and_battery(hub, device):
    with MqttClient(hub, device) as voice_client:
        voice_client.send("hello", battery=80, firmware="7", hardware="pendant")
        voice_client.send("status", battery=0)
        wait_until(lambda: get_device_row(hub, device.id)["battery"] == 0)
        hub.run("device", "rename", device.id, "客厅 speaker")
        call_operation(hub, "update_device", name="客厅 SPEAKER", shared=True, room="den")
        row = next(
            line for line in hub.run("device", "list").stdout.splitlines() if device.id in line
        ).split()
        assert (row[1:6], row[-2:]) == (["客厅", "speaker", "-", "den", "yes"], ["0%", "7"])
        voice_client.send("bye")
        wait_until(lambda: not get_device_row(hub, device.id)["online"])


@pytest.mark.integration
async def test_abruptly_closed_websocket_leaks_no_session(hub, device):
    options = {"ssl": PairingClient(hub).tls, "additional_headers": device.headers, "proxy": None}
    for _ in range(10):
        socket = await connect(f"wss://127.0.0.1:{hub.tls_port}/v1/voice", **options)
        await (await socket.ping())
        socket.transport.write(b"\x88\x80\0\0\0\0")  # a close frame; the reply is not awaited
        socket.transport.close()
        await socket.wait_closed()
    wait_until(lambda: not get_device_row(hub, device.id)["online"], 10)


@pytest.mark.system
def test_status_keys_and_rotation_survive_restart_with_external_broker(create_hub, tmp_path):
    port = get_free_port()
    with run_external_broker(tmp_path, port):
        hub = create_hub_for_broker(create_hub, port).start()
        wait_until(lambda: "is connected" in hub.log)
        call_operation(hub, "open_pairing")
        client = PairingClient(hub)
        first, bystander = client.pair_device(hub), hub.add_device(name="bystander")
        with MqttClient(hub, first, port) as voice_client, MqttClient(hub, bystander, port) as other:
            voice_client.send("status", battery=41, firmware="3")
            wait_until(lambda: get_device_row(hub, first.id)["battery"] == 41)
            call_operation(hub, "rotate_device_token", name=first.id)
            assert voice_client.disconnected.wait(30)
            second = DeviceCredentials(first.id, client.fetch_token()["token"], "")
            hub.stop()
            status = get_device_row(hub, first.id)
            assert (status["battery"], status["version"], status["online"]) == (41, "3", False)
            call_operation(hub, "rotate_device_token", name=first.id)
            with MqttClient(hub, second, port) as voice_client:
                hub.start()
                assert voice_client.disconnected.wait(30)
            third = DeviceCredentials(first.id, client.fetch_token()["token"], "")
            assert "token" in call_operation(hub, "rotate_device_token", name="bystander")
            assert other.disconnected.wait(30)
        MqttClient(hub, third, port).close()
