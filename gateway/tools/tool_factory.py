"""Declares built-in tools. They affect only household data, so they are low-risk and open to children."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from gateway.core.declarations import Json
from gateway.llm.types import ToolSpec
from gateway.tools.schemas import build_nonblank_schema, build_tool_spec
from gateway.tools.tool import Tool, ToolHandler

MAX_NAME_CHARS = 80
MAX_TEXT_CHARS = 500  # about half a minute of speech

build_name_schema = partial(build_nonblank_schema, max_length=MAX_NAME_CHARS)
build_text_schema = partial(build_nonblank_schema, max_length=MAX_TEXT_CHARS)


def build_tool(spec: ToolSpec, skill: str, handler: ToolHandler, **options: Any) -> Tool:
    """`options` are fields of `Tool`."""
    defaults: dict[str, Any] = {"risk": "low", "min_role": "child"}
    return Tool(spec, skill, handler, **defaults | options)


def declare_tool[F](
    skill: str, name: str, description: str, properties: Mapping[str, Json], *required: str, **options: Any
) -> Callable[[F], F]:
    """Declares a method as a tool's handler. `collect_tools` binds it to an instance."""

    def attach_declaration(method: F) -> F:
        spec = build_tool_spec(name, description, properties, *required)
        vars(method)["build_tool"] = partial(build_tool, spec, skill, **options)
        return method

    return attach_declaration


def collect_tools(instance: object) -> list[Tool]:
    """Return the tools that the class of `instance` declares, in source order."""
    methods = [value for value in vars(type(instance)).values() if hasattr(value, "build_tool")]
    return [method.build_tool(partial(method, instance)) for method in methods]
