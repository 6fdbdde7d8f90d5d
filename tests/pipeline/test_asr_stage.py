"""Pauses within hands-free utterances, with fake engines in virtual time."""

import asyncio
from statistics import mean

import pytest

from gateway.pipeline.asr_stage import AsrStage
from gateway.pipeline.audio_input import AudioInput
from gateway.pipeline.client_messages import StartMessage
from gateway.pipeline.endpointing import JOIN_TIMEOUT_MS, WRITE_TIMEOUT_MS
from gateway.pipeline.events import ReplyChunk, Transcript, TurnCompleted
from tests.support.audio_samples import make_utterance, split_frames
from tests.support.fake_speech import FakeAsrStream
from tests.support.recording_channel import stream_audio

pytestmark = pytest.mark.unit

QUESTION = "Why is the sky blue?"


@pytest.fixture
async def session(session):
    await session.handle_message(StartMessage(mode="auto"))
    return session


def list_transcripts(channel):
    return [message.text for _, message in channel.filter_messages(Transcript)]


def get_reply(channel):
    return "".join(message.text for _, message in channel.filter_messages(ReplyChunk))


def get_timings(channel):
    [(_, event)] = channel.filter_messages(TurnCompleted)
    return event.timings


@pytest.mark.parametrize(
    ("first", "pause_seconds", "second"),
    [
        ("Turn off all the lights", 0.4, "except the bedroom"),
        ("Turn off the lights", 0.25, "in ten minutes"),
        ("Cancel all timers", 0.6, "except the pasta one"),
        ("Remind me at six to", 1, "water the ferns"),
        ("Remind me at 6-2.", 1, "water the ferns"),
        ("What time is it?", 0.6, "And set a timer for ten minutes."),
        ("Good night.", 0.6, "Turn off the lights."),
        ("Stop", 0.6, "the pasta timer"),
        ("The harbour was empty that morning.", 1.1, "Nobody had seen the ship."),
        ("把所有的灯关掉", 0.6, "除了卧室"),
    ],
)
async def test_pause_does_not_split_utterance(session, channel, first, pause_seconds, second):
    await stream_audio(session, first, pause_seconds, second, 2)
    assert list_transcripts(channel) == [f"{first} {second}"]


async def test_write_runs_once_after_write_timeout(session, channel, agent, caller):
    await stream_audio(session, "Set a timer for ten minutes", 0.6, "and thirty seconds", 5)
    assert get_timings(channel)["end_of_turn"] >= WRITE_TIMEOUT_MS - 32
    assert "10 minutes 30 seconds" in get_reply(channel)
    assert "timers" not in (await agent.run_turn(caller, "List my timers")).text


async def test_question_is_answered_before_join_timeout(session, channel):
    await stream_audio(session, QUESTION, 2)
    assert list_transcripts(channel) == [QUESTION]
    assert get_timings(channel)["first_sound"] < 400


async def test_speech_after_endpoint_joins_turn_until_reply_is_ready(session, channel, agent):
    agent.llm.script = [[1, "Discarded."], ["Because of dust."]]
    await stream_audio(session, QUESTION, 0.7, "On Mars, I mean.", 4)
    assert list_transcripts(channel) == [f"{QUESTION} On Mars, I mean."]
    assert get_reply(channel) == "Because of dust."


async def test_slow_reply_does_not_extend_utterance_past_join_timeout(session, channel, agent):
    agent.llm.script = [[3, "Because of the air."]]
    await stream_audio(session, QUESTION, JOIN_TIMEOUT_MS / 1000 + 0.1, "Dinner is ready.", 4)
    assert (list_transcripts(channel), get_reply(channel)) == ([QUESTION], "Because of the air.")


async def test_ready_reply_does_not_wait_for_next_packet(session, channel, agent):
    agent.llm.script = [[0.5, "Because of the air."]]
    await stream_audio(session, QUESTION, 0.4)
    await asyncio.sleep(3)
    assert get_timings(channel)["first_sound"] < 600


async def test_silent_device_gets_reply_while_llm_is_streaming(session, channel, agent):
    agent.llm.script = [[step for _ in range(8) for step in ("The air scatters it. ", 0.5)]]
    await stream_audio(session, QUESTION, 0.15)
    await asyncio.sleep(30)
    assert get_timings(channel)["first_sound"] < 1300


@pytest.mark.parametrize("pause_seconds", [0.88, 0.9, 0.92])
async def test_speech_at_write_timeout_does_not_repeat_write(session, agent, caller, pause_seconds):
    samples = make_utterance("Set a timer for ten minutes", pause_seconds, "and thirty seconds", 4)
    for packet in split_frames(samples, 60 * 32):
        await session.handle_audio(packet)
        await asyncio.sleep(0.06)
    reply = (await agent.run_turn(caller, "List my timers")).text
    assert reply.count(" left") == 1


async def test_short_pauses_in_backlog_are_not_decoded(session, channel, monkeypatch):
    decoded_streams, decode_speech = [], FakeAsrStream.decode_speech
    monkeypatch.setattr(
        FakeAsrStream, "decode_speech", lambda stream: decoded_streams.append(stream) or decode_speech(stream)
    )
    await session.handle_audio(make_utterance(*["What time is it?", 0.5] * 4, 2).tobytes())
    await asyncio.sleep(1)
    assert (list_transcripts(channel), len(decoded_streams)) == ([" ".join(["What time is it?"] * 4)], 1)


class OnDemandAudioInput(AudioInput):
    """Supplies one packet per read, which simulates a consumer without a backlog."""

    def __init__(self, samples, size):
        super().__init__("auto")
        self.samples, self.size, self.offset = samples, size, 0

    async def read(self):
        self.add(self.samples[self.offset : self.offset + self.size])
        self.offset += self.size
        return await super().read()


async def test_endpoint_latency_is_independent_of_packet_size(agent, caller):
    stage, differences = await agent.resolve_instance(AsrStage), []
    for lead_ms in range(0, 480, 32):
        samples = make_utterance(lead_ms / 1000, QUESTION, 2)
        long_input, short_input = (OnDemandAudioInput(samples, packet_ms * 16) for packet_ms in (60, 20))
        for audio in (long_input, short_input):
            assert (await stage.transcribe_audio(audio, caller)).transcription.text == QUESTION
        differences.append((long_input.offset - short_input.offset) / 16)
    assert abs(mean(differences)) < 15 and min(differences) >= -40
