"""The `/v1/voice` WebSocket: JSON in text frames, audio in binary frames."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from gateway.core.errors import ErrorCode, HearthError
from gateway.pipeline.client_messages import TurnId
from gateway.pipeline.events import TurnFailed
from gateway.pipeline.playback import ServerMessage
from gateway.pipeline.session import DeviceSession, SessionFactory
from gateway.transports.http.request_context import DeviceRequest
from gateway.transports.json_protocol import MAX_FRAME_BYTES, parse_client_message, serialize_server_message

HEARTBEAT_SECONDS = 30
SEND_TIMEOUT_SECONDS = 10  # a client that stops reading for this long is disconnected
CLOSE_TIMEOUT_SECONDS = 1

log = logging.getLogger(__name__)


async def accept_websocket(
    request: web.Request, max_frame_bytes: int, heartbeat_seconds: float | None = None
) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(heartbeat=heartbeat_seconds, max_msg_size=max_frame_bytes, compress=False)
    if not socket.can_prepare(request):
        raise HearthError(ErrorCode.BAD_REQUEST, "This endpoint is a WebSocket. Use ws:// or wss://.")
    await socket.prepare(request)
    return socket


async def send_frame(socket: web.WebSocketResponse, data: str | bytes, close: Callable[[], None]) -> None:
    """On a timeout, calls `close` and raises ConnectionError."""
    try:
        async with asyncio.timeout(SEND_TIMEOUT_SECONDS):
            await (socket.send_bytes(data) if isinstance(data, bytes) else socket.send_str(data))
    except TimeoutError:
        close()
        raise ConnectionError from None


class WebSocketConnection:
    """Single-use: create one per WebSocket."""

    def __init__(self, socket: web.WebSocketResponse) -> None:
        self._socket = socket
        self._close_reason: asyncio.Future[HearthError | None] = asyncio.get_running_loop().create_future()

    def close(self, reason: HearthError | None = None) -> None:
        if not self._close_reason.done():
            self._close_reason.set_result(reason)

    async def run(self, session: DeviceSession) -> None:
        reader = asyncio.create_task(self._read_frames(session))
        try:
            reason = await self._close_reason
        finally:
            self.close()
            # Shielded, because a client disconnect can cancel this handler at any point.
            await asyncio.shield(self._close_session(reader, session))
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(CLOSE_TIMEOUT_SECONDS):
                if reason:
                    failure = TurnFailed(reason.code, reason.message)
                    await self._socket.send_str(serialize_server_message(None, failure))
                code = WSCloseCode.POLICY_VIOLATION if reason else WSCloseCode.GOING_AWAY
                await self._socket.close(code=code)

    async def _close_session(self, reader: asyncio.Task[None], session: DeviceSession) -> None:
        reader.cancel()
        await asyncio.wait([reader])
        await session.close()

    async def _read_frames(self, session: DeviceSession) -> None:
        try:
            async for frame in self._socket:
                if frame.type == WSMsgType.BINARY:
                    await session.handle_audio(frame.data)
                elif frame.type == WSMsgType.TEXT:
                    try:
                        message = parse_client_message(frame.data.encode())
                    except HearthError as error:
                        await session.handle_error(error)
                        continue
                    if message:
                        await session.handle_message(message)
        except ConnectionError:
            pass
        finally:
            self.close()

    async def send(self, turn: TurnId, message: ServerMessage) -> None:
        if not self._close_reason.done():
            await send_frame(self._socket, serialize_server_message(turn, message), self.close)

    async def send_audio(self, turn: TurnId, packet: bytes) -> None:
        if not self._close_reason.done():
            await send_frame(self._socket, packet, self.close)


class WebSocketEndpoint:
    """One connection per device. A new one replaces the old, which may be half-open after a power loss."""

    def __init__(self, sessions: SessionFactory) -> None:
        self._sessions = sessions
        self._connections: dict[str, WebSocketConnection] = {}

    async def serve_websocket(self, request: DeviceRequest) -> web.StreamResponse:
        socket = await accept_websocket(request.http, MAX_FRAME_BYTES, HEARTBEAT_SECONDS)
        device_id, connection = request.device.id, WebSocketConnection(socket)
        if previous := self._connections.get(device_id):
            previous.close(HearthError(ErrorCode.REPLACED, "This device has opened a newer connection."))
        else:
            log.info("device %s connected", device_id)
        self._connections[device_id], request.on_invalidated = connection, connection.close
        try:
            await connection.run(self._sessions.create_session(request.get_caller, connection, "websocket"))
        finally:
            if self._connections.get(device_id) is connection:
                del self._connections[device_id]
                log.info("device %s disconnected", device_id)
        return socket

    async def close(self, _: web.Application) -> None:
        for connection in self._connections.values():
            connection.close()
