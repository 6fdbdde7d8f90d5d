"""WebSocket transport."""

import asyncio
from contextlib import suppress

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from hearth_satellite import messages
from hearth_satellite.credentials import Credentials
from hearth_satellite.errors import RequestRejectedError
from hearth_satellite.hub_client import REQUEST_TIMEOUT_SECONDS, TLS_HOSTNAME
from hearth_satellite.messages import PING_INTERVAL_SECONDS, AudioFrame, ConnectionListener


class _WebSocketChannel:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self._queue: asyncio.Queue[str | bytes] = asyncio.Queue(messages.MAX_QUEUED_MESSAGES)

    def send(self, message_type: str, **fields: object) -> None:
        self._enqueue_frame(messages.serialize_message(message_type, **fields))

    def send_audio(self, turn: str, sequence: int, pcm: bytes) -> None:
        self._enqueue_frame(pcm)

    def _enqueue_frame(self, frame: str | bytes) -> None:
        try:
            self._queue.put_nowait(frame)
        except asyncio.QueueFull:
            self._socket.transport.abort()

    async def drain_queue(self) -> None:
        with suppress(ConnectionClosed):
            while True:
                await self._socket.send(await self._queue.get())


async def run_connection(credentials: Credentials, listener: ConnectionListener) -> None:
    """Run one connection until it closes. Raises OSError."""
    hub = credentials.hub
    try:
        async with connect(
            f"wss://{TLS_HOSTNAME}:{hub.tls_port}/v1/voice",
            host=hub.host,
            ssl=hub.tls_context,
            proxy=None,
            compression=None,
            additional_headers={"Authorization": f"Bearer {credentials.token}"},
            open_timeout=REQUEST_TIMEOUT_SECONDS,
            ping_interval=PING_INTERVAL_SECONDS,
            ping_timeout=PING_INTERVAL_SECONDS,
            close_timeout=1,
        ) as socket:
            await _receive_messages(socket, listener)
    except InvalidStatus as error:
        code = error.response.headers.get("X-Hearth-Error", "")
        raise RequestRejectedError(code, f"HTTP {error.response.status_code} {code}") from None
    except WebSocketException as error:
        raise ConnectionError(str(error)) from None


async def _receive_messages(socket: ClientConnection, listener: ConnectionListener) -> None:
    channel, turn = _WebSocketChannel(socket), ""
    writer = asyncio.create_task(channel.drain_queue())
    listener.on_connected(channel)
    try:
        async for frame in socket:
            if isinstance(frame, bytes):
                listener.on_message(AudioFrame(turn, frame))
            else:
                message = messages.parse_message(frame)
                turn = message.turn if message.type == "audio" else turn
                listener.on_message(message)
    finally:
        writer.cancel()
        listener.on_disconnected()
