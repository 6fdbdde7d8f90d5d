"""Registers the tools that report times and dates."""

from gateway.core.clock import Clock
from gateway.core.settings import Settings
from gateway.features.clock.tools import ClockTools
from gateway.tools.registry import ToolRegistry
from gateway.tools.tool_factory import collect_tools


async def setup(registry: ToolRegistry, settings: Settings, clock: Clock) -> None:
    registry.register_tools("clock", collect_tools(ClockTools(settings, clock)))
