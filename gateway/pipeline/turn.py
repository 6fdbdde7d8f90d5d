"""One turn: ASR, routing, response and TTS. Every transport is an adapter over this pipeline."""

from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing

from gateway.agent.agent import Agent
from gateway.agent.turn_context import TurnContext
from gateway.agent.turn_router import Routing, TurnRouter
from gateway.pipeline.asr_stage import AsrStage
from gateway.pipeline.audio_input import AudioInput
from gateway.pipeline.events import ReplyChunk, Transcript
from gateway.pipeline.request import Stage, TurnRequest
from gateway.pipeline.speculation import Emit, Speculation
from gateway.pipeline.transcriber import Transcription
from gateway.pipeline.tts_stage import TtsStage, filter_reply, stream_text
from gateway.pipeline.turn_lifecycle import Turn, TurnLauncher


class Pipeline:
    def __init__(
        self,
        asr: AsrStage,
        router: TurnRouter,
        agent: Agent,
        tts: TtsStage,
        launcher: TurnLauncher,
    ) -> None:
        self._asr, self._router, self._agent, self._tts = asr, router, agent, tts
        self._launcher = launcher
        self.observers = launcher.observers

    def start_turn(self, request: TurnRequest) -> Turn:
        """Raises HearthError if the device or the hub exceeds its turn limits."""
        return self._launcher.launch_turn(request, self._run_stages)

    async def _run_stages(self, turn: Turn) -> None:
        request = turn.request
        if request.start_stage is Stage.TTS_TEXT:
            await self._render_reply(request, stream_text(request.text), turn.emit_event)
            return

        async def run_response(context: TurnContext, routing: Awaitable[Routing], emit: Emit) -> None:
            await self._render_reply(request, self._generate_reply(context, routing), emit, context)

        speculation = Speculation(turn.create_context, self._router.route_turn, run_response)
        async with aclosing(speculation):
            transcription = Transcription(request.text)
            if request.audio:
                transcription = await self._transcribe_audio(turn, request.audio, speculation)
            if request.has_stage(Stage.ROUTE):
                request.validate_input(transcription.text)
            if request.audio and transcription.text:
                turn.emit_event(Transcript(transcription.text))
            if request.has_stage(Stage.ROUTE) and transcription.text:
                turn.context = await speculation.allow_side_effects(transcription)
                await speculation.emit_response(turn.emit_event)

    async def _transcribe_audio(
        self, turn: Turn, audio: AudioInput, speculation: Speculation
    ) -> Transcription:
        """Stage.ASR. Stage.ROUTE and the later stages start speculatively on each partial transcript."""
        caller, will_respond = turn.request.caller, turn.request.has_stage(Stage.RESPOND)
        if will_respond and audio.is_open:
            await self._agent.prefill_prompt_cache(caller)
        result = await self._asr.transcribe_audio(audio, caller, speculation if will_respond else None)
        turn.record_asr_timings(result)
        return result.transcription

    async def _generate_reply(self, context: TurnContext, routing: Awaitable[Routing]) -> AsyncGenerator[str]:
        """Stage.RESPOND, with the command, chat or tool responder."""
        async with aclosing(self._agent.generate_reply(context, await routing)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def _render_reply(
        self, request: TurnRequest, reply: AsyncGenerator[str], emit: Emit, context: TurnContext | None = None
    ) -> None:
        """Stage.TTS_TEXT, then Stage.TTS."""
        async with aclosing(filter_reply(reply, request.caller.language)) as text:
            if request.has_stage(Stage.TTS):
                events = self._tts.synthesize_stream(text, request.caller.language, request.speed, context)
            else:
                events = (ReplyChunk(chunk) async for chunk in text)
            async with aclosing(events):
                async for event in events:
                    emit(event)
