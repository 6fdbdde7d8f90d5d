"""Advertises the hub by mDNS, and re-registers it when its addresses change."""

import asyncio
import ipaddress
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, cast

from gateway.core import lan
from gateway.fleet.certificates import HUB_HOSTNAME, get_fallback_hostname

SERVICE_TYPE = "_hearth._tcp.local."
POLL_INTERVAL_SECONDS = 2  # for address changes
PROBE_TIMEOUT_MS = 500  # for detecting a hostname conflict

log = logging.getLogger(__name__)


def list_advertised_addresses(bind_address: str) -> list[str]:
    """Return the non-loopback listening addresses. For a wildcard, only IPv4, which all devices support."""
    bound_ip = ipaddress.ip_address(bind_address)
    return sorted(
        str(interface.ip)
        for interface in lan.list_interfaces()
        if not interface.ip.is_loopback
        and (interface.version == 4 if bound_ip.is_unspecified else interface.ip == bound_ip)
    )


async def advertise_hub(bind_address: str, hub_id: str, ports: Mapping[str, int]) -> None:
    """Advertise until cancelled."""
    failed_addresses: list[str] = []
    while True:
        if addresses := list_advertised_addresses(bind_address):
            try:
                async with _register_service(addresses, hub_id, ports) as name:
                    log.info("mDNS announces %s at %s", name, ", ".join(addresses))
                    while list_advertised_addresses(bind_address) == addresses:  # noqa: ASYNC110 - the kernel has no event to wait on here
                        await asyncio.sleep(POLL_INTERVAL_SECONDS)
                continue
            except OSError as error:
                if failed_addresses != addresses:
                    log.warning("mDNS cannot start (%s). Devices need the hub's address.", error.strerror)
                failed_addresses = addresses
        await asyncio.sleep(POLL_INTERVAL_SECONDS)


@asynccontextmanager
async def _register_service(
    addresses: list[str], hub_id: str, ports: Mapping[str, int]
) -> AsyncIterator[str]:
    from zeroconf import AddressResolver, ServiceInfo  # type: ignore[attr-defined]
    from zeroconf.asyncio import AsyncZeroconf

    logging.getLogger("zeroconf").setLevel(logging.ERROR)  # it logs a traceback when a link goes down
    async with AsyncZeroconf(interfaces=addresses) as responder:
        await responder.zeroconf.async_wait_for_start()
        for reader in responder.zeroconf.engine.readers:
            reader.transport.set_protocol(_LanOnlyProtocol(reader.transport.get_protocol()))
        resolver = AddressResolver(f"{HUB_HOSTNAME}.")
        await resolver.async_request(responder.zeroconf, PROBE_TIMEOUT_MS)
        local_addresses = {str(interface.ip) for interface in lan.list_interfaces()}
        conflicts = set(resolver.parsed_addresses()) - local_addresses
        name = get_fallback_hostname(hub_id) if conflicts else HUB_HOSTNAME
        service = ServiceInfo(
            SERVICE_TYPE,
            f"Hearth {hub_id}.{SERVICE_TYPE}",
            port=ports["port"],
            properties={"id": hub_id, "tls_port": str(ports["tls_port"])},
            server=f"{name}.",
            parsed_addresses=addresses,
        )
        # The instance name contains the unique hub id, so conflict probing is unnecessary.
        await (await responder.async_register_service(service, cooperating_responders=True))
        yield name


class _LanOnlyProtocol(asyncio.DatagramProtocol):
    """Drops datagrams from outside the LAN. zeroconf binds all addresses and answers unicast queries."""

    def __init__(self, inner: asyncio.BaseProtocol) -> None:
        self._inner, self._interfaces = cast(asyncio.DatagramProtocol, inner), lan.list_interfaces()

    def datagram_received(self, data: bytes, addr: tuple[str | Any, int]) -> None:
        if lan.is_lan_address(addr[0], self._interfaces):
            self._inner.datagram_received(data, addr)
