"""The satellite's state machine, driven by the wake word, the button and the hub's messages.

It has no I/O and no clock: each microphone block advances time by `BLOCK_SECONDS`.
"""

import secrets
from collections import deque
from collections.abc import Callable
from enum import Enum, auto
from typing import Literal, Protocol

from hearth_satellite.messages import BLOCK_SECONDS, AudioFrame, HubChannel, Message

PRE_ROLL_SECONDS = 2.5  # the wake word, plus enough leading audio to prime the hub's detector
MAX_TAP_SECONDS = 0.35  # a longer press is push-to-talk
WAKE_TIMEOUT_SECONDS = 4  # without `listening` by then, another device has won the arbitration
ECHO_DECAY_SECONDS = 0.15  # delay between the end of playback and a follow-up
HUB_TIMEOUT_SECONDS = 150  # exceeds the maximum duration of a turn's audio
MANUAL_ACK_KINDS = ("alarm", "timer")  # redelivered until the user dismisses them
DISMISS_WINDOW_SECONDS = 60  # a tap this soon after an announcement dismisses it

Cue = Literal["listening", "failure"]


class AudioOutput(Protocol):
    rate: int

    @property
    def is_playing(self) -> bool: ...
    def play_audio(self, pcm: bytes) -> None: ...
    def play_cue(self, cue: Cue) -> None: ...
    def stop_playback(self) -> None: ...


class Phase(Enum):
    IDLE = auto()
    PRESSED = auto()  # tap or hold is undecided; audio is buffered
    HOLDING = auto()
    WAKING = auto()
    LISTENING = auto()
    ANSWERING = auto()
    DRAINING = auto()  # the turn has ended, but its audio is still playing


STREAMING_PHASES = (Phase.HOLDING, Phase.WAKING, Phase.LISTENING)


