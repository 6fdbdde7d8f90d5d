"""The Wyoming TTS engine."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from gateway.core.audio_format import AudioFormat
from gateway.core.declarations import Json
from gateway.core.settings import Settings
from gateway.core.wyoming_frames import Frame
from gateway.locales import LANGUAGES
from gateway.speech.codecs import EMPTY_SAMPLES, OPUS_RATE_HZ, SAMPLE_RATE_HZ, PacketDecoder, Samples
from gateway.speech.resampling import convert_audio
from gateway.speech.wyoming.client import WyomingError, parse_event, send_request
from gateway.speech.wyoming.info import Info, select_voice
from gateway.speech.wyoming.service import WyomingService

TIMEOUT_SECONDS_PER_CHAR = 0.07  # the duration of English speech
MAX_SECONDS_PER_CHAR, MAX_SECONDS_MARGIN = 0.5, 5  # Mandarin takes 0.25 s a character
INITIAL_SECONDS_PER_CHAR = 0.01  # of synthesis, until it has been measured
COST_SMOOTHING = 0.25  # the weight of a new measurement in `seconds_per_character`

type Audio = tuple[Samples, int]  # with its sample rate


class WyomingTtsEngine(WyomingService):
    kind, section = "TTS", "voice"
    # The fallback's audio is resampled to it too, since the rate cannot change within a reply.
    rate = OPUS_RATE_HZ

    def __init__(self, settings: Settings, language: str) -> None:
        super().__init__(settings.voice, language)
        self.seconds_per_character = INITIAL_SECONDS_PER_CHAR
        self._settings = settings
        self._options: dict[str, Json] = {}

    async def synthesize_text(
        self, text: str, speed: float, synthesize_fallback: Callable[[], Awaitable[Audio]]
    ) -> Samples:
        """Nothing is returned before the response is complete, so the fallback never repeats a word."""
        if not any(map(str.isalnum, text)):
            return EMPTY_SAMPLES
        if self.is_available:
            with self.record_outcome():
                return await self._measure_synthesis(text, self._request_audio(text), speed)
        # The built-in engine applies `speed` itself.
        return await self._measure_synthesis(text, synthesize_fallback(), speed=1)

    async def _measure_synthesis(self, text: str, synthesis: Awaitable[Audio], speed: float) -> Samples:
        started_at = time.monotonic()
        samples, source_rate = await synthesis
        samples = await asyncio.to_thread(convert_audio, samples, source_rate, self.rate, speed)
        cost = (time.monotonic() - started_at) / len(text)
        self.seconds_per_character += (cost - self.seconds_per_character) * COST_SMOOTHING
        return samples

    async def _request_audio(self, text: str) -> Audio:
        request = [Frame("synthesize", {"text": text} | self._options)]
        timeout_seconds = self._timeout_seconds + len(text) * TIMEOUT_SECONDS_PER_CHAR
        frames = await send_request(self.url, request, "audio-stop", timeout_seconds)
        samples, rate = await asyncio.to_thread(_join_audio_chunks, frames)
        if (seconds := len(samples) / rate) > MAX_SECONDS_MARGIN + len(text) * MAX_SECONDS_PER_CHAR:
            raise WyomingError(f"It returned {seconds:.0f} s of audio for {len(text)} characters.")
        return samples, rate

    def _select_artifact(self, info: Info) -> None:
        settings, language = self._settings, self.language
        voice = select_voice(
            info,
            language,
            getattr(settings.voice.server_voices, language),
            builtin_name=getattr(settings.voice, language),
            is_hub_language=language == settings.language,
        )
        self._options = {"voice": {"name": voice.name, "language": voice.language_tag}} if voice else {}

    async def _send_trial_request(self) -> None:
        await self._request_audio(LANGUAGES[self.language].phrases["filler"])


def _join_audio_chunks(frames: Sequence[Frame]) -> Audio:
    chunks = [frame for frame in frames if frame.type == "audio-chunk"]
    formats = {parse_event(AudioFormat, chunk) for chunk in chunks}
    if len(formats) > 1:
        raise WyomingError("Its audio format changed within a response.")
    pcm = b"".join(chunk.payload for chunk in chunks)
    if not pcm.strip(b"\0"):
        raise WyomingError("It returned no sound.")
    [audio_format] = formats
    # With its own output rate as the input rate, the decoder converts to 16-bit mono and does not resample.
    decoder = PacketDecoder("pcm16", SAMPLE_RATE_HZ, width=audio_format.width, channels=audio_format.channels)
    return decoder.decode(pcm), audio_format.rate
