"""Admin operations for ESPHome voice devices. They are removed by revoking the device."""

import asyncio
import getpass
import sys
from typing import Annotated

from annotated_types import MaxLen

from gateway.core.declarations import Argument, CommandGroup, Json, PortNumber, declare_operation
from gateway.core.lan_resolver import check_reachable
from gateway.core.settings import ServerSettings
from gateway.fleet import arguments
from gateway.fleet.device_registry import DeviceRegistry, Enrollment
from gateway.store.database import Store
from gateway.transports.esphome.discovery import DeviceDiscovery
from gateway.transports.esphome.reconnect_supervisor import ConnectionStatus, ReconnectSupervisor
from gateway.transports.esphome.repository import EsphomeDevice, list_devices, parse_key

ESPHOME_GROUP = CommandGroup("esphome", "find and adopt ESPHome voice devices, such as Voice PE")
HUB_STOPPED = ConnectionStatus(problem="The hub is not running.")


def _read_key(argument: str) -> str:
    """Prompt for the key on "-", which keeps it out of the shell history and the process list."""
    if argument != "-":
        return argument
    return getpass.getpass("Key: ") if sys.stdin.isatty() else sys.stdin.readline()


@declare_operation(
    "esphome discover", "list the ESPHome devices on the network", console=True, requires_daemon=True
)
async def discover_esphome_devices(discovery: DeviceDiscovery, store: Store, /) -> Json:
    """Browse mDNS for 2 s. The records do not show whether a device has a voice assistant."""
    discovered = await discovery.discover_devices()
    enrolled_macs = {device.mac for device in await list_devices(store)}
    return [device.to_json() | {"adopted": device.mac in enrolled_macs} for device in discovered]


@declare_operation(
    "esphome adopt",
    "make this hub a device's voice assistant",
    console=True,
    requires_daemon=True,
    get_notice=arguments.get_language_notice,
)
async def adopt_esphome_device(
    supervisor: ReconnectSupervisor,
    discovery: DeviceDiscovery,
    registry: DeviceRegistry,
    server: ServerSettings,
    /,
    host: Annotated[str, MaxLen(253), Argument("its name or address")],
    *,
    port: Annotated[PortNumber | None, Argument("of its API (6053)")] = None,
    key: Annotated[str | None, Argument("its API encryption key; - asks for it", convert=_read_key)] = None,
    plain: Annotated[bool, Argument("use a device that has no key unencrypted")] = False,
    name: Annotated[str | None, arguments.DEVICE_NAME] = None,
    room: arguments.Room = None,
    person: arguments.DevicePerson = None,
    language: arguments.DeviceLanguage = None,
    local_only: arguments.LocalOnly = None,
) -> Json:
    """Without `key` or `plain`, a key is generated and installed. Only this call returns it."""
    host, key = host.strip(), None if key is None else parse_key(key)
    addresses, default_port = await discovery.locate_host(host)
    check_reachable(addresses, server.host)  # the device fetches reply audio over HTTP
    requested = EsphomeDevice("", host, port or default_port, "", "", key)
    enrollment = Enrollment(name or "", person, room, language, bool(local_only), plain)
    # Shielded, because it must complete even if the client disconnects.
    enrolled = await asyncio.shield(supervisor.add_device(requested, addresses, enrollment))
    result = _serialize_device(registry, enrolled, ConnectionStatus(addresses[0]))
    if enrolled.key != key:
        result |= {"key": enrolled.key, "next": "Keep this key. Any other client of the device needs it."}
    return result


@declare_operation("esphome list", "list the adopted devices, and whether they answer", console=True)
async def list_esphome_devices(
    store: Store, registry: DeviceRegistry, supervisor: ReconnectSupervisor | None, /
) -> Json:
    statuses = supervisor.statuses if supervisor else {}
    devices = await list_devices(store)
    return [_serialize_device(registry, item, statuses.get(item.id, HUB_STOPPED)) for item in devices]


def _serialize_device(registry: DeviceRegistry, enrolled: EsphomeDevice, status: ConnectionStatus) -> Json:
    caller = registry.get_caller(registry.devices[enrolled.id])
    return {
        "id": enrolled.id,
        "name": caller.device.name,
        "person": caller.person and caller.person.name,
        "host": enrolled.host,
        "port": enrolled.port,
        "encrypted": bool(enrolled.key),
        "connected": bool(status.address),
        "problem": status.problem,
    }
