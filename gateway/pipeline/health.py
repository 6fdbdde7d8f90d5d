"""Pipeline health, for /healthz and `hearth doctor`, and the warm-up turn that probes it."""

import asyncio
import logging
from contextlib import aclosing
from dataclasses import replace

from gateway.agent.agent import Agent
from gateway.core.clock import Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.settings import Settings
from gateway.fleet.device_registry import Caller, Device
from gateway.fleet.person_registry import Person
from gateway.locales import LANGUAGES
from gateway.pipeline.audio_input import AudioInput
from gateway.pipeline.events import AudioChunk, ReplyChunk, TurnCompleted, TurnEvent, TurnFailed
from gateway.pipeline.request import Stage, TurnRequest
from gateway.pipeline.turn import Pipeline
from gateway.pipeline.turn_lifecycle import Turn
from gateway.speech.codecs import PacketDecoder
from gateway.speech.engines import ModelLoadError, SpeechEngines
from gateway.speech.wyoming.pool import WyomingEnginePool
from gateway.store.database import Store

PROBE_LANGUAGE, PROBE_COMMAND = "en", "Say that again."  # uses routing and the store, but no LLM or tool
STORE_TIMEOUT_SECONDS = 10
PROBE_INTERVAL_SECONDS = 30  # minimum time between probes

log = logging.getLogger(__name__)


class HealthMonitor:
    """A full disk, or an unavailable LLM or Wyoming server, counts as healthy, since commands still work."""

    def __init__(
        self, store: Store, pipeline: Pipeline, warmup: WarmupRunner, wyoming: WyomingEnginePool
    ) -> None:
        self.probe_error: HearthError | None = None  # of the latest warm-up turn
        self._store, self._warmup, self._wyoming = store, warmup, wyoming
        self._probe_requested = asyncio.Event()
        self._probes_llm = False
        pipeline.observers.append(self._observe_turn)

    async def require_healthy(self) -> None:
        """Raise HearthError if unhealthy. The message is public, so it contains no path."""
        try:
            async with asyncio.timeout(STORE_TIMEOUT_SECONDS):
                await self._store.fetch_rows("SELECT count(*) FROM sqlite_schema")
        except TimeoutError:
            message = f"The store did not respond within {STORE_TIMEOUT_SECONDS} s."
            raise HearthError(ErrorCode.STORE_FAILED, message) from None
        if self._store.corruption:
            raise HearthError(ErrorCode.STORE_FAILED, "The store is corrupt. Run `hearth doctor`.")
        if self.probe_error:
            raise HearthError(self.probe_error.code, "The warm-up turn failed. Run `hearth doctor`.")

    def list_degraded_engines(self) -> list[str]:
        """Name each Wyoming engine that has fallen back to the built-in one, as in "asr.en"."""
        engines = self._wyoming.list_engines()
        return [f"{engine.kind.lower()}.{engine.language}" for engine in engines if engine.problem]

    async def run_probe(self, *, with_llm: bool) -> dict[str, float]:
        """Run the warm-up turn and return its timings."""
        try:
            timings = await self._warmup.run_warmup_turn(with_llm=with_llm)
        except HearthError as error:
            if not self.probe_error:
                log.error("The warm-up turn failed: %s", error.message)
            self.probe_error, self._probes_llm = error, with_llm
            self._probe_requested.set()
            return {}
        self.probe_error, self._probes_llm = None, False
        return timings

    async def monitor_turns(self) -> None:
        """Probe after a crash, to distinguish a broken hub from one bad request. Repeats until it passes."""
        while True:
            await self._probe_requested.wait()
            self._probe_requested.clear()
            await self.run_probe(with_llm=self._probes_llm)
            await asyncio.sleep(PROBE_INTERVAL_SECONDS)

    def _observe_turn(self, event: TurnEvent) -> None:
        if isinstance(event, TurnFailed) and event.code == ErrorCode.INTERNAL:
            self._probe_requested.set()


class WarmupRunner:
    """Times a turn whose input is synthesized by TTS. Nothing is stored."""

    def __init__(
        self, pipeline: Pipeline, engines: SpeechEngines, agent: Agent, settings: Settings, clock: Clock
    ) -> None:
        self._pipeline, self._engines, self._agent, self._clock = pipeline, engines, agent, clock
        person = Person("warmup", "warmup", "guest")
        self._caller = Caller(Device("warmup", "warmup"), person, settings.language)

    async def run_warmup_turn(self, *, with_llm: bool) -> dict[str, float]:
        """Return the seconds per stage until the first audio, or {} without the LLM or a speech model.

        Raises HearthError if a stage crashes or a speech model is corrupt.
        """
        try:
            caller = replace(self._caller, language=PROBE_LANGUAGE)
            await self._run_turn(TurnRequest(caller, Stage.ROUTE, Stage.TTS_TEXT, text=PROBE_COMMAND))
            return await self._time_stages(with_llm=with_llm)
        except HearthError as error:
            if isinstance(error, ModelLoadError) or error.code == ErrorCode.INTERNAL:
                raise
            return {}
        except Exception as error:
            log.exception("The warm-up turn crashed")
            raise HearthError(ErrorCode.INTERNAL, f"It crashed with {type(error).__name__}.") from None

    async def _time_stages(self, *, with_llm: bool) -> dict[str, float]:
        caller, language = self._caller, self._caller.language
        question = LANGUAGES[language].phrases["timing_question"]
        decoder = PacketDecoder("pcm16", (await self._engines.get_tts_engine(language)).rate)
        samples = decoder.decode((await self._engines.synthesize_text(language, question)).tobytes())
        await self._engines.get_asr_engine(language)
        if with_llm:
            await self._agent.prefill_prompt_cache(caller)
        for _ in range(1 + with_llm):  # the first inference is atypically slow
            audio = AudioInput.from_samples(samples, self._clock)
            asr_event = await self._run_turn(TurnRequest(caller, Stage.ASR, Stage.ASR, audio))
        if not (with_llm and isinstance(asr_event, TurnCompleted)):
            return {}
        started_at = self._clock.get_monotonic()
        turn = self._pipeline.start_turn(TurnRequest(caller, Stage.ROUTE, text=question))
        await _wait_for_reply_audio(turn)
        seconds = self._clock.get_monotonic() - started_at
        await turn.cancel()
        if "tts" not in turn.timings:
            return {}
        tts_seconds = turn.timings["tts"] / 1000
        return {"ASR": asr_event.timings["total"] / 1000, "LLM": seconds - tts_seconds, "TTS": tts_seconds}

    async def _run_turn(self, request: TurnRequest) -> TurnEvent:
        """Return the terminal event, or raise it if it is a crash."""
        terminal_event = [event async for event in self._pipeline.start_turn(request).stream_events()][-1]
        _raise_if_crashed(terminal_event)
        return terminal_event


async def _wait_for_reply_audio(turn: Turn) -> None:
    has_failed = False  # then the audio is the error sentence, and the terminal event follows
    async with aclosing(turn.stream_events()) as events:
        async for event in events:
            _raise_if_crashed(event)
            has_failed |= isinstance(event, ReplyChunk) and event.failure is not None
            if isinstance(event, AudioChunk) and not has_failed:
                return


def _raise_if_crashed(event: TurnEvent) -> None:
    if isinstance(event, TurnFailed) and event.code == ErrorCode.INTERNAL:
        raise HearthError(event.code, event.message)
