"""Single-use asyncio wrapper around a paho client and its network thread."""

import asyncio
import secrets
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

ACK_TIMEOUT_SECONDS = 5
KEEP_ALIVE_SECONDS = 30
MAX_QUEUED_MESSAGES = 5000


class LoginRefusedError(ConnectionError):
    """The broker is reachable but rejected the credentials."""


@dataclass(frozen=True)
class BrokerLogin:
    host: str  # a Unix socket path if `port` is 0
    port: int
    username: str | None
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None = None


class BrokerClient:
    def __init__(self, login: BrokerLogin, on_message: Callable[[str, bytes], None] | None = None) -> None:
        loop = asyncio.get_running_loop()
        self.disconnected = asyncio.Event()
        self._login = login
        self._acks: asyncio.Queue[Sequence[ReasonCode]] = asyncio.Queue()
        # The id is unguessable, because connecting with a client's id disconnects that client.
        self._paho = client = paho.Client(
            CallbackAPIVersion.VERSION2,
            f"hearth-{secrets.token_hex(8)}",
            protocol=paho.MQTTv5,
            transport="tcp" if login.port else "unix",
            reconnect_on_failure=False,
        )
        client.username_pw_set(login.username, login.password)
        client.max_queued_messages_set(MAX_QUEUED_MESSAGES)
        if login.tls:
            client.tls_set_context(login.tls)

        def call_on_loop(callback: Callable[..., None], *arguments: object) -> None:
            loop.call_soon_threadsafe(callback, *arguments)

        def forward_message(_client: Any, _data: Any, message: paho.MQTTMessage) -> None:
            if on_message and not message.retain:  # a retained message is stale
                call_on_loop(on_message, message.topic, bytes(message.payload))

        client.on_message = forward_message
        client.on_connect = lambda _c, _d, _f, code, _p: call_on_loop(self._acks.put_nowait, [code])
        client.on_subscribe = lambda _c, _d, _m, codes, _p: call_on_loop(self._acks.put_nowait, codes)
        client.on_disconnect = lambda *_: call_on_loop(self.disconnected.set)

    def publish_message(self, topic: str, payload: str | bytes, qos: int) -> None:
        if self._paho.publish(topic, payload, qos).rc != paho.MQTT_ERR_SUCCESS:
            raise ConnectionError("cannot publish: the broker is disconnected or the queue is full")

    @asynccontextmanager
    async def connect(self, *topics: str) -> AsyncIterator[BrokerClient]:
        """Connect with a clean session and subscribe to `topics`. Raises OSError."""
        try:
            await asyncio.to_thread(self._open_socket)
            self._paho.loop_start()
            await self._wait_for_ack()
            if topics:
                options = SubscribeOptions(qos=1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
                self._paho.subscribe([(topic, options) for topic in topics])
                await self._wait_for_ack()
            yield self
        finally:
            self._paho.disconnect()
            await asyncio.to_thread(self._paho.loop_stop)

    def _open_socket(self) -> None:
        self._paho.connect(self._login.host, self._login.port or 1, KEEP_ALIVE_SECONDS, clean_start=True)
        if self._login.port and isinstance(connection := self._paho.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def _wait_for_ack(self) -> None:
        async with asyncio.timeout(ACK_TIMEOUT_SECONDS):
            codes = await self._acks.get()
        for code in codes:
            if code.is_failure:
                raise LoginRefusedError(str(code))
