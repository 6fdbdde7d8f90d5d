"""mDNS discovery, pairing and reconnection across two network namespaces."""

import re
import subprocess
import sys
from contextlib import ExitStack

import pytest

from gateway.locales.normalization import normalize_transcript
from tests.support import external_processes
from tests.support.daemon_process import call_operation, get_device_row
from tests.support.satellite_process import SatelliteProcess

pytestmark = pytest.mark.system

# A one-shot query from an ephemeral port, as the firmware sends it.
ONE_SHOT_QUERY_SCRIPT = r"""
import socket
sock = socket.socket(type=socket.SOCK_DGRAM)
sock.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("10.77.0.2"))
sock.settimeout(30)
sock.sendto(b"\0\7\0\0\0\1\0\0\0\0\0\0\7_hearth\4_tcp\5local\0\0\14\0\1", ("224.0.0.251", 5353))
response, sender = sock.recvfrom(2000)
print(sender[0], b"\6hearth" in response)
"""
# The same query by unicast: first from outside the LAN, and then from inside.
UNICAST_QUERY_SCRIPT = r"""
import select, socket
clients = {address: socket.socket(type=socket.SOCK_DGRAM) for address in ("203.0.113.9", "10.77.0.2")}
for number, (address, sock) in enumerate(clients.items()):
    sock.bind((address, 0))
    query = b"\0%c\0\0\0\1\0\0\0\0\0\0\7_hearth\4_tcp\5local\0\0\14\0\1" % number
    sock.sendto(query, ("10.77.0.1", 5353))
select.select([sock], [], [], 30)
print(*(client.getsockname()[0] for client in select.select(clients.values(), [], [], 0)[0]))
"""
ADVERTISER_SCRIPT = """
import asyncio, logging, sys
from gateway.fleet import discovery
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
asyncio.run(discovery.advertise_hub("0.0.0.0", sys.argv[1] * 24, {"port": 1, "tls_port": 2}))
"""


def test_second_hub_uses_fallback_hostname_and_answers_only_lan():
    with (
        external_processes.create_namespace("first") as first_host,
        external_processes.create_namespace("second") as second_host,
        ExitStack() as stack,
    ):
        external_processes.create_veth_pair(first_host, second_host)
        for host, digit, name in (
            (first_host, "a", "hearth.local"),
            (second_host, "b", "hearth-bbbbbbbb.local"),
        ):
            command = [
                *external_processes.build_namespace_command(host),
                sys.executable,
                "-uc",
                ADVERTISER_SCRIPT,
                digit,
            ]
            advertiser = stack.enter_context(
                external_processes.run_process(command, stdout=subprocess.PIPE, text=True)
            )
            assert f"announces {name} at" in advertiser.stdout.readline()
        external_processes.run_ip("-n", second_host, "address", "add", "203.0.113.9/32", "dev", "lo")
        external_processes.run_ip("-n", first_host, "route", "add", "default", "via", "10.77.0.2")
        output = subprocess.check_output(
            [
                *external_processes.build_namespace_command(second_host),
                sys.executable,
                "-c",
                UNICAST_QUERY_SCRIPT,
            ],
            text=True,
        )
        assert output.split() == ["10.77.0.2"]


def test_satellite_discovers_hub_pairs_and_reconnects(create_hub, tmp_path):
    with (
        external_processes.create_namespace("pairhub") as hub_host,
        external_processes.create_namespace("satellite") as satellite_host,
        SatelliteProcess(tmp_path, external_processes.build_namespace_command(satellite_host)) as satellite,
    ):
        external_processes.create_veth_pair(hub_host, satellite_host)
        hub = create_hub(namespace=hub_host, server={"host": "0.0.0.0"})
        satellite.start("pair")
        hub.start(ready=lambda: "mDNS announces hearth.local at 10.77.0.1" in hub.log)
        output = subprocess.check_output(
            [
                *external_processes.build_namespace_command(satellite_host),
                sys.executable,
                "-c",
                ONE_SHOT_QUERY_SCRIPT,
            ],
            text=True,
        )
        assert output.split() == ["10.77.0.1", "True"]

        call_operation(hub, "open_pairing")
        code = satellite.wait_until(lambda: re.search(r"\d{3} \d{3}", satellite.output))[0]
        device = hub.run_json("pair", "confirm", code, "kitchen", "--room", "kitchen", "--person", "Anna")
        satellite.wait_until(lambda: "[y/N]" in satellite.output)
        satellite.write_line("y")
        satellite.wait_for_exit().start("run", "--input", "-", "--json", "--output", tmp_path / "reply")

        def assert_turn_succeeds():
            before = (tmp_path / "reply").stat().st_size
            assert normalize_transcript(
                satellite.play_utterance(0.5, "Hey Jarvis, what is two plus two?")
            ).startswith("what is")
            assert re.search("4|four", satellite.get_events("reply")[-1]["text"])
            assert (tmp_path / "reply").stat().st_size > before + 8000

        def wait_for_connections(count):
            satellite.wait_until(lambda: len(satellite.get_events("connected")) >= count)

        wait_for_connections(1)
        assert_turn_succeeds()
        assert get_device_row(hub, device["id"])["online"]

        # The hub's address changes while the link is down.
        external_processes.run_ip("-n", hub_host, "link", "set", "eth0", "down")
        external_processes.run_ip("-n", hub_host, "address", "flush", "dev", "eth0")
        satellite.wait_until(lambda: satellite.get_events("disconnected"))
        external_processes.run_ip("-n", hub_host, "address", "add", "10.77.0.9/24", "dev", "eth0")
        external_processes.run_ip("-n", hub_host, "link", "set", "eth0", "up")
        wait_for_connections(2)
        assert satellite.credentials["hub"]["host"] == "10.77.0.9"

        # An invitation link may hold the hub's address on another network.
        link = call_operation(hub, "create_pairing_invitation", name="hall")["link"].replace(
            "10.77.0.9", "10.78.0.1"
        )
        (tmp_path / "hall").mkdir()
        with SatelliteProcess(
            tmp_path / "hall", external_processes.build_namespace_command(satellite_host)
        ).start("pair", link) as second:
            assert_turn_succeeds()
            assert "at 10.77.0.9" in second.wait_for_exit().output

        hub.process.kill()
        hub.process.wait()
        hub.start(ready=lambda: hub.log.count("is listening") == 2)
        wait_for_connections(3)
        assert_turn_succeeds()
        satellite.wait_for_exit()
        hub.stop()
        assert "Traceback" not in hub.log, hub.log
