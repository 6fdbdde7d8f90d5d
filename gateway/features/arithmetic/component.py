from gateway.features.arithmetic.tools import ArithmeticTools
from gateway.tools.registry import ToolRegistry
from gateway.tools.tool_factory import collect_tools


async def setup(registry: ToolRegistry, tools: ArithmeticTools) -> None:
    registry.register_tools("arithmetic", collect_tools(tools))
