"""Serialization of messages and tools for Ollama's chat endpoint."""

import json
from collections.abc import Mapping, Sequence

from gateway.core.declarations import Json
from gateway.llm.types import ChatMessage, ToolSpec

NO_TOOL = "none"
_STRUCTURE_KEYWORDS = ("type", "enum", "const", "required")
MAX_INLINED_REFERENCES = 32  # per tool, since nested references expand exponentially


def encode_message(message: ChatMessage) -> Json:
    if message.answered_call:
        content = json.dumps(message.result, ensure_ascii=False)
        return {"role": "tool", "tool_name": message.answered_call.name, "content": content}
    calls = []
    for call in message.calls:
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        calls.append({"function": {"name": call.name, "arguments": arguments}})
    return {"role": message.role, "content": message.text} | ({"tool_calls": calls} if calls else {})


def encode_tool(tool: ToolSpec) -> Json:
    """Inline each `$ref` target next to the reference, since Ollama up to 0.40 discards `$ref`."""
    encoded = tool.to_function_schema()
    root, inlined_count = encoded["function"]["parameters"], 0

    def inline_references(schema: Json, open_references: tuple[str, ...]) -> Json:
        nonlocal inlined_count
        if not isinstance(schema, Mapping):  # `true` is a valid schema, but Ollama rejects it
            return {}
        schema, reference = dict(schema), schema.get("$ref")
        if reference and reference not in open_references and inlined_count < MAX_INLINED_REFERENCES:
            schema = _resolve_reference(root, reference) | schema
            open_references = (*open_references, reference)
            inlined_count += 1
        if "properties" in schema:
            fields = schema["properties"].items()
            schema["properties"] = {name: inline_references(field, open_references) for name, field in fields}
        if "anyOf" in schema:
            schema["anyOf"] = [inline_references(subschema, open_references) for subschema in schema["anyOf"]]
        return schema

    encoded["function"]["parameters"] = inline_references(root, ())
    return encoded


def build_choice_schema(tools: Sequence[ToolSpec]) -> Json:
    """The schema of a call of one of `tools`, or of the name NO_TOOL."""
    schemas = {tool.name: _extract_structure(encode_tool(tool)["function"]["parameters"]) for tool in tools}
    choices = [{"name": {"const": name}, "arguments": schema} for name, schema in schemas.items()]
    choices.append({"name": {"const": NO_TOOL}})
    return {
        "anyOf": [{"type": "object", "properties": fields, "required": list(fields)} for fields in choices]
    }


def _extract_structure(schema: Json) -> Json:
    """Ollama rejects unanchored patterns and large bounds. Validation of the call still applies them."""
    if not isinstance(schema, Mapping):
        return {}
    structure = {key: schema[key] for key in _STRUCTURE_KEYWORDS if key in schema}
    if "properties" in schema:
        structure["properties"] = {
            name: _extract_structure(item) for name, item in schema["properties"].items()
        }
    if "items" in schema:
        structure["items"] = _extract_structure(schema["items"])
    if "anyOf" in schema:
        structure["anyOf"] = [_extract_structure(item) for item in schema["anyOf"]]
    return structure


def _resolve_reference(root: Json, reference: str) -> dict[str, Json]:
    """Return {} unless `reference` is a JSON pointer to an object within `root`."""
    origin, *keys = reference.split("/")
    target = root if origin == "#" and keys else None
    for key in keys:
        target = target.get(key) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}
