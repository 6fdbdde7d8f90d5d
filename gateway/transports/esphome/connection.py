"""Adapter between an ESPHome API connection and a `DeviceSession`."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import aioesphomeapi as api
from aioesphomeapi import VoiceAssistantFeature as Feature
from aioesphomeapi.core import APIConnectionError, TimeoutAPIError

from gateway.core.async_wait import wait_for_event
from gateway.core.errors import AdminError
from gateway.fleet.device_registry import Caller
from gateway.pipeline import client_messages
from gateway.pipeline.activation_detector import WakeWordArbiter
from gateway.pipeline.audio_input import ListenMode
from gateway.pipeline.client_messages import CancelMessage, ClientMessage, StopMessage, TurnId
from gateway.pipeline.events import TerminalEvent, TurnCompleted, TurnFailed
from gateway.pipeline.playback import AnnounceMessage, AudioFormat, ServerMessage
from gateway.pipeline.session import SessionFactory
from gateway.speech.codecs import SAMPLE_RATE_HZ
from gateway.transports.esphome.api_client import ApiConnection
from gateway.transports.esphome.audio_endpoint import AUDIO_PATH, SOURCE_RATE_HZ, AudioEndpoint, ReplyAudio
from gateway.transports.esphome.event_translator import MAX_DISPLAY_CHARS, EventTranslator, RunEvent
from gateway.transports.esphome.timers import TimerEvent, TimerMirror
from gateway.transports.tasks import run_until_first_exit

MAX_QUEUED_BYTES = 8 << 20  # twice the audio of a maximum-length turn
MESSAGE_OVERHEAD_BYTES = 256  # charged per message, so that empty ones are bounded too
SPEAKER_BUFFER_MS = 400  # the firmware buffers 512 ms and drops the excess
UNPACED_BUFFER_MS = 3_600_000  # URL playback is paced by the device; older firmware fetches only at the end
PLAYBACK_GRACE_SECONDS = 15  # added to the audio's duration, for the fetch and the completion report
FOLLOW_UP_WINDOW_SECONDS = 3  # for the device to reopen its microphone after a question
PLAYER_BUFFER_SECONDS = 1  # linux-voice-assistant reports completion up to 0.8 s early
ANNOUNCEMENT_TIMEOUT_SECONDS = 600  # exceeds the duration of any reply
REQUEST_TIMEOUT_SECONDS = 5
RESUBSCRIBE_INTERVAL_SECONDS = 20

Callback = Callable[[], Awaitable[None]]

log = logging.getLogger(__name__)


class CallbackQueue:
    """Bounded FIFO of device callbacks. `aioesphomeapi` offers no backpressure, so overflow disconnects."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[tuple[Callback, int]] = asyncio.Queue()
        self._queued_bytes = 0
        self._overflowed = False

    def put(self, callback: Callback, size: int = 0) -> None:
        self._overflowed |= self._queued_bytes > MAX_QUEUED_BYTES
        if not self._overflowed:
            self._queued_bytes += size + MESSAGE_OVERHEAD_BYTES
            self._queue.put_nowait((callback, size + MESSAGE_OVERHEAD_BYTES))

    async def run(self) -> None:
        while not self._overflowed:
            callback, size = await self._queue.get()
            self._queued_bytes -= size
            await callback()
        raise AdminError(f"The backlog of the device's messages exceeded {MAX_QUEUED_BYTES >> 20} MiB.")


@dataclass
class Playback:
    """State of a reply or announcement until the device reports that it has been played."""

    turn_id: str
    audio: ReplyAudio
    url: str
    announcement: AnnounceMessage | None = None
    fetch_requested: bool = False  # the device was sent the URL
    end: TerminalEvent | None = None
    timeout_handle: asyncio.TimerHandle | None = None


