"""ASR stage: reads audio until the end of the utterance, and starts a speculative response at each pause."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gateway.core.clock import Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.settings import WakeWordSettings
from gateway.fleet.device_registry import Caller
from gateway.pipeline.audio_input import AudioInput
from gateway.pipeline.endpointing import (
    JOIN_TIMEOUT_MS,
    SPEECH_START_TIMEOUT_MS,
    EndpointPolicy,
    SilenceTimeouts,
    join_transcripts,
)
from gateway.pipeline.speculation import Speculation
from gateway.pipeline.transcriber import Transcriber, Transcription, TranscriptionStream
from gateway.speech.codecs import SAMPLE_RATE_HZ, Samples
from gateway.speech.engines import SpeechEngines
from gateway.speech.vad import CHUNK_MS, CHUNK_SAMPLES, VadFrame

AUDIO_IDLE_TIMEOUT_SECONDS = 10  # push-to-talk only
AUDIO_GAP_SECONDS = 1.0  # hands-free: counts as silence, since some devices send no audio then
LONG_PACKET_SAMPLES = 3 * CHUNK_SAMPLES // 2  # such as 60 ms of Opus
MAX_LIVE_BACKLOG_SAMPLES = SAMPLE_RATE_HZ // 2  # with a larger backlog, a pause is too old to speculate on


@dataclass(frozen=True, slots=True)
class AsrResult:
    transcription: Transcription
    speech_ended_at: float  # monotonic; in push-to-talk, the release of the button
    endpoint_at: float  # monotonic time from which the response could have side effects
    asr_ms: float  # duration of the last decode


@dataclass(frozen=True)
class AsrStage:
    engines: SpeechEngines
    transcriber: Transcriber
    policy: EndpointPolicy
    wake: WakeWordSettings
    clock: Clock

    async def transcribe_audio(
        self, audio: AudioInput, caller: Caller, speculation: Speculation | None = None
    ) -> AsrResult:
        """`speculation` is None if the turn has no response."""
        audio.raise_if_failed()
        wake_word, executor = self.wake.word if audio.mode == "wake" else None, self.engines.vad_executor
        stream = await self.transcriber.open_stream(caller, wake_word, is_request=bool(speculation))
        vad = await executor.run(self.engines.create_vad)
        utterance = _Utterance(audio, stream, speculation, self.policy, self.clock)
        if speculation:
            speculation.on_ready = audio.notify_reader
        idle_since = self.clock.get_monotonic()
        while not utterance.has_ended and (packets := await self._read_packets(audio, utterance, idle_since)):
            received_at, samples = self.clock.get_monotonic(), np.concatenate(packets)
            await utterance.add_frames(await executor.run(partial(vad.feed, samples)), received_at)
            await utterance.handle_pause(is_long_packet=len(packets[-1]) > LONG_PACKET_SAMPLES)
            if len(samples):  # `notify_reader` is not device activity
                idle_since = self.clock.get_monotonic()
        audio.close()
        return await utterance.get_result()

    async def _read_packets(
        self, audio: AudioInput, utterance: _Utterance, idle_since: float
    ) -> list[Samples]:
        """Return [] at the end of the stream, or if a hands-free device stays silent by sending nothing."""
        gap_seconds = max(AUDIO_GAP_SECONDS, utterance.final_timeout_ms / 1000)
        seconds = gap_seconds if audio.is_hands_free else AUDIO_IDLE_TIMEOUT_SECONDS
        try:
            async with asyncio.timeout(idle_since + seconds - self.clock.get_monotonic()):
                return await audio.read()
        except TimeoutError:
            if audio.is_hands_free:
                return []
            raise HearthError(
                ErrorCode.AUDIO_STALLED, f"No audio or `stop` arrived for {seconds} s."
            ) from None


class _Utterance:
    """The state of one utterance. Silence is counted in samples, so a late packet does not lengthen it."""

    def __init__(
        self,
        audio: AudioInput,
        stream: TranscriptionStream,
        speculation: Speculation | None,
        policy: EndpointPolicy,
        clock: Clock,
    ) -> None:
        self.has_ended = False
        self._audio, self._stream, self._speculation = audio, stream, speculation
        self._policy, self._clock = policy, clock
        self._transcription: Transcription | None = Transcription()  # None while there is undecoded speech
        self._timeouts = SilenceTimeouts.from_timeout(SPEECH_START_TIMEOUT_MS)
        self._silent_ms, self._is_voiced = 0, False
        self._speech_ended_at, self._asr_ms = clock.get_monotonic(), 0.0
        self._endpoint_at: float | None = None

    @property
    def final_timeout_ms(self) -> float:
        return 0 if self._transcription is None else self._timeouts.final_ms

    async def add_frames(self, frames: Sequence[VadFrame], received_at: float) -> None:
        """A pause that `frames` show to be short is not transcribed."""
        for frame in frames:
            await self._stream.feed(frame.speech)
            self._silent_ms, self._is_voiced = frame.silent_chunks * CHUNK_MS, frame.voiced
            if frame.speech_started and not frame.silent_chunks:
                if self._transcription is not None and self._speculation:
                    await self._speculation.aclose()
                self._transcription, self._speech_ended_at, self._endpoint_at = None, received_at, None
            elif self._audio.is_hands_free and self._silent_ms >= JOIN_TIMEOUT_MS:
                if self._transcription is None:
                    await self._transcribe_pause()
                if self._silent_ms >= self._timeouts.final_ms:
                    self.has_ended = True
                    return

    async def handle_pause(self, *, is_long_packet: bool) -> None:
        """Act on the silence at the end of the audio that has arrived."""
        audio, speculation = self._audio, self._speculation
        is_live = audio.is_open and audio.backlog_samples < MAX_LIVE_BACKLOG_SAMPLES
        # One silent chunk counts as a pause, since the VAD already lags by about 80 ms.
        if self.has_ended or not (is_live and self._silent_ms) or self._is_voiced:
            return
        if self._transcription is None:
            await self._transcribe_pause()
            if audio.backlog_samples:  # speech may have resumed during decoding
                return
        if not audio.is_hands_free or self._transcription is None:
            return
        # Round to the nearest packet: waiting for one more chunk would cost a whole long packet.
        silent_ms = self._silent_ms + CHUNK_MS * is_long_packet
        if speculation and self._endpoint_at is None and silent_ms >= self._timeouts.action_ms:
            self._endpoint_at = self._clock.get_monotonic()
            if self._transcription.text:
                await speculation.allow_side_effects(self._transcription)
        is_ready = not speculation or speculation.is_ready
        self.has_ended = silent_ms >= (self._timeouts.reply_ms if is_ready else self._timeouts.final_ms)

    async def get_result(self) -> AsrResult:
        transcription = self._transcription or await self._decode_speech()
        ended_at = self._speech_ended_at if self._audio.is_hands_free else self._audio.closed_at
        endpoint_at = self._clock.get_monotonic() if self._endpoint_at is None else self._endpoint_at
        return AsrResult(transcription, ended_at, endpoint_at, self._asr_ms)

    async def _transcribe_pause(self) -> None:
        transcription = self._transcription = await self._decode_speech()
        plan = None
        if self._speculation and not self._policy.is_incomplete(transcription.text):
            await self._speculation.start_response(transcription)
            plan = await self._speculation.wait_for_plan()
        self._timeouts = self._policy.select_timeouts(transcription.text, plan)

    async def _decode_speech(self) -> Transcription:
        started_at = self._clock.get_monotonic()
        transcription = await self._stream.transcribe_speech()
        self._asr_ms = round((self._clock.get_monotonic() - started_at) * 1000, 1)
        return replace(transcription, text=join_transcripts(self._audio.preceding_text, transcription.text))
