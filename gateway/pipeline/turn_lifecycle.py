"""A running turn: its task and events, and its commit to history once the stages have ended."""

import asyncio
import logging
import re
import secrets
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gateway.agent.agent import Agent
from gateway.agent.dialog_manager import DialogManager
from gateway.agent.turn_context import TurnContext
from gateway.core.clock import Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.timings import StageTimings
from gateway.locales import LANGUAGES
from gateway.pipeline import events
from gateway.pipeline.asr_stage import AsrResult
from gateway.pipeline.request import Stage, TurnRequest
from gateway.pipeline.transcriber import Transcription
from gateway.pipeline.tts_stage import TtsStage
from gateway.pipeline.turn_limits import TurnLimiter

TRAILING_SILENCE_SECONDS = 0.35  # a chunk counts as played once only this much remains

type RunStages = Callable[[Turn], Coroutine[None, None, None]]
type Observer = Callable[[events.TerminalEvent], None]

log = logging.getLogger(__name__)


class Turn:
    """Emits events and exactly one terminal event, and can be cancelled at any stage."""

    def __init__(
        self,
        agent: Agent,
        dialog: DialogManager,
        tts: TtsStage,
        clock: Clock,
        observers: list[Observer],
        request: TurnRequest,
        run_stages: RunStages,
    ) -> None:
        self.id, self.request = f"t{secrets.token_hex(6)}", request
        self.context: TurnContext | None = None  # set once the transcript is final
        self.timings: dict[str, float] = {}
        self._agent, self._dialog, self._tts, self._clock = agent, dialog, tts, clock
        self._caller = request.caller
        self._events: asyncio.Queue[events.TurnEvent] = asyncio.Queue()  # bounded by the reply length limit
        self._alignment = PlaybackAlignment()
        self._started_at = self._input_ended_at = clock.get_monotonic()
        self._stages_task = asyncio.create_task(run_stages(self))
        self.task = asyncio.create_task(self._finalize_turn(observers), name=self.id)

    @property
    def route(self) -> str | None:
        return self.context.plan.route if self.context and self.context.plan else None

    async def stream_events(self) -> AsyncGenerator[events.TurnEvent]:
        while not isinstance(event := await self._events.get(), events.TerminalEvent):
            yield event
        yield event

    async def cancel(self) -> None:
        """Cancel the turn and wait for it to end. A no-op if it has ended."""
        self._stages_task.cancel()
        await asyncio.shield(self.task)

    async def truncate_history(self, seconds: float) -> None:
        """Truncate a finished turn's stored reply to the first `seconds` of its audio."""
        played_text = self._alignment.get_played_text(seconds)
        if self.context and played_text != self._alignment.text:
            with suppress(HearthError):
                await self._agent.truncate_reply(self.context, played_text)

    def cancel_confirmation(self) -> None:
        """Cancel this turn's pending confirmation, because playback stopped before the prompt ended."""
        self._dialog.cancel_confirmation(self._caller, self.id)

    def create_context(self, transcription: Transcription) -> TurnContext:
        history, timings = self.request.client_history, StageTimings(self._clock)
        context = TurnContext(self.id, self._caller, transcription.text, history, timings=timings)
        context.is_transcript_doubtful = transcription.is_doubtful
        return replace(context, started_at=self._started_at, is_streamed=self.request.is_streamed)

    def record_asr_timings(self, result: AsrResult) -> None:
        """Later timings count from the end of the user's speech."""
        self._input_ended_at, self.timings["asr"] = result.speech_ended_at, result.asr_ms
        self._record_timing("end_of_turn", result.endpoint_at)

    def emit_event(self, event: events.TurnEvent) -> None:
        self._alignment.record_event(event)
        if isinstance(event, events.AudioChunk) and self._alignment.text:  # a filler phrase does not count
            self._record_timing("first_sound", self._clock.get_monotonic())
        self._events.put_nowait(event)

    async def _finalize_turn(self, observers: list[Observer]) -> None:
        """Runs in a separate task, so that a cancelled turn is still stored and reported."""
        await asyncio.wait([self._stages_task])
        if self.request.audio:
            self.request.audio.close()
        cancelled = self._stages_task.cancelled()
        error = None if cancelled else self._stages_task.exception()
        self._record_timing("total", self._clock.get_monotonic())
        try:
            await self._commit_turn(finished=not (cancelled or error))
        except Exception as commit_error:
            error = error or commit_error
        event = await self._report_failure(error) if error else self._report_completion(cancelled=cancelled)
        self._events.put_nowait(event)
        for observe in observers:
            observe(event)

    async def _commit_turn(self, *, finished: bool) -> None:
        if not self.request.has_stage(Stage.RESPOND):
            self._dialog.extend_confirmation(self._caller, self._started_at)
            return
        if context := self.context:
            self.timings = context.timings.stages = context.timings.stages | self.timings
        await self._agent.commit_turn(self._caller, context, self._alignment.text, finished=finished)
        if context and not self.request.client_history:
            await self._agent.prefill_prompt_cache(self._caller)

    def _report_completion(self, *, cancelled: bool) -> events.TurnCompleted:
        log.info("turn %s: %s %s", self.id, "cancelled" if cancelled else self.route or "done", self.timings)
        is_question = self._alignment.text.rstrip("\"'”’)").endswith(("?", "？"))
        listen = is_question and not cancelled and self.route is not None
        return events.TurnCompleted(self.route, self.timings, cancelled, listen)

    async def _report_failure(self, error: BaseException) -> events.TurnFailed:
        if not isinstance(error, HearthError):
            log.error("turn %s crashed", self.id, exc_info=error)
            error = HearthError(ErrorCode.INTERNAL, f"Turn {self.id} crashed. The hub's log has the cause.")
        log.info("turn %s: %s: %s", self.id, error.code, error.message)
        sentence = error.spoken_text or LANGUAGES[self._caller.language].get_error_message(error.code)
        separator = " " if self._alignment.text else ""
        self._events.put_nowait(events.ReplyChunk(separator + sentence, error.code))
        if self.request.has_stage(Stage.TTS):
            with suppress(Exception):  # TTS may be the cause of the failure
                self._events.put_nowait(await self._tts.synthesize_chunk(sentence, self._caller.language))
        return events.TurnFailed(error.code, error.message)

    def _record_timing(self, stage: str, timestamp: float) -> None:
        self.timings.setdefault(stage, round((timestamp - self._input_ended_at) * 1000, 1))


