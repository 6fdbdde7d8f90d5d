"""Runs a tool for an admin operation, so that the console and a spoken request share one implementation."""

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.core.declarations import Json
from gateway.core.errors import AdminError
from gateway.fleet.device_registry import Device, DeviceRegistry
from gateway.llm.types import ToolCall
from gateway.tools.executor import ToolExecutor
from gateway.tools.tool import ToolContext


class ConsoleToolRunner:
    def __init__(self, executor: ToolExecutor, devices: DeviceRegistry) -> None:
        self._executor, self._devices = executor, devices

    async def run_tool(self, owner_id: str, tool: str, **arguments: Json) -> Json:
        device = Device("console", "console", person=None if owner_id == HOUSEHOLD else owner_id)
        context = ToolContext("", self._devices.get_caller(device), DataLabels(owner_id))
        call = ToolCall("", tool, {key: value for key, value in arguments.items() if value})
        result = await self._executor.execute_preauthorized(call, context, "approved")
        if result.status != "ok":
            raise AdminError(f"{result.message} {result.diagnosis}")
        return {"message": result.message}
