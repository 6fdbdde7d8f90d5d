from gateway.agent.private_turns import PrivateTurns
from gateway.features.lists.sharing import SharingTool
from gateway.features.lists.tools import ListTools
from gateway.tools.registry import ToolRegistry


async def setup(
    registry: ToolRegistry, tools: ListTools, sharing: SharingTool, private_turns: PrivateTurns
) -> None:
    registry.register_tools("lists", [*tools.build_tools(), sharing.build_tool()])
    private_turns.tables.add("list_items")
