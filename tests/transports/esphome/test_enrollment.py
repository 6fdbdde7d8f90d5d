"""ESPHome enrollment and reconnection."""

import json

import pytest

from gateway.core.errors import AdminError
from gateway.transports.esphome.repository import generate_key
from tests.support.daemon_process import call_operation, get_free_port, wait_until
from tests.support.esphome_simulator import ZERO_KEY, EnrolledEsphomeSimulator, EsphomeSimulator

pytestmark = pytest.mark.integration


def adopt_device(hub, simulator, **options):
    return call_operation(
        hub, "adopt_esphome_device", **{"host": simulator.host, "port": simulator.port} | options
    )


def get_listed_device(hub, device_id):
    return next(row for row in call_operation(hub, "list_esphome_devices") if row["id"] == device_id)


def test_device_is_enrolled_with_existing_key(hub):
    with EsphomeSimulator() as simulator:
        arguments = ("esphome", "adopt", "localhost", "--port", simulator.port, "--room", "Study", "--json")
        adopted = json.loads(hub.run(*arguments, "--key", "-", input=f' "{simulator.key}"\r\n').stdout)
        wait_until(lambda: get_listed_device(hub, adopted["id"])["connected"])
        device = next(row for row in call_operation(hub, "list_devices") if row["id"] == adopted["id"])
        assert (device["name"], device["room"]) == (f"Voice {simulator.mac[6:]}", "Study")
        assert (device["connections"], device["version"]) == (["esphome"], "2026.10.0")
        assert simulator.key not in str(adopted) + hub.run("esphome", "list").stdout + hub.log
        assert call_operation(hub, "revoke_device", name=adopted["id"])["connections"] == []
        wait_until(lambda: not simulator.subscriber)


def test_keyless_device_gets_key_and_keeps_id_when_reenrolled(hub):
    with EsphomeSimulator(key=ZERO_KEY) as simulator:
        adopted = adopt_device(hub, simulator)
        assert adopted["key"] == simulator.wait_until_subscribed().key != ZERO_KEY
        simulator.key = generate_key()
        simulator.drop_connections()
        wait_until(
            lambda: "rejected the encryption key" in (get_listed_device(hub, adopted["id"])["problem"] or "")
        )
        with pytest.raises(AdminError, match="Already adopted"):
            adopt_device(hub, simulator, key=simulator.key, person="someone")
        assert adopt_device(hub, simulator, key=simulator.key)["id"] == adopted["id"]
        simulator.wait_until_subscribed()
        call_operation(hub, "revoke_device", name=adopted["id"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "requires an encryption key"),
        ({"plain": True}, "requires an encryption key"),
        ({"key": generate_key()}, "rejected the encryption key"),
        ({"key": generate_key()[:-4]}, "44 characters"),
        ({"key": ZERO_KEY}, "44 characters"),
        ({"host": "127.0.0.1:6053"}, "hostname or IP address"),
        ({"host": "127.1"}, "four octets"),
        ({"port": get_free_port()}, "No response"),
    ],
)
def test_failed_enrollment_reports_cause_and_adds_no_device(hub, options, cause):
    device_count = len(call_operation(hub, "list_devices"))
    with EsphomeSimulator() as simulator, pytest.raises(AdminError, match=cause):
        adopt_device(hub, simulator, **options)
    assert len(call_operation(hub, "list_devices")) == device_count


def test_reconnect_logs_one_line_per_status_change(hub):
    with EnrolledEsphomeSimulator(hub) as simulator:
        wait_until(lambda: get_listed_device(hub, simulator.id)["connected"])
        mac, simulator.mac = simulator.mac, "0" * 12
        simulator.drop_connections()
        wait_until(lambda: "Another device" in get_listed_device(hub, simulator.id)["problem"])
        assert not simulator.subscriber
        simulator.mac = mac
        wait_until(lambda: get_listed_device(hub, simulator.id)["connected"])
        assert hub.log.count(f"device {simulator.id} ") == 3


def test_list_warns_when_another_client_is_subscribed(hub):
    with EsphomeSimulator() as simulator:
        simulator.subscriber = "Home Assistant"
        device_id = adopt_device(hub, simulator, key=simulator.key)["id"]
        wait_until(lambda: "Home Assistant" in get_listed_device(hub, device_id)["problem"])
        call_operation(hub, "revoke_device", name=device_id)
