"""Registry of the available tools. MCP servers and devices add theirs when they connect."""

import asyncio
import logging
import re
from collections.abc import Sequence

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry as References
from referencing.exceptions import Unresolvable

from gateway.llm.types import ToolCall
from gateway.tools.tool import Tool

MAX_TOOLS = 2000

log = logging.getLogger(__name__)


class ToolRegistry:
    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        self.changed = asyncio.Event()
        self._sources: dict[str, list[str]] = {}
        self._validators: dict[str, Validator] = {}

    def register_tools(self, source: str, tools: Sequence[Tool]) -> None:
        """Replace the tools of `source`. The first source to register a name keeps it."""
        for name in self._sources.pop(source, ()):
            del self.tools[name], self._validators[name]
        for tool in tools:
            if error := self._validate_tool(tool):
                log.warning("%s: the tool %r is skipped: %s", source, tool.name[:64], error)
                continue
            schema = dict(tool.spec.parameters)
            # Without an explicit registry, jsonschema would fetch a "$ref" over the network.
            validator_class = validator_for(schema, Draft202012Validator)
            self._validators[tool.name] = validator_class(schema, registry=References())
            self.tools[tool.name] = tool
            self._sources.setdefault(source, []).append(tool.name)
        self.changed.set()

    def validate_arguments(self, call: ToolCall) -> str | None:
        """Return the validation error for the arguments of `call`, or None."""
        if not isinstance(call.arguments, dict):
            return "They are not a JSON object"
        try:
            error = best_match(self._validators[call.name].iter_errors(call.arguments))
        except Unresolvable, RecursionError, re.error:
            return "The tool's own schema cannot be followed"
        return f"{error.json_path}: {error.message[-300:]}" if error else None

    def _validate_tool(self, tool: Tool) -> str | None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
            return "a name is 1 to 64 letters, digits, _ or -"
        if tool.name in self.tools:
            return "another tool has that name"
        if len(self.tools) >= MAX_TOOLS:
            return f"the limit of {MAX_TOOLS} tools is reached"
        if tool.spec.built_in:  # its schema is a constant, and checking it would slow down each start
            return None
        try:
            validator_for(tool.spec.parameters, Draft202012Validator).check_schema(dict(tool.spec.parameters))
        except SchemaError, RecursionError, TypeError:
            return "its parameters are not a valid JSON schema"
        return None
