"""The session of a connected device, which runs its turns in sequence. Shared by all streaming transports."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import partial

from gateway.core.clock import Clock
from gateway.core.errors import HearthError
from gateway.core.settings import WakeWordSettings
from gateway.fleet.device_registry import Caller
from gateway.fleet.outbox import Announcement, Outbox
from gateway.fleet.presence import PresenceTracker
from gateway.pipeline import client_messages as messages
from gateway.pipeline import playback
from gateway.pipeline.activation_detector import ActivationDetector, WakeWordArbiter
from gateway.pipeline.announcement_delivery import deliver_announcements
from gateway.pipeline.audio_input import AudioInput
from gateway.pipeline.client_messages import StartMessage, TurnId
from gateway.pipeline.endpointing import may_write
from gateway.pipeline.events import TerminalEvent, TurnCompleted, TurnFailed
from gateway.pipeline.request import Stage, TurnRequest
from gateway.pipeline.turn import Pipeline
from gateway.speech.codecs import EMPTY_SAMPLES, SAMPLE_RATE_HZ, PacketDecoder, Samples
from gateway.speech.engines import SpeechEngines
from gateway.tools.device_tools import DeviceToolRegistry, DeviceTools
from gateway.tools.tool import ToolResult

RESUMPTION_SECONDS = 0.75  # barge-in this soon after the endpoint began before the user could react
ECHO_DECAY_SECONDS = 0.15  # after a reply, until its echo has left the room and the network


class InputState(Enum):
    """The state of the device's audio stream. Its output has a separate `PlaybackState`."""

    CLOSED = auto()  # audio is dropped: it is the tail of a finished turn
    AWAITING_WAKE_WORD = auto()  # a wake-mode `start` has no turn yet, and still needs a terminal event
    STREAMING = auto()  # audio goes to the current turn until its endpoint, and then to the detector