class EsphomeConnection:
    """Single-use: create one per API connection."""

    def __init__(
        self,
        sessions: SessionFactory,
        arbiter: WakeWordArbiter,
        endpoint: AudioEndpoint,
        timers: TimerMirror,
        get_caller: Callable[[], Caller],
        connection: ApiConnection,
    ) -> None:
        self._api, self._client, self._get_caller = connection, connection.client, get_caller
        self._arbiter, self._endpoint, self._timers = arbiter, endpoint, timers
        self._base_url = endpoint.get_base_url(connection.address)
        self._turn_started = asyncio.Event()  # a turn proves that the hub is the subscriber
        self._callbacks = CallbackQueue()
        self._turn_ids = (f"run {number}" for number in itertools.count())
        self._turn_id = ""  # of `_translator`
        self._translator: EventTranslator | None = None
        self._playback: Playback | None = None
        self._follow_up_until = 0.0  # until then, a start without a wake word is a follow-up
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        self._in_band = Feature.SPEAKER in connection.features
        self._can_announce = Feature.ANNOUNCE in connection.features and not self._in_band
        self._session = sessions.create_session(
            get_caller, self, "esphome", supports_announcements=self._can_announce
        )

    async def run(self, on_connected: Callable[[str | None], None]) -> None:
        """Run until disconnected. `on_connected` gets a warning while the subscription is unconfirmed."""
        hello = client_messages.HelloMessage(
            rate=SAMPLE_RATE_HZ if self._in_band else SOURCE_RATE_HZ,
            buffer_ms=SPEAKER_BUFFER_MS if self._in_band else UNPACED_BUFFER_MS,
            firmware=self._api.version,
            hardware=self._api.hardware,
        )
        self._enqueue_message(hello)
        # The subscription starts first, because the device ignores timer events from a non-subscriber.
        subscription = self._maintain_subscription(on_connected)
        await run_until_first_exit(subscription, self._run_session(), self._api.disconnected.wait())

    async def send(self, turn: TurnId, message: ServerMessage) -> None:
        if isinstance(message, AnnounceMessage):
            self._prepare_announcement(message)
        if self._translator and self._turn_id == turn:
            self._send_events(*self._translator.translate_message(message))
            if isinstance(message, TerminalEvent):
                self._enqueue_message(StopMessage(turn=turn))  # the device starts follow-ups itself
            if self._in_band and isinstance(message, TurnCompleted) and message.listen:
                self._follow_up_until = self._loop.time() + FOLLOW_UP_WINDOW_SECONDS
        if (playback := self._playback) and playback.turn_id == turn:
            if isinstance(message, AudioFormat):
                playback.fetch_requested = True
                if playback.announcement:
                    self._start_task(self._send_announcement(playback.announcement.text, playback.url))
            elif isinstance(message, TerminalEvent):
                self._schedule_playback_timeout(playback, message)

    async def send_audio(self, turn: TurnId, packet: bytes) -> None:
        if self._playback and self._playback.turn_id == turn:
            self._playback.audio.append_pcm(packet)
        elif self._in_band and self._translator and self._turn_id == turn:
            with suppress(APIConnectionError):  # `run` handles the disconnect
                self._client.send_voice_assistant_audio(packet)

    async def _run_session(self) -> None:
        if Feature.TIMERS in self._api.features:
            self._start_task(self._timers.run(self._send_timer, self._can_announce))
        try:
            await self._callbacks.run()
        finally:
            for task in self._tasks:
                task.cancel()
            await self._session.close()
            self._close_playback()
            if self._get_caller().device.revoked:
                self._timers.clear(self._send_timer)

    async def _maintain_subscription(self, on_connected: Callable[[str | None], None]) -> None:
        """A device accepts one subscriber and silently ignores others, even after the first has left.

        Only the subscriber receives the wake word configuration. Without it, resubscribe until a turn starts.
        """
        while not self._turn_started.is_set():
            unsubscribe = self._client.subscribe_voice_assistant(
                handle_start=self._on_start,
                handle_stop=self._on_stop,
                handle_audio=self._on_audio,
                handle_announcement_finished=self._on_played,
            )
            with suppress(TimeoutAPIError):
                config = await self._client.get_voice_assistant_configuration(REQUEST_TIMEOUT_SECONDS)
                if config.max_active_wake_words:
                    break
            on_connected("Subscription unconfirmed. If it does not respond, disable it in Home Assistant.")
            await wait_for_event(self._turn_started, RESUBSCRIBE_INTERVAL_SECONDS)
            if not self._turn_started.is_set():
                unsubscribe()
        on_connected(None)
        await asyncio.Future()

    async def _on_start(self, _id: str, flags: int, _settings: object, wake_word: str | None) -> int:
        self._turn_started.set()
        detect_wake_word = bool(flags & api.VoiceAssistantCommandFlag.USE_WAKE_WORD)
        self._callbacks.put(partial(self._start_turn, detect_wake_word, wake_word))
        return 0  # UDP port 0 selects in-band audio

    async def _on_stop(self, abort: bool) -> None:
        if abort:
            self._callbacks.put(self._abort_turn)
        else:
            self._enqueue_message(StopMessage())

    async def _on_audio(self, data: bytes, _second_channel: bytes | None = None) -> None:
        self._callbacks.put(partial(self._session.handle_audio, data), len(data))

    async def _on_played(self, _finished: object) -> None:
        self._callbacks.put(partial(self._finish_playback, self._playback))

    async def _start_turn(self, detect_wake_word: bool, wake_word: str | None) -> None:
        self._translator = None  # a RUN_END for the previous run would stop the new one
        await self._finish_playback(self._playback, interrupted=True)
        is_follow_up, self._follow_up_until = not wake_word and self._loop.time() < self._follow_up_until, 0
        self._turn_id = turn_id = next(self._turn_ids)
        url = None if self._in_band else self._open_playback(turn_id).url
        self._translator = translator = EventTranslator(url, awaits_wake_word=detect_wake_word)
        await asyncio.sleep(0)  # lets aioesphomeapi send its response to the request first
        self._send_events(*translator.start_run())
        mode: ListenMode = "wake" if detect_wake_word else "auto"
        start = client_messages.StartMessage(turn=turn_id, mode=mode, unprompted=is_follow_up)
        await self._session.handle_message(start)
        # ESPHome reports no wake word level, so the first device to report wins the arbitration.
        if wake_word and not await self._arbiter.claim_activation(self._get_caller().device.id, 0):
            self._translator = None
            self._send_events(RunEvent("ERROR", {"code": "duplicate_wake_up_detected"}), RunEvent("RUN_END"))
            await self._abort_turn()

    async def _abort_turn(self) -> None:
        await self._finish_playback(self._playback, interrupted=True)
        await self._session.handle_message(CancelMessage())
        await self._session.handle_message(StopMessage())

    async def _finish_playback(self, playback: Playback | None, *, interrupted: bool = False) -> None:
        """The firmware sends the same report after complete playback, interruption and a failed fetch."""
        if not playback or playback is not self._playback or not (playback.fetch_requested or interrupted):
            return
        audio, end = playback.audio, playback.end
        was_fetched, played_seconds = bool(audio.first_sent_at), audio.played_seconds
        if not (was_fetched or interrupted):
            device_id = self._get_caller().device.id
            log.warning("device %s fetched no audio. Check that it can reach %s.", device_id, self._base_url)
        is_complete = was_fetched and end and played_seconds > audio.duration_seconds - PLAYER_BUFFER_SECONDS
        if end:
            ms = (audio.duration_seconds if is_complete else played_seconds) * 1000
            await self._session.handle_message(client_messages.PlayedMessage(turn=playback.turn_id, ms=ms))
        elif playback.fetch_requested:
            await self._session.handle_message(CancelMessage(turn=playback.turn_id))
        if playback.announcement and was_fetched and not isinstance(playback.end, TurnFailed):
            if is_complete:
                self._timers.on_announced(self._send_timer, playback.turn_id)
            await self._session.handle_message(client_messages.AckMessage(id=playback.turn_id))
        if isinstance(playback.end, TurnCompleted) and playback.end.listen:
            self._follow_up_until = self._loop.time() + FOLLOW_UP_WINDOW_SECONDS
        self._close_playback()

    def _prepare_announcement(self, announcement: AnnounceMessage) -> None:
        """Raises ConnectionError if the device is busy, which makes the session retry."""
        translator = self._translator
        is_in_turn = translator and not (translator.has_ended or translator.awaits_wake_word)
        is_playing = self._playback and self._playback.fetch_requested
        if is_in_turn or is_playing or self._loop.time() < self._follow_up_until:
            raise ConnectionError
        self._open_playback(announcement.id).announcement = announcement

    async def _send_announcement(self, text: str, url: str) -> None:
        with suppress(APIConnectionError):  # the response also reaches `_on_played`
            await self._client.send_voice_assistant_announcement_await_response(
                url, ANNOUNCEMENT_TIMEOUT_SECONDS, text[:MAX_DISPLAY_CHARS]
            )

    def _schedule_playback_timeout(self, playback: Playback, end: TerminalEvent) -> None:
        if not playback.fetch_requested or (isinstance(end, TurnCompleted) and end.cancelled):
            self._close_playback()
            return
        playback.end = end
        playback.audio.mark_complete()
        callback = partial(self._finish_playback, playback)
        timeout = playback.audio.duration_seconds + PLAYBACK_GRACE_SECONDS
        playback.timeout_handle = self._loop.call_later(timeout, self._callbacks.put, callback)

    def _open_playback(self, turn_id: str) -> Playback:
        self._close_playback()
        audio = self._endpoint.open(self._api.output_format)
        self._playback = Playback(turn_id, audio, self._base_url + AUDIO_PATH.format(name=audio.name))
        return self._playback

    def _close_playback(self) -> None:
        if playback := self._playback:
            self._playback = None
            self._endpoint.close(playback.audio)
            if playback.timeout_handle:
                playback.timeout_handle.cancel()

    def _enqueue_message(self, message: ClientMessage) -> None:
        """Queued rather than awaited, because the session may hold its lock while sending."""
        self._callbacks.put(partial(self._session.handle_message, message))

    def _start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)

    def _send_events(self, *events: RunEvent) -> None:
        with suppress(APIConnectionError):
            for event in events:
                event_type = api.VoiceAssistantEventType[f"VOICE_ASSISTANT_{event.kind}"]
                self._client.send_voice_assistant_event(event_type, event.data)

    def _send_timer(self, event: TimerEvent, *fields: Any) -> None:
        event_type = api.VoiceAssistantTimerEventType[f"VOICE_ASSISTANT_TIMER_{event}"]
        with suppress(APIConnectionError):
            self._client.send_voice_assistant_timer_event(event_type, *fields)
