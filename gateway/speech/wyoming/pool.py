"""Creates and monitors the Wyoming engines of the languages in use."""

import asyncio
from collections.abc import Collection

from gateway.core.injection import Lifespan
from gateway.core.settings import Settings
from gateway.speech.wyoming.asr import WyomingAsrEngine
from gateway.speech.wyoming.service import WyomingService
from gateway.speech.wyoming.tts import WyomingTtsEngine


class WyomingEnginePool:
    """An engine is created on first use, because probing a voice can make the server download it."""

    def __init__(self, settings: Settings, lifespan: Lifespan) -> None:
        self._settings, self._lifespan = settings, lifespan
        self._asr_engines: dict[str, WyomingAsrEngine] = {}
        self._tts_engines: dict[str, WyomingTtsEngine] = {}

    async def get_asr_engine(self, language: str) -> WyomingAsrEngine | None:
        """None unless `asr.engine` is "wyoming"."""
        self._start_tts_engine(language)  # so that it has been probed by the time of the reply
        return await _wait_for_probe(self._start_asr_engine(language))

    async def get_tts_engine(self, language: str) -> WyomingTtsEngine | None:
        """None unless `voice.engine` is "wyoming"."""
        return await _wait_for_probe(self._start_tts_engine(language))

    def has_voice(self, language: str) -> bool:
        """False until the first probe of `language`, which this starts, has passed."""
        engine = self._start_tts_engine(language)
        return engine is not None and engine.is_available

    async def start_engines(self, languages: Collection[str]) -> None:
        """Also starts the engine of each configured voice. Returns when all have been probed."""
        voice_languages = [code for code, name in self._settings.voice.server_voices if name]
        await asyncio.gather(
            *map(self.get_asr_engine, languages), *map(self.get_tts_engine, (*languages, *voice_languages))
        )

    def list_engines(self) -> list[WyomingService]:
        return [*self._asr_engines.values(), *self._tts_engines.values()]

    def _start_asr_engine(self, language: str) -> WyomingAsrEngine | None:
        if self._settings.asr.server_url and language not in self._asr_engines:
            self._asr_engines[language] = engine = WyomingAsrEngine(self._settings, language)
            self._lifespan.start_task(engine.monitor_server())
        return self._asr_engines.get(language)

    def _start_tts_engine(self, language: str) -> WyomingTtsEngine | None:
        if self._settings.voice.server_url and language not in self._tts_engines:
            self._tts_engines[language] = engine = WyomingTtsEngine(self._settings, language)
            self._lifespan.start_task(engine.monitor_server())
        return self._tts_engines.get(language)


async def _wait_for_probe[T: WyomingService](engine: T | None) -> T | None:
    if engine:
        await engine.probed.wait()
    return engine
