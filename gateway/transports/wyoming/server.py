"""Wyoming TCP server. A port is open only while it has an allowed host, and rejects other peers."""

import asyncio
import logging
import os
import secrets
from asyncio import StreamReader, StreamWriter
from collections import Counter
from collections.abc import Coroutine
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from gateway.core.async_wait import wait_for_event
from gateway.core.audio_format import AudioFormat
from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.core.json_parsing import MAX_MESSAGE_BYTES, validate_model
from gateway.core.lan_resolver import normalize_address
from gateway.core.settings import ServerSettings
from gateway.core.wyoming_frames import Frame, parse_frame, parse_header, serialize_frame
from gateway.fleet.device_registry import Device, DeviceRegistry
from gateway.fleet.presence import PresenceTracker
from gateway.pipeline.audio_input import AudioInput
from gateway.speech.codecs import SAMPLE_RATE_HZ, PacketDecoder
from gateway.store.database import Store
from gateway.transports.tasks import cancel_tasks
from gateway.transports.wyoming import messages
from gateway.transports.wyoming.handlers import Frames, StreamingTtsInput, WyomingHandlers
from gateway.transports.wyoming.messages import apply_language
from gateway.transports.wyoming.repository import list_hosts
from gateway.transports.wyoming.settings import WyomingSettings

IDLE_TIMEOUT_SECONDS = 120  # between events; streamed TTS text can pause during a tool call
IO_TIMEOUT_SECONDS = 30  # for reading or writing one event
MAX_INLINE_DECODE_BYTES = 64 << 10
DEFAULT_AUDIO_FORMAT = AudioFormat(rate=SAMPLE_RATE_HZ, width=2, channels=1)  # for `audio-stop` without audio
MAX_CONNECTIONS_PER_HOST = 32  # Home Assistant opens one per concurrent request
CLOSE_TIMEOUT_SECONDS = 1
BIND_RETRY_SECONDS = 30  # while a port cannot be bound
MAX_LOGGED_PEERS = 64

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class AsrRequestState:
    audio_format: AudioFormat
    decoder: PacketDecoder
    audio_input: AudioInput


