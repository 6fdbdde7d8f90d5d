"""Client for the device's MCP server, which provides its device tools. No I/O."""

import itertools
import re
from collections.abc import Iterator
from typing import ClassVar

from cachetools import FIFOCache
from pydantic import BaseModel, Field, StrictInt

from gateway.core.declarations import Json
from gateway.core.json_parsing import validate_model
from gateway.core.settings.tools import Risk
from gateway.pipeline.client_messages import ToolResultMessage
from gateway.tools import device_tools
from gateway.tools.device_tools import DeviceToolSpec, InvokeTool
from gateway.transports.xiaozhi.messages import OutboundMessage

MAX_PAGES = 16  # of `tools/list`; the firmware sends up to 8,000 bytes per page
MAX_PENDING_CALLS = 64  # older calls have already timed out
CAMERA_TOOL = "self.camera.take_photo"  # excluded: it needs a vision model, which the hub lacks

McpStep = OutboundMessage | ToolResultMessage | tuple[DeviceToolSpec, ...]


class LowRiskToolSpec(DeviceToolSpec, frozen=True):
    """A built-in tool that needs no confirmation. The hub defines its schema, so it takes only a level."""

    risk: ClassVar[Risk] = "low"


def _build_level_tool(name: str, argument: str, description: str) -> LowRiskToolSpec:
    level = {"type": "integer", "minimum": 0, "maximum": 100}
    schema = {"type": "object", "properties": {argument: level}, "required": [argument]}
    parameters = schema | {"additionalProperties": False}
    return LowRiskToolSpec(name=name, description=description, parameters=parameters)


BUILTIN_TOOLS = {
    "self.get_device_status": LowRiskToolSpec(
        name="get_device_status",
        description="Read the speaker's volume, the screen's brightness, the battery and the network",
        kind="sensor",
        parameters={"type": "object", "properties": {}, "additionalProperties": False},
    ),
    "self.audio_speaker.set_volume": _build_level_tool(
        "audio_speaker_set_volume", "volume", "Set the speaker's volume, to speak louder or quieter"
    ),
    "self.screen.set_brightness": _build_level_tool(
        "screen_set_brightness", "brightness", "Set the screen's brightness, to brighten or dim it"
    ),
}


class McpTool(BaseModel, frozen=True):
    name: str
    description: str = ""
    parameters: dict[str, Json] = Field(default={"type": "object", "properties": {}}, alias="inputSchema")


class Content(BaseModel, frozen=True):
    text: str = ""


class McpResult(BaseModel, frozen=True):
    """The result of `tools/list` or `tools/call`."""

    tools: tuple[McpTool, ...] = ()
    cursor: str | None = Field(default=None, alias="nextCursor")
    content: tuple[Content, ...] = ()
    is_error: bool = Field(default=False, alias="isError")


class McpError(BaseModel, frozen=True):
    message: str = ""


class McpResponse(BaseModel, frozen=True):
    id: StrictInt
    result: McpResult = McpResult()
    error: McpError | None = None


class DeviceMcpClient:
    """Calls only listed tools: the firmware omits reboot and upgrade from the list, but executes them."""

    def __init__(self) -> None:
        self._request_ids = itertools.count(1)  # the firmware ignores non-numeric ids
        self._list_request_id: int | None = None  # its response triggers the next page request
        self._page_count = 0
        self._tools: dict[str, McpTool] = {}  # by the hub's tool name
        self._pending_calls = FIFOCache[int, str](MAX_PENDING_CALLS)  # call id by request id

    def build_initialize_request(self) -> OutboundMessage:
        self._list_request_id = next(self._request_ids)
        # xiaozhi-sdk fails without `vision`. The empty URL prevents photo uploads.
        return _build_request(
            self._list_request_id,
            "initialize",
            protocolVersion="2024-11-05",
            capabilities={"vision": {"url": "", "token": ""}},
            clientInfo={"name": "hearth", "version": "1"},
        )

    def build_call_request(self, invoke: InvokeTool) -> OutboundMessage:
        self._pending_calls[request_id := next(self._request_ids)] = invoke.id
        name = self._tools[invoke.name].name
        return _build_request(request_id, "tools/call", name=name, arguments=invoke.arguments)

    def build_stop_requests(self) -> Iterator[OutboundMessage]:
        """The protocol has no halt message, so call each robot's `stop` tool."""
        for name, tool in list(self._tools.items()):
            if name.split("_")[-1] == "stop" and not tool.parameters.get("required"):
                yield _build_request(next(self._request_ids), "tools/call", name=tool.name, arguments={})

    def handle_payload(self, payload: dict[str, Json]) -> Iterator[McpStep]:
        if "method" in payload:  # a notification
            return
        response = validate_model(McpResponse, payload)
        if response.id == self._list_request_id:
            yield from self._handle_tool_page(response.result)
        elif call_id := self._pending_calls.pop(response.id, None):
            result, error = response.result, response.error
            text = error.message if error else "\n".join(part.text for part in result.content)
            is_error = error or result.is_error
            yield ToolResultMessage(id=call_id, status="error" if is_error else "ok", message=text)

    def _handle_tool_page(self, page: McpResult) -> Iterator[McpStep]:
        for tool in page.tools:
            name = re.sub(r"[^A-Za-z0-9]+", "_", tool.name.removeprefix("self."))
            name = name[-device_tools.MAX_NAME_CHARS :]
            if name and tool.name != CAMERA_TOOL and len(self._tools) < device_tools.MAX_TOOLS_PER_DEVICE:
                self._tools.setdefault(name, tool)
        is_first, self._page_count = not self._page_count, self._page_count + 1
        if is_first or (page.cursor and self._page_count <= MAX_PAGES):
            self._list_request_id = next(self._request_ids)
            if is_first:
                yield {"type": "mcp", "payload": {"jsonrpc": "2.0", "method": "notifications/initialized"}}
            params = {"cursor": page.cursor} if page.cursor else {}
            yield _build_request(self._list_request_id, "tools/list", **params)
        else:
            self._list_request_id = None
            yield tuple(_build_tool_spec(name, tool) for name, tool in self._tools.items())


def _build_tool_spec(name: str, tool: McpTool) -> DeviceToolSpec:
    if (builtin := BUILTIN_TOOLS.get(tool.name)) and builtin.name == name:
        return builtin
    return DeviceToolSpec(
        name=name,
        description=tool.description[: device_tools.MAX_DESCRIPTION_CHARS],
        kind="sensor" if tool.name.rpartition(".")[2].startswith("get_") else "actuator",
        parameters=tool.parameters,
    )


def _build_request(request_id: int, method: str, **params: Json) -> OutboundMessage:
    payload = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
    return {"type": "mcp", "payload": payload}
