"""Handlers of the ASR, conversation and TTS services. Each converts turn events to response frames."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from gateway.agent.dialog_manager import DialogManager
from gateway.core.clock import Clock
from gateway.core.declarations import Json
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.wyoming_frames import Frame
from gateway.fleet.device_registry import Caller
from gateway.locales import LANGUAGES
from gateway.pipeline.audio_input import AudioInput
from gateway.pipeline.events import AudioChunk, ReplyChunk, TurnCompleted, TurnEvent, TurnFailed
from gateway.pipeline.request import Stage, TurnRequest, check_text_length
from gateway.pipeline.tts_stage import TtsStage
from gateway.pipeline.turn import Pipeline
from gateway.pipeline.turn_limits import TurnLimiter
from gateway.speech.tts.text_filter import TtsTextFilter
from gateway.transports.tasks import open_turn, run_asr_turn

CHUNK_SAMPLES = 4096
PCM_FORMAT = {"width": 2, "channels": 1}

Frames = AsyncGenerator[Frame]


class StreamingTtsInput:
    """Text that arrives in chunks and is synthesized incrementally."""

    def __init__(self) -> None:
        self._text = ""
        self._chunks: asyncio.Queue[str | None] = asyncio.Queue()  # bounded by the text length limit

    def add_chunk(self, chunk: str) -> None:
        if chunk:
            self._text += chunk
            check_text_length(self._text)
            self._chunks.put_nowait(chunk)

    def close(self) -> None:
        self._chunks.put_nowait(None)

    async def iter_tts_text(self, caller: Caller) -> AsyncGenerator[str]:
        text_filter = TtsTextFilter(LANGUAGES[caller.language])
        chunk: str | None = ""
        while chunk is not None:
            chunk = await self._chunks.get()
            if text := text_filter.feed(chunk or "", final=chunk is None):
                yield text


class WyomingHandlers:
    def __init__(
        self, pipeline: Pipeline, tts: TtsStage, limiter: TurnLimiter, dialog: DialogManager, clock: Clock
    ) -> None:
        self._pipeline, self._tts, self._limiter, self._dialog = pipeline, tts, limiter, dialog
        self._clock = clock

    def create_audio_input(self) -> AudioInput:
        return AudioInput(clock=self._clock)

    async def transcribe_audio(self, caller: Caller, audio: AudioInput) -> Frames:
        text = await run_asr_turn(self._pipeline, caller, audio)
        yield Frame("transcript", {"text": text, "language": caller.language})

    async def handle_transcript(self, caller: Caller, text: str, context: dict[str, Json]) -> Frames:
        """A failed turn also returns text, for Home Assistant to speak."""
        yield Frame("handled-start", {"context": context})
        reply, request = "", TurnRequest(caller, Stage.ROUTE, Stage.TTS_TEXT, text=text.strip())
        async with open_turn(self._pipeline, request) as turn:
            async for event in turn.stream_events():
                if isinstance(event, ReplyChunk):
                    reply += event.text
                    yield Frame("handled-chunk", {"text": event.text})
                elif isinstance(event, TurnCompleted):
                    # Home Assistant ignores `continue_conversation`, so its satellite does not listen again.
                    if context.get("satellite_id") and self._dialog.has_confirmation(caller):
                        reply += (hint := _get_wake_word_hint(caller, reply))
                        yield Frame("handled-chunk", {"text": hint})
                    data = {"text": reply.strip(), "context": context, "continue_conversation": event.listen}
                    yield Frame("handled", data)
                elif isinstance(event, TurnFailed):
                    data = {"text": reply.strip(), "context": context, "code": event.code}
                    yield Frame("not-handled", data)
        yield Frame("handled-stop", {})

    async def synthesize_text(self, caller: Caller, text: str) -> Frames:
        check_text_length(text)
        async with open_turn(self._pipeline, TurnRequest(caller, Stage.TTS_TEXT, text=text)) as turn:
            async for frame in self._build_audio_frames(caller, turn.stream_events()):
                yield frame

    async def synthesize_stream(self, caller: Caller, tts_input: StreamingTtsInput) -> Frames:
        """A turn needs the complete text, so this runs the TTS stage directly, under the same limits."""
        task = asyncio.current_task()
        assert task
        self._limiter.admit_turn(caller.device.id)
        self._limiter.track_task(caller.device.id, task)
        text = tts_input.iter_tts_text(caller)
        async with aclosing(self._tts.synthesize_stream(text, caller.language)) as events:
            async for frame in self._build_audio_frames(caller, events):
                yield frame
        yield Frame("synthesize-stopped", {})

    async def _build_audio_frames(self, caller: Caller, events: AsyncIterator[TurnEvent]) -> Frames:
        """Drops the audio of an error message, since it is not the requested text. Empty text is silent."""
        audio_format: dict[str, Json] = {}
        has_failed = False
        async for event in events:
            has_failed |= isinstance(event, ReplyChunk) and bool(event.failure)
            if isinstance(event, TurnFailed) and event.code != ErrorCode.EMPTY_REPLY:
                raise HearthError(event.code, event.message)
            if isinstance(event, AudioChunk) and not has_failed:
                if not audio_format:
                    yield Frame("audio-start", audio_format := PCM_FORMAT | {"rate": event.rate})
                for offset in range(0, len(event.samples), CHUNK_SAMPLES):
                    samples = event.samples[offset : offset + CHUNK_SAMPLES]
                    yield Frame("audio-chunk", audio_format, samples.tobytes())
        if not audio_format:
            audio_format = PCM_FORMAT | {"rate": await self._tts.get_sample_rate(caller.language)}
            yield Frame("audio-start", audio_format)
            yield Frame("audio-chunk", audio_format, bytes(2))  # Home Assistant needs one for its WAV header
        yield Frame("audio-stop", {})


def _get_wake_word_hint(caller: Caller, reply: str) -> str:
    matches = (language for language in LANGUAGES.values() if language.matches_script(reply))
    language = next(matches, LANGUAGES[caller.language])
    return language.space + language.phrases["wake_word_hint"]
