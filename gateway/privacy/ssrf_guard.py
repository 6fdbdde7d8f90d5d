"""SSRF protection: a URL from an LLM or from untrusted content may only reach public addresses."""

import ipaddress
import socket

from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from gateway.core import lan

MAX_URL_CHARS = 2000
# These addresses embed an IPv4 address, to which a NAT64 gateway would forward.
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class NonPublicAddressError(Exception):
    """The URL is not an http(s) URL with a public address."""


def is_public_address(address: str) -> bool:
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        if ip.is_site_local:
            return False
        nat64_address = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or nat64_address or ip
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or lan.is_lan_address(str(ip)))


def validate_public_url(url: URL) -> None:
    """Apply the checks that need no DNS. aiohttp bypasses the resolver for IP literals."""
    host = url.raw_host
    if url.scheme not in ("http", "https") or not host or url.user or url.password:
        raise NonPublicAddressError
    if len(str(url)) > MAX_URL_CHARS:
        raise NonPublicAddressError
    if ":" in host or host.replace(".", "").isdigit():
        try:
            is_allowed = is_public_address(host)
        except ValueError:  # such as 2130706433 or 127.1, which the OS accepts as addresses
            is_allowed = False
        if not is_allowed:
            raise NonPublicAddressError


class PublicResolver(AbstractResolver):
    """Rejects non-public results. The client connects to the checked addresses, preventing DNS rebinding."""

    def __init__(self, resolver: AbstractResolver) -> None:
        self._resolver = resolver

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        results = await self._resolver.resolve(host, port, family)
        if not all(is_public_address(entry["host"]) for entry in results):
            raise NonPublicAddressError
        return results

    async def close(self) -> None:
        await self._resolver.close()
