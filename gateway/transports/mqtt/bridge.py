"""Maintains the broker connection, and dispatches each message to its device's `MqttConnection`."""

import asyncio
import json
import logging
import re
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from gateway.core.async_wait import wait_for_event
from gateway.core.backoff import Backoff
from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.core.json_parsing import parse_object
from gateway.fleet.device_registry import Caller, Device, DeviceRegistry
from gateway.fleet.presence import PresenceTracker
from gateway.pipeline.client_messages import ClientMessage, StartMessage, TextMessage, TurnId
from gateway.pipeline.events import TerminalEvent
from gateway.pipeline.playback import ServerMessage
from gateway.pipeline.session import SessionFactory
from gateway.transports.json_protocol import parse_client_message, serialize_server_message
from gateway.transports.mqtt import frames
from gateway.transports.mqtt.client import ACK_TIMEOUT_SECONDS, BrokerClient, BrokerLogin
from gateway.transports.mqtt.repository import MessageDeduplicator
from gateway.transports.tasks import cancel_tasks, run_until_first_exit

MAX_LAST_WILL_BYTES = 256
MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.05, 5

_UP_TOPIC_PATTERN = re.compile(r"hearth/([^/]+)/up(/audio)?")

log = logging.getLogger(__name__)


def _is_last_will(payload: bytes) -> bool:
    """The broker publishes this message when the device's connection drops."""
    try:
        return len(payload) <= MAX_LAST_WILL_BYTES and parse_object(payload).get("type") == "bye"
    except HearthError:
        return False


class MqttConnection:
    """Adapter between one device's MQTT topics and its `DeviceSession`."""

    def __init__(
        self,
        client: BrokerClient,
        sessions: SessionFactory,
        deduplicator: MessageDeduplicator,
        get_caller: Callable[[], Caller],
    ) -> None:
        self._client, self._deduplicator, self._device_id = client, deduplicator, get_caller().device.id
        self.token = get_caller().device.token  # at the start of the session
        self._session = sessions.create_session(get_caller, self, "mqtt")
        self._sequencer = frames.FrameSequencer()
        self._topic = f"hearth/{self._device_id}/down"
        self._inbox: asyncio.Queue[tuple[bool, bytes]] = asyncio.Queue()
        self._inbox_bytes = 0
        self._overflowed = False
        self._frames_sent: Counter[TurnId] = Counter()
        self.task = asyncio.create_task(self._process_messages())

    def close(self) -> None:
        # Deferred: a task cancelled before it first runs would never close its session.
        asyncio.get_running_loop().call_soon(self.task.cancel)

    def enqueue_message(self, is_audio: bool, payload: bytes) -> None:
        if self._inbox.qsize() >= frames.MAX_BUFFERED_FRAMES or self._inbox_bytes > frames.MAX_BUFFERED_BYTES:
            self._overflowed = True
        else:
            self._inbox_bytes += len(payload)
            self._inbox.put_nowait((is_audio, payload))

    async def send(self, turn: TurnId, message: ServerMessage) -> None:
        is_terminal = isinstance(message, TerminalEvent)
        frame_count = self._frames_sent.pop(turn, 0) if is_terminal else None
        payload = serialize_server_message(turn, message, frames=frame_count)
        self._client.publish_message(self._topic, payload, qos=1)

    async def send_audio(self, turn: TurnId, packet: bytes) -> None:
        frame = frames.pack_frame(turn, self._frames_sent[turn], packet)
        # QoS 0: late audio is useless, and the broker does not store it.
        self._client.publish_message(f"{self._topic}/audio", frame, qos=0)
        self._frames_sent[turn] += 1

    async def _process_messages(self) -> None:
        try:
            while True:
                with suppress(ConnectionError):
                    for step in await self._receive_steps():
                        if isinstance(step, HearthError):
                            await self._session.handle_error(step)
                        elif isinstance(step, ClientMessage):
                            await self._session.handle_message(step)
                        else:
                            await self._session.handle_audio(step)
        finally:
            await self._session.close()

    async def _receive_steps(self) -> list[frames.Step]:
        if self._overflowed:
            self._overflowed, self._inbox, self._inbox_bytes = False, asyncio.Queue(), 0
            return [HearthError(ErrorCode.RATE_LIMITED, "The message queue overflowed. Send more slowly.")]
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout_at(self._sequencer.deadline):
                is_audio, payload = await self._inbox.get()
        except TimeoutError:
            return self._sequencer.handle_timeout()
        self._inbox_bytes -= len(payload)
        try:
            if is_audio:
                return self._sequencer.add_frame(payload, loop.time())
            message = parse_client_message(payload) if payload else None  # empty: clears a retained message
            if message and await self._is_duplicate(message):
                reply = json.dumps({"type": "duplicate", "turn": message.turn})
                self._client.publish_message(self._topic, reply, qos=1)
                return []
            return self._sequencer.add_message(message, loop.time()) if message else []
        except HearthError as error:
            return [error]

    async def _is_duplicate(self, message: ClientMessage) -> bool:
        if not isinstance(message, StartMessage | TextMessage):
            return False
        return not await self._deduplicator.record_if_new(self._device_id, message)


