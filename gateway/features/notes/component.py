from gateway.features.notes.tools import NoteTools
from gateway.tools.registry import ToolRegistry


async def setup(tools: NoteTools, registry: ToolRegistry) -> None:
    registry.register_tools("notes", tools.build_tools())
