"""A single-use connection to an MCP server. `server_supervisor` creates a new one to reconnect."""

import asyncio
import json
import logging
import math
import os
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import anyio
import httpx2
import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.client import Transport
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from gateway.llm.types import ToolSpec
from gateway.privacy.egress import EgressGateway
from gateway.privacy.mcp_http_client import McpHttpError, create_mcp_http_client
from gateway.tools.mcp.config import McpServerConfig
from gateway.tools.tool import Arguments, ToolResult, create_error

START_TIMEOUT_SECONDS = 120  # npx and uvx may download the server first
LIST_TIMEOUT_SECONDS = 15
CHECK_INTERVAL_SECONDS, EXTERNAL_CHECK_INTERVAL_SECONDS = 30, 900  # external checks add egress log rows
MIN_CHECK_INTERVAL_SECONDS = 0.5  # limits how often a server can trigger a check
MAX_TOOLS = 200  # per server; each must be embedded
MAX_PAGES = 50
MAX_STDERR_BYTES = 400
DISCONNECTED = create_error("Its server has gone.", "It is being restarted. Try again later.", transient=True)

# These loggers emit server messages and URLs, which may contain tokens.
for _name in ("mcp", "client", "httpx2", "httpcore2"):
    logging.getLogger(_name).propagate = False
    logging.getLogger(_name).addHandler(logging.NullHandler())


@dataclass(eq=False, repr=False)  # `config` contains secrets
class McpConnection(asyncio.Protocol):
    """Implements `asyncio.Protocol` to capture the server's stderr, which may quote requests."""

    config: McpServerConfig
    root: Path
    egress: EgressGateway
    destination: str | None
    legacy: bool  # skips protocol version discovery

    def __post_init__(self) -> None:
        self.stderr = b""
        self._client: Client | None = None
        self._check_requested = asyncio.Event()
        self._active_call_count = 0

    def data_received(self, data: bytes) -> None:
        self.stderr = (self.stderr + data)[-MAX_STDERR_BYTES:]

    def eof_received(self) -> None:
        self._check_requested.set()  # the process has probably exited

    async def run(self, on_tools_listed: Callable[[Sequence[ToolSpec]], None]) -> str:
        """Run until the server fails. Returns the cause, which is safe to log."""
        # The SDK terminates its subprocess reliably only under anyio cancellation.
        scope = anyio.CancelScope(deadline=anyio.current_time() + START_TIMEOUT_SECONDS)
        task = asyncio.create_task(self._monitor_server(scope, on_tools_listed))
        try:
            await asyncio.shield(task)
        except Exception as error:
            return _describe_error(error)
        finally:
            self._client = None
            scope.cancel()
            await asyncio.gather(task, return_exceptions=True)
        return "it timed out"

    async def call_tool(self, name: str, arguments: Arguments) -> ToolResult:
        if not self._client:
            return DISCONNECTED
        self._active_call_count += 1
        response = None
        try:
            response = await self._client.call_tool(name, dict(arguments))
        except ConnectionClosedError, anyio.ClosedResourceError, anyio.BrokenResourceError:
            return DISCONNECTED
        except (MCPError, RuntimeError, ValueError) as error:
            diagnosis = f"Check the arguments. It says: {error}"
            return create_error("The server failed the call.", diagnosis, str(error))
        finally:
            self._active_call_count -= 1
            if not response:
                self._check_requested.set()
        text = "\n".join(map(_format_block, response.content)).strip()
        if not text and response.structured_content is not None:
            text = json.dumps(response.structured_content, ensure_ascii=False)
        if response.is_error:
            return create_error("It failed.", f"Check the arguments. The server says: {text}", text)
        return ToolResult("ok", text or "It ran, and returned nothing.", values=None if text else ())

    async def _monitor_server(
        self, scope: anyio.CancelScope, on_tools_listed: Callable[[Sequence[ToolSpec]], None]
    ) -> None:
        is_remote = self.destination and self.config.url
        interval = EXTERNAL_CHECK_INTERVAL_SECONDS if is_remote else CHECK_INTERVAL_SECONDS
        with scope:
            async with AsyncExitStack() as stack:
                self._client = client = await self._open_client(stack)
                while True:
                    on_tools_listed(await _list_tools(client))
                    scope.deadline = math.inf
                    await anyio.sleep(MIN_CHECK_INTERVAL_SECONDS)
                    with anyio.move_on_after(interval):
                        await self._check_requested.wait()
                    while self._active_call_count:  # noqa: ASYNC110 (many servers block during a call)
                        await anyio.sleep(MIN_CHECK_INTERVAL_SECONDS)
                    self._check_requested.clear()
                    scope.deadline = anyio.current_time() + LIST_TIMEOUT_SECONDS

    async def _open_client(self, stack: AsyncExitStack) -> Client:
        config, loop = self.config, asyncio.get_running_loop()
        if config.url:
            headers = config.headers
            http = await asyncio.to_thread(create_mcp_http_client, self.egress, headers, self.destination)
            transport = streamable_http_client(config.url, http_client=await stack.enter_async_context(http))
            return await stack.enter_async_context(self._create_client(transport))
        program = StdioServerParameters(
            command=os.path.expanduser(config.command or ""),  # noqa: PTH111, ASYNC240 (a Path would drop ./)
            args=list(config.args),
            env=config.env,
            cwd=self.root / Path(config.cwd or ".").expanduser(),  # noqa: ASYNC240
        )
        read_fd, write_fd = os.pipe()
        with os.fdopen(write_fd, "w") as stderr:
            pipe, _ = await loop.connect_read_pipe(lambda: self, os.fdopen(read_fd, "rb"))
            stack.callback(pipe.close)
            return await stack.enter_async_context(self._create_client(stdio_client(program, stderr)))

    def _create_client(self, transport: Transport) -> Client:
        """No callbacks are registered, so a server cannot request sampling, roots or elicitation."""

        async def handle_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                self._check_requested.set()

        mode = "legacy" if self.legacy else "auto"
        # Results are only passed to an LLM as text, so output schemas are not validated.
        return Client(
            transport, mode=mode, message_handler=handle_message, cache=None, validate_tool_results=False
        )


async def _list_tools(client: Client) -> list[ToolSpec]:
    """Annotations are ignored, because a server's claim that a tool is read-only is untrusted."""
    specs: list[ToolSpec] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            specs.append(ToolSpec(tool.name, tool.description or tool.title or "", tool.input_schema))
        if len(specs) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return specs
    raise McpHttpError(f"it lists more than {MAX_TOOLS} tools, or {MAX_PAGES} pages of them")


def _format_block(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[A result of the kind {block.type}, which cannot be shown.]"


def _describe_error(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, MCPError) and isinstance(error.__cause__, McpHttpError | httpx2.TransportError):
        error = error.__cause__
    if isinstance(error, McpHttpError):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return "its command or its working directory does not exist"
    if isinstance(error, OSError):
        return f"it cannot be reached or run: {error.strerror}"
    if isinstance(error, httpx2.TransportError):
        return "it cannot be reached"
    if isinstance(error, ConnectionClosedError):
        return "it exited, or closed the connection"
    code = f" {error.code}" if isinstance(error, MCPError) else ""
    return f"its response is not valid MCP ({type(error).__name__}{code})"
