"""Provider-independent types for LLM requests and responses."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from gateway.core.data_labels import DataLabels
from gateway.core.declarations import Json

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Json]
    built_in: bool = False  # the schema is a constant, so it needs no redaction

    def to_function_schema(self) -> Json:
        parameters = _add_enum_types(self.parameters)
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


def _add_enum_types(schema: Json) -> Json:
    """Gemini and Kimi reject an `enum` that has no `type`."""
    if isinstance(schema, list):
        return [_add_enum_types(item) for item in schema]
    if not isinstance(schema, Mapping):
        return schema
    typed = {key: _add_enum_types(value) for key, value in schema.items()}
    if isinstance(members := schema.get("enum"), list):
        types = {_JSON_TYPES.get(type(member)) for member in members if member is not None}
        types = {"number"} if types == {"integer", "number"} else types
        if len(types) == 1 and (only_type := types.pop()):
            typed.setdefault("type", only_type)
    return typed


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: Json  # the LLM's raw text, if it was not valid JSON
    echo: Mapping[str, Json] = field(default_factory=dict)  # opaque fields to return to the provider


@dataclass(frozen=True, slots=True)
class Reasoning:
    """A provider's reasoning output. It is never synthesized, but some providers require it in history."""

    text: str
    details: tuple[Json, ...] = ()  # OpenRouter's signed blocks, which must be returned unchanged
    provider: str = ""  # the URL and model that signed them


@dataclass(frozen=True, slots=True)
class ChatMessage:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    labels: DataLabels
    calls: tuple[ToolCall, ...] = ()
    reasoning: Reasoning | None = None
    answered_call: ToolCall | None = None  # a tool message has this and `result` instead of text
    result: Json = None
    # If the content was rendered from a built-in template: its values, the only part that can hold PII.
    values: tuple[str, ...] | None = None


StreamDelta = str | ToolCall | Reasoning


class ChatModel(Protocol):
    def stream_reply(
        self, messages: Sequence[ChatMessage], tools: Sequence[ToolSpec] = ()
    ) -> AsyncGenerator[StreamDelta]:
        """Raises HearthError. Closing the generator stops generation."""
