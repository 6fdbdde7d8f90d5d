"""Converts one normalized text chunk to audio, with the voices that it needs."""

import asyncio
from collections.abc import AsyncGenerator, Callable

import numpy as np

from gateway.pipeline.events import AudioChunk
from gateway.speech.codecs import EMPTY_SAMPLES
from gateway.speech.engines import FIXED_PHRASES, SpeechEngines
from gateway.speech.resampling import convert_audio
from gateway.speech.tts.normalizer import split_by_voice
from gateway.speech.tts.streaming import StreamingTtsEngine, SynthesisInput, estimate_engine_cost


class ChunkSynthesizer:
    def __init__(self, engines: SpeechEngines) -> None:
        self._engines = engines

    async def stream_chunk(
        self, source: SynthesisInput, language_code: str, speed: float, get_slack_seconds: Callable[[], float]
    ) -> AsyncGenerator[AudioChunk]:
        """`get_slack_seconds` returns the time within which the next audio is due."""
        engine = await self._engines.get_tts_engine(language_code)
        cost, run_job = estimate_engine_cost(engine), self._engines.model_executor.run
        deadline_seconds = max(0, get_slack_seconds() - cost.estimate_latency(len(source.text)))
        voices = {code for code, _ in split_by_voice(source.text, language_code, self._engines.has_tts_model)}
        is_fixed_phrase = source.text in FIXED_PHRASES and source == SynthesisInput(source.text)
        if is_fixed_phrase or voices != {language_code} or not isinstance(engine, StreamingTtsEngine):
            yield await self.synthesize_text(source.text, language_code, deadline_seconds, speed)
            return
        windows = engine.stream_audio(source, speed, get_slack_seconds())
        while True:
            window = await run_job(lambda: next(windows), deadline_seconds)
            yield AudioChunk(window.samples, engine.rate, window.remaining_seconds)
            if not window.remaining_seconds:
                return
            deadline_seconds = max(0, get_slack_seconds() - cost.fixed_seconds)

    async def synthesize_text(
        self, words: str, language_code: str, deadline_seconds: float = 0, speed: float = 1
    ) -> AudioChunk:
        """Synthesize `words` without context. Each script is spoken by the voice of its language."""
        rate, parts = (await self._engines.get_tts_engine(language_code)).rate, [EMPTY_SAMPLES]
        for code, part in split_by_voice(words, language_code, self._engines.has_tts_model):
            if any(map(str.isalnum, part)):
                samples = await self._engines.synthesize_text(code, part, deadline_seconds, speed)
                if (voice_rate := (await self._engines.get_tts_engine(code)).rate) != rate:
                    samples = await asyncio.to_thread(convert_audio, samples, voice_rate, rate, 1)
                parts.append(samples)
        return AudioChunk(np.concatenate(parts), rate)
