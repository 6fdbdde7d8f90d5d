"""mDNS discovery of hubs. Results are unauthenticated, so callers must verify them."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from zeroconf import BadTypeInNameException, ServiceInfo, Zeroconf
from zeroconf.asyncio import AsyncServiceBrowser, AsyncZeroconf

SERVICE_TYPE = "_hearth._tcp.local."
BROWSE_SECONDS = 2  # covers the repeated query, which is sent after 1 s
POLL_INTERVAL_SECONDS = 0.25
MAX_ENDPOINTS = 32


@dataclass(frozen=True)
class HubEndpoint:
    id: str
    host: str
    port: int
    tls_port: int


async def discover_hubs(hub_id: str | None = None) -> list[HubEndpoint]:
    """Return the endpoints of all hubs, or those of `hub_id` as soon as it responds."""
    names: set[str] = set()
    endpoints: list[HubEndpoint] = []
    # A new instance per call has the current interface addresses and an empty cache.
    with suppress(OSError, RuntimeError):  # the network is not up yet
        async with AsyncZeroconf() as zeroconf:
            mdns = zeroconf.zeroconf
            async with AsyncServiceBrowser(mdns, SERVICE_TYPE, handlers=[lambda name, **_: names.add(name)]):
                for _ in range(round(BROWSE_SECONDS / POLL_INTERVAL_SECONDS)):
                    await asyncio.sleep(POLL_INTERVAL_SECONDS)
                    resolved = (endpoint for name in names for endpoint in _resolve_endpoints(mdns, name))
                    endpoints = [endpoint for endpoint in resolved if hub_id in (None, endpoint.id)]
                    if hub_id and endpoints:
                        break
    return endpoints[:MAX_ENDPOINTS]


def _resolve_endpoints(mdns: Zeroconf, name: str) -> list[HubEndpoint]:
    with suppress(ValueError, BadTypeInNameException):
        service = ServiceInfo(SERVICE_TYPE, name)
        if service.load_from_cache(mdns) and service.port:
            properties = service.decoded_properties
            hub_id, tls_port = properties.get("id") or "", int(properties.get("tls_port") or "")
            return [HubEndpoint(hub_id, host, service.port, tls_port) for host in service.parsed_addresses()]
    return []
