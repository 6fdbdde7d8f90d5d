"""`DeviceSession` on a fake channel, with fake engines in virtual time."""

import asyncio

import pytest

from gateway.pipeline.client_messages import (
    CancelMessage,
    HelloMessage,
    StartMessage,
    StopMessage,
    TextMessage,
)
from gateway.pipeline.events import Transcript, TurnCompleted
from gateway.pipeline.playback import ListeningStarted
from gateway.speech.codecs import SAMPLE_RATE_HZ
from tests.support.recording_channel import stream_audio

pytestmark = pytest.mark.unit

COMMAND = "Set a timer for ten minutes."


async def test_wake_word_starts_turn_with_id_of_start_message(session, channel):
    await session.handle_message(StartMessage(mode="wake", turn="first"))
    await stream_audio(session, 0.5, f"Hey Jarvis, {COMMAND}", 4)
    assert channel.messages[:2] == [("first", ListeningStarted()), ("first", Transcript(COMMAND))]
    [(turn_id, event)] = channel.filter_messages(TurnCompleted)
    assert (turn_id, event.route, event.cancelled) == ("first", "command", False)


@pytest.mark.parametrize("message", [StopMessage(), CancelMessage(turn="first")])
async def test_start_awaiting_wake_word_gets_one_terminal_event(session, channel, message):
    await session.handle_message(StartMessage(mode="wake", turn="first"))
    await stream_audio(session, COMMAND, 1)
    await session.handle_message(message)
    await session.handle_message(StopMessage())
    assert channel.messages == [("first", TurnCompleted(None, {}, cancelled=True))]


@pytest.mark.parametrize(
    ("first", "pause_seconds", "second", "expected"),
    [
        ("Why is the sky blue?", 0.5, "On Mars.", "Why is the sky blue? On Mars."),
        ("Why is the sky blue?", 0.5, "Stop talking.", "Stop talking."),
        ("Why is the sky blue?", 1.2, "On Mars.", "On Mars."),
        (COMMAND, 1.1, "On Mars.", "On Mars."),
    ],
)
async def test_immediate_barge_in_continues_question(
    session, channel, agent, first, pause_seconds, second, expected
):
    agent.llm.script = [["Because the air scatters blue light more than red."]]
    await session.handle_message(HelloMessage(abilities=("echo_cancellation",)))
    await session.handle_message(StartMessage(mode="auto"))
    await stream_audio(session, first, pause_seconds, second, 2)
    assert [message.text for _, message in channel.filter_messages(Transcript)] == [first, expected]


async def test_audio_is_paced_to_device_buffer(session, channel):
    await session.handle_message(HelloMessage(buffer_ms=300))
    await session.handle_message(TextMessage(text=COMMAND))
    await asyncio.sleep(5)
    sent_seconds = channel.byte_count / 2 / SAMPLE_RATE_HZ
    elapsed_seconds = channel.packet_times[-1] - channel.packet_times[0]
    assert sent_seconds > 1 and sent_seconds - elapsed_seconds == pytest.approx(0.3, abs=0.02)


async def test_cancel_stops_audio_and_truncates_history(session, channel, agent, caller):
    await session.handle_message(TextMessage(text=COMMAND, turn=1))
    await asyncio.sleep(0.5)
    await session.handle_message(CancelMessage(turn=1))
    packet_count = len(channel.packet_times)
    await asyncio.sleep(5)
    assert len(channel.packet_times) == packet_count
    assert [event.cancelled for _, event in channel.filter_messages(TurnCompleted)] == [True]
    assert (await agent.run_turn(caller, "Say that again.")).text == "Timer set"
