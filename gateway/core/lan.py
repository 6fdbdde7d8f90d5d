"""Classifies addresses as LAN or external, and finds this host's own."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import Sequence
from urllib.parse import urlsplit

import ifaddr

Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface

# Listed explicitly, because `is_private` also covers documentation and benchmarking ranges.
PRIVATE_NETWORKS = [
    ipaddress.ip_network(network)
    for network in (
        "127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16",
        "::1/128", "fc00::/7", "fe80::/10",
    )
]  # fmt: skip


def list_interfaces() -> list[Interface]:
    return [
        ipaddress.ip_interface(f"{ip.ip if isinstance(ip.ip, str) else ip.ip[0]}/{ip.network_prefix}")
        for adapter in ifaddr.get_adapters()
        for ip in adapter.ips
    ]


def is_lan_address(address: str, links: Sequence[Interface] | None = None) -> bool:
    """Whether `address` is private or on-link. Home IPv6 networks use global addresses."""
    try:
        ip = ipaddress.ip_address(address.partition("%")[0])
    except ValueError:
        return False
    ip = getattr(ip, "ipv4_mapped", None) or ip
    if any(ip in network for network in PRIVATE_NETWORKS):
        return True
    return any(ip in link.network for link in (list_interfaces() if links is None else links))


async def is_lan_url(url: str) -> bool:
    """Whether every address of a URL's host is on the LAN. Raises OSError if it has none."""
    entries = await asyncio.get_running_loop().getaddrinfo(urlsplit(url).hostname, None)
    return all(is_lan_address(str(entry[4][0])) for entry in entries)


def is_loopback(host: str | None) -> bool:
    try:
        ip = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


def get_local_address(bind_address: str) -> str:
    """The host to print in a URL, for a server that is bound to `bind_address`."""
    if bind_address not in ("0.0.0.0", "::"):
        return f"[{bind_address}]" if ":" in bind_address else bind_address
    # Adapters come in the kernel's order, which puts physical interfaces before container bridges.
    usable = (link.ip for link in list_interfaces() if link.version == 4)
    return str(next((ip for ip in usable if not (ip.is_loopback or ip.is_link_local)), "127.0.0.1"))


def get_local_hostnames() -> list[str]:
    name = socket.gethostname().partition(".")[0].lower()
    return ["localhost", *([f"{name}.local"] if re.fullmatch(r"[a-z0-9-]+", name) else [])]
