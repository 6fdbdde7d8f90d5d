"""A minimal WebSocket client (RFC 6455)."""

import asyncio
import binascii
import json
import os
import struct
import time

from wearable.async_wait import get_elapsed_ms

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
MAX_FRAME_BYTES = 32 << 10  # the hub's largest message is the text of a reply
MAX_UNSENT_BYTES = 96 << 10  # three seconds of audio; a larger backlog counts as a disconnect
PING_INTERVAL_MS = 20_000
RECEIVE_TIMEOUT_MS = 2 * PING_INTERVAL_MS + 5000


class WebSocket:
    """`send` only enqueues, so that a stalled connection never blocks audio capture or the button."""

    def __init__(self, connection) -> None:
        self._connection, self._last_received_at = connection, time.ticks_ms()
        self._unsent, self._unsent_bytes, self._queued = [], 0, asyncio.Event()

    async def open(self, path: str, headers: str) -> None:
        key = binascii.b2a_base64(os.urandom(16)).decode().strip()
        headers += "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        status, _ = await self._connection.send_request(path, f"{headers}Sec-WebSocket-Key: {key}\r\n")
        if status != 101:
            raise ValueError("not a WebSocket")

    def send(self, payload: bytes, opcode: int = BINARY) -> None:
        if self._unsent_bytes > MAX_UNSENT_BYTES:
            return  # `run_keepalive_loop` will close the connection
        size = len(payload)
        length = bytes([0x80 | size]) if size < 126 else struct.pack(">BH", 0x80 | 126, size)
        # An all-zero mask saves CPU. Masking protects proxies, which cannot read frames inside TLS.
        self._unsent.append(bytes([0x80 | opcode]) + length + bytes(4) + payload)
        self._unsent_bytes += len(self._unsent[-1])
        self._queued.set()

    def send_message(self, message_type: str, **fields) -> None:
        fields["type"] = message_type
        self.send(json.dumps(fields).encode(), TEXT)

    async def receive_message(self) -> dict | bytes:
        """Return the next JSON message or audio frame. The hub never fragments messages."""
        while True:
            first_byte, size = await self._connection.read_exactly(2)
            if size == 126:
                size = struct.unpack(">H", await self._connection.read_exactly(2))[0]
            elif size > 126:
                raise ValueError("a frame is masked or has a 64-bit length")
            if size > MAX_FRAME_BYTES:
                raise ValueError("a frame is too long")
            opcode, payload = first_byte & 15, await self._connection.read_exactly(size)
            self._last_received_at = time.ticks_ms()
            if opcode == CLOSE:
                raise EOFError
            if opcode == PING:
                self.send(payload, PONG)
            elif opcode in (TEXT, BINARY):
                return json.loads(payload) if opcode == TEXT else payload

    async def run_send_loop(self) -> None:
        while True:
            await self._queued.wait()
            self._queued.clear()
            while self._unsent:
                frame = self._unsent.pop(0)
                await self._connection.write(frame)
                self._unsent_bytes -= len(frame)

    async def run_keepalive_loop(self) -> None:
        last_ping_at = time.ticks_ms()
        while get_elapsed_ms(self._last_received_at) < RECEIVE_TIMEOUT_MS:
            if self._unsent_bytes > MAX_UNSENT_BYTES:
                raise OSError("the send queue is full")
            if get_elapsed_ms(last_ping_at) >= PING_INTERVAL_MS:
                last_ping_at = time.ticks_ms()
                self.send(b"", PING)
            await asyncio.sleep_ms(250)
        raise OSError("timed out waiting for a frame")
