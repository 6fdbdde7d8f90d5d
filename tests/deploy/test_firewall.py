"""The firewall rules under the real nft, in network namespaces for a hub, a router and a remote host."""

import json
import socket
import subprocess
from contextlib import ExitStack, suppress

import pytest

from gateway.core import lan
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.deploy import firewall
from gateway.deploy.checks.host import check_firewall_rules
from tests.deploy.systemd_container import require_nft
from tests.support.daemon_process import wait_until
from tests.support.external_processes import (
    build_namespace_command,
    create_namespace,
    create_veth_pair,
    run_in_namespace,
    run_ip,
)

pytestmark = pytest.mark.system

SETTINGS = Settings.model_validate({"server": {"host": "::"}})
FILTERED_PORTS, UNFILTERED_PORT = (8321, 8443, 8883, 10321), 2222
CONNECT_TIMEOUT_SECONDS = 0.05  # can be short, since the drop counter is also checked


class Network:
    def __init__(self, stack):
        self.hub, self.router, self.remote = (
            stack.enter_context(create_namespace(name)) for name in ("hub", "router", "far")
        )
        for name in (self.hub, self.router, self.remote):
            sysctl = "net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv6.conf.default.accept_dad=0"
            subprocess.run([*build_namespace_command(name), "sysctl", "-qw", *sysctl.split()], check=True)
        create_veth_pair(self.hub, self.router)
        run_ip(
            "-n",
            self.router,
            "link",
            "add",
            "wan",
            "type",
            "veth",
            "peer",
            "name",
            "wan",
            "netns",
            self.remote,
        )
        for name, number in ((self.router, 1), (self.remote, 2)):
            self.change_address(
                name, "add", f"198.51.100.{number}/24", f"2001:db8:f::{number}/64", link="wan"
            )
            run_ip("-n", name, "link", "set", "wan", "up")
        self.change_address(self.router, "add", "fe80::2/64", "2001:db8:a::2/64")
        self.change_address(self.hub, "add", "fe80::1/64", "2001:db8:a::1/64")
        for name, link, gateways in (
            (self.hub, "eth0", "10.77.0.2 fe80::2"),
            (self.remote, "wan", "198.51.100.1 2001:db8:f::1"),
        ):
            for gateway in gateways.split():
                run_ip("-n", name, "route", "add", "default", "via", gateway, "dev", link)
        for port in (*FILTERED_PORTS, UNFILTERED_PORT):
            stack.enter_context(self.open_listener(self.hub, port))

    @staticmethod
    def open_listener(host, port):
        return run_in_namespace(
            host, lambda: socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        )

    @staticmethod
    def change_address(name, verb, *addresses, link="eth0"):
        for address in addresses:
            run_ip("-n", name, "address", verb, address, "dev", link)

    def run_nft(self, script):
        return run_in_namespace(self.hub, lambda: firewall.run_nft("-f", "-", script=script))

    def load_rules(self, settings=SETTINGS):
        self.run_nft(firewall.render_ruleset(settings, run_in_namespace(self.hub, lan.list_interfaces)))

    def count_drops(self):
        output = run_in_namespace(
            self.hub, firewall.run_nft, "--json", "list", "chain", "inet", "hearth", "lan_only"
        )
        return json.loads(output)["nftables"][-1]["rule"]["expr"][0]["counter"]["packets"]

    def can_connect(self, host, address, port=8321):
        """Retry until the connection succeeds or Hearth's rule counts a drop."""
        drop_count = self.count_drops()
        for _ in range(200):
            with (
                suppress(TimeoutError),
                run_in_namespace(host, socket.create_connection, (address, port), CONNECT_TIMEOUT_SECONDS),
            ):
                return True
            if self.count_drops() > drop_count:
                return False
        raise AssertionError("the packet never arrived")


@pytest.fixture
def network():
    require_nft()
    with ExitStack() as stack:
        network = Network(stack)
        network.load_rules()
        yield network