class Broker(Protocol):
    name: str

    def open_login(self) -> AbstractAsyncContextManager[BrokerLogin]: ...
    async def update_logins(self) -> None: ...


@dataclass
class MqttBridge:
    registry: DeviceRegistry
    presence: PresenceTracker
    sessions: SessionFactory
    deduplicator: MessageDeduplicator

    def __post_init__(self) -> None:
        self.connected = asyncio.Event()
        self._state = ""
        self._devices: dict[str, MqttConnection] = {}
        self._client: BrokerClient | None = None
        self._logins_changed, self._logins_current = asyncio.Event(), asyncio.Event()

    async def run(self, broker: Broker) -> None:
        """Run until cancelled. Each state change is logged once."""
        backoff = Backoff(MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        with self.registry.watch_devices(self._on_device_changed):
            while True:
                delay = backoff.next_delay()
                try:
                    await self._run_connection(broker)
                    backoff.reset()
                    delay = backoff.next_delay()
                except AdminError as error:
                    self._log_state(f"{broker.name} cannot be used. {error}")
                except OSError:
                    if delay > 1 or self._state:  # do not report the managed broker's startup delay
                        self._log_state(f"{broker.name} is unreachable. Retrying.")
                await asyncio.sleep(delay)

    async def wait_for_logins(self) -> None:
        """Wait, with a timeout, until the broker's logins match the device registry."""
        if self.connected.is_set():
            await wait_for_event(self._logins_current, ACK_TIMEOUT_SECONDS)

    async def _run_connection(self, broker: Broker) -> None:
        async with broker.open_login() as login:
            self._client = client = BrokerClient(login, self._on_message)
            async with client.connect("hearth/+/up", "hearth/+/up/audio"):
                self._log_state(f"{broker.name} is connected.")
                self.connected.set()
                try:
                    await run_until_first_exit(client.disconnected.wait(), self._sync_logins(broker))
                finally:
                    self.connected.clear()
                    self._client, connections, self._devices = None, self._devices, {}
                    await cancel_tasks(connection.task for connection in connections.values())

    async def _sync_logins(self, broker: Broker) -> None:
        while True:
            self._logins_changed.clear()
            await broker.update_logins()
            if not self._logins_changed.is_set():
                self._logins_current.set()
            await self._logins_changed.wait()

    def _on_device_changed(self, device: Device) -> None:
        self._logins_changed.set()
        self._logins_current.clear()
        if device.id in self._devices and (device.revoked or device.token != self._devices[device.id].token):
            self._devices.pop(device.id).close()

    def _on_message(self, topic: str, payload: bytes) -> None:
        """The topic identifies the sender, which the broker's ACL enforces."""
        match = _UP_TOPIC_PATTERN.fullmatch(topic)
        device = match and self.registry.devices.get(match[1])
        if not (match and device and self._client) or device.revoked:
            return
        self.presence.update_status(device.id)
        if not match[2] and _is_last_will(payload):
            if disconnected := self._devices.pop(device.id, None):
                disconnected.close()
            return
        if device.id not in self._devices or self._devices[device.id].task.done():
            get_caller = partial(self.registry.get_caller, device)
            connection = MqttConnection(self._client, self.sessions, self.deduplicator, get_caller)
            self._devices[device.id] = connection
        self._devices[device.id].enqueue_message(bool(match[2]), payload)

    def _log_state(self, state: str) -> None:
        if state != self._state:
            self._state = state
            log.info("%s", state)
