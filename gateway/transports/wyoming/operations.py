"""Admin operations for the Wyoming allowlist."""

from typing import Annotated

from annotated_types import MaxLen

from gateway.core import lan_resolver
from gateway.core.declarations import Argument, CommandGroup, Json, PortNumber, declare_operation
from gateway.core.errors import AdminError
from gateway.core.settings import Settings
from gateway.fleet import arguments
from gateway.fleet.device_registry import DeviceRegistry, Enrollment
from gateway.store.database import Store
from gateway.transports.mqtt.settings import MqttSettings
from gateway.transports.wyoming.repository import AllowedHost, add_host, list_hosts
from gateway.transports.wyoming.server import WyomingServer
from gateway.transports.wyoming.settings import WyomingSettings

WYOMING_GROUP = CommandGroup("wyoming", "let Home Assistant use this hub's speech and conversation")


@declare_operation(
    "wyoming allow", "let one host connect", console=True, get_notice=arguments.get_language_notice
)
async def allow_wyoming_host(
    store: Store,
    registry: DeviceRegistry,
    settings: Settings,
    mqtt: MqttSettings,
    server: WyomingServer | None,
    /,
    host: Annotated[str, MaxLen(253), Argument("Home Assistant's address, or a name to look up now")],
    *,
    port: Annotated[PortNumber | None, Argument("a port of its own (default: wyoming.port)")] = None,
    name: Annotated[str | None, arguments.DEVICE_NAME] = None,
    room: arguments.Room = None,
    person: arguments.DevicePerson = None,
    language: arguments.DeviceLanguage = None,
    local_only: arguments.LocalOnly = None,
) -> Json:
    """A hostname is resolved once, here. Later DNS changes do not alter the allowlist."""
    resolved = await lan_resolver.resolve_lan_addresses(host.strip())
    addresses = list(dict.fromkeys(map(lan_resolver.normalize_address, resolved)))
    lan_resolver.check_reachable(addresses, settings.server.host)
    default_port = settings.get_section(WyomingSettings).port
    listen_port = port or default_port
    if listen_port in (settings.server.port, settings.server.tls_port, mqtt.port):
        raise AdminError(f"Port {listen_port} is server.port, server.tls_port or mqtt.port. Choose another.")
    for existing in await list_hosts(store, default_port):
        if existing.address in addresses and existing.port == listen_port:
            raise AdminError(
                f"{existing.address} is already allowed on port {listen_port}, as device {existing.device}. "
                "Change it with `hearth device set`, or pass another --port."
            )
    if server:
        await server.check_port(listen_port)
    enrollment = Enrollment(name or "Home Assistant", person, room, language, bool(local_only))
    device = await registry.enroll_device(enrollment)
    await add_host(store, device.id, addresses, port)
    if server:
        await server.sync_ports()
    hub = lan_resolver.get_local_address_for(addresses[0], settings.server.host)
    hint = f"In Home Assistant, add the Wyoming Protocol integration with host {hub} and port {listen_port}."
    allowed = AllowedHost(device.id, ", ".join(addresses), listen_port)
    return _serialize_host(registry, allowed) | {"next": hint}


@declare_operation("wyoming list", "list the hosts that may connect", console=True)
async def list_wyoming_hosts(
    store: Store, registry: DeviceRegistry, settings: WyomingSettings, server: WyomingServer | None, /
) -> Json:
    """Return one row per address."""
    errors = server.bind_errors if server else {}
    hosts = await list_hosts(store, settings.port)
    return [_serialize_host(registry, host) | {"problem": errors.get(host.port)} for host in hosts]


@declare_operation("wyoming remove", "end a host's access at once")
async def remove_wyoming_host(
    store: Store,
    registry: DeviceRegistry,
    settings: WyomingSettings,
    server: WyomingServer | None,
    /,
    host: Annotated[str, Argument("its address, name or device id")],
) -> Json:
    query = host.strip().casefold()
    device_ids = {
        allowed.device
        for allowed in await list_hosts(store, settings.port)
        if query in (allowed.address, allowed.device, registry.devices[allowed.device].name.casefold())
    }
    if len(device_ids) != 1:
        count = len(device_ids) or "No"
        raise AdminError(f"{count} allowed hosts match {host}. Pass an id from `hearth wyoming list`.")
    device = await registry.update_device(device_ids.pop(), revoked=True)
    if server:
        await server.sync_ports()
    return {"id": device.id, "name": device.name, "revoked": True}


def _serialize_host(registry: DeviceRegistry, host: AllowedHost) -> dict[str, Json]:
    caller = registry.get_caller(registry.devices[host.device])
    return {
        "id": host.device,
        "name": caller.device.name,
        "address": host.address,
        "port": host.port,
        "person": caller.person and caller.person.name,
        "role": caller.role,
    }