def test_hub_ports_accept_only_lan_and_other_ports_are_unfiltered(network):
    for address in ("10.77.0.1", "2001:db8:a::1"):
        assert all(network.can_connect(network.router, address, port) for port in FILTERED_PORTS)
        assert not any(network.can_connect(network.remote, address, port) for port in FILTERED_PORTS)
        assert network.can_connect(network.remote, address, UNFILTERED_PORT) and network.can_connect(
            network.hub, address
        )
    assert network.can_connect(network.router, "fe80::1%eth0")


def test_new_ipv6_prefix_is_accepted_and_old_prefix_expires_on_reload(network):
    for host, number in ((network.hub, 1), (network.router, 2)):
        network.change_address(host, "delete", f"2001:db8:a::{number}/64")
        network.change_address(host, "add", f"2001:db8:b::{number}/64")
    assert network.can_connect(network.router, "2001:db8:b::1") and not network.can_connect(
        network.remote, "2001:db8:b::1"
    )
    network.load_rules()
    network.change_address(
        network.remote, "add", "2001:db8:a::9/64", link="wan"
    )  # the ISP reassigned the prefix
    network.change_address(network.remote, "delete", "2001:db8:f::2/64", link="wan")
    network.change_address(network.router, "add", "2001:db8:a::8/64", link="wan")
    run_ip("-n", network.remote, "route", "add", "2001:db8:b::/64", "via", "2001:db8:a::8")
    assert network.can_connect(network.remote, "2001:db8:b::1", UNFILTERED_PORT) and not network.can_connect(
        network.remote, "2001:db8:b::1"
    )


def test_lan_with_non_private_ipv4_range_is_accepted(network):
    network.change_address(network.hub, "add", "100.64.0.1/24")
    network.change_address(network.router, "add", "100.64.0.2/24")
    network.load_rules()
    assert network.can_connect(network.router, "100.64.0.1") and not network.can_connect(
        network.remote, "100.64.0.1"
    )


def test_mdns_is_accepted_only_from_lan(network):
    def create_udp_socket():
        return socket.socket(type=socket.SOCK_DGRAM)

    with (
        run_in_namespace(network.hub, create_udp_socket) as hub,
        run_in_namespace(network.remote, create_udp_socket) as remote,
        run_in_namespace(network.router, create_udp_socket) as local,
    ):
        hub.bind(("", 5353))
        hub.settimeout(30)
        group = socket.inet_aton("224.0.0.251")
        hub.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group + socket.inet_aton("10.77.0.1"))
        local.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("10.77.0.2"))
        remote.sendto(b"far", ("10.77.0.1", 5353))
        wait_until(network.count_drops)
        local.sendto(b"near", ("224.0.0.251", 5353))
        assert hub.recv(9) == b"near"


def test_replies_to_outbound_connections_are_accepted(network):
    network.load_rules(Settings.model_validate({"server": {"port": 40000}}))
    with network.open_listener(network.remote, 443):
        run_in_namespace(
            network.hub, socket.create_connection, ("198.51.100.2", 443), 30, ("", 40000)
        ).close()


def test_foreign_table_is_unchanged_and_reported_when_it_blocks_port(network, tmp_path):
    network.run_nft("""table inet theirs { chain input { type filter hook input priority 0; policy drop;
        tcp dport { 22, 8400-8900 } accept; udp dport 5353 accept; }; }""")
    foreign_table = run_in_namespace(network.hub, firewall.run_nft, "list", "table", "inet", "theirs")
    network.load_rules()
    [result] = run_in_namespace(
        network.hub, check_firewall_rules, DataPaths(tmp_path, tmp_path), SETTINGS, []
    )
    assert "inet theirs" in result.message and result.message.endswith("names 8321/tcp (server.port).")
    run_in_namespace(network.hub, firewall.remove_table)
    assert run_in_namespace(network.hub, firewall.run_nft, "list", "ruleset") == foreign_table
