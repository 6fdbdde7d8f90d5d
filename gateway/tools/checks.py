"""Health checks for user-defined skills, subprocess tools and MCP servers."""

import asyncio
import os
import shutil

from gateway.core.check_result import CheckResult
from gateway.core.declarations import declare_check
from gateway.core.paths import DataPaths
from gateway.tools.mcp.config import McpServerConfig, load_server_configs
from gateway.tools.mcp.server_supervisor import McpServerGroup, list_server_statuses
from gateway.tools.skills.loader import load_skills
from gateway.tools.subprocess_tools.definition import load_subprocess_tools

STDERR_PREFIX = " Its stderr ends with:"  # precedes text that may quote any person's request


@declare_check("skills", position=150)
async def check_extension_files(paths: DataPaths, /) -> list[CheckResult]:
    skills, skill_errors = await asyncio.to_thread(load_skills, paths)
    tools, tool_errors = await asyncio.to_thread(load_subprocess_tools, paths)
    remediation = "Fix the file, and restart the hub."
    return [
        *(CheckResult("skills", "fail", error, remediation) for error in skill_errors),
        *(CheckResult("skills", "fail", error, remediation + _get_hint(paths)) for error in tool_errors),
    ] or [CheckResult("skills", "ok", f"Skills: {len(skills)}. Tool cards: {len(tools)}.")]


@declare_check("MCP", position=160)
async def check_mcp_servers(paths: DataPaths, servers: McpServerGroup | None, /) -> list[CheckResult]:
    configs, _ = await asyncio.to_thread(load_server_configs, paths)
    results, remediation = [], "Check its entry in mcp.json." + _get_hint(paths)
    for status in await list_server_statuses(paths, servers):
        name, state, error = status.name, status.state, status.error or ""
        if state == "broken":
            results.append(CheckResult("MCP", "fail", error, "Fix mcp.json, and restart the hub."))
        elif state == "down":
            stderr = f"{STDERR_PREFIX} {status.stderr}" if status.stderr else ""
            results.append(CheckResult("MCP", "fail", f"{name} is down: {error}.{stderr}", remediation))
        elif state == "stopped" and name in configs and not _can_start(paths, configs[name]):
            message = f"{name} cannot start: {configs[name].command} is not installed, or is not executable."
            results.append(CheckResult("MCP", "fail", message, remediation))
        elif error and servers:
            results.append(CheckResult("MCP", "warn", f"{name} is {state}.", error))
        else:
            results.append(CheckResult("MCP", "ok", f"{name} is {state}."))
    return results


def _get_hint(paths: DataPaths) -> str:
    """The sandbox of an installed hub hides home directories."""
    hint = " If it uses files in a home directory, run `sudo hearth install`, with --readable PATH if needed."
    return hint if paths.sudo_prefix else ""


def _can_start(paths: DataPaths, config: McpServerConfig) -> bool:
    if not config.command:
        return True
    command = os.path.expanduser(config.command)  # noqa: PTH111 (a Path would drop ./)
    executable = paths.resolve_path(config.cwd or ".") / command if "/" in command else command
    return bool(shutil.which(executable, path=config.env.get("PATH")))
