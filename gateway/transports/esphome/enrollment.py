"""Enrollment of an ESPHome device: verifies the connection, and installs a key if it has none."""

from dataclasses import replace

from aioesphomeapi.core import APIConnectionError

from gateway.core.errors import AdminError
from gateway.fleet.device_registry import DeviceRegistry, Enrollment
from gateway.store.database import Store
from gateway.transports.esphome.api_client import ApiConnection, connect_device, connect_without_key
from gateway.transports.esphome.repository import EsphomeDevice, generate_key, list_devices, save_device


async def enroll_device(
    store: Store,
    registry: DeviceRegistry,
    requested: EsphomeDevice,
    addresses: list[str],
    enrollment: Enrollment,
) -> EsphomeDevice:
    """`requested` holds only the host, the port and an optional key. A known MAC keeps its device id."""
    key, port = requested.key, requested.port
    async with connect_device(addresses, port, key) if key else connect_without_key(addresses, port) as api:
        if not key and not enrollment.plain:
            if not api.info.api_encryption_supported:
                raise AdminError(
                    "The device does not support encryption, so anyone on the LAN could eavesdrop on it or "
                    "impersonate it. Configure `api: encryption:` on it, or adopt it with --plain."
                )
            key = generate_key()
        existing = next((stored for stored in await list_devices(store) if stored.mac == api.mac), None)
        if existing and ((existing.key and not key) or enrollment != Enrollment("", plain=enrollment.plain)):
            name = registry.devices[existing.id].name
            raise AdminError(f"Already adopted as {name}. Use `hearth device set`, or revoke it first.")
        if existing:
            device = await registry.update_device(existing.id, plain=not key)
        else:
            name = enrollment.name or api.name or requested.host
            device = await registry.enroll_device(replace(enrollment, name=name, plain=not key))
        enrolled = replace(requested, id=device.id, node=api.node, mac=api.mac, key=key)
        await save_device(store, enrolled)  # before installing the key, so that it cannot be lost
        if key and not requested.key and await _is_key_rejected(api, key):
            if existing:
                await save_device(store, existing)
            else:
                await registry.update_device(device.id, revoked=True)
            raise AdminError("The device rejected the new key. Configure one under `api: encryption:`.")
    return enrolled


async def _is_key_rejected(connection: ApiConnection, key: str) -> bool:
    try:
        return not await connection.client.noise_encryption_set_key(key.encode())
    except APIConnectionError:
        return False  # the key may have been installed, so it must stay stored and be returned
