"""Health check of the connections to ESPHome devices."""

from gateway.core.check_result import CheckResult
from gateway.core.declarations import declare_check
from gateway.fleet.device_registry import DeviceRegistry
from gateway.store.database import Store
from gateway.transports.esphome.operations import list_esphome_devices
from gateway.transports.esphome.reconnect_supervisor import ReconnectSupervisor


@declare_check("ESPHome", position=62)
async def check_connections(
    store: Store, registry: DeviceRegistry, supervisor: ReconnectSupervisor | None, /
) -> list[CheckResult]:
    results = []
    for device in await list_esphome_devices(store, registry, supervisor) if supervisor else ():
        label = f"{device['name']} at {device['host']}"
        if device["connected"]:
            results.append(CheckResult("ESPHome", "ok", f"{label} is connected."))
        else:
            remediation = device["problem"] or "Check its power and Wi-Fi."
            results.append(CheckResult("ESPHome", "warn", f"{label} is not connected.", remediation))
    return results
