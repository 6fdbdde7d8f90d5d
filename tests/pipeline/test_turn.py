"""A turn's stages and events, with fake engines in virtual time."""

import asyncio

import pytest

from gateway.core.errors import ErrorCode, HearthError
from gateway.locales import LANGUAGES
from gateway.pipeline.audio_input import AudioInput
from gateway.pipeline.events import AudioChunk, ReplyChunk, Transcript, TurnCompleted, TurnFailed
from gateway.pipeline.request import Stage, TurnRequest
from tests.support.audio_samples import make_utterance

pytestmark = pytest.mark.unit

COMMAND = "Say that again."
REPLY = LANGUAGES["en"].phrases["nothing_to_repeat"]


async def collect_events(turn):
    return [event async for event in turn.stream_events()]


def list_event_types(events):
    """The distinct types, in order of first appearance."""
    return list(dict.fromkeys(map(type, events)))


def join_reply(events):
    return "".join(event.text for event in events if isinstance(event, ReplyChunk))


@pytest.mark.parametrize(
    ("start_stage", "end_stage", "expected_types", "expected_reply"),
    [
        (Stage.ASR, Stage.ASR, [Transcript], ""),
        (Stage.ASR, Stage.TTS_TEXT, [Transcript, ReplyChunk], REPLY),
        (Stage.ASR, Stage.TTS, [Transcript, ReplyChunk, AudioChunk], REPLY),
        (Stage.ROUTE, Stage.TTS_TEXT, [ReplyChunk], REPLY),
        (Stage.ROUTE, Stage.TTS, [ReplyChunk, AudioChunk], REPLY),
        (Stage.TTS_TEXT, Stage.TTS_TEXT, [ReplyChunk], COMMAND),
        (Stage.TTS_TEXT, Stage.TTS, [ReplyChunk, AudioChunk], COMMAND),
    ],
)
async def test_turn_runs_only_requested_stages(
    agent, caller, start_stage, end_stage, expected_types, expected_reply
):
    if start_stage is Stage.ASR:
        request = TurnRequest(
            caller, start_stage, end_stage, AudioInput.from_samples(make_utterance(COMMAND))
        )
    else:
        request = TurnRequest(caller, start_stage, end_stage, text=COMMAND)
    events = await collect_events(agent.pipeline.start_turn(request))
    assert list_event_types(events) == [*expected_types, TurnCompleted]
    assert join_reply(events) == expected_reply


@pytest.mark.parametrize(
    ("start_stage", "end_stage", "audio"),
    [(Stage.ROUTE, Stage.ASR, None), (Stage.ASR, Stage.TTS, None), (Stage.ROUTE, Stage.TTS, AudioInput())],
)
def test_inconsistent_request_is_rejected(start_stage, end_stage, audio):
    with pytest.raises(ValueError, match="Stage"):
        TurnRequest(None, start_stage, end_stage, audio)


async def test_speculative_command_is_not_executed_if_speech_resumes(agent, caller):
    audio = AudioInput()
    turn = agent.pipeline.start_turn(TurnRequest(caller, Stage.ASR, Stage.TTS_TEXT, audio))
    audio.add(make_utterance("Set a timer for ten minutes", 0.3))
    await asyncio.sleep(1)
    audio.add(make_utterance(" and thirty seconds"))
    audio.close()
    assert "30 seconds" in join_reply(await collect_events(turn))
    status = await agent.run_turn(caller, "How much time is left on the timer?")
    assert status.text == "The timer for 10 minutes 30 seconds has 10 minutes 30 seconds left."


async def test_turn_cancelled_during_asr_emits_only_terminal_event(agent, caller):
    turn = agent.pipeline.start_turn(TurnRequest(caller, Stage.ASR, audio=(audio := AudioInput())))
    await asyncio.sleep(1)
    await turn.cancel()
    [event] = await collect_events(turn)
    assert event.cancelled and not audio.is_open


@pytest.mark.parametrize(
    ("error", "expected_code"),
    [(None, ErrorCode.AUDIO_STALLED), (HearthError(ErrorCode.BAD_AUDIO, "Invalid."), ErrorCode.BAD_AUDIO)],
)
async def test_failed_input_ends_turn_after_spoken_error(agent, caller, error, expected_code):
    audio = AudioInput()
    if error:
        audio.close(error)
    events = await collect_events(agent.pipeline.start_turn(TurnRequest(caller, Stage.ASR, audio=audio)))
    assert list(map(type, events)) == [ReplyChunk, AudioChunk, TurnFailed]
    assert events[0].failure == events[-1].code == expected_code
