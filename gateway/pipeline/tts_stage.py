"""TTS stage: synthesizes text while the LLM is still generating it, and avoids buffer underruns."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from gateway.agent.turn_context import TurnContext
from gateway.core.async_wait import wait_for_event
from gateway.core.clock import Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.resources import DEFAULT_LANGUAGE
from gateway.locales import LANGUAGES
from gateway.pipeline.chunk_synthesizer import ChunkSynthesizer
from gateway.pipeline.events import AudioChunk, FillerPhrase, ReplyChunk, TurnEvent
from gateway.speech.engines import FIXED_PHRASES, SpeechEngines
from gateway.speech.tts.chunk_scheduler import ChunkScheduler
from gateway.speech.tts.normalizer import TextNormalizer, load_rules_for, verbalize_text
from gateway.speech.tts.streaming import StreamingTtsEngine, estimate_engine_cost
from gateway.speech.tts.text_chunker import Boundary, TextChunker
from gateway.speech.tts.text_filter import TtsTextFilter

MAX_REPLY_CHARS = 6000  # six minutes of speech
FILLER_DELAY_SECONDS = 1.0
FILLER_POLL_SECONDS = 0.1  # on a busy host, routing alone can exceed FILLER_DELAY_SECONDS


async def stream_text(text: str) -> AsyncGenerator[str]:
    yield text


async def filter_reply(chunks: AsyncGenerator[str], language_code: str) -> AsyncGenerator[str]:
    """Strip markup, and stop after MAX_REPLY_CHARS. Raises HearthError if no word remains."""
    text_filter, char_count, has_words = TtsTextFilter(LANGUAGES[language_code]), 0, False
    async with aclosing(chunks):
        while char_count < MAX_REPLY_CHARS:
            chunk = await anext(chunks, None)
            if text := text_filter.feed((chunk or "")[: MAX_REPLY_CHARS * 10], final=chunk is None):
                char_count, has_words = char_count + len(text), has_words or any(map(str.isalnum, text))
                yield text
            if chunk is None:
                break
    if not has_words:
        raise HearthError(ErrorCode.EMPTY_REPLY, "The reply contains no words to synthesize.")


class TtsStage:
    def __init__(self, engines: SpeechEngines, clock: Clock) -> None:
        self._engines, self._clock, self._synthesizer = engines, clock, ChunkSynthesizer(engines)

    def has_voice(self, language_code: str) -> bool:
        return self._engines.has_tts_model(language_code)

    async def get_sample_rate(self, language_code: str) -> int:
        """Loads the voice. Raises HearthError if it is missing or corrupt."""
        return (await self._engines.get_tts_engine(self._select_voice(language_code))).rate

    async def synthesize_chunk(self, text: str, language_code: str) -> AudioChunk:
        """Synthesize a short, complete text in one piece."""
        voice = self._select_voice(language_code)
        await load_rules_for(text, voice)
        return await self._synthesizer.synthesize_text(verbalize_text(text, voice, self.has_voice), voice)

    async def synthesize_stream(
        self, text: AsyncIterator[str], language_code: str, speed: float = 1, turn: TurnContext | None = None
    ) -> AsyncGenerator[TurnEvent]:
        """Yield each chunk's text, then its audio. A slow `turn` on the tools route gets a filler phrase."""
        voice = self._select_voice(language_code)
        engine, text_added = await self._engines.get_tts_engine(voice), asyncio.Event()
        chunker = TextChunker(LANGUAGES[voice], TextNormalizer(voice, self.has_voice))
        min_boundary = Boundary.WORD if isinstance(engine, StreamingTtsEngine) else Boundary.CLAUSE
        scheduler = ChunkScheduler(chunker, min_boundary, speed, self._clock)
        filler_at = self._clock.get_monotonic() + FILLER_DELAY_SECONDS if turn else None

        async def read_text() -> None:
            try:
                async for delta in text:
                    await load_rules_for(delta, voice)
                    scheduler.add_text(delta)
                    text_added.set()
            finally:  # the text before a failure is still spoken
                chunker.close()
                text_added.set()

        reader = asyncio.create_task(read_text())
        try:
            while chunker.text or not chunker.is_closed:
                text_added.clear()
                now, cost = self._clock.get_monotonic(), estimate_engine_cost(engine)
                filler_at = None if chunker.text else filler_at
                timeout = scheduler.get_timeout_seconds(cost) if filler_at is None else filler_at - now
                is_fixed_phrase = chunker.is_closed and chunker.text in FIXED_PHRASES
                if chunk := chunker.pop_remainder() if is_fixed_phrase else scheduler.pop_chunk(cost):
                    _record_lap(turn, "first_words")
                    yield ReplyChunk(chunk.text)
                    windows = self._synthesizer.stream_chunk(
                        chunk.source, voice, speed, scheduler.get_slack_seconds
                    )
                    async with aclosing(windows):
                        async for audio in windows:
                            scheduler.record_audio(audio.duration_seconds)
                            _record_lap(turn, "tts")
                            yield audio
                elif turn and filler_at is not None and now >= filler_at:
                    filler_at = None if turn.plan else now + FILLER_POLL_SECONDS
                    if turn.plan and turn.plan.route == "tools":
                        yield FillerPhrase(phrase := LANGUAGES[language_code].phrases["filler"])
                        yield await self.synthesize_chunk(phrase, language_code)
                else:
                    await wait_for_event(text_added, timeout)
            await reader
        finally:
            reader.cancel()
            await asyncio.gather(reader, return_exceptions=True)

    def _select_voice(self, language_code: str) -> str:
        """Return the language of the voice. A language without one is romanized for the default voice."""
        needs_fallback = not self.has_voice(language_code) and self.has_voice(DEFAULT_LANGUAGE)
        return DEFAULT_LANGUAGE if needs_fallback else language_code


def _record_lap(turn: TurnContext | None, stage: str) -> None:
    if turn:
        turn.timings.record_lap(stage)
