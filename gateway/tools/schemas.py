"""JSON Schema builders for the arguments of built-in tools."""

from collections.abc import Mapping

from gateway.core.declarations import Json
from gateway.llm.types import ToolSpec


def build_tool_spec(name: str, description: str, properties: Mapping[str, Json], *required: str) -> ToolSpec:
    # A misnamed argument must fail validation, or "cancel the pasta timer" would cancel another timer.
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    required_names = {"required": list(required)} if required else {}
    return ToolSpec(name, description, schema | required_names, built_in=True)


def build_string_schema(description: str, max_length: int = 200) -> Json:
    return {"type": "string", "maxLength": max_length, "description": description}


def build_nonblank_schema(description: str, max_length: int = 200) -> Json:
    return build_string_schema(description, max_length) | {"pattern": r"\S"}


def build_integer_schema(description: str, minimum: int = 0) -> Json:
    return {"type": "integer", "minimum": minimum, "maximum": 10**12, "description": description}
