"""Exposes a device's sensors and actuators as tools, and enforces the configured limits on each call."""

import asyncio
import json
import re
import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, Field

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.declarations import Json
from gateway.core.settings.tools import DeviceToolLimit, Risk, ToolSettings
from gateway.fleet.device_registry import Caller, Device
from gateway.llm.types import ToolSpec
from gateway.tools.registry import ToolRegistry
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult, create_error

CALL_TIMEOUT_SECONDS = 10
STEP_INTERVAL_SECONDS = 0.1  # a speed-limited move is sent as a series of steps
MAX_TOOLS_PER_DEVICE = 64
MAX_NAME_CHARS = 32  # with the device prefix, within the 64 characters that LLM APIs allow
MAX_DESCRIPTION_CHARS = 2000  # a robot may list all of its moves
TIMED_OUT = create_error("The device did not answer.", "It may be off or out of range.", transient=True)


class DeviceToolSpec(BaseModel, frozen=True):
    risk: ClassVar[Risk] = "medium"  # not a field: a device must not set its own risk level

    name: Annotated[str, Field(pattern=rf"^[A-Za-z0-9_]{{1,{MAX_NAME_CHARS}}}$")]
    description: Annotated[str, Field(max_length=MAX_DESCRIPTION_CHARS)]
    kind: Literal["sensor", "actuator"] = "actuator"
    parameters: dict[str, Json] = Field(default_factory=lambda: {"type": "object", "properties": {}})
    state: dict[str, float] = Field(default_factory=dict)  # current value of each argument


@dataclass(frozen=True, slots=True)
class InvokeTool:
    id: str
    name: str
    arguments: Arguments


@dataclass(frozen=True, slots=True)
class HaltActuators:
    """Stop every actuator immediately."""


def get_tool_prefix(device: Device) -> str:
    """The prefix of the names of the device's tools."""
    return re.sub(r"[^a-z0-9]+", "_", device.name.lower()).strip("_")[:30] or device.id


class DeviceTools:
    """The tools of one device connection."""

    def __init__(
        self,
        registry: DeviceToolRegistry,
        get_caller: Callable[[], Caller],
        send: Callable[[InvokeTool | HaltActuators], Awaitable[None]],
    ) -> None:
        self._get_caller, self._device_id = get_caller, get_caller().device.id
        self.tools: list[Tool] = []
        self._registry, self._send = registry, send
        self._pending_results: dict[str, asyncio.Future[ToolResult]] = {}
        self._positions: dict[tuple[str, str], float] = {}
        self._actuator_lock = asyncio.Lock()
        self._halt_count = 0

    def register_tools(self, specs: Sequence[DeviceToolSpec]) -> None:
        device = self._get_caller().device
        prefix = get_tool_prefix(device)
        tools = []
        for device_spec in specs:
            name = f"{prefix}_{device_spec.name}"
            self._positions |= {(name, argument): value for argument, value in device_spec.state.items()}
            spec = ToolSpec(name, f"{device_spec.description} (on {device.name})", device_spec.parameters)
            run = partial(self._run_tool, name, device_spec)
            tools.append(Tool(spec, prefix, run, device_spec.risk, read_only=device_spec.kind == "sensor"))
        self.tools = tools
        self._registry.add_device(device, self)

    def close(self) -> None:
        self._registry.remove_device(self._device_id, self)
        self._abort_calls("The device disconnected.")

    def resolve_call(self, call_id: str, result: ToolResult) -> None:
        if (future := self._pending_results.get(call_id)) and not future.done():
            future.set_result(result)

    async def halt_actuators(self) -> None:
        self._abort_calls("It was stopped.")
        await self._send(HaltActuators())

    def _abort_calls(self, reason: str) -> None:
        self._halt_count += 1
        for call_id in self._pending_results:
            self.resolve_call(call_id, _create_stopped_result(reason))

    async def _run_tool(
        self, name: str, spec: DeviceToolSpec, arguments: Arguments, context: ToolContext
    ) -> ToolResult:
        if error := self._registry.check_limits(name, arguments):
            return create_error("That is beyond the owner's limits.", error, error)
        if spec.kind == "sensor":
            return await self._invoke_tool(spec.name, arguments)
        halt_count, speeds = self._halt_count, self._registry.get_max_speeds(name)
        async with self._actuator_lock:
            if unknown := [argument for argument in speeds if (name, argument) not in self._positions]:
                diagnosis = f"The device must declare the state of {unknown[0]}."
                return ToolResult("error", "Its speed cannot be limited.", diagnosis)
            while halt_count == self._halt_count:
                step = dict(arguments)
                for argument, speed in speeds.items():
                    position, max_step = self._positions[name, argument], speed * STEP_INTERVAL_SECONDS
                    target = min(max(arguments[argument], position - max_step), position + max_step)
                    step[argument] = self._positions[name, argument] = target
                result = await self._invoke_tool(spec.name, step)
                await asyncio.sleep(STEP_INTERVAL_SECONDS if speeds else 0)
                if result.status == "error" or step == arguments:
                    return result
        return _create_stopped_result("It was stopped.")

    async def _invoke_tool(self, name: str, arguments: Arguments) -> ToolResult:
        call_id = secrets.token_hex(4)
        self._pending_results[call_id] = asyncio.get_running_loop().create_future()
        try:
            await self._send(InvokeTool(call_id, name, arguments))
            async with asyncio.timeout(CALL_TIMEOUT_SECONDS):
                return await self._pending_results[call_id]
        except OSError:
            return TIMED_OUT
        finally:
            del self._pending_results[call_id]


