"""State machine of one connection, which tracks the firmware's state. No I/O.

Each method yields steps, and the caller executes each step before requesting the next. Code after
`yield CancelMessage()` therefore runs once the turn has stopped, and no late message can affect it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from gateway.core.errors import ErrorCode, HearthError
from gateway.pipeline import client_messages, events
from gateway.pipeline.client_messages import CancelMessage, ClientMessage, HelloMessage, StartMessage
from gateway.pipeline.events import TerminalEvent, TurnCompleted, TurnFailed
from gateway.pipeline.playback import ListeningStarted, ServerMessage
from gateway.speech.codecs import PACKET_SECONDS
from gateway.tools.device_tools import HaltActuators, InvokeTool
from gateway.transports.xiaozhi import messages
from gateway.transports.xiaozhi.mcp_client import DeviceMcpClient
from gateway.transports.xiaozhi.messages import DeviceHello, Listen, ListenMode, build_tts_message
from gateway.transports.xiaozhi.settings import XiaozhiSettings

BUFFER_MS = 600  # 10 of the queue's 40 packets; the firmware plays its queue even after `abort`
PLAYBACK_MARGIN_SECONDS = 0.2  # network and speaker latency; an earlier `tts stop` clips the audio
LISTEN_START_TIMEOUT_SECONDS = 0.5  # `detect` is a wake word if `listen start` follows, else text input
HELLO_TIMEOUT_SECONDS = 10
IDLE_TIMEOUT_SECONDS = 60  # a connected device cannot sleep, and times out itself at 120 s


@dataclass(frozen=True, slots=True)
class Pause:
    seconds: float


@dataclass(frozen=True, slots=True)
class Disconnect:
    """Closes the WebSocket, which is the only way to make a hands-free device stop listening."""


Step = messages.OutboundMessage | ClientMessage | Pause | Disconnect
Steps = Iterator[Step]


class XiaozhiStateMachine:
    def __init__(self, settings: XiaozhiSettings, clock: Callable[[], float]) -> None:
        self._settings, self._clock = settings, clock
        self._mcp = DeviceMcpClient()
        self._device_hello: DeviceHello | None = None
        self._hello = HelloMessage(codecs=("opus",), buffer_ms=BUFFER_MS)
        self._mode: ListenMode | None = None  # set between `listen start` and `listen stop`
        self._armed = False  # the next audio packet starts a turn; text-only clients send none
        self._capturing = False
        self._speaking = False  # between `tts start` and `tts stop`
        self._has_spoken = self._sends_text = False
        self._ready_at = self._drained_at = 0.0
        self.deadline: float | None = None  # when to call `handle_timeout`
        self._on_deadline: Callable[[], Steps]
        self._set_deadline(HELLO_TIMEOUT_SECONDS, self._request_disconnect)

    @property
    def timeout_seconds(self) -> float | None:
        return None if self.deadline is None else self.deadline - self._clock()

    def handle_timeout(self) -> Steps:
        if self.deadline is not None and self._clock() >= self.deadline:
            self.deadline = None
            yield from self._on_deadline()

    def on_device_message(self, message: messages.InboundMessage) -> Steps:
        if isinstance(message, DeviceHello):
            yield from self._handle_hello(message)
        elif not self._device_hello:
            raise HearthError(ErrorCode.BAD_REQUEST, 'The first message must be "hello".')
        match message:
            case Listen(state="start"):
                yield from self._start_listening(message.mode)
            case Listen(state="stop"):
                self._mode, self._armed = None, False
                if self._capturing:  # overlap the device's state change with ASR
                    yield from self._start_speaking()
                yield client_messages.StopMessage()
            case Listen(state="detect") if message.text.strip():
                if self._mode or self._speaking or self._sends_text:  # a wake word comes only when idle
                    yield from self._submit_text(message.text)
                else:
                    self._set_deadline(LISTEN_START_TIMEOUT_SECONDS, partial(self._submit_text, message.text))
            case messages.Abort():
                yield CancelMessage()
                yield from self._enter_idle()
            case messages.Mcp():
                for step in self._mcp.handle_payload(message.payload):
                    yield self._hello.model_copy(update={"tools": step}) if isinstance(step, tuple) else step

    def on_device_audio(self) -> Steps:
        if self._armed:
            self._armed, self._capturing, self.deadline = False, True, None
            yield StartMessage(mode="auto", codec="opus", unprompted=self._has_spoken)

    def on_hub_message(self, message: ServerMessage) -> Steps:
        match message:
            case events.Transcript():
                yield from self._ensure_speaking()
                yield {"type": "stt", "text": message.text}
            case events.ReplyChunk() | events.FillerPhrase():
                yield from self._ensure_speaking()
                yield build_tts_message("sentence_start", text=message.text.strip())
            case ListeningStarted():
                self._armed, self._capturing, self.deadline = False, True, None
                yield from self._stop_speaking()
            case TurnCompleted(cancelled=False) | TurnFailed():
                yield from self._end_turn(message)
            case InvokeTool():
                yield self._mcp.build_call_request(message)
            case HaltActuators():
                yield from self._mcp.build_stop_requests()

    def on_hub_audio(self) -> Steps:
        yield from self._ensure_speaking()
        self._drained_at = max(self._drained_at, self._clock()) + PACKET_SECONDS

    def _handle_hello(self, device_hello: DeviceHello) -> Steps:
        is_first, self._device_hello = not self._device_hello, device_hello
        yield messages.build_hello()
        if is_first:
            self._set_deadline(IDLE_TIMEOUT_SECONDS, self._request_disconnect)
            yield self._hello
            if device_hello.features.mcp:
                yield self._mcp.build_initialize_request()

    def _start_listening(self, mode: ListenMode) -> Steps:
        assert self._device_hello
        cancels_echo = mode == "realtime" and not self._device_hello.features.aec
        self._hello = self._hello.model_copy(update={"abilities": ("echo_cancellation",) * cancels_echo})
        self._mode, self.deadline = mode, None
        yield self._hello
        if self._speaking or self._capturing:
            yield CancelMessage()
        yield from self._enter_idle()
        self._armed = mode != "manual"
        if mode == "manual":
            self._capturing, self.deadline = True, None
            yield StartMessage(mode="push", codec="opus")

    def _submit_text(self, text: str) -> Steps:
        self._armed = self._capturing = False
        self._sends_text, self.deadline = True, None
        yield client_messages.TextMessage(text=text)

    def _end_turn(self, end: TerminalEvent) -> Steps:
        self._capturing = False
        if isinstance(end, TurnFailed):
            keep_listening = end.code not in (ErrorCode.NO_SPEECH, ErrorCode.RATE_LIMITED)
        else:  # no route means that a follow-up was silent
            keep_listening = end.route is not None and (end.listen or self._settings.keep_listening)
        remaining_seconds = self._drained_at - self._clock() + PLAYBACK_MARGIN_SECONDS
        self._set_deadline(max(0, remaining_seconds), partial(self._finish_playback, end, keep_listening))
        if isinstance(end, TurnFailed) and remaining_seconds < 0:  # no error message was spoken
            yield messages.build_alert(end.code, end.message)

    def _finish_playback(self, end: TerminalEvent, keep_listening: bool) -> Steps:
        yield from self._enter_idle(**{"error": end.code} if isinstance(end, TurnFailed) else {})
        if not keep_listening and self._mode in ("auto", "realtime"):
            yield Disconnect()

    def _enter_idle(self, **extra_fields: str) -> Steps:
        # If the microphone stayed on, the device streams without a new `listen start`.
        self._armed = self._mode == "realtime" or (self._mode == "auto" and not self._speaking)
        self._capturing = False
        self._set_deadline(IDLE_TIMEOUT_SECONDS, self._request_disconnect)
        yield from self._stop_speaking(**extra_fields)

    def _start_speaking(self) -> Steps:
        if not self._speaking:
            self._speaking, self._has_spoken, self._capturing = True, True, False
            self._ready_at = self._clock() + self._settings.settle_ms / 1000
            yield build_tts_message("start")

    def _ensure_speaking(self) -> Steps:
        """The firmware drops audio until it is in the speaking state, and display text delays that."""
        yield from self._start_speaking()
        if (delay := self._ready_at - self._clock()) > 0:
            yield Pause(delay)

    def _stop_speaking(self, **extra_fields: str) -> Steps:
        if self._speaking:
            self._speaking, self._drained_at = False, 0
            yield build_tts_message("stop", **extra_fields)

    def _request_disconnect(self) -> Steps:
        yield Disconnect()

    def _set_deadline(self, seconds: float, callback: Callable[[], Steps]) -> None:
        self.deadline, self._on_deadline = self._clock() + seconds, callback
