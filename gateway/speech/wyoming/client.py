"""Sends one request to a Wyoming server. It connects only to LAN addresses."""

import asyncio
import os
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from pydantic import BaseModel

from gateway.core.errors import AdminError, HearthError
from gateway.core.json_parsing import validate_model
from gateway.core.lan_resolver import resolve_lan_addresses
from gateway.core.wyoming_frames import Frame, parse_frame, parse_header, serialize_frame

CONNECT_TIMEOUT_SECONDS = 2  # per address; allows one retransmitted SYN
MAX_DATA_BYTES = 1 << 20  # per event; wyoming-piper's `info` lists thousands of speakers
MAX_RESPONSE_BYTES = 16 << 20  # 40 s of stereo audio at 48 kHz and 32 bits
MAX_RESPONSE_EVENTS = 10_000

_ERROR_CODE = re.compile(r"[A-Za-z_-]{1,40}")


class WyomingError(Exception):
    """The server cannot be used. The message never contains speech or reply text, so it may be logged."""


async def send_request(
    url: str, request: Iterable[Frame], final_type: str, timeout_seconds: float
) -> list[Frame]:
    """Return the response's events, up to and including the first of `final_type`."""
    try:
        async with asyncio.timeout(timeout_seconds):
            reader, writer = await _connect_server(url)
            try:
                # No drain: the request is small, and the server may send an error before it has read it all.
                writer.write(b"".join(map(serialize_frame, request)))
                return await _read_response(reader, final_type)
            finally:
                writer.transport.abort()
    except TimeoutError:
        raise WyomingError(f"It sent no `{final_type}` event within {timeout_seconds:.1f} s.") from None
    except OSError, EOFError:
        raise WyomingError(f"It closed the connection before the `{final_type}` event.") from None
    except asyncio.LimitOverrunError:
        raise WyomingError("Its response is not a Wyoming event: the header is too long.") from None
    except HearthError as error:
        raise WyomingError(f"Its response is not a Wyoming event. {error.message}") from None


def parse_event[M: BaseModel](model: type[M], frame: Frame) -> M:
    try:
        return validate_model(model, frame.data)
    except HearthError as error:
        raise WyomingError(f"Its `{frame.type}` event is invalid. {error.message}") from None


async def _connect_server(url: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Connects to the checked addresses, and not to the host name, which could resolve differently again."""
    parts = urlsplit(url)
    try:
        addresses = await resolve_lan_addresses(parts.hostname or "")
    except AdminError as error:
        raise WyomingError(str(error)) from None
    for address in addresses:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
                return await asyncio.open_connection(address, parts.port)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else "timed out"
    raise WyomingError(f"The connection failed: {cause.lower()}.")


async def _read_response(reader: asyncio.StreamReader, final_type: str) -> list[Frame]:
    frames, byte_count = list[Frame](), 0
    while len(frames) < MAX_RESPONSE_EVENTS:
        header = parse_header(line := await reader.readuntil(b"\n"), MAX_DATA_BYTES)
        byte_count += len(line) + header.body_length
        if byte_count > MAX_RESPONSE_BYTES:
            raise WyomingError(f"Its response exceeds the limit of {MAX_RESPONSE_BYTES >> 20} MiB.")
        frames.append(frame := parse_frame(header, await reader.readexactly(header.body_length)))
        if frame.type == final_type:
            return frames
        if frame.type == "error":  # its `text` is omitted, since it may quote the request
            code = _ERROR_CODE.fullmatch(str(frame.data.get("code") or ""))
            raise WyomingError(f"It reported an error{f' ({code[0]})' if code else ''}. See its log.")
    raise WyomingError(f"Its response exceeds the limit of {MAX_RESPONSE_EVENTS} events.")
