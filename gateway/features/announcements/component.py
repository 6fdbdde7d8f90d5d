from gateway.features.announcements.tools import AnnouncementTools
from gateway.tools.registry import ToolRegistry
from gateway.tools.tool_factory import collect_tools


async def setup(registry: ToolRegistry, tools: AnnouncementTools) -> None:
    registry.register_tools("announcements", collect_tools(tools))
