"""Loads the speech engines, and runs them on their executors."""

import importlib
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from gateway.core import model_catalogue
from gateway.core.deadline_executor import DeadlineExecutor
from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.locales import LANGUAGES
from gateway.speech.asr import AsrEngine, AsrHints
from gateway.speech.asr.async_stream import AsyncAsrStream, ExecutorAsrStream
from gateway.speech.codecs import Samples
from gateway.speech.tts import TtsEngine
from gateway.speech.vad import SileroModel, VadModel, VoiceActivityDetector
from gateway.speech.wake_word import MicroWakeWordDetector, WakeWordDetector
from gateway.speech.wyoming.asr import WyomingAsrEngine, WyomingAsrStream
from gateway.speech.wyoming.pool import WyomingEnginePool
from gateway.speech.wyoming.tts import Audio, WyomingTtsEngine

# Their audio is cached in memory, unless it comes from a server, whose voice can change.
FIXED_PHRASES = frozenset(
    text
    for language in LANGUAGES.values()
    for text in (*language.phrases.values(), *language.failures.values())
)


class ModelLoadError(HearthError):
    """An installed speech model is corrupt."""

    def __init__(self, path: Path, cause: str) -> None:
        message = f"The model {path.name} is corrupt ({cause}). Run `hearth doctor`."
        super().__init__(ErrorCode.SPEECH_MODEL_MISSING, message)


class EngineLoader:
    """Creates the built-in engines. Every method blocks."""

    def __init__(self, paths: DataPaths, settings: Settings, corrupt_models: Collection[Path] = ()) -> None:
        self._paths, self._settings, self._corrupt_models = paths, settings, corrupt_models
        self._asr_engines: dict[Path, AsrEngine] = {}  # languages can share a model

    def load_asr(self, language: str) -> AsrEngine:
        path = model_catalogue.locate_asr_model(self._paths, self._settings, language)
        if path not in self._asr_engines:
            self._asr_engines[path] = self._load_engine(
                "asr", self._settings.asr.builtin_engine, path, language
            )
        return self._asr_engines[path]

    def load_tts(self, language: str) -> TtsEngine:
        path = model_catalogue.locate_tts_model(self._paths, self._settings, language)
        name = model_catalogue.get_tts_engine_name(path)
        engine: TtsEngine = self._load_engine("tts", name, path, language)
        return engine

    def has_tts(self, language: str) -> bool:
        return model_catalogue.locate_tts_model(self._paths, self._settings, language).exists()

    def create_vad(self) -> VadModel:
        return SileroModel()

    def create_wake_word_detector(self, wake_word: str) -> WakeWordDetector:
        return MicroWakeWordDetector(wake_word)

    def _load_engine(self, package: str, name: str, path: Path, language: str) -> Any:
        """Each engine's library takes tens of MiB, so its module is imported only when it is used."""
        if not path.exists():
            message = f'No {package.upper()} model is installed for "{language}". Run `hearth setup`.'
            raise HearthError(ErrorCode.SPEECH_MODEL_MISSING, message)
        if path in self._corrupt_models:
            raise ModelLoadError(path, "checksum mismatch")
        try:
            return importlib.import_module(f"gateway.speech.{package}.{name}").load_engine(path, language)
        except AdminError, ImportError, MemoryError:
            raise
        except Exception as error:  # each inference library has its own exception types
            raise ModelLoadError(path, f"{type(error).__name__} on loading") from None


class SpeechEngines:
    """Loads each language's engines on first use. With a Wyoming server, that is its first failure."""

    def __init__(self, loader: EngineLoader, wyoming: WyomingEnginePool | None = None) -> None:
        self.model_executor = DeadlineExecutor("models")
        self.vad_executor = DeadlineExecutor("vad")  # VAD and wake word must not queue behind ASR or TTS
        self.create_wake_word_detector = loader.create_wake_word_detector
        self._loader, self._wyoming = loader, wyoming
        self._asr_engines: dict[str, AsrEngine] = {}
        self._tts_engines: dict[str, TtsEngine] = {}
        self._phrase_cache: dict[tuple[str, str], Samples] = {}

    def create_vad(self) -> VoiceActivityDetector:
        return VoiceActivityDetector(self._loader.create_vad())

    async def get_asr_engine(self, language: str) -> AsrEngine | WyomingAsrEngine:
        remote_engine = await self._wyoming.get_asr_engine(language) if self._wyoming else None
        return remote_engine or await self._get_builtin_asr(language)

    async def get_tts_engine(self, language: str) -> TtsEngine | WyomingTtsEngine:
        remote_engine = await self._wyoming.get_tts_engine(language) if self._wyoming else None
        return remote_engine or await self._get_builtin_tts(language)

    def has_tts_model(self, language: str) -> bool:
        has_remote_voice = self._wyoming is not None and self._wyoming.has_voice(language)
        return has_remote_voice or language in self._tts_engines or self._loader.has_tts(language)

    async def open_asr_stream(self, language: str, hints: AsrHints) -> AsyncAsrStream:
        open_builtin = partial(self._open_builtin_stream, language, hints)
        engine = await self.get_asr_engine(language)
        if isinstance(engine, WyomingAsrEngine) and engine.is_available:
            return WyomingAsrStream(engine, hints, open_builtin)
        return await open_builtin()

    async def synthesize_text(
        self, language: str, text: str, deadline_seconds: float = 0, speed: float = 1
    ) -> Samples:
        """The samples have the `rate` of `get_tts_engine(language)`."""
        synthesize_builtin = partial(self._synthesize_builtin, language, text, deadline_seconds, speed)
        engine = await self.get_tts_engine(language)
        if isinstance(engine, WyomingTtsEngine):
            return await engine.synthesize_text(text, speed, synthesize_builtin)
        samples, _ = await synthesize_builtin()
        return samples

    def close(self) -> None:
        self.model_executor.close()
        self.vad_executor.close()

    async def _get_builtin_asr(self, language: str) -> AsrEngine:
        if language not in self._asr_engines:
            load_engine = partial(self._loader.load_asr, language)
            self._asr_engines[language] = await self.model_executor.run(load_engine)
        return self._asr_engines[language]

    async def _get_builtin_tts(self, language: str) -> TtsEngine:
        def load_engine() -> TtsEngine:
            if language not in self._tts_engines:  # an earlier job may have loaded it
                self._tts_engines[language] = self._loader.load_tts(language)
            return self._tts_engines[language]

        return self._tts_engines.get(language) or await self.model_executor.run(load_engine)

    async def _open_builtin_stream(self, language: str, hints: AsrHints) -> AsyncAsrStream:
        engine, executor = await self._get_builtin_asr(language), self.model_executor
        return ExecutorAsrStream(executor, await executor.run(partial(engine.open_stream, language, hints)))

    async def _synthesize_builtin(
        self, language: str, text: str, deadline_seconds: float, speed: float
    ) -> Audio:
        engine = await self._get_builtin_tts(language)
        is_cacheable = speed == 1 and text in FIXED_PHRASES
        if is_cacheable and (language, text) in self._phrase_cache:
            return self._phrase_cache[language, text], engine.rate
        samples = await self.model_executor.run(
            partial(engine.synthesize_text, text, speed), deadline_seconds
        )
        if is_cacheable:
            self._phrase_cache[language, text] = samples
        return samples, engine.rate
