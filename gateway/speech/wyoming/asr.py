"""The Wyoming ASR engine."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence

import numpy as np
from pydantic import BaseModel

from gateway.core.declarations import Json
from gateway.core.settings import Settings
from gateway.core.wyoming_frames import Frame
from gateway.locales import LANGUAGES
from gateway.speech.asr import AsrHints, Hypothesis
from gateway.speech.asr.async_stream import AsyncAsrStream
from gateway.speech.codecs import EMPTY_SAMPLES, SAMPLE_RATE_HZ, Samples
from gateway.speech.segmentation import find_quietest_index
from gateway.speech.wyoming.client import WyomingError, parse_event, send_request
from gateway.speech.wyoming.info import Info, select_model
from gateway.speech.wyoming.service import WyomingService

AUDIO_FORMAT = {"rate": SAMPLE_RATE_HZ, "width": 2, "channels": 1}
EVENT_SAMPLES = SAMPLE_RATE_HZ // 4
# Longer speech is split, which bounds a request's timeout and the audio that each pause sends again.
MIN_SPLIT_SAMPLES, MAX_REQUEST_SAMPLES = 10 * SAMPLE_RATE_HZ, 20 * SAMPLE_RATE_HZ
MAX_CHARS_PER_SECOND, MAX_CHARS_MARGIN = 40, 100  # fast English has 25 characters a second
TRIAL_SAMPLES = SAMPLE_RATE_HZ // 2


class Transcript(BaseModel, frozen=True):
    text: str


class WyomingAsrEngine(WyomingService):
    kind, section = "ASR", "asr"

    def __init__(self, settings: Settings, language: str) -> None:
        super().__init__(settings.asr, language)
        self._model_name = settings.asr.server_model
        self._options: dict[str, Json] = {}

    async def transcribe_speech(self, speech: Samples, hotwords: Sequence[str]) -> str:
        """Raises WyomingError."""
        seconds = len(speech) / SAMPLE_RATE_HZ
        text = await self._request_transcript(speech, hotwords)
        if len(text) > MAX_CHARS_MARGIN + seconds * MAX_CHARS_PER_SECOND:
            raise WyomingError(f"It returned {len(text)} characters for {seconds:.1f} s of speech.")
        return " ".join("".join(char if char.isprintable() else " " for char in text).split())

    async def _request_transcript(self, speech: Samples, hotwords: Sequence[str]) -> str:
        chunks = (speech[offset : offset + EVENT_SAMPLES] for offset in range(0, len(speech), EVENT_SAMPLES))
        request = [
            Frame("transcribe", self._options | {"transcript_names": list(hotwords)}),
            Frame("audio-start", AUDIO_FORMAT),
            *(Frame("audio-chunk", AUDIO_FORMAT, chunk.tobytes()) for chunk in chunks),
            Frame("audio-stop", {}),
        ]
        timeout_seconds = self._timeout_seconds + len(speech) / SAMPLE_RATE_HZ
        frames = await send_request(self.url, request, "transcript", timeout_seconds)
        return parse_event(Transcript, frames[-1]).text

    def _select_artifact(self, info: Info) -> None:
        model = select_model(info, self.language, self._model_name)
        self._options = {"name": model.name, "language": model.language_tag}

    async def _send_trial_request(self) -> None:
        await self._request_transcript(np.zeros(TRIAL_SAMPLES, np.int16), ())


class WyomingAsrStream:
    """A Wyoming request ends with its transcript, so each pause sends the utterance again.

    After a failure, the stream from `open_fallback` gets the whole utterance, and the rest of it.
    """

    def __init__(
        self,
        engine: WyomingAsrEngine,
        hints: AsrHints,
        open_fallback: Callable[[], Awaitable[AsyncAsrStream]],
    ) -> None:
        self._engine, self._hotwords, self._open_fallback = engine, hints.hotwords, open_fallback
        self._chunks: deque[Samples] = deque()  # those that the fallback has not been fed
        self._committed_texts: list[str] = []
        self._committed_sample_count = 0
        self._fallback: AsyncAsrStream | None = None

    async def feed(self, speech: Samples) -> None:
        if len(speech):
            self._chunks.append(speech)
        if self._fallback:
            await self._feed_fallback()

    async def decode_speech(self) -> Hypothesis:
        if not self._fallback and self._engine.is_available:
            with self._engine.record_outcome():
                return Hypothesis(await self._transcribe_remotely())
        return await (await self._feed_fallback()).decode_speech()

    async def _transcribe_remotely(self) -> str:
        speech = np.concatenate([EMPTY_SAMPLES, *self._chunks])[self._committed_sample_count :]
        while len(speech) > MAX_REQUEST_SAMPLES:
            index = find_quietest_index(speech, MIN_SPLIT_SAMPLES, MAX_REQUEST_SAMPLES)
            self._committed_texts.append(await self._engine.transcribe_speech(speech[:index], self._hotwords))
            self._committed_sample_count += index
            speech = speech[index:]
        text = await self._engine.transcribe_speech(speech, self._hotwords) if len(speech) else ""
        return LANGUAGES[self._engine.language].space.join(filter(None, (*self._committed_texts, text)))

    async def _feed_fallback(self) -> AsyncAsrStream:
        self._fallback = self._fallback or await self._open_fallback()
        while self._chunks:
            await self._fallback.feed(self._chunks.popleft())
        return self._fallback