class SatelliteStateMachine:
    def __init__(self, speaker: AudioOutput, emit_event: Callable[[Message], None]) -> None:
        self.phase = Phase.IDLE
        self.channel: HubChannel | None = None
        self._speaker, self._emit_event = speaker, emit_event
        self._pre_roll: deque[bytes] = deque(maxlen=round(PRE_ROLL_SECONDS / BLOCK_SECONDS))
        self._elapsed_seconds = 0.0  # since the last phase change or hub message
        self._turn, self._frame_count = "", 0
        self._has_audio = False  # in the current turn
        self._press_interrupted = False  # if true, a tap does not also start a turn
        self._announcement: Message | None = None  # not yet acknowledged
        self._expects_follow_up = False

    def on_connected(self, channel: HubChannel) -> None:
        self.channel = channel
        self._emit_event(Message("connected"))

    def on_disconnected(self) -> None:
        self.channel = self._announcement = None
        if self.phase not in (Phase.IDLE, Phase.DRAINING):
            self._fail_turn("disconnected", "The connection to the hub was lost.")
        self._expects_follow_up = False
        self._emit_event(Message("disconnected"))

    def process_audio(self, block: bytes, wake_detected: bool = False) -> None:
        self._elapsed_seconds += BLOCK_SECONDS
        if self.phase in STREAMING_PHASES:
            self._send_block(block)
        else:
            self._pre_roll.append(block)
        if wake_detected and self.phase in (Phase.IDLE, Phase.ANSWERING, Phase.DRAINING):
            self._emit_event(Message("wake"))
            self._interrupt_turn()
            self._start_turn(Phase.WAKING, mode="wake")
        elif self.phase is Phase.PRESSED and self._elapsed_seconds >= MAX_TAP_SECONDS:
            self._start_turn(Phase.HOLDING, mode="push")
        elif self.phase is Phase.WAKING and self._elapsed_seconds >= WAKE_TIMEOUT_SECONDS:
            self._cancel_turn()
            self._emit_event(Message("ignored"))
        elif self.phase is Phase.DRAINING:
            self._poll_playback()
        elif self.phase is not Phase.IDLE and self._elapsed_seconds >= HUB_TIMEOUT_SECONDS:
            self._cancel_turn()
            self._fail_turn("timeout", "Timed out waiting for the hub.")

    def press_button(self) -> None:
        is_dismissal = self._announcement is not None and self._elapsed_seconds < DISMISS_WINDOW_SECONDS
        self._press_interrupted = is_dismissal or self.phase is not Phase.IDLE
        self._interrupt_turn()
        self._send_ack()
        self._pre_roll.clear()
        self._set_phase(Phase.PRESSED)

    def release_button(self) -> None:
        if self.phase is Phase.HOLDING:
            self._send("stop", turn=self._turn, frames=self._frame_count)
            self._set_phase(Phase.ANSWERING)
            self._emit_event(Message("released", self._turn))
        elif self.phase is Phase.PRESSED and self._press_interrupted:
            self._set_phase(Phase.IDLE)
        elif self.phase is Phase.PRESSED:
            self._start_turn(Phase.LISTENING, mode="auto")

    def on_message(self, item: Message | AudioFrame) -> None:
        if isinstance(item, Message) and item.type == "announce":
            if self.phase in (Phase.IDLE, Phase.DRAINING):  # otherwise the hub redelivers it
                self._finish_turn()
                self._announcement, self._turn, self._has_audio = item, item.turn, False
                self._set_phase(Phase.ANSWERING)
                self._emit_event(item)
        elif item.turn == self._turn and self.phase in (*STREAMING_PHASES, Phase.ANSWERING):
            self._elapsed_seconds = 0
            if isinstance(item, Message):
                self._handle_message(item)
                return
            if not self._has_audio:
                self._emit_event(Message("sound", self._turn))
            self._has_audio = True
            self._speaker.play_audio(item.pcm)

    def _handle_message(self, message: Message) -> None:
        if message.type == "listening" and self.phase is Phase.WAKING:
            self._set_phase(Phase.LISTENING)
            self._speaker.play_cue("listening")
        elif message.type in ("transcript", "audio", "done", "error") and self.phase in STREAMING_PHASES:
            self._send("stop", turn=self._turn)
            self._set_phase(Phase.ANSWERING)
        if message.type in ("done", "error"):
            self._expects_follow_up = message.listen
            self._set_phase(Phase.DRAINING)
        if message.type == "error":
            self._announcement = None  # not played, so it must not be acknowledged
            if not self._has_audio:
                self._speaker.play_cue("failure")
        self._emit_event(message)

    def _poll_playback(self) -> None:
        if self._speaker.is_playing:
            self._elapsed_seconds = 0
        elif not self._expects_follow_up:
            self._finish_turn()
        elif self._elapsed_seconds >= ECHO_DECAY_SECONDS:
            self._finish_turn()
            self._pre_roll.clear()
            self._start_turn(Phase.LISTENING, mode="auto", unprompted=True)

    def _finish_turn(self) -> None:
        if self._announcement and self._announcement.code not in MANUAL_ACK_KINDS:
            self._send_ack()
        self._set_phase(Phase.IDLE)

    def _send_ack(self) -> None:
        if self._announcement:
            self._send("ack", id=self._announcement.turn)
        self._announcement = None

    def _start_turn(self, phase: Phase, **fields: object) -> None:
        if not self.channel:
            self._fail_turn("disconnected", "There is no connection to the hub.")
            return
        self._turn, self._frame_count, self._has_audio = secrets.token_hex(6), 0, False
        self._announcement = None  # the hub treats a new turn as an acknowledgement
        self._send("start", turn=self._turn, **fields)
        self._set_phase(phase)
        if phase is Phase.LISTENING:
            self._speaker.play_cue("listening")
        while self._pre_roll:
            self._send_block(self._pre_roll.popleft())

    def _send_block(self, block: bytes) -> None:
        if self.channel:
            self.channel.send_audio(self._turn, self._frame_count, block)
            self._frame_count += 1

    def _interrupt_turn(self) -> None:
        if self.phase not in (Phase.IDLE, Phase.PRESSED):
            self._speaker.stop_playback()
            self._cancel_turn()

    def _cancel_turn(self) -> None:
        self._send("cancel", turn=self._turn)
        if self.phase in STREAMING_PHASES:
            self._send("stop", turn=self._turn)
        self._set_phase(Phase.IDLE)

    def _fail_turn(self, code: str, text: str) -> None:
        self._speaker.play_cue("failure")
        self._set_phase(Phase.IDLE)
        self._emit_event(Message("error", self._turn, text, code))

    def _set_phase(self, phase: Phase) -> None:
        self.phase, self._elapsed_seconds = phase, 0

    def _send(self, message_type: str, **fields: object) -> None:
        if self.channel:
            self.channel.send(message_type, **fields)
