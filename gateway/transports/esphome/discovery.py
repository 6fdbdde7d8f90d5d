"""mDNS discovery of ESPHome devices. Records are unauthenticated; only the API key proves identity."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gateway.core import lan
from gateway.core.declarations import Json
from gateway.core.errors import AdminError
from gateway.core.lan_resolver import resolve_lan_addresses
from gateway.core.settings import Settings
from gateway.fleet import discovery
from gateway.transports.esphome.repository import EsphomeDevice, normalize_mac, sanitize_name

if TYPE_CHECKING:
    from zeroconf import Zeroconf

SERVICE_TYPE = "_esphomelib._tcp.local."
DEFAULT_API_PORT = 6053
BROWSE_SECONDS = 2  # covers two queries
QUERY_TIMEOUT_MS = 1500
MAX_DISCOVERED_DEVICES = 256


@dataclass(frozen=True, slots=True)
class DiscoveredDevice:
    node: str
    name: str
    address: str
    port: int
    mac: str
    hardware: str
    has_key: bool

    def to_json(self) -> dict[str, Json]:
        return {
            "node": self.node, "name": self.name, "address": self.address, "port": self.port,
            "mac": self.mac, "hardware": self.hardware, "has_key": self.has_key,
        }  # fmt: skip


class DeviceDiscovery:
    def __init__(self, settings: Settings) -> None:
        self._host, self._uses_mdns = settings.server.host, settings.discovery.enabled

    async def discover_devices(self) -> list[DiscoveredDevice]:
        async with self._open_zeroconf() as zeroconf:
            if not zeroconf:
                raise AdminError("mDNS is disabled or unavailable. Adopt the device by its address.")
            queries = [_query_node(zeroconf, node) for node in await _browse_nodes(zeroconf)]
            return [device for device in await asyncio.gather(*queries) if device]

    async def locate_host(self, host: str) -> tuple[list[str], int]:
        """Return the addresses and API port of `host`, which may be a discovered node name."""
        node = host.removesuffix(".").removesuffix(".local")
        if not any(char in node for char in ".:") and (device := await self._find_node(node)):
            return [device.address], device.port
        return await resolve_lan_addresses(host), DEFAULT_API_PORT

    async def resolve_addresses(self, enrolled: EsphomeDevice, *, use_mdns: bool) -> list[str]:
        """`use_mdns` looks up the node name, but only if the device has a key that authenticates it."""
        if use_mdns and enrolled.key and (device := await self._find_node(enrolled.node)):
            return [device.address]
        return (await self.locate_host(enrolled.host))[0]

    async def _find_node(self, node: str) -> DiscoveredDevice | None:
        async with self._open_zeroconf() as zeroconf:
            return await _query_node(zeroconf, node) if zeroconf else None

    @asynccontextmanager
    async def _open_zeroconf(self) -> AsyncIterator[Zeroconf | None]:
        """Yield a short-lived querier, or None if the hub does not use mDNS on any interface."""
        querier = None
        if self._uses_mdns and (interfaces := discovery.list_advertised_addresses(self._host)):
            from zeroconf.asyncio import AsyncZeroconf

            with suppress(OSError):  # already logged by the hub's mDNS advertisement
                querier = AsyncZeroconf(interfaces=interfaces)
        async with querier or nullcontext():
            yield querier.zeroconf if querier else None


async def _browse_nodes(zeroconf: Zeroconf) -> list[str]:
    from zeroconf import DNSQuestionType
    from zeroconf.asyncio import AsyncServiceBrowser

    nodes: set[str] = set()

    def add_node(name: str, **_: object) -> None:
        if len(nodes) < MAX_DISCOVERED_DEVICES:
            nodes.add(name.removesuffix(f".{SERVICE_TYPE}"))

    # Request multicast responses: a unicast one may be delivered to another process on port 5353.
    async with AsyncServiceBrowser(zeroconf, SERVICE_TYPE, [add_node], question_type=DNSQuestionType.QM):
        await asyncio.sleep(BROWSE_SECONDS)
    return sorted(nodes)


async def _query_node(zeroconf: Zeroconf, node: str) -> DiscoveredDevice | None:
    from zeroconf import DNSQuestionType, Error
    from zeroconf.asyncio import AsyncServiceInfo

    try:
        info = AsyncServiceInfo(SERVICE_TYPE, f"{node}.{SERVICE_TYPE}")
        await info.async_request(zeroconf, QUERY_TIMEOUT_MS, DNSQuestionType.QM)
    except Error:  # not a valid mDNS name
        return None
    addresses = list(filter(lan.is_lan_address, info.parsed_scoped_addresses()))
    if not addresses:
        return None
    properties = {key: sanitize_name(value or "") for key, value in info.decoded_properties.items()}
    return DiscoveredDevice(
        node=sanitize_name(node),
        name=properties.get("friendly_name", ""),
        address=min(addresses, key=lambda address: ":" in address),  # prefer IPv4
        port=info.port or DEFAULT_API_PORT,
        mac=normalize_mac(properties.get("mac", "")),
        hardware=properties.get("project_name") or properties.get("board", ""),
        has_key="api_encryption" in properties,
    )
