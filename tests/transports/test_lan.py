"""Classification of peer addresses as LAN or external."""

import ipaddress

import pytest

from gateway.core import lan
from gateway.core.errors import AdminError, HearthError
from gateway.core.lan_resolver import check_reachable
from gateway.transports.http.api import check_peer

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "192.168.1.9",
        "10.1.2.3",
        "172.31.0.1",
        "::1",
        "fe80::1%eth0",
        "fd00::1",
        "::ffff:10.0.0.1",
    ],
)
def test_private_address_is_on_lan(address):
    assert lan.is_lan_address(address, [])


@pytest.mark.parametrize(
    "address", ["8.8.8.8", "172.32.0.1", "100.64.0.1", "2606:4700::1", "::ffff:8.8.8.8", ""]
)
def test_public_address_is_rejected(address):
    with pytest.raises(HearthError) as raised:
        check_peer(address)
    assert raised.value.code == "not_on_lan"


def test_global_address_in_local_subnet_is_on_lan():
    interfaces = [ipaddress.ip_interface("2001:db8:1::5/64")]
    assert lan.is_lan_address("2001:db8:1::9", interfaces)
    assert not lan.is_lan_address("2001:db8:2::9", interfaces)


def test_lan_host_is_rejected_when_hub_binds_loopback():
    check_reachable(["127.0.0.2"], "127.0.0.1")
    check_reachable(["192.168.1.30"], "0.0.0.0")
    with pytest.raises(AdminError, match="is loopback"):
        check_reachable(["192.168.1.30"], "127.0.0.1")
