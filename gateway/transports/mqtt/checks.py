"""Health check of the MQTT broker."""

from contextlib import suppress

from gateway.core.check_result import CheckResult
from gateway.core.declarations import declare_check
from gateway.core.errors import AdminError
from gateway.core.executables import find_executable
from gateway.core.paths import DataPaths
from gateway.fleet.device_registry import DeviceRegistry
from gateway.transports.mqtt.client import BrokerClient, LoginRefusedError
from gateway.transports.mqtt.external_broker import ExternalBroker
from gateway.transports.mqtt.managed_broker import ManagedBroker
from gateway.transports.mqtt.settings import MqttSettings


@declare_check("broker", position=50)
async def check_broker(
    settings: MqttSettings, paths: DataPaths, registry: DeviceRegistry, managed: ManagedBroker | None, /
) -> list[CheckResult]:
    if not settings.enabled:
        return []
    if not settings.url:
        return [await _check_managed_broker(paths, managed)]
    label = f"The broker at {settings.url}"
    try:
        await ExternalBroker(settings, paths, registry).check_security()
    except AdminError as error:
        return [CheckResult("broker", "fail", f"{label} cannot be used.", str(error))]
    except OSError as error:
        message = f"{label} is unreachable: {error.strerror or 'timed out'}."
        return [CheckResult("broker", "fail", message, "Start it, or correct mqtt.url.")]
    return [CheckResult("broker", "ok", f"{label} accepts the hub.")]


async def _check_managed_broker(paths: DataPaths, broker: ManagedBroker | None) -> CheckResult:
    if not (executable := find_executable(paths, "mosquitto")):
        remediation = f"Run `{paths.sudo_prefix}hearth setup`."
        return CheckResult("broker", "fail", "Mosquitto is not installed.", remediation)
    if not broker:
        return CheckResult("broker", "ok", f"The hub will start {executable}.")
    try:
        with suppress(LoginRefusedError):
            async with broker.open_login() as login, BrokerClient(login).connect():
                pass
    except OSError:
        remediation = "Its output is in the hub's log. Fix or remove that executable, and restart the hub."
        return CheckResult("broker", "fail", f"{executable} is not responding.", remediation)
    return CheckResult("broker", "ok", "The managed Mosquitto is responding.")
