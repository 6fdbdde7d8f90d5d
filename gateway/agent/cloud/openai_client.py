"""Client for an OpenAI-compatible cloud LLM. Every request passes through the egress gateway."""

import asyncio
import json
import os
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime

from gateway.agent import prompts
from gateway.agent.cloud.presets import get_extra_fields
from gateway.agent.cloud.stream_parser import CompletionStreamParser, parse_error_message
from gateway.core.declarations import Json
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.settings import ProviderSettings
from gateway.llm.types import ChatMessage, Reasoning, StreamDelta, ToolCall, ToolSpec
from gateway.privacy.egress import EgressContext, EgressGateway, EgressResponse, RetryableError
from gateway.privacy.payload_redaction import JsonString, Verbatim, create_templated, map_strings

REMEDIATION_HINTS = {
    **dict.fromkeys((401, 403), "Check the key in ${variable}, or enter it again in the console."),
    404: "Check cloud.model, and that cloud.url is the provider's base URL, such as https://api.openai.com/v1.",
    429: "The provider's rate limit or quota is exceeded.",
}
STRUCTURAL_SCHEMA_KEYS = {
    "type", "format", "required", "$ref", "$schema", "minimum", "maximum", "minLength", "maxLength",
}  # fmt: skip
MAX_ERROR_BYTES, MAX_ERROR_CHARS = 16_384, 500
DEFAULT_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.3, 3600


class CloudModel:
    """Bound to one egress context. Placeholders in its output are restored to the original values."""

    def __init__(
        self,
        egress: EgressGateway,
        provider: ProviderSettings,
        context: EgressContext,
        api_key: str | None = None,
    ) -> None:
        """`api_key` overrides the key in the provider's environment variable."""
        self._egress, self._provider, self._context = egress, provider, context
        self._api_key = os.environ.get(provider.api_key_env or "", "").strip() if api_key is None else api_key
        self._provider_id = f"{provider.url} {provider.model}"
        self._error_message = ""

    @property
    def error_message(self) -> str:
        """The provider's message for the last failure. It may quote the request, so it is never logged."""
        message = self._error_message
        if self._api_key:
            message = message.replace(self._api_key, "[key]")
        printable = "".join(char if char.isprintable() else " " for char in message)
        return " ".join(printable.split())[:MAX_ERROR_CHARS]

    async def stream_reply(
        self, messages: Sequence[ChatMessage], tools: Sequence[ToolSpec] = ()
    ) -> AsyncGenerator[StreamDelta]:
        provider, url = self._provider, f"{self._provider.url}/chat/completions"
        built_in = {tool.name: tool for tool in tools if tool.built_in}
        body = {
            "model": Verbatim(provider.model),
            # The first message is the built-in system prompt, which contains no household data.
            "messages": [
                Verbatim({"role": "system", "content": f"{messages[0].text} {prompts.PLACEHOLDERS}"}),
                *(_encode_message(message, built_in, self._provider_id) for message in messages[1:]),
            ],
            "stream": True,
            "stream_options": {"include_usage": True},
        } | ({"tools": [_encode_tool(tool) for tool in tools]} if tools else {})
        body |= {name: Verbatim(value) for name, value in get_extra_fields(provider).items()}
        labels = messages[0].labels.merge_with(message.labels for message in messages)
        async with self._egress.post(
            self._context, url, self._api_key, body, labels, provider.timeout
        ) as response:
            if response.status != 200:
                with suppress(ValueError, RecursionError):
                    error_body = await response.read_prefix(MAX_ERROR_BYTES)
                    self._error_message = parse_error_message(json.loads(error_body))
                hint = REMEDIATION_HINTS.get(response.status, "").format(variable=provider.api_key_env)
                cause = f"{url} answered {response.status}. {hint}".strip()
                if response.status in (408, 409, 429) or response.status >= 500:
                    raise RetryableError(cause, _parse_retry_after(response.headers.get("Retry-After", "")))
                raise HearthError(ErrorCode.CLOUD_UNAVAILABLE, cause)
            async with aclosing(self._read_stream(response)) as deltas:
                async for delta in deltas:
                    yield delta

    async def _read_stream(self, response: EgressResponse) -> AsyncGenerator[StreamDelta]:
        parser, restorer = CompletionStreamParser(), response.placeholders.create_restorer()
        loop, lines = asyncio.get_running_loop(), response.iter_lines()
        deadline = loop.time() + self._provider.timeout
        while True:
            async with asyncio.timeout_at(deadline):
                line = await anext(lines, None)
            if line is None:
                break
            progress = parser.content_chunk_count
            try:
                text = restorer.feed(parser.feed(line))
            finally:
                self._error_message = parser.error_message
            if text:
                yield text
            if parser.content_chunk_count > progress:  # keep-alives do not extend the deadline
                deadline = loop.time() + self._provider.timeout
        response.token_count = parser.token_count
        calls = parser.get_tool_calls()
        if text := restorer.flush():
            yield text
        if parser.reasoning or parser.reasoning_details:
            text = response.placeholders.restore_text(parser.reasoning)
            yield Reasoning(text, tuple(parser.reasoning_details), self._provider_id)
        for call in calls:
            yield replace(call, arguments=map_strings(call.arguments, response.placeholders.restore_text))


