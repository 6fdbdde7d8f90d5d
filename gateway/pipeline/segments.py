"""Transcription with timestamps. They come from the VAD, so they are the same for every ASR engine."""

import asyncio
from dataclasses import dataclass
from functools import partial

import numpy as np

from gateway.agent.dialog_manager import DialogManager
from gateway.core.clock import Clock
from gateway.fleet.device_registry import Caller
from gateway.pipeline.asr_stage import AsrStage
from gateway.pipeline.audio_input import MAX_READ_SAMPLES, AudioInput
from gateway.pipeline.turn_limits import TurnLimiter
from gateway.speech.codecs import SAMPLE_RATE_HZ, Samples
from gateway.speech.engines import SpeechEngines
from gateway.speech.segmentation import find_speech_spans
from gateway.speech.vad import CHUNK_SAMPLES, PRE_ROLL_CHUNKS


@dataclass(frozen=True, slots=True)
class TranscriptSegment:
    start: float  # seconds from the start of the recording
    end: float
    text: str


class SegmentTranscriber:
    def __init__(
        self, engines: SpeechEngines, asr: AsrStage, limiter: TurnLimiter, dialog: DialogManager, clock: Clock
    ) -> None:
        self._engines, self._asr, self._limiter = engines, asr, limiter
        self._dialog, self._clock = dialog, clock

    async def transcribe_segments(self, caller: Caller, samples: Samples) -> list[TranscriptSegment]:
        """Counts as one turn toward the turn limits."""
        started_at = self._clock.get_monotonic()
        self._limiter.admit_turn(caller.device.id)
        task = asyncio.create_task(self._collect_segments(samples, caller))
        self._limiter.track_task(caller.device.id, task)
        segments = await task
        self._dialog.extend_confirmation(caller, started_at)
        return segments

    async def _collect_segments(self, samples: Samples, caller: Caller) -> list[TranscriptSegment]:
        spans, segments = await self._detect_spans(samples), []
        for index, span in enumerate(spans):
            # The VAD can lag, so ASR gets a margin, bounded by the adjacent segments.
            first = max(span.start - PRE_ROLL_CHUNKS, spans[index - 1].stop if index else 0)
            last = span.stop + PRE_ROLL_CHUNKS
            if index + 1 < len(spans):
                last = min(last, (span.stop + spans[index + 1].start) // 2)
            audio = AudioInput.from_samples(samples[first * CHUNK_SAMPLES : last * CHUNK_SAMPLES])
            if text := (await self._asr.transcribe_audio(audio, caller)).transcription.text:
                start, end = (chunk * CHUNK_SAMPLES / SAMPLE_RATE_HZ for chunk in (span.start, span.stop))
                segments.append(TranscriptSegment(start, end, text))
        return segments

    async def _detect_spans(self, samples: Samples) -> list[range]:
        executor, voiced = self._engines.vad_executor, list[bool]()
        vad = await executor.run(self._engines.create_vad)
        for start in range(0, len(samples), MAX_READ_SAMPLES):  # live streams share this executor
            frames = await executor.run(partial(vad.feed, samples[start : start + MAX_READ_SAMPLES]))
            voiced += [frame.voiced for frame in frames]

        def find_spans() -> list[range]:
            chunks = samples[: len(voiced) * CHUNK_SAMPLES].reshape(-1, CHUNK_SAMPLES)
            return find_speech_spans(voiced, [float(np.abs(chunk / 32768).mean()) for chunk in chunks])

        return await asyncio.to_thread(find_spans)
