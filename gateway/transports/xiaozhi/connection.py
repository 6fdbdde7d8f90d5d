"""The xiaozhi WebSocket, which the device opens once per conversation."""

import asyncio
import json
import secrets
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from gateway.core.async_wait import wait_for_event
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.fleet.device_registry import DeviceRegistry
from gateway.pipeline.client_messages import ClientMessage, TurnId
from gateway.pipeline.playback import ServerMessage
from gateway.pipeline.session import DeviceSession, SessionFactory
from gateway.transports.http.request_context import DeviceRequest
from gateway.transports.tasks import run_until_first_exit
from gateway.transports.websocket.connection import CLOSE_TIMEOUT_SECONDS, accept_websocket, send_frame
from gateway.transports.xiaozhi.messages import OutboundMessage, build_alert, parse_message
from gateway.transports.xiaozhi.settings import XiaozhiSettings
from gateway.transports.xiaozhi.state_machine import Disconnect, Pause, Steps, XiaozhiStateMachine

MAX_FRAME_BYTES = 1 << 20  # above the message limit, so that an oversized message gets an error code


class XiaozhiConnection:
    """Single-use: create one per WebSocket."""

    def __init__(self, socket: web.WebSocketResponse, state_machine: XiaozhiStateMachine) -> None:
        self.closed = asyncio.Event()
        self._socket, self._state_machine, self._session_id = socket, state_machine, secrets.token_hex(8)
        self._deadline_moved = asyncio.Event()
        self._session: DeviceSession

    async def run(self, session: DeviceSession) -> None:
        self._session = session
        try:
            with suppress(ConnectionError):
                await run_until_first_exit(self._read_frames(), self._run_deadlines(), self.closed.wait())
        finally:
            await session.close()

    async def close_socket(self, reason: HearthError | None) -> None:
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(CLOSE_TIMEOUT_SECONDS):
                if reason:
                    await self._send_json(build_alert(reason.code, reason.message))
                    if reason.code == ErrorCode.ROTATED:  # the firmware fetches its token only at boot
                        await self._send_json({"type": "system", "command": "reboot"})
                await self._socket.close()

    async def send(self, turn: TurnId, message: ServerMessage) -> None:
        await self._execute_steps(self._state_machine.on_hub_message(message))

    async def send_audio(self, turn: TurnId, packet: bytes) -> None:
        await self._execute_steps(self._state_machine.on_hub_audio())
        await send_frame(self._socket, packet, self.closed.set)

    async def _read_frames(self) -> None:
        async for frame in self._socket:
            try:
                if frame.type == WSMsgType.BINARY:
                    await self._execute_steps(self._state_machine.on_device_audio())
                    await self._session.handle_audio(frame.data)
                elif frame.type == WSMsgType.TEXT and (message := parse_message(frame.data.encode())):
                    await self._execute_steps(self._state_machine.on_device_message(message))
            except HearthError as error:
                await self._session.handle_error(error)

    async def _run_deadlines(self) -> None:
        while True:
            self._deadline_moved.clear()
            await wait_for_event(self._deadline_moved, self._state_machine.timeout_seconds)
            await self._execute_steps(self._state_machine.handle_timeout())

    async def _execute_steps(self, steps: Steps) -> None:
        deadline = self._state_machine.deadline
        for step in steps:
            match step:
                case ClientMessage():
                    await self._session.handle_message(step)
                case Pause():
                    await asyncio.sleep(step.seconds)
                case Disconnect():
                    self.closed.set()
                case _:
                    await self._send_json(step)
        if self._state_machine.deadline != deadline:
            self._deadline_moved.set()

    async def _send_json(self, message: OutboundMessage) -> None:
        text = json.dumps(message | {"session_id": self._session_id}, ensure_ascii=False)
        await send_frame(self._socket, text, self.closed.set)


@dataclass
class XiaozhiEndpoint:
    """One connection per device. The firmware abandons sockets without closing them, so the newest wins."""

    settings: XiaozhiSettings
    registry: DeviceRegistry
    sessions: SessionFactory
    clock: Clock = SYSTEM_CLOCK
    _connections: dict[str, XiaozhiConnection] = field(default_factory=dict, init=False)

    async def serve_websocket(self, request: DeviceRequest) -> web.StreamResponse:
        socket, device = await accept_websocket(request.http, MAX_FRAME_BYTES), request.device
        if previous := self._connections.get(device.id):
            previous.closed.set()
        state_machine = XiaozhiStateMachine(self.settings, self.clock.get_monotonic)
        self._connections[device.id] = connection = XiaozhiConnection(socket, state_machine)
        session = self.sessions.create_session(
            request.get_caller, connection, "xiaozhi", supports_announcements=False
        )
        try:
            await connection.run(session)
        finally:
            if self._connections.get(device.id) is connection:
                del self._connections[device.id]
            current = request.get_caller().device
            is_valid = not current.revoked and current.token == device.token
            await connection.close_socket(None if is_valid else self.registry.get_invalidation_error(device))
        return socket

    async def close(self, _: web.Application) -> None:
        for connection in self._connections.values():
            connection.closed.set()
