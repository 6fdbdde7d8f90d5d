from gateway.features.memory_controls.tools import MemoryTools
from gateway.tools.registry import ToolRegistry


async def setup(tools: MemoryTools, registry: ToolRegistry) -> None:
    registry.register_tools("memory", tools.build_tools())