class DeviceSession:
    def __init__(
        self,
        pipeline: Pipeline,
        engines: SpeechEngines,
        wake_word: str,
        arbiter: WakeWordArbiter,
        presence: PresenceTracker,
        outbox: Outbox,
        device_tools: DeviceToolRegistry,
        clock: Clock,
        get_caller: Callable[[], Caller],
        channel: playback.DeviceChannel,
        transport: str,
        *,
        supports_announcements: bool = True,
    ) -> None:
        """Pass `supports_announcements=False` for a transport that disconnects when idle."""
        self._pipeline, self._engines, self._wake_word, self._arbiter = pipeline, engines, wake_word, arbiter
        self._presence, self._outbox, self._clock = presence, outbox, clock
        self._get_caller, self._channel = get_caller, channel
        self._unregister_presence = presence.register_connection(get_caller().device.id, transport)
        self._tools = DeviceTools(device_tools, get_caller, partial(channel.send, None))
        self._input_state = InputState.CLOSED
        self._hello = messages.HelloMessage()
        self._start: StartMessage | None = None  # the latest one, which also selects the reply codec
        self._decoder: PacketDecoder | None = None  # None while the input is closed
        self._audio: AudioInput | None = None
        self._playback: playback.Playback | None = None
        self._detector: ActivationDetector | None = None
        self._activation_task: asyncio.Task[None] | None = None
        self._follow_up_task: asyncio.Task[None] | None = None
        self._announcement_task: asyncio.Task[None] | None = None
        self._lock = asyncio.Lock()  # both the device and the detector start and end turns
        if supports_announcements:
            delivery = deliver_announcements(outbox, clock, get_caller, self._deliver_announcement)
            self._announcement_task = asyncio.create_task(delivery)

    async def handle_message(self, message: messages.ClientMessage) -> None:
        if isinstance(message, messages.StatusMessage):
            device_id = self._get_caller().device.id
            self._presence.update_status(device_id, message.battery, message.firmware, message.hardware)
        async with self._lock:
            match message:
                case messages.HelloMessage():
                    self._hello = message
                    if message.tools:
                        self._tools.register_tools(message.tools)
                case messages.ToolResultMessage():
                    result = ToolResult(message.status, message.message, message.diagnosis)
                    self._tools.resolve_call(message.id, result)
                case messages.AckMessage():
                    await self._outbox.acknowledge_announcement(self._get_caller(), message.id)
                case StartMessage():
                    await self._open_stream(message)
                case messages.TextMessage():
                    await self._interrupt_turn()
                    end_stage = Stage.TTS if message.speak else Stage.TTS_TEXT
                    caller, text = self._get_caller(), message.text.strip()
                    request = TurnRequest(caller, Stage.ROUTE, end_stage, text=text)
                    await self._start_turn(message.turn, request)
                case messages.StopMessage() if self._start and message.turn in (None, self._start.turn):
                    await self._close_stream()
                case messages.CancelMessage() if message.turn in (None, self._get_current_turn_id()):
                    await self._interrupt_turn(stop_audio=True)
                case messages.PlayedMessage() if self._playback:
                    if message.turn in (None, self._playback.turn_id):
                        await self._playback.report_progress(message.ms / 1000)

    async def handle_audio(self, packet: bytes) -> None:
        if not self._decoder:
            return
        try:
            samples = self._decoder.decode(packet)
        except HearthError as error:
            await self.handle_error(error)
            return
        if self._audio and self._audio.is_open:
            self._audio.add(samples)
        elif self._detector:
            self._detector.add(samples)

    async def handle_error(self, error: HearthError, turn_id: TurnId = None) -> None:
        """Report invalid input. It fails the turn that is receiving audio, or else is sent on its own."""
        async with self._lock:
            if self._audio and self._audio.is_open:
                self._audio.close(error)
            else:
                if start := self._take_pending_start():
                    turn_id = start.turn
                await self._interrupt_turn()
                await self._channel.send(turn_id, TurnFailed(error.code, error.message))
            await self._close_stream()

    async def close(self) -> None:
        self._unregister_presence()
        if self._announcement_task:
            self._announcement_task.cancel()
        self._tools.close()
        await asyncio.shield(self._end_turn())  # a disconnect may cancel the calling handler

    async def _end_turn(self) -> None:
        async with self._lock:
            with suppress(ConnectionError):
                await self._interrupt_turn()
            await self._close_stream()

    async def _open_stream(self, start: StartMessage) -> None:
        await self._interrupt_turn()
        await self._close_stream()
        self._start, self._decoder = start, PacketDecoder(start.codec, start.rate)
        if start.mode == "wake" or (start.mode == "auto" and "echo_cancellation" in self._hello.abilities):
            wake_word = self._wake_word if start.mode == "wake" else None
            self._detector = ActivationDetector(self._engines, wake_word, self._is_interruptible)
            self._activation_task = asyncio.create_task(self._handle_activations(self._detector))
        if start.mode == "wake":
            self._input_state = InputState.AWAITING_WAKE_WORD
        else:
            self._input_state = InputState.STREAMING
            await self._start_voice_turn(start.turn, EMPTY_SAMPLES, unprompted=start.unprompted)

    async def _close_stream(self) -> None:
        if self._audio:
            self._audio.close()
        for task in filter(None, (self._activation_task, self._follow_up_task)):
            task.cancel()
        self._decoder = self._detector = self._activation_task = self._follow_up_task = None
        await self._cancel_pending_start()
        self._input_state = InputState.CLOSED

    def _take_pending_start(self) -> StartMessage | None:
        """Leave AWAITING_WAKE_WORD. The caller must then send the terminal event of the returned `start`."""
        if self._input_state is not InputState.AWAITING_WAKE_WORD:
            return None
        self._input_state = InputState.STREAMING
        return self._start

    async def _cancel_pending_start(self) -> None:
        if start := self._take_pending_start():
            await self._channel.send(start.turn, TurnCompleted(None, {}, cancelled=True))

    async def _interrupt_turn(self, *, stop_audio: bool = False) -> None:
        if self._follow_up_task:
            self._follow_up_task.cancel()
        if self._playback:
            await self._playback.interrupt_playback(stop_audio=stop_audio)
        await self._cancel_pending_start()

    async def _start_voice_turn(
        self, turn_id: TurnId, pre_roll: Samples, preceding_text: str = "", *, unprompted: bool
    ) -> bool:
        """Return whether the turn is receiving audio."""
        assert self._start
        self._audio = audio = AudioInput(self._start.mode, clock=self._clock, preceding_text=preceding_text)
        audio.add(pre_roll)
        request = TurnRequest(self._get_caller(), Stage.ASR, audio=audio, unprompted=unprompted)
        if not await self._start_turn(turn_id, request):
            audio.close()
        return audio.is_open

    async def _start_unprompted_turn(
        self, turn_id: TurnId, pre_roll: Samples, preceding_text: str = ""
    ) -> None:
        if await self._start_voice_turn(turn_id, pre_roll, preceding_text, unprompted=True):
            await self._channel.send(self._get_current_turn_id(), playback.ListeningStarted())

    async def _start_turn(self, turn_id: TurnId, request: TurnRequest) -> bool:
        try:
            turn = self._pipeline.start_turn(request)
        except HearthError as error:
            await self._channel.send(turn_id, TurnFailed(error.code, error.message))
            return False
        hello, start = self._hello, self._start
        codec = start.codec if start else "opus" if hello.codecs[:1] == ("opus",) else "pcm16"
        audio_format = playback.AudioFormat(codec, hello.rate or (start.rate if start else SAMPLE_RATE_HZ))
        turn_id = turn.id if turn_id is None else turn_id
        self._playback = playback.Playback(
            self._channel, self._clock, turn_id, turn, audio_format, hello.buffer_ms / 1000, self._on_turn_end
        )
        return True

    async def _deliver_announcement(self, announcement: Announcement) -> bool:
        turn_id, text = announcement.id, announcement.text
        async with self._lock:
            if self._playback and self._playback.state is not playback.PlaybackState.FINISHED:
                return False
            try:
                await self._channel.send(turn_id, playback.AnnounceMessage(turn_id, announcement.kind, text))
                request = TurnRequest(self._get_caller(), Stage.TTS_TEXT, text=text)
                return await self._start_turn(turn_id, request)
            except ConnectionError:
                return False

    def _get_current_turn_id(self) -> TurnId:
        if self._input_state is InputState.AWAITING_WAKE_WORD and self._start:
            return self._start.turn
        return self._playback.turn_id if self._playback else None

    def _is_interruptible(self) -> bool:
        state = self._playback and self._playback.state
        is_audible = state in (playback.PlaybackState.STREAMING, playback.PlaybackState.DRAINING)
        return is_audible and "echo_cancellation" in self._hello.abilities

    async def _handle_activations(self, detector: ActivationDetector) -> None:
        while True:
            if (cause := await detector.wait_for_activation()) == "wake":
                device_id = self._get_caller().device.id
                if not await self._arbiter.claim_activation(device_id, detector.level):
                    continue
            async with self._lock:
                start = self._take_pending_start()
                turn_id, text = (
                    start.turn if start else None,
                    self._get_resumed_text() if cause == "speech" else "",
                )
                with suppress(ConnectionError):
                    await self._interrupt_turn(stop_audio=True)
                    await self._start_unprompted_turn(turn_id, detector.drain_buffer(), text)

    def _get_resumed_text(self) -> str:
        """Return the current turn's transcript if barge-in may continue it. A write is never repeated."""
        context = self._playback.turn.context if self._playback else None
        if not (context and context.plan and self._audio) or may_write(context.plan):
            return ""
        return (
            context.text if self._clock.get_monotonic() - self._audio.closed_at < RESUMPTION_SECONDS else ""
        )

    def _on_turn_end(self, event: TerminalEvent) -> None:
        if isinstance(event, TurnCompleted) and event.listen and self._detector and self._playback:
            self._follow_up_task = asyncio.create_task(self._start_follow_up(self._playback.ends_at))

    async def _start_follow_up(self, playback_ends_at: float) -> None:
        """Listen without the wake word, because the reply was a question."""
        await asyncio.sleep(playback_ends_at + ECHO_DECAY_SECONDS - self._clock.get_monotonic())
        async with self._lock:
            with suppress(ConnectionError):
                await self._start_unprompted_turn(None, EMPTY_SAMPLES)


class SessionFactory:
    """`create_session` takes the parameters of `DeviceSession` from `get_caller` on."""

    def __init__(
        self,
        pipeline: Pipeline,
        engines: SpeechEngines,
        wake: WakeWordSettings,
        arbiter: WakeWordArbiter,
        presence: PresenceTracker,
        outbox: Outbox,
        device_tools: DeviceToolRegistry,
        clock: Clock,
    ) -> None:
        self.create_session = partial(
            DeviceSession, pipeline, engines, wake.word, arbiter, presence, outbox, device_tools, clock
        )
