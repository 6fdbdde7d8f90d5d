from gateway.features.help.tools import HelpTools
from gateway.tools.registry import ToolRegistry
from gateway.tools.tool_factory import collect_tools


def setup(registry: ToolRegistry, tools: HelpTools) -> None:
    registry.register_tools("help", collect_tools(tools))
