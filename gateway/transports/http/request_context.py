"""Context of an authenticated device request, and size-limited readers for request bodies."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass

from aiohttp import web
from pydantic import BaseModel

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.json_parsing import check_size, parse_model
from gateway.fleet.device_registry import Caller, Device
from gateway.pipeline.audio_input import MAX_TURN_SECONDS, AudioInput
from gateway.speech.codecs import decode_file

MAX_JSON_BYTES = 8 << 20  # some clients attach an image
MAX_INLINE_JSON_BYTES = 64 << 10  # a larger body is parsed on a worker thread
READ_TIMEOUT_SECONDS = 30
ERROR_HEADER = "X-Hearth-Error"


@dataclass
class DeviceRequest:
    http: web.Request
    device: Device  # as it was when the request was authenticated
    get_caller: Callable[[], Caller]
    # Called if the token is rotated or revoked. Without it, the request's task is cancelled.
    on_invalidated: Callable[[HearthError], None] | None = None


async def iter_body(request: web.Request, max_bytes: int) -> AsyncGenerator[bytes]:
    """Yield the body's chunks as they arrive, without spooling to disk."""
    check_size("request body", request.content_length or 0, max_bytes)
    size = 0
    while True:
        try:
            async with asyncio.timeout(READ_TIMEOUT_SECONDS):
                chunk = await request.content.readany()
        except TimeoutError, web.RequestPayloadError:
            raise HearthError(ErrorCode.BAD_REQUEST, "The request body is incomplete.") from None
        if not chunk:
            return
        check_size("request body", size := size + len(chunk), max_bytes)
        yield chunk


async def read_body(request: web.Request, max_bytes: int) -> bytes:
    return b"".join([chunk async for chunk in iter_body(request, max_bytes)])


async def read_json[M: BaseModel](request: web.Request, model: type[M], max_bytes: int = MAX_JSON_BYTES) -> M:
    data = await read_body(request, max_bytes)
    if len(data) > MAX_INLINE_JSON_BYTES:
        return await asyncio.to_thread(parse_model, model, data)
    return parse_model(model, data)


def get_bearer_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def decode_audio_input(
    data: bytes, max_seconds: float = MAX_TURN_SECONDS, clock: Clock = SYSTEM_CLOCK
) -> AudioInput:
    audio = AudioInput(max_seconds=max_seconds, clock=clock)
    audio.add(await asyncio.to_thread(decode_file, data, max_seconds))
    audio.close()
    return audio
