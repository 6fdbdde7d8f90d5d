"""OpenAI-compatible chat completions, for clients that run their own ASR and TTS."""

import asyncio
import json
import math
import secrets
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Literal

from aiohttp import web
from pydantic import BaseModel, Field

from gateway.agent.turn_context import ClientHistoryMessage
from gateway.core.declarations import Json
from gateway.core.errors import ErrorCode, HearthError
from gateway.fleet.device_registry import Caller
from gateway.locales import LANGUAGES
from gateway.pipeline.events import ReplyChunk, TerminalEvent, TurnCompleted, TurnEvent, TurnFailed
from gateway.pipeline.request import MAX_TEXT_CHARS, Stage, TurnRequest, check_text_length
from gateway.pipeline.turn import Pipeline
from gateway.transports.http.request_context import ERROR_HEADER, DeviceRequest, read_json
from gateway.transports.http.task_prompts import TASK_HEADER, answer_task_prompt
from gateway.transports.tasks import open_turn

MAX_MESSAGES = 5000
MAX_MESSAGE_CHARS = 100_000
CHARS_PER_TOKEN = 4
MODEL_NAMES = ("hearth", "echo")
HISTORY_ROLES: dict[str, Literal["system", "user", "assistant"]] = {
    "system": "system", "developer": "system", "user": "user", "assistant": "assistant",
}  # fmt: skip

_dump_json = partial(json.dumps, ensure_ascii=False)


class ContentPart(BaseModel):
    text: Annotated[str, Field(max_length=MAX_MESSAGE_CHARS)] | None = None


class ChatMessage(BaseModel):
    role: str
    content: Annotated[str, Field(max_length=MAX_MESSAGE_CHARS)] | list[ContentPart] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text).strip()
        return (self.content or "").strip()


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    messages: Annotated[list[ChatMessage], Field(max_length=MAX_MESSAGES)]
    model: Annotated[str, Field(max_length=200)] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None


class ChatApi:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    async def list_models(self, request: DeviceRequest) -> web.Response:
        models = [{"id": name, "object": "model", "created": 0, "owned_by": "hearth"} for name in MODEL_NAMES]
        return web.json_response({"object": "list", "data": models})

    async def create_completion(self, request: DeviceRequest) -> web.StreamResponse:
        """A failed turn also returns 200 with its message, because clients speak only the content."""
        http = request.http
        chat = await read_json(http, ChatRequest)
        if (answer := await _answer_task(chat, http.headers.get(TASK_HEADER, "").strip())) is not None:
            return await _send_response(http, chat, f"task{secrets.token_hex(6)}", _emit_answer(answer))
        async with open_turn(self._pipeline, _build_turn_request(request.get_caller(), chat)) as turn:
            return await _send_response(http, chat, turn.id, turn.stream_events())


async def _answer_task(chat: ChatRequest, task_name: str) -> str | None:
    """Return None unless the request is a frontend's task prompt, which must not start a turn."""
    text = next((message.text for message in reversed(chat.messages) if message.role == "user"), "")
    if not 0 < len(text) <= MAX_MESSAGE_CHARS:
        return None
    system_prompt = chat.messages[0].text if chat.messages[0].role == "system" else ""
    if len(text) > MAX_TEXT_CHARS:
        return await asyncio.to_thread(answer_task_prompt, text, system_prompt, task_name)
    return answer_task_prompt(text, system_prompt, task_name)


async def _emit_answer(text: str) -> AsyncIterator[TurnEvent]:
    yield ReplyChunk(text)
    yield TurnCompleted(None, {})


def _build_turn_request(caller: Caller, chat: ChatRequest) -> TurnRequest:
    if chat.model == "echo":
        text = LANGUAGES[caller.language].phrases["echo"]
        return TurnRequest(caller, Stage.TTS_TEXT, Stage.TTS_TEXT, text=text)
    user_indexes = [index for index, message in enumerate(chat.messages) if message.role == "user"]
    if not user_indexes or not (text := chat.messages[user_indexes[-1]].text):
        raise HearthError(ErrorCode.BAD_REQUEST, 'messages: The last "user" message must contain text.')
    check_text_length(text)
    history = []
    for index, message in enumerate(chat.messages):
        role = HISTORY_ROLES.get(message.role)
        if role and message.text and (role == "system" or index < user_indexes[-1]):
            history.append(ClientHistoryMessage(role, message.text))
    return TurnRequest(
        caller, Stage.ROUTE, Stage.TTS_TEXT, text=text, client_history=history, is_streamed=bool(chat.stream)
    )


async def _send_response(
    request: web.Request, chat: ChatRequest, turn_id: str, stream: AsyncIterator[TurnEvent]
) -> web.StreamResponse:
    envelope = {"id": f"chatcmpl-{turn_id}", "created": int(time.time()), "model": chat.model or "hearth"}
    if chat.stream:
        return await _stream_completion(request, chat, stream, envelope | {"object": "chat.completion.chunk"})
    events = [event async for event in stream]
    text, end = "".join(event.text for event in events if isinstance(event, ReplyChunk)), events[-1]
    assert isinstance(end, TerminalEvent)
    body = envelope | {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": _estimate_usage(chat, text),
        "hearth": _serialize_outcome(end),
    }
    headers = {ERROR_HEADER: end.code.value} if isinstance(end, TurnFailed) else None
    return web.json_response(body, headers=headers, dumps=_dump_json)


async def _stream_completion(
    request: web.Request, chat: ChatRequest, events: AsyncIterator[TurnEvent], envelope: Json
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"})
    await response.prepare(request)

    async def send_chunk(*choices: Json, **fields: Json) -> None:
        await response.write(f"data: {_dump_json(envelope | {'choices': choices} | fields)}\n\n".encode())

    text = ""
    async for event in events:
        if isinstance(event, ReplyChunk):
            delta = {"content": event.text} | ({} if text else {"role": "assistant"})
            text += event.text
            await send_chunk({"index": 0, "delta": delta, "finish_reason": None})
        elif isinstance(event, TerminalEvent):
            choice = {"index": 0, "delta": {}, "finish_reason": "stop"}
            await send_chunk(choice, hearth=_serialize_outcome(event))
    if chat.stream_options and chat.stream_options.include_usage:
        await send_chunk(usage=_estimate_usage(chat, text))
    await response.write_eof(b"data: [DONE]\n\n")
    return response


def _serialize_outcome(end: TerminalEvent) -> Json:
    if isinstance(end, TurnFailed):
        return {"error": {"code": end.code, "message": end.message}}
    return {"route": end.route, "timings": end.timings}


def _estimate_usage(chat: ChatRequest, reply: str) -> Json:
    """Estimated from text length, since a turn may make zero or several LLM calls."""
    prompt = math.ceil(sum(len(message.text) for message in chat.messages) / CHARS_PER_TOKEN)
    completion = math.ceil(len(reply) / CHARS_PER_TOKEN)
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