def _parse_retry_after(header: str) -> float:
    """`header` is a number of seconds or an HTTP date."""
    try:
        if header.replace(".", "").isdigit():
            seconds = float(header)
        else:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return DEFAULT_RETRY_SECONDS
    return min(max(seconds, 0), MAX_RETRY_SECONDS)


def _encode_tool(tool: ToolSpec) -> Json:
    if tool.built_in:
        return Verbatim(tool.to_function_schema())
    function = {
        "name": Verbatim(tool.name),
        "description": tool.description,
        "parameters": _encode_schema(tool.to_function_schema()["function"]["parameters"]),
    }
    return {"type": Verbatim("function"), "function": function}


def _encode_schema(schema: Json) -> Json:
    """Descriptions, enums and defaults are redacted. Structural keywords are sent verbatim."""
    if isinstance(schema, list):
        return [_encode_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: Verbatim(value)
        if key in STRUCTURAL_SCHEMA_KEYS and not isinstance(value, dict)
        else _encode_schema(value)
        for key, value in schema.items()
        if key != "pattern" or isinstance(value, dict)  # may contain PII; validated locally
    }


def _encode_call(call: ToolCall, spec: ToolSpec | None) -> Json:
    function = {"name": Verbatim(call.name), "arguments": _encode_arguments(call, spec)}
    echoed = {key: Verbatim(value) for key, value in call.echo.items()}
    return {"id": Verbatim(call.id), "type": Verbatim("function"), "function": function} | echoed


def _encode_arguments(call: ToolCall, spec: ToolSpec | None) -> Json:
    """Property names and enum members of a built-in schema are exempt from redaction."""
    if not isinstance(call.arguments, dict):
        return json.dumps({})
    properties = spec.parameters["properties"] if spec else {}
    encoded = {}
    for name, value in call.arguments.items():
        is_enum_member = value in properties.get(name, {}).get("enum", ())
        encoded[Verbatim(name) if name in properties else name] = Verbatim(value) if is_enum_member else value
    return JsonString(encoded)


def _encode_result(message: ChatMessage) -> Json:
    result = message.result
    text, diagnosis = create_templated([result["message"], result["diagnosis"]], message.values)
    fields = {"status": Verbatim(result["status"]), "message": text, "diagnosis": diagnosis}
    return JsonString({Verbatim(name): value for name, value in fields.items()})


def _encode_message(message: ChatMessage, built_in: Mapping[str, ToolSpec], provider_id: str) -> Json:
    encoded: dict[str, Json] = {"role": Verbatim(message.role)}
    if message.answered_call:
        encoded |= {"content": _encode_result(message), "tool_call_id": Verbatim(message.answered_call.id)}
    else:
        encoded["content"] = create_templated([message.text], message.values)[0]
    if (reasoning := message.reasoning) and reasoning.provider == provider_id:  # others may reject it
        encoded |= {"reasoning_content": reasoning.text} if reasoning.text else {}
        encoded |= {"reasoning_details": Verbatim(reasoning.details)} if reasoning.details else {}
    if message.calls:
        encoded["tool_calls"] = [_encode_call(call, built_in.get(call.name)) for call in message.calls]
    return encoded
