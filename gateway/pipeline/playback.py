"""Sends one turn's events to a device, with the audio paced to the device's buffer."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from gateway.core.clock import Clock
from gateway.pipeline import events
from gateway.pipeline.client_messages import DEFAULT_BUFFER_MS, TurnId
from gateway.pipeline.turn_lifecycle import Turn
from gateway.speech.codecs import Codec, PacketEncoder, Samples
from gateway.tools.device_tools import HaltActuators, InvokeTool

FIRST_BATCH_SAMPLES = 4500  # about three packets, which cover the encoding of the next batch
BATCH_SAMPLES = 16_000


@dataclass(frozen=True, slots=True)
class AudioFormat:
    codec: Codec
    rate: int


@dataclass(frozen=True, slots=True)
class ListeningStarted:
    """The hub started a turn: on the wake word, on barge-in, or for the answer to a question."""


@dataclass(frozen=True, slots=True)
class AnnounceMessage:
    id: str
    kind: str
    text: str


TextEvent = events.Transcript | events.ReplyChunk | events.FillerPhrase | events.TerminalEvent
ServerMessage = TextEvent | AudioFormat | ListeningStarted | AnnounceMessage | InvokeTool | HaltActuators


class DeviceChannel(Protocol):
    """A transport's connection to one device. Both methods may raise ConnectionError."""

    async def send(self, turn: TurnId, message: ServerMessage) -> None: ...
    async def send_audio(self, turn: TurnId, packet: bytes) -> None: ...


class PlaybackState(Enum):
    PENDING = auto()  # the turn is running, and no audio has been sent
    STREAMING = auto()  # audio is being sent
    DRAINING = auto()  # the terminal event has been sent, and the device is playing its buffer
    FINISHED = auto()


class Playback:
    def __init__(
        self,
        channel: DeviceChannel,
        clock: Clock,
        turn_id: TurnId,
        turn: Turn,
        audio_format: AudioFormat,
        buffer_seconds: float,
        on_end: Callable[[events.TerminalEvent], None],
    ) -> None:
        self.turn_id, self.turn, self._channel, self._clock = turn_id, turn, channel, clock
        self._format, self._buffer_seconds, self._on_end = audio_format, buffer_seconds, on_end
        self._encoder: PacketEncoder | None = None
        self._is_sent = False
        self._sent_seconds = 0.0
        self.ends_at = 0.0  # when the device will have played all audio sent so far
        self._task = asyncio.create_task(self._send_events())

    @property
    def state(self) -> PlaybackState:
        if self._is_sent:
            return PlaybackState.DRAINING if self.unplayed_seconds else PlaybackState.FINISHED
        return PlaybackState.STREAMING if self._sent_seconds else PlaybackState.PENDING

    @property
    def unplayed_seconds(self) -> float:
        return max(0, self.ends_at - self._clock.get_monotonic())

    async def interrupt_playback(self, *, stop_audio: bool) -> None:
        """Stop sending, and truncate history to what the device has played.

        A reply that is draining counts as played, unless `stop_audio` says that the device cut it off.
        """
        turn, played_seconds = self.turn, self._sent_seconds - self.unplayed_seconds
        match self.state:
            case PlaybackState.PENDING | PlaybackState.STREAMING:
                self._is_sent, self.ends_at = True, 0
                self._task.cancel()
                await asyncio.wait([self._task])
                await turn.cancel()
                await turn.truncate_history(played_seconds)
                event = events.TurnCompleted(turn.route, turn.timings, cancelled=True)
                await self._channel.send(self.turn_id, event)
            case PlaybackState.DRAINING if stop_audio:
                await turn.truncate_history(played_seconds)
                self.ends_at = 0
            case PlaybackState.DRAINING if self.unplayed_seconds > DEFAULT_BUFFER_MS / 1000:
                turn.cancel_confirmation()

    async def report_progress(self, seconds: float) -> None:
        """Replace the estimate with the device's position. After the terminal event, it truncates history."""
        if self._is_sent:
            self.ends_at = 0
            await self.turn.truncate_history(seconds)
        else:
            self.ends_at = self._clock.get_monotonic() + max(0, self._sent_seconds - seconds)

    async def _send_events(self) -> None:
        try:
            async for event in self.turn.stream_events():
                if isinstance(event, events.AudioChunk):
                    await self._send_audio(event)
                    continue
                if isinstance(event, events.TerminalEvent):
                    await self._send_packets(None)
                    self._is_sent = True
                    self._on_end(event)
                await self._channel.send(self.turn_id, event)
        except ConnectionError:
            await self.turn.cancel()

    async def _send_audio(self, chunk: events.AudioChunk) -> None:
        if not self._encoder:
            self._encoder = PacketEncoder(self._format.codec, chunk.rate, self._format.rate)
            await self._channel.send(self.turn_id, AudioFormat(self._format.codec, self._encoder.rate))
        remaining = chunk.samples
        while len(remaining):
            size = BATCH_SAMPLES if self._sent_seconds else FIRST_BATCH_SAMPLES
            await self._send_packets(remaining[:size])
            remaining = remaining[size:]

    async def _send_packets(self, samples: Samples | None) -> None:
        if not self._encoder:
            return
        for packet, seconds in await asyncio.to_thread(self._encoder.encode, samples):
            if (delay := self.ends_at + seconds - self._buffer_seconds - self._clock.get_monotonic()) > 0:
                await asyncio.sleep(delay)
            self.ends_at = max(self.ends_at, self._clock.get_monotonic()) + seconds
            self._sent_seconds += seconds
            await self._channel.send_audio(self.turn_id, packet)
