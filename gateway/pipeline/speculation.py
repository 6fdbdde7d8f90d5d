"""Speculative generation: responds to a partial transcript, and buffers the events until it is final."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine

from gateway.agent.route_planner import RoutePlan
from gateway.agent.turn_context import TurnContext
from gateway.agent.turn_router import Routing
from gateway.pipeline.events import AudioChunk, TurnEvent
from gateway.pipeline.transcriber import Transcription

type Emit = Callable[[TurnEvent], None]


class Speculation:
    """Runs at most one response at a time."""

    def __init__(
        self,
        create_context: Callable[[Transcription], TurnContext],
        route_turn: Callable[[TurnContext], Coroutine[None, None, Routing]],
        generate_response: Callable[[TurnContext, Awaitable[Routing], Emit], Coroutine[None, None, None]],
    ) -> None:
        self.on_ready: Callable[[], None] = lambda: None  # called when `is_ready` may have become true
        self._create_context, self._route_turn = create_context, route_turn
        self._generate_response = generate_response
        self._transcription = Transcription()
        self._context: TurnContext | None = None
        self._routing_task: asyncio.Task[Routing] | None = None
        self._response_task: asyncio.Task[None] | None = None
        self._buffered: list[TurnEvent] = []
        self._emit: Emit = self._buffer_event

    @property
    def is_ready(self) -> bool:
        """Whether the response has produced audio, or has ended."""
        has_audio = any(isinstance(event, AudioChunk) for event in self._buffered)
        return has_audio or bool(self._response_task and self._response_task.done())

    async def start_response(self, transcription: Transcription) -> TurnContext:
        """Keep the current response if it was started for `transcription`, or else replace it."""
        if not (self._context and self._transcription == transcription):
            await self.aclose()
            self._transcription, self._context = transcription, self._create_context(transcription)
            self._routing_task = asyncio.create_task(self._route_turn(self._context))
            response = self._generate_response(self._context, self._routing_task, self._forward_event)
            self._response_task = asyncio.create_task(response)
            self._response_task.add_done_callback(lambda _: self.on_ready())
        return self._context

    async def wait_for_plan(self) -> RoutePlan | None:
        """Return None if there is no response, or if routing failed."""
        if self._routing_task:
            await asyncio.wait([self._routing_task])
        return self._context.plan if self._context else None

    async def allow_side_effects(self, transcription: Transcription) -> TurnContext:
        context = await self.start_response(transcription)
        context.side_effects_allowed.set()
        return context

    async def emit_response(self, emit: Emit) -> None:
        """Emit the buffered events, and stream the rest."""
        assert self._response_task
        for event in self._buffered:
            emit(event)
        self._emit = emit
        await self._response_task

    async def aclose(self) -> None:
        """Discard the current response."""
        tasks = [task for task in (self._response_task, self._routing_task) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._context = self._routing_task = self._response_task = None
        self._buffered.clear()

    def _buffer_event(self, event: TurnEvent) -> None:
        self._buffered.append(event)
        if isinstance(event, AudioChunk):
            self.on_ready()

    def _forward_event(self, event: TurnEvent) -> None:
        self._emit(event)
