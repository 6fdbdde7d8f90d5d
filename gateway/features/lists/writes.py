"""Builds a write tool from one function that plans the write, so that its confirmation prompt is accurate."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from gateway.llm.types import ToolSpec
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult
from gateway.tools.tool_factory import build_name_schema, build_tool

LIST_ARGUMENT = {"list": build_name_schema('"shopping", "to-do", or the name of another list')}


@dataclass(frozen=True, slots=True)
class PlannedWrite:
    description: str  # for a confirmation prompt
    run: Callable[[], Awaitable[ToolResult]]


# Has no side effects. Returns a result if there is nothing to write, or a value is missing.
type WritePlanner = Callable[[Arguments, ToolContext], Awaitable[PlannedWrite | ToolResult]]


def build_write_tool(spec: ToolSpec, plan_write: WritePlanner) -> Tool:
    async def run_write(arguments: Arguments, context: ToolContext) -> ToolResult:
        plan = await plan_write(arguments, context)
        return await plan.run() if isinstance(plan, PlannedWrite) else plan

    async def describe_write(arguments: Arguments, context: ToolContext) -> str:
        plan = await plan_write(arguments, context)
        return plan.description if isinstance(plan, PlannedWrite) else ""

    return build_tool(spec, "lists", run_write, reversible=True, describe_call=describe_write)
