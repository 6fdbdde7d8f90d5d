from gateway.features.undo.tools import UndoTools
from gateway.tools.registry import ToolRegistry
from gateway.tools.tool_factory import collect_tools


def setup(registry: ToolRegistry, tools: UndoTools) -> None:
    registry.register_tools("undo", collect_tools(tools))
