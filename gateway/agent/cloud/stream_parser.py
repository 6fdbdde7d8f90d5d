"""Parses a streamed chat completion into text and tool calls, tolerating provider quirks. No I/O."""

import json
from dataclasses import dataclass, field

from gateway.core.declarations import Json
from gateway.core.errors import ErrorCode, HearthError
from gateway.llm.types import ToolCall

MAX_CALLS = 32  # per completion
MAX_ARGUMENT_DEPTH = 32
CONTENT_KEYS = ("content", "reasoning_content", "reasoning", "reasoning_details", "tool_calls")


@dataclass
class _PartialCall:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    echo: dict[str, Json] = field(default_factory=dict)


class CompletionStreamParser:
    def __init__(self) -> None:
        self.content_chunk_count = 0
        self.token_count: int | None = None
        self.reasoning = ""
        self.reasoning_details: list[dict[str, Json]] = []
        self.error_message = ""  # from the provider
        self._calls: list[_PartialCall] = []
        self._finished = False

    def feed(self, line: bytes) -> str:
        """Parse one SSE line, and return its text content, if any."""
        if not line.startswith(b"data:") or not (data := line[5:].strip()):
            return ""
        if data == b"[DONE]":
            self._finished = True
            return ""
        try:
            return self._parse_chunk(json.loads(data))
        except ValueError, TypeError, AttributeError, LookupError, RecursionError, OverflowError:
            raise _create_stream_error("is not in OpenAI's format") from None

    def get_tool_calls(self) -> list[ToolCall]:
        """Return the tool calls regardless of `finish_reason`: Gemini reports "stop" for them."""
        if not self._finished:
            raise _create_stream_error("is truncated, or is not a stream of chat completions")
        return [
            ToolCall(call.id or f"call_{number}", call.name, _parse_arguments(call.arguments), call.echo)
            for number, call in enumerate(self._calls)
        ]

    def _parse_chunk(self, chunk: Json) -> str:
        if chunk.get("error"):
            self.error_message = parse_error_message(chunk)
            raise _create_stream_error("ended in an error")
        if total := (chunk.get("usage") or {}).get("total_tokens"):
            self.token_count = min(max(int(total), 0), 1 << 31)
        if not chunk.get("choices"):
            return ""
        choice = chunk["choices"][0]
        self._finished |= bool(choice.get("finish_reason"))
        delta = choice.get("delta") or {}
        self.reasoning += delta.get("reasoning_content") or ""
        for detail in delta.get("reasoning_details") or ():
            self._add_reasoning_detail(detail)
        for fragment in delta.get("tool_calls") or ():
            self._add_call_fragment(fragment)
        self.content_chunk_count += any(delta.get(key) for key in CONTENT_KEYS)
        return "" + (delta.get("content") or delta.get("refusal") or "")

    def _add_reasoning_detail(self, fragment: Json) -> None:
        """Merge the fragments of a block, because its signature is valid only for the joined text."""
        fields = {key: value for key, value in fragment.items() if value is not None}
        last = self.reasoning_details[-1] if self.reasoning_details else {}
        text_key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(fields.get("type", ""))
        if text_key and all(last.get(key) == fields.get(key) for key in ("type", "index")):
            text = last.get(text_key, "") + fields.get(text_key, "")
            last |= {key: value for key, value in fields.items() if value} | {text_key: text}
        else:
            self.reasoning_details.append(fields)

    def _add_call_fragment(self, fragment: Json) -> None:
        index, function = fragment.get("index"), fragment.get("function") or {}
        call = next((call for call in reversed(self._calls) if call.index == index), None)
        # If `index` is missing or constant, only a new id or a second name starts a new call.
        is_new_call = call and (
            (fragment.get("id") and call.id and fragment["id"] != call.id)
            or (index is None and function.get("name") and call.name)
        )
        if not call or is_new_call:
            if len(self._calls) == MAX_CALLS:
                raise _create_stream_error(f"has more than {MAX_CALLS} tool calls")
            self._calls.append(call := _PartialCall(index))
        call.id = call.id or "" + (fragment.get("id") or "")
        call.name = call.name or "" + (function.get("name") or "")
        arguments = function.get("arguments") or ""
        call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        if signature := fragment.get("extra_content"):  # Gemini's thought signature
            call.echo["extra_content"] = signature


def parse_error_message(body: Json) -> str:
    """Gemini wraps its error in a list, and OpenRouter nests the upstream one in `metadata.raw`."""
    match body:
        case [first, *_]:
            return parse_error_message(first)
        case {"error": error} | {"detail": error}:
            return parse_error_message(error)
        case {"message": str(message), "metadata": {"raw": str(raw)}}:
            return f"{message}: {raw}"
        case {"message": str(message)} | str(message):
            return message
    return ""


def _parse_arguments(fragments: list[str]) -> Json:
    """Returns the raw text if it is invalid or too deeply nested, so that validation rejects it."""
    arguments = "".join(fragments)
    try:
        value = json.loads(arguments or "{}")
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # rejects lone surrogates
    except ValueError, RecursionError:
        return arguments
    level = [value]
    for _ in range(MAX_ARGUMENT_DEPTH):
        level = [
            item for parent in level if isinstance(parent, dict | list)
            for item in (parent.values() if isinstance(parent, dict) else parent)
        ]  # fmt: skip
    return arguments if level else value


def _create_stream_error(problem: str) -> HearthError:
    return HearthError(ErrorCode.CLOUD_UNAVAILABLE, f"The cloud LLM's response {problem}.")
