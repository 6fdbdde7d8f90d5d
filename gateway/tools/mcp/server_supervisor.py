"""Supervises MCP servers: reconnects after a failure, and keeps their tools registered."""

import asyncio
import importlib
import json
import logging
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from gateway.core.declarations import Json
from gateway.core.injection import Lifespan
from gateway.core.paths import DataPaths
from gateway.core.process_supervisor import RestartBackoff
from gateway.llm.types import ToolSpec
from gateway.privacy.egress import EgressGateway
from gateway.tools.extension_config import MAX_DESCRIPTION_CHARS
from gateway.tools.mcp.config import McpServerConfig, McpToolOptions, load_server_configs
from gateway.tools.registry import ToolRegistry
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult

if TYPE_CHECKING:
    from gateway.tools.mcp.connection import McpConnection

START_WAIT_SECONDS = 3  # maximum startup delay; a slower server registers its tools later
MAX_SCHEMA_CHARS = 16_000  # one prompt includes up to eight schemas
MAX_NAME_CHARS = 64
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 1, 300

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class McpServerStatus:
    name: str
    state: Literal["starting", "running", "down", "disabled", "stopped", "broken"]
    is_external: bool = True
    tools: tuple[str, ...] = ()
    error: str | None = None
    stderr: str | None = None  # shown to the administrator, never logged

    def to_json(self) -> dict[str, Json]:
        fields = {"name": self.name, "state": self.state, "outside": self.is_external, "tools": self.tools}
        return fields | {"problem": self.error, "stderr": self.stderr}


class McpServerSupervisor:
    def __init__(self, name: str, config: McpServerConfig, registry: ToolRegistry) -> None:
        self.status = McpServerStatus(name, "starting", not config.local)
        self.attempted = asyncio.Event()
        self._name, self._config, self._registry = name, config, registry
        location = f" at {urlsplit(config.url).hostname}" if config.url else ""  # the URL may hold a token
        self._destination = None if config.local else f"the MCP server {name}{location}"
        self._specs: Sequence[ToolSpec] | None = None

    async def run(self, directory: Path, egress: EgressGateway) -> None:
        module = await asyncio.to_thread(importlib.import_module, "gateway.tools.mcp.connection")
        backoff, legacy = RestartBackoff(MIN_RETRY_SECONDS, MAX_RETRY_SECONDS), False
        while True:
            connection = module.McpConnection(self._config, directory, egress, self._destination, legacy)
            cause = await connection.run(partial(self._register_tools, connection))
            if self._specs is None:
                legacy = not legacy  # some old servers crash on version discovery
            else:
                self._specs = None
                self._registry.register_tools(f"MCP server {self._name}", [])
            if self.status.state != "down":
                log.warning("The MCP server %s is down: %s. Retrying with backoff.", self._name, cause)
            stderr = connection.stderr.decode(errors="replace").strip() or None
            self.status = replace(self.status, state="down", tools=(), error=cause, stderr=stderr)
            self.attempted.set()
            await backoff.wait()

    def _register_tools(self, connection: McpConnection, specs: Sequence[ToolSpec]) -> None:
        if specs == self._specs:
            return
        self._specs, options = specs, self._config.tools
        enabled = [spec for spec in specs if not options.get(spec.name, McpToolOptions()).disabled]
        within_limit = [spec for spec in enabled if len(json.dumps(spec.parameters)) <= MAX_SCHEMA_CHARS]
        tools = [self._create_tool(connection, spec) for spec in within_limit]
        self._registry.register_tools(f"MCP server {self._name}", tools)
        names = tuple(tool.name for tool in tools if self._registry.tools.get(tool.name) is tool)
        unknown = options.keys() - {spec.name for spec in specs}
        errors = [f"It has no tool {name}." for name in sorted(unknown)]
        if skipped_count := len(enabled) - len(names):
            errors.append(f"{skipped_count} tools skipped: oversized or invalid schema, or duplicate name.")
        if self.status.state != "running":
            message = f"The MCP server {self._name} is running, with {len(names)} tools."
            log.info("%s", " ".join([message, *errors]))
        error = " ".join(errors) or None
        self.status = replace(self.status, state="running", tools=names, error=error, stderr=None)
        self.attempted.set()

    def _create_tool(self, connection: McpConnection, spec: ToolSpec) -> Tool:
        async def call_tool(arguments: Arguments, context: ToolContext) -> ToolResult:
            return await connection.call_tool(spec.name, arguments)

        name, config = build_tool_name(self._name, spec.name), self._config
        description = spec.description.strip()[:MAX_DESCRIPTION_CHARS] or name
        tool = Tool(ToolSpec(name, description, spec.parameters), self._name, call_tool, untrusted=True)
        tool = replace(tool, risk=config.risk, timeout=config.timeout, destination=self._destination)
        return config.tools.get(spec.name, McpToolOptions()).apply_to(tool)


def build_tool_name(server: str, tool: str) -> str:
    """Prefixed with the server's name, so that a server cannot impersonate another tool source."""
    full_name = f"{server}_{tool}"
    name = re.sub(r"[^A-Za-z0-9_-]", "_", full_name)
    if len(name) <= MAX_NAME_CHARS and full_name.isascii():
        return name
    return f"{name[: MAX_NAME_CHARS - 9]}_{zlib.crc32(ascii(full_name).encode()):08x}"


class McpServerGroup:
    """The supervisors of all enabled servers."""

    def __init__(self, paths: DataPaths, registry: ToolRegistry, egress: EgressGateway) -> None:
        self._paths, self._registry, self._egress = paths, registry, egress
        self.names: list[str] = []  # includes disabled servers
        self.servers: list[McpServerSupervisor] = []

    async def start(self, lifespan: Lifespan) -> None:
        configs, errors = await asyncio.to_thread(load_server_configs, self._paths)
        for error in errors:
            log.warning("%s", error)
        self.names = list(configs)
        enabled = [name for name, config in configs.items() if not config.disabled]
        self.servers = [McpServerSupervisor(name, configs[name], self._registry) for name in enabled]
        lifespan.start_task(self._run_servers())
        with suppress(TimeoutError):
            async with asyncio.timeout(START_WAIT_SECONDS):
                for server in self.servers:
                    await server.attempted.wait()

    async def _run_servers(self) -> None:
        async with asyncio.TaskGroup() as group:  # cancels them together
            for server in self.servers:
                group.create_task(server.run(self._paths.root, self._egress))


async def list_server_statuses(paths: DataPaths, group: McpServerGroup | None) -> list[McpServerStatus]:
    """The servers that are running or in the current mcp.json. `group` is None without the daemon."""
    configs, errors = await asyncio.to_thread(load_server_configs, paths)
    reason = "Restart the hub to start it." if group else "The hub is not running."
    statuses = {
        name: McpServerStatus(name, "disabled", not config.local)
        if config.disabled
        else McpServerStatus(name, "stopped", not config.local, error=reason)
        for name, config in configs.items()
    }
    statuses |= {server.status.name: server.status for server in group.servers} if group else {}
    return [*statuses.values(), *(McpServerStatus("mcp.json", "broken", error=error) for error in errors)]