class PlaybackAlignment:
    """Aligns a reply's text with its audio, to determine what was played before an interruption."""

    def __init__(self) -> None:
        self.text = ""
        self._offsets = [(0.0, 0)]  # (seconds, characters) at the end of each text chunk
        self._is_mid_chunk = False  # more audio follows for the last offset

    def record_event(self, event: events.TurnEvent) -> None:
        if isinstance(event, events.ReplyChunk):
            self.text += event.text
        elif isinstance(event, events.AudioChunk):
            if not self._is_mid_chunk:
                end = self._offsets[-1][0] + event.duration_seconds + event.remaining_seconds
                self._offsets.append((end, len(self.text)))
            self._is_mid_chunk = event.remaining_seconds > 0

    def get_played_text(self, seconds: float) -> str:
        """Return the complete words in the first `seconds` of audio."""
        for (start, first), (end, last) in zip(self._offsets, self._offsets[1:], strict=False):
            speech_end = max(end - TRAILING_SILENCE_SECONDS, (start + end) / 2)
            if seconds < speech_end:
                offset = first + int((last - first) * max(0, seconds - start) / (speech_end - start))
                splits_word = offset > first and self.text[offset : offset + 1].isalnum()
                played = self.text[:offset]
                return (re.sub(r"[A-Za-z0-9']+$", "", played) if splits_word else played).rstrip()
        return self.text[: self._offsets[-1][1]] if len(self._offsets) > 1 or not seconds else self.text


class TurnLauncher:
    def __init__(
        self, agent: Agent, dialog: DialogManager, tts: TtsStage, limiter: TurnLimiter, clock: Clock
    ) -> None:
        self.observers: list[Observer] = []
        self._agent, self._tts, self._limiter = agent, tts, limiter
        self._create_turn = partial(Turn, agent, dialog, tts, clock, self.observers)

    def launch_turn(self, request: TurnRequest, run_stages: RunStages) -> Turn:
        self._limiter.admit_turn(request.caller.device.id)
        turn = self._create_turn(self._detect_language(request), run_stages)
        self._limiter.track_task(request.caller.device.id, turn.task)
        self._agent.register_turn(request.caller.owner_id, turn.task, turn.cancel)
        return turn

    def _detect_language(self, request: TurnRequest) -> TurnRequest:
        """Text in a script that only one language uses overrides the device's language."""
        for code, language in LANGUAGES.items():
            is_match = language.matches_script(request.text)
            if is_match and (not request.has_stage(Stage.TTS) or self._tts.has_voice(code)):
                return replace(request, caller=replace(request.caller, language=code))
        return request
