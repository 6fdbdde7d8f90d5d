"""mDNS discovery, with the hub and the device in separate network namespaces."""

import sys

import pytest

from tests.contract.snapshot import assert_matches_snapshot, get_shape
from tests.support import external_processes
from tests.support.daemon_process import call_operation, wait_until
from tests.support.esphome_simulator import ZERO_KEY

pytestmark = pytest.mark.system


DEVICE_SCRIPT = """
import sys, threading
from zeroconf import ServiceInfo, Zeroconf
from tests.support.esphome_simulator import EsphomeSimulator

address, key = sys.argv[1:]
device = EsphomeSimulator(key=key, host=address, port=6053)
service_type = "_esphomelib._tcp.local."
device.node, device.mac = "voice-hall", "0a0b0c0d0e0f"
properties = {"mac": device.mac, "friendly_name": "Hall\\x1b"}
location = {"server": "voice-hall.local.", "parsed_addresses": [address]}
service = ServiceInfo(service_type, f"{device.node}.{service_type}", 6053, properties=properties, **location)
Zeroconf([address]).register_service(service, cooperating_responders=True)
threading.Event().wait()
"""


def test_discovered_device_is_reconnected_after_address_change(create_hub, pytestconfig):
    with (
        external_processes.create_namespace("hub") as hub_namespace,
        external_processes.create_namespace("voice") as device_namespace,
    ):

        def start_device(address, key):
            command = [
                *external_processes.build_namespace_command(device_namespace),
                sys.executable,
                "-c",
                DEVICE_SCRIPT,
                address,
                key,
            ]
            return external_processes.run_process(command, cwd=pytestconfig.rootpath)

        external_processes.create_veth_pair(hub_namespace, device_namespace)
        hub = create_hub(namespace=hub_namespace, server={"host": "0.0.0.0"})
        with start_device("10.77.0.2", ZERO_KEY):
            hub.start(ready=lambda: "is listening" in hub.log)
            (discovered,) = wait_until(lambda: hub.run_json("esphome", "discover"))
            assert_matches_snapshot("json_esphome_discover.json", get_shape([discovered]))
            assert discovered["node"] == "voice-hall"
            assert discovered["name"] == "Hall"
            assert discovered["adopted"] is False
            key = call_operation(hub, "adopt_esphome_device", host=discovered["address"])["key"]
            hub.stop()
        assert "not running" in call_operation(hub, "list_esphome_devices")[0]["problem"]
        external_processes.run_ip("-n", device_namespace, "address", "add", "10.77.0.9/24", "dev", "eth0")
        with start_device("10.77.0.9", key):
            hub.start(ready=lambda: hub.log.count("is listening") == 2)
            wait_until(lambda: call_operation(hub, "list_esphome_devices")[0]["connected"], 60)
            for command in (("esphome", "adopt"), ("wyoming", "allow")):  # the test network is isolated
                assert "not on the local network" in hub.run(*command, "192.0.2.1", check=False).stderr
            hub.stop()