@dataclass
class WyomingConnection:
    """One TCP connection. Requests are processed sequentially."""

    handlers: WyomingHandlers
    registry: DeviceRegistry
    device: Device
    reader: StreamReader
    writer: StreamWriter

    def __post_init__(self) -> None:
        self._conversation_key = secrets.token_hex(12)
        self._language: str | None = None  # of the next ASR request
        self._asr: AsrRequestState | None = None
        self._tts_input: StreamingTtsInput | None = None
        self._response_task: asyncio.Task[None] | None = None
        self._close_reason: asyncio.Future[HearthError | None] = asyncio.get_running_loop().create_future()

    def close(self, reason: HearthError | None = None) -> None:
        if not self._close_reason.done():
            self._close_reason.set_result(reason)

    def on_token_invalidated(self) -> None:
        self.close(self.registry.get_invalidation_error(self.device))

    async def run(self) -> HearthError | None:
        """Return the error for which the hub closed the connection, if any."""
        read_task = self._start_task(self._read_frames())
        read_task.add_done_callback(lambda _: self.close())
        try:
            return await self._close_reason
        finally:
            await cancel_tasks(task for task in (read_task, self._response_task) if task)

    def _start_task(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def on_done(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self.close(error if isinstance(error, HearthError) else None)
                if not isinstance(error, HearthError | OSError | asyncio.IncompleteReadError):
                    log.error("a Wyoming request crashed", exc_info=error)

        task = asyncio.create_task(coroutine)
        task.add_done_callback(on_done)
        return task

    async def _read_frames(self) -> None:
        while line := await self._read_line():
            header = parse_header(line)
            try:
                async with asyncio.timeout(IO_TIMEOUT_SECONDS):
                    body = await self.reader.readexactly(header.body_length)
            except TimeoutError:
                raise HearthError(ErrorCode.BAD_REQUEST, "Timed out while reading the event.") from None
            await self._handle_frame(parse_frame(header, body))

    async def _read_line(self) -> bytes:
        while True:
            try:
                async with asyncio.timeout(IDLE_TIMEOUT_SECONDS):
                    return await self.reader.readline()
            except ValueError:
                message = f"The event header exceeds the limit of {MAX_MESSAGE_BYTES >> 10} KiB."
                raise HearthError(ErrorCode.TOO_LARGE, message) from None
            except TimeoutError:
                if self._tts_input or not self._response_task or self._response_task.done():
                    return b""

    async def _handle_frame(self, frame: Frame) -> None:
        """Unknown event types are ignored, as the protocol requires."""
        handlers, caller = self.handlers, self.registry.get_caller(self.device)
        match frame.type:
            case "describe":
                await self._send(messages.build_info_frame(self.registry.languages, caller.language))
            case "ping":
                await self._send(Frame("pong", {"text": frame.data.get("text")}))
            case "transcribe":
                self._language = validate_model(messages.Transcribe, frame.data).language
            case "audio-start":
                await self._start_asr(validate_model(AudioFormat, frame.data))
            case "audio-chunk":
                await self._feed_audio(validate_model(AudioFormat, frame.data), frame.payload)
            case "audio-stop":
                asr = self._asr or await self._start_asr(DEFAULT_AUDIO_FORMAT)
                asr.audio_input.close()
                self._asr = None
            case "transcript":
                transcript = validate_model(messages.Transcript, frame.data)
                caller, context = apply_language(caller, transcript.language), transcript.context or {}
                caller = messages.build_caller(caller, context, self._conversation_key)
                await self._start_response(handlers.handle_transcript(caller, transcript.text, context))
            case "synthesize" if not self._tts_input:  # streams repeat their full text for older servers
                request = validate_model(messages.Synthesize, frame.data)
                caller = apply_language(caller, request.language)
                await self._start_response(handlers.synthesize_text(caller, request.text))
            case "synthesize-start":
                caller = apply_language(caller, validate_model(messages.SynthesizeStart, frame.data).language)
                tts_input = StreamingTtsInput()
                await self._start_response(handlers.synthesize_stream(caller, tts_input))
                self._tts_input = tts_input
            case "synthesize-chunk" if self._tts_input:
                self._tts_input.add_chunk(validate_model(messages.Synthesize, frame.data).text)
            case "synthesize-stop" if self._tts_input:
                self._tts_input.close()
                self._tts_input = None

    async def _start_asr(self, audio_format: AudioFormat) -> AsrRequestState:
        caller = apply_language(self.registry.get_caller(self.device), self._language)
        audio = self.handlers.create_audio_input()
        await self._start_response(self.handlers.transcribe_audio(caller, audio))
        width, channels = audio_format.width, audio_format.channels
        decoder = PacketDecoder("pcm16", audio_format.rate, width=width, channels=channels)
        self._asr = AsrRequestState(audio_format, decoder, audio)
        return self._asr

    async def _feed_audio(self, audio_format: AudioFormat, audio: bytes) -> None:
        asr = self._asr or await self._start_asr(audio_format)
        if audio_format != asr.audio_format:
            raise HearthError(ErrorCode.BAD_AUDIO, "rate, width and channels must not change mid-stream.")
        if len(audio) > MAX_INLINE_DECODE_BYTES:
            asr.audio_input.add(await asyncio.to_thread(asr.decoder.decode, audio))
        else:
            asr.audio_input.add(asr.decoder.decode(audio))

    async def _start_response(self, frames: Frames) -> None:
        async def send_all() -> None:
            async with aclosing(frames):
                async for frame in frames:
                    await self._send(frame)

        if self._asr or self._tts_input:
            raise HearthError(ErrorCode.BAD_REQUEST, "Send audio-stop or synthesize-stop first.")
        if self._response_task:
            await asyncio.wait([self._response_task])
        self._response_task = self._start_task(send_all())

    async def _send(self, frame: Frame) -> None:
        if self.writer.is_closing():
            raise ConnectionError
        self.writer.write(serialize_frame(frame))
        async with asyncio.timeout(IO_TIMEOUT_SECONDS):
            await self.writer.drain()


@dataclass
class WyomingServer:
    server_settings: ServerSettings
    settings: WyomingSettings
    store: Store
    registry: DeviceRegistry
    presence: PresenceTracker
    handlers: WyomingHandlers

    def __post_init__(self) -> None:
        self.bind_errors: dict[int, str] = {}  # by port
        self._devices: dict[tuple[str, int], str] = {}
        self._servers: dict[int, asyncio.Server] = {}
        self._connections: dict[asyncio.Task[None], str] = {}
        self._rejected_peers: set[str] = set()
        self._lock = asyncio.Lock()

    async def run(self) -> None:
        changed = asyncio.Event()
        try:
            with self.registry.watch_devices(lambda device: changed.set() if device.revoked else None):
                while True:
                    await wait_for_event(changed, BIND_RETRY_SECONDS if self.bind_errors else None)
                    changed.clear()
                    await self.sync_ports()
        finally:
            for server in self._servers.values():
                server.close()
            await cancel_tasks(self._connections)

    async def sync_ports(self) -> None:
        """Open and close ports to match the allowlist."""
        async with self._lock:
            hosts = await list_hosts(self.store, self.settings.port)
            self._devices = {(host.address, host.port): host.device for host in hosts}
            required_ports, bind_errors = {host.port for host in hosts}, {}
            for port in self._servers.keys() - required_ports:
                self._servers.pop(port).close()
            for port in required_ports - self._servers.keys():
                try:
                    self._servers[port] = await self._open_port(port)
                except AdminError as error:
                    bind_errors[port] = str(error)
                    if port not in self.bind_errors:
                        log.warning("%s", error)
            self.bind_errors = bind_errors

    async def check_port(self, port: int) -> None:
        """Raises AdminError if `port` cannot be bound."""
        async with self._lock:
            if port not in self._servers:
                (await self._open_port(port)).close()

    async def _open_port(self, port: int) -> asyncio.Server:
        accept = partial(self._accept_connection, port)
        host = None if self.server_settings.host == "::" else self.server_settings.host
        try:
            return await asyncio.start_server(accept, host, port, limit=MAX_MESSAGE_BYTES)
        except OSError as error:
            cause = f"Wyoming cannot listen on port {port}: {os.strerror(error.errno or 0)}."
            raise AdminError(f"{cause} Stop the process that uses it, or choose another port.") from None

    def _accept_connection(self, port: int, reader: StreamReader, writer: StreamWriter) -> None:
        peer = writer.get_extra_info("peername")
        address = normalize_address(peer[0]) if peer else "unknown"
        if not (device_id := self._devices.get((address, port))):
            if address not in self._rejected_peers and len(self._rejected_peers) < MAX_LOGGED_PEERS:
                self._rejected_peers.add(address)
                log.warning("Wyoming rejected %s. To allow it, run `hearth wyoming allow`.", address)
            writer.close()
        elif Counter(self._connections.values())[device_id] >= MAX_CONNECTIONS_PER_HOST:
            message = f"The limit is {MAX_CONNECTIONS_PER_HOST} connections per host."
            writer.write(_serialize_error(HearthError(ErrorCode.RATE_LIMITED, message)))
            writer.close()
        else:
            task = asyncio.create_task(self._serve_connection(device_id, reader, writer))
            self._connections[task] = device_id
            task.add_done_callback(self._connections.pop)

    async def _serve_connection(self, device_id: str, reader: StreamReader, writer: StreamWriter) -> None:
        registry, device = self.registry, self.registry.devices[device_id]
        connection = WyomingConnection(self.handlers, registry, device, reader, writer)
        unregister = self.presence.register_connection(device_id, "wyoming")
        try:
            with registry.watch_token(device, connection.on_token_invalidated):
                reason = await connection.run()
            with suppress(OSError):
                async with asyncio.timeout(CLOSE_TIMEOUT_SECONDS):
                    if reason and not writer.is_closing():
                        writer.write(_serialize_error(reason))
                        writer.write_eof()
                        # Closing with unread data would send a TCP reset and discard the error.
                        while await reader.read(MAX_MESSAGE_BYTES):
                            pass
        finally:
            unregister()
            writer.transport.abort()


def _serialize_error(error: HearthError) -> bytes:
    return serialize_frame(Frame("error", {"code": error.code, "text": error.message}))
