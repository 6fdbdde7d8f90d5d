"""Resolution and validation of administrator-supplied LAN hosts."""

import asyncio
import ipaddress
import socket
from collections.abc import Sequence

from gateway.core import lan
from gateway.core.errors import AdminError


def normalize_address(address: str) -> str:
    """Return the canonical form, without a zone id and with IPv4-mapped IPv6 converted to IPv4."""
    ip = ipaddress.ip_address(address.partition("%")[0])
    return str(getattr(ip, "ipv4_mapped", None) or ip)


async def resolve_lan_addresses(host: str) -> list[str]:
    """IPv4 addresses sort first, since the hub binds IPv4 by default. All must be on the LAN."""
    if not host or not all(char.isalnum() or char in ".:-_%" for char in host) or host.count(":") == 1:
        raise AdminError(f"Invalid host {host!r}: expected a hostname or IP address, without a port.")
    if host.replace(".", "").isdigit():  # getaddrinfo would accept 192.168.1 or octal 010.0.0.1
        try:
            ipaddress.ip_address(host)
        except ValueError:
            raise AdminError(f"Invalid IPv4 address {host}: expected four octets.") from None
    try:
        records = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError, UnicodeError:
        raise AdminError(f"Cannot resolve {host}. Pass its IP address.") from None
    addresses = sorted({str(record[4][0]) for record in records}, key=lambda ip: (":" in ip, ip))
    if external := [address for address in addresses if not lan.is_lan_address(address)]:
        raise AdminError(f"{external[0]} is not on the local network.")
    return addresses


def check_reachable(addresses: Sequence[str], bind_host: str) -> None:
    """Raises AdminError if no peer at `addresses` can connect to a hub bound to `bind_host`."""
    if lan.is_loopback(bind_host) and not any(map(lan.is_loopback, addresses)):
        raise AdminError(f"server.host is loopback, which {addresses[0]} cannot reach. Set it to 0.0.0.0.")


def get_local_address_for(peer: str, bind_host: str) -> str:
    """Return the hub's address as reachable from `peer`, for use in URLs."""
    if bind_host in ("0.0.0.0", "::") and ":" not in peer:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((peer, 9))  # sends no packet; only makes the kernel select a route
            return str(probe.getsockname()[0])
    return lan.get_local_address(bind_host)