class DeviceToolRegistry:
    """Tracks the connected devices that provide tools, and their configured limits."""

    def __init__(self, registry: ToolRegistry, settings: ToolSettings, clock: Clock = SYSTEM_CLOCK) -> None:
        self._registry, self._limits, self._clock = registry, settings.limits, clock
        self._connections: dict[str, DeviceTools] = {}
        self._call_times: dict[str, deque[float]] = {}

    def add_device(self, device: Device, connection: DeviceTools) -> None:
        self._connections[device.id] = connection
        self.update_owner(device)

    def remove_device(self, device_id: str, connection: DeviceTools) -> None:
        if self._connections.get(device_id) is connection:
            del self._connections[device_id]
            self._registry.register_tools(f"device {device_id}", [])

    def update_owner(self, device: Device) -> None:
        """Restrict the tools of a connected device to its current person, if it has one."""
        if connection := self._connections.get(device.id):
            tools = [replace(tool, owner=device.person) for tool in connection.tools]
            self._registry.register_tools(f"device {device.id}", tools)

    async def halt_actuators(self) -> None:
        """Allowed for every caller. Bypasses the LLM and any queued calls."""
        halts = [connection.halt_actuators() for connection in self._connections.values()]
        await asyncio.gather(*halts, return_exceptions=True)

    def get_max_speeds(self, name: str) -> dict[str, float]:
        limits = (limit for limit in self._limits if limit.tool == name)
        speeds = ((limit.argument, limit.change_a_second) for limit in limits)
        return {argument: speed for argument, speed in speeds if argument and speed}

    def check_limits(self, name: str, arguments: Arguments) -> str | None:
        """Return the violated range or rate limit. If there is none, count the call."""
        limits = [limit for limit in self._limits if limit.tool == name] or [DeviceToolLimit(tool=name)]
        for limit in limits:
            if not limit.argument:
                continue
            value = arguments.get(limit.argument)
            if isinstance(value, bool) or not isinstance(value, int | float):
                return f"{limit.argument} must be given, as a number."
            if (limit.min is not None and value < limit.min) or (limit.max is not None and value > limit.max):
                return f"{limit.argument} must be within {json.dumps([limit.min, limit.max])}."
        max_calls, now = min(limit.calls_a_minute for limit in limits), self._clock.get_monotonic()
        call_times = self._call_times.setdefault(name, deque(maxlen=max_calls))
        if len(call_times) == max_calls and now - call_times[0] < 60:
            return f"It may be called {max_calls} times a minute. Wait, and try again."
        call_times.append(now)
        return None


def _create_stopped_result(reason: str) -> ToolResult:
    return create_error(reason, "Do not start it again unless the user asks.")
