"""Helpers that tie turns and tasks to the lifetime of a request or a connection."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any

from gateway.core.errors import HearthError
from gateway.fleet.device_registry import Caller
from gateway.pipeline.audio_input import AudioInput
from gateway.pipeline.events import Transcript, TurnFailed
from gateway.pipeline.request import Stage, TurnRequest
from gateway.pipeline.turn import Pipeline
from gateway.pipeline.turn_lifecycle import Turn


@asynccontextmanager
async def open_turn(pipeline: Pipeline, request: TurnRequest) -> AsyncIterator[Turn]:
    """Start a turn that is cancelled on exit, e.g. when the client disconnects."""
    turn = pipeline.start_turn(request)
    try:
        yield turn
    finally:
        await turn.cancel()


async def run_asr_turn(pipeline: Pipeline, caller: Caller, audio: AudioInput) -> str:
    text = ""
    async with open_turn(pipeline, TurnRequest(caller, Stage.ASR, Stage.ASR, audio)) as turn:
        async for event in turn.stream_events():
            if isinstance(event, TurnFailed):
                raise HearthError(event.code, event.message)
            text = event.text if isinstance(event, Transcript) else text
    return text


async def cancel_tasks(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel `tasks`, and wait until they have finished."""
    for task in (pending := list(tasks)):
        task.cancel()
    await asyncio.gather(*pending, return_exceptions=True)


async def run_until_first_exit(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Run `coroutines` concurrently until one returns or raises, then cancel the others."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_tasks(tasks)
    for task in done:
        task.result()
