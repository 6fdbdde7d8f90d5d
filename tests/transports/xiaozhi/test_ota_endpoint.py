"""Activation and firmware rollouts through the OTA endpoint."""

import base64
import secrets
import time
import uuid

import pytest

from gateway.fleet.updates import release
from tests.support.xiaozhi_simulator import XiaozhiOtaClient, XiaozhiSimulator

pytestmark = pytest.mark.integration


@pytest.fixture
def ota_client(hub):
    return XiaozhiOtaClient(f"{hub.url}/xiaozhi/ota/", board=f"board-{secrets.token_hex(3)}")


def activate_device(call_admin, ota_client):
    call_admin("open_pairing")
    code = ota_client.check_in()["activation"]["code"]
    return call_admin("confirm_pairing", code=code, name="desk 1")["id"]


def fetch_token(ota_client):
    return ota_client.check_in()["websocket"]["token"]


def test_activation_code_is_issued_only_while_pairing_is_open(hub, call_admin, ota_client, fake_ollama):
    activation = ota_client.check_in()["activation"]
    assert (activation["code"], ota_client.protocol, ota_client.poll_activation()) == ("", "websocket", 202)
    assert "hearth pair" in activation["message"] and activation["challenge"]
    call_admin("open_pairing")
    code = ota_client.check_in()["activation"]["code"]
    assert ota_client.check_in()["activation"]["code"] == code
    assert fetch_token(ota_client) == ""
    assert ota_client.poll_activation() == 202
    hub.run("pair", "confirm", code, "desk 1")
    assert ota_client.poll_activation() == 200
    config = ota_client.check_in()
    assert config.keys() == {"websocket", "server_time"}
    assert abs(config["server_time"]["timestamp"] / 1000 - time.time()) < 60
    assert (ota_client.protocol, ota_client.flash["mqtt"]) == ("websocket", {"endpoint": ""})
    socket = ota_client.flash["websocket"]
    with XiaozhiSimulator(socket["url"], socket["token"], "manual") as simulator:
        assert simulator.run_turn("Tell me a joke.").reply == "All right."
    assert not any(secret in hub.log for secret in (code, socket["token"], ota_client.ids["Client-Id"]))


def test_mac_without_client_id_gets_no_token(call_admin, ota_client):
    activate_device(call_admin, ota_client)
    original_token, other_client = fetch_token(ota_client), XiaozhiOtaClient(ota_client.url)
    other_client.ids["Device-Id"] = ota_client.ids["Device-Id"]
    assert (fetch_token(other_client), other_client.poll_activation()) == ("", 202)
    assert original_token and fetch_token(ota_client) == original_token


def test_client_id_derived_from_mac_gets_token_once(call_admin, ota_client):
    ota_client.ids["Client-Id"] = str(uuid.uuid5(uuid.NAMESPACE_DNS, ota_client.ids["Device-Id"]))
    activate_device(call_admin, ota_client)
    assert fetch_token(ota_client) and not fetch_token(ota_client)


def test_check_in_returns_rotated_token_and_none_after_revocation(call_admin, ota_client):
    device = activate_device(call_admin, ota_client)
    first = fetch_token(ota_client)
    call_admin("rotate_device_token", name=device)
    assert fetch_token(ota_client) not in ("", first)
    call_admin("revoke_device", name=device)
    assert (fetch_token(ota_client), ota_client.poll_activation()) == ("", 202)
    assert activate_device(call_admin, ota_client) != device and fetch_token(ota_client)


@pytest.mark.parametrize("path", ["/xiaozhi", "/xiaozhi/", "/xiaozhi/ota"])
def test_ota_url_variants_are_accepted(hub, path):
    ota_client = XiaozhiOtaClient(hub.url + path)
    assert ota_client.check_in()["websocket"]["url"] == f"ws://127.0.0.1:{hub.port}/xiaozhi/v1/"
    assert ota_client.poll_activation() == 202
    assert "the right address" in hub.http.get(path).text


@pytest.mark.parametrize("ssid", [b'the "good" one\\', "家里".encode("gbk")])
def test_unescaped_ssid_is_tolerated(hub, ota_client, ssid):
    body = b'{"board":{"type":"bread","ssid":"%b","rssi":-50}}' % ssid
    assert hub.http.post(ota_client.url, content=body, headers=ota_client.ids).status_code == 200


@pytest.mark.parametrize(
    ("headers", "body", "code"),
    [
        ({"Client-Id": ""}, b"{}", "bad_request"),
        ({"Device-Id": "kitchen"}, b"{}", "bad_request"),
        ({"Host": "hub:port"}, b"{}", "bad_request"),
        ({}, b'{"board": ', "bad_json"),
        ({}, b'{"board": 3}', "bad_request"),
        ({}, b" " * 70_000, "too_large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_check_in_returns_error_code(hub, ota_client, headers, body, code):
    response = hub.http.post(ota_client.url, content=body, headers=ota_client.ids | headers)
    assert response.json()["error"]["code"] == code


def test_rollout_updates_canary_before_other_devices(hub, call_admin, ota_client):
    second = XiaozhiOtaClient(ota_client.url, board=ota_client.board)
    other_board = XiaozhiOtaClient(ota_client.url, board="other")
    for client in (ota_client, second, other_board):
        activate_device(call_admin, client)
    key, image = release.generate_key(), secrets.token_bytes(100_000)
    signed = release.Release.from_image("image", ota_client.board, 1, "v2.5.0-home", image).with_signature(
        key
    )
    trusted = call_admin(
        "trust_firmware_key", file=base64.b64encode(release.serialize_public_key(key.public_key())).decode()
    )
    call_admin("publish_firmware", file=base64.b64encode(bytes(signed)).decode())
    call_admin("start_rollout", hardware=ota_client.board)

    assert "firmware" not in XiaozhiOtaClient(ota_client.url, board=ota_client.board).check_in()
    offer = ota_client.check_in()["firmware"]
    assert [int(part) for part in offer["version"].split(".")] == [2, 5, 0]
    assert "firmware" not in second.check_in()
    download = hub.http.get(offer["url"])
    assert (download.content, download.headers["Content-Length"]) == (image, "100000")
    ota_client.version = "v2.5.0-home"
    assert "firmware" not in ota_client.check_in() | other_board.check_in()

    hub.http.get(second.check_in()["firmware"]["url"])
    assert "firmware" not in second.check_in()  # same version after download: no second offer
    call_admin("distrust_firmware_key", **trusted)
