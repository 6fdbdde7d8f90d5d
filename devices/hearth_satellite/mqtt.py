"""MQTT transport, for the hub's managed broker or an external one."""

import asyncio
import hashlib
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from hearth_satellite import messages
from hearth_satellite.credentials import Credentials
from hearth_satellite.errors import RequestRejectedError, UserError
from hearth_satellite.hub_client import REQUEST_TIMEOUT_SECONDS
from hearth_satellite.messages import AudioFrame, ConnectionListener, Message, serialize_message
from hearth_satellite.reorder_buffer import ReorderBuffer

LATE_FRAME_TIMEOUT_SECONDS = 1  # for frames that arrive after `done`


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: ssl.SSLContext


class _MqttChannel:
    def __init__(self, credentials: Credentials) -> None:
        loop = asyncio.get_running_loop()
        self.up_topic, self.down_topic = f"hearth/{credentials.id}/up", f"hearth/{credentials.id}/down"
        self.inbox: asyncio.Queue[paho.MQTTMessage | ReasonCode | None] = asyncio.Queue()  # None: closed
        # Unguessable but stable: a reconnect takes over the old session, whose last will is sent first.
        secret = credentials.key or credentials.token
        client_id = hashlib.sha256(f"client id {secret}".encode()).hexdigest()[:23]
        self.client = client = paho.Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=paho.MQTTv5, reconnect_on_failure=False
        )
        client.username_pw_set(credentials.id, credentials.token)
        client.will_set(self.up_topic, serialize_message("bye"), 1)
        client.max_queued_messages_set(messages.MAX_QUEUED_MESSAGES)

        def enqueue_event(item: Any) -> None:
            loop.call_soon_threadsafe(self.inbox.put_nowait, item)

        client.on_message = lambda _c, _d, message: enqueue_event(message)
        client.on_connect = lambda _c, _d, _f, code, _p: enqueue_event(code)
        client.on_subscribe = lambda _c, _d, _m, codes, _p: enqueue_event(codes[0])
        client.on_disconnect = lambda *_: enqueue_event(None)

    def send(self, message_type: str, **fields: object) -> None:
        result = self.client.publish(self.up_topic, serialize_message(message_type, **fields), 1)
        if result.rc != paho.MQTT_ERR_SUCCESS:
            self.inbox.put_nowait(None)

    def send_audio(self, turn: str, sequence: int, pcm: bytes) -> None:
        header = bytes([len(turn.encode())]) + turn.encode() + sequence.to_bytes(4, "big")
        self.client.publish(f"{self.up_topic}/audio", header + pcm, 0)

    def open(self, broker: Broker) -> None:
        self.client.tls_set_context(broker.tls)
        self.client.connect(broker.host, broker.port, messages.PING_INTERVAL_SECONDS, clean_start=True)
        if isinstance(connection := self.client.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def wait_for_ack(self) -> None:
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
            code = await self.inbox.get()
        if not isinstance(code, ReasonCode):
            raise ConnectionError("the broker closed the connection")
        if code.is_failure:
            raise RequestRejectedError("bad_token", f"the broker returned: {code}")


async def run_connection(
    credentials: Credentials, listener: ConnectionListener, broker: Broker | None = None
) -> None:
    """Run one connection until it closes. Raises OSError."""
    hub = credentials.hub
    if not broker:
        if not hub.mqtt_port:
            raise UserError("This hub runs no MQTT broker. Omit --mqtt, or pass --broker.")
        broker = Broker(hub.host, hub.mqtt_port, hub.tls_context)
    channel = _MqttChannel(credentials)
    await asyncio.to_thread(channel.open, broker)
    channel.client.loop_start()
    try:
        await channel.wait_for_ack()
        channel.client.subscribe(f"{channel.down_topic}/#", 1)
        await channel.wait_for_ack()
        listener.on_connected(channel)
        try:
            await _receive_messages(channel, listener)
        finally:
            listener.on_disconnected()
            channel.send("bye")
    finally:
        channel.client.disconnect()
        # On a dead connection, paho's thread would otherwise block until the keep-alive expires.
        shutdown_timer = asyncio.get_running_loop().call_later(1, _shutdown_socket, channel.client.socket())
        await asyncio.to_thread(channel.client.loop_stop)
        shutdown_timer.cancel()


def _shutdown_socket(connection: object) -> None:
    if isinstance(connection, socket.socket):
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)


async def _receive_messages(channel: _MqttChannel, listener: ConnectionListener) -> None:
    buffer = ReorderBuffer()
    while True:
        items: list[Message | AudioFrame]
        try:
            async with asyncio.timeout(LATE_FRAME_TIMEOUT_SECONDS if buffer.is_waiting else None):
                received = await channel.inbox.get()
            if not isinstance(received, paho.MQTTMessage):
                return
            if received.topic == channel.down_topic:
                items = buffer.add_message(messages.parse_message(bytes(received.payload)))
            else:
                items = buffer.add_frame(bytes(received.payload))
        except TimeoutError:
            items = buffer.flush()
        for item in items:
            listener.on_message(item)
