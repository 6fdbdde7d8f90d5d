import asyncio
from dataclasses import replace

from gateway.core.clock import Clock
from gateway.core.settings import Settings
from gateway.features.emergency.numbers import load_numbers
from gateway.features.emergency.settings import EmergencySettings
from gateway.features.emergency.tools import EmergencyTools
from gateway.fleet.device_registry import DeviceRegistry
from gateway.fleet.outbox import Outbox
from gateway.tools.registry import ToolRegistry


async def setup(
    registry: ToolRegistry,
    settings: Settings,
    section: EmergencySettings,
    devices: DeviceRegistry,
    outbox: Outbox,
    clock: Clock,
) -> None:
    numbers = await asyncio.to_thread(load_numbers, str(settings.zone))
    if section.number:
        numbers = replace(numbers, general=section.number, fire="", police="")
    registry.register_tools("emergency", EmergencyTools(numbers, devices, outbox, clock).build_tools())
