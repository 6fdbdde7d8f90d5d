"""Sets up the tool framework, and registers user-defined subprocess tools and MCP servers."""

import asyncio
import logging

from gateway.core.injection import Lifespan
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.fleet.device_registry import DeviceRegistry
from gateway.memory.deleter import MemoryDeleter
from gateway.tools.approvals import ApprovalQueue
from gateway.tools.device_tools import DeviceToolRegistry, get_tool_prefix
from gateway.tools.executor import ToolExecutor
from gateway.tools.mcp.server_supervisor import McpServerGroup
from gateway.tools.permissions import check_names
from gateway.tools.registry import ToolRegistry
from gateway.tools.skills.loader import SkillSet
from gateway.tools.subprocess_tools.definition import load_subprocess_tools
from gateway.tools.undo import UndoHistory

EXPIRY_INTERVAL_SECONDS = 60

log = logging.getLogger(__name__)


async def setup(
    registry: ToolRegistry,
    executor: ToolExecutor,
    undo_history: UndoHistory,
    approvals: ApprovalQueue,
    skills: SkillSet,
    mcp_servers: McpServerGroup,
    device_tools: DeviceToolRegistry,
    devices: DeviceRegistry,
    deleter: MemoryDeleter,
    paths: DataPaths,
    settings: Settings,
    lifespan: Lifespan,
) -> None:
    deleter.cache_invalidators.append(lambda _: executor.clear_cache())
    deleter.cache_invalidators.append(undo_history.invalidate_records)
    lifespan.enter_context(devices.watch_devices(device_tools.update_owner))
    lifespan.start_periodic_task("approval expiry", approvals.delete_expired, EXPIRY_INTERVAL_SECONDS)

    tools, errors = await asyncio.to_thread(load_subprocess_tools, paths)
    for error in errors:
        log.warning("%s", error)
    registry.register_tools("subprocess tools", tools)
    await mcp_servers.start(lifespan)

    names = [name for skill in skills for name in (skill.name, *skill.tools) if "*" not in name]
    names += [name for tool in registry.tools.values() for name in (tool.name, tool.skill)]
    prefixes = [*mcp_servers.names, *map(get_tool_prefix, devices.devices.values())]
    for warning in check_names(settings, names, prefixes):
        log.warning("%s", warning)
