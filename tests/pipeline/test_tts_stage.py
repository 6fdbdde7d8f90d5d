"""Chunk scheduling in virtual time, against an LLM and a TTS engine with given rates."""

import asyncio
import re
from contextlib import aclosing
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest

from gateway.pipeline.events import AudioChunk, ReplyChunk
from gateway.pipeline.tts_stage import TtsStage
from gateway.speech.tts.streaming import AudioWindow, SynthesisCost, SynthesisInput
from tests.support.transcription import transcribe_samples
from tests.support.voice_clients import WebSocketClient

RATE, SECONDS_PER_LETTER, WINDOW_SECONDS = 1000, 1 / 16, 0.3
FAST_ENGINE, SLOW_ENGINE = SynthesisCost(0.0005, 0.04, 0.05), SynthesisCost(0.004, 0.3, 0.4)
REPLY = (
    "The garden behind the old house is at its best in the early summer when the roses open. "
    "Bees come from the fields, and stay until the evening."
)


class ClauseEngine:
    """Has no `stream_audio`. `busy_seconds` is the synthesis time that has not yet been waited for."""

    rate = RATE

    def __init__(self, cost):
        self.cost, self.seconds_per_character = cost, cost.seconds_per_character
        self.inputs, self.busy_seconds = [], 0

    def synthesize_text(self, text, speed=1):
        self.inputs.append(SynthesisInput(text))
        self.busy_seconds += self.cost.estimate_latency(len(text))
        return np.ones(round((len(text) * SECONDS_PER_LETTER + 0.25) * self.rate), np.int16)


class StreamingEngine(ClauseEngine):
    def estimate_cost(self):
        return self.cost

    def stream_audio(self, source, speed, slack_seconds):
        self.inputs.append(source)
        self.busy_seconds += self.cost.estimate_latency(len(source.text))
        remaining = len(source.text) * SECONDS_PER_LETTER + (0 if source.following_text else 0.25)
        while remaining:
            duration, remaining = min(WINDOW_SECONDS, remaining), max(0, remaining - WINDOW_SECONDS)
            yield AudioWindow(np.ones(round(duration * RATE), np.int16), remaining)
            self.busy_seconds += min(WINDOW_SECONDS, remaining) * self.cost.real_time_factor


def create_stage(clock, **engines):
    """`engines` maps a language code to its engine."""

    async def run_job(job, deadline_seconds=0):
        result = job()
        for engine in engines.values():
            seconds, engine.busy_seconds = engine.busy_seconds, 0
            await asyncio.sleep(seconds)
        return result

    async def get_tts_engine(code):
        return engines[code]

    speech_engines = SimpleNamespace(
        get_tts_engine=get_tts_engine,
        has_tts_model=engines.__contains__,
        model_executor=SimpleNamespace(run=run_job),
        synthesize_text=lambda code, text, *_: run_job(lambda: engines[code].synthesize_text(text)),
    )
    return TtsStage(speech_engines, clock)


@dataclass
class PlaybackResult:
    chunks: list = field(default_factory=list)
    first_audio_seconds: float | None = None
    gap_seconds: float = 0  # inside sentences
    audio_seconds: float = 0


def split_tokens(text):
    return re.findall(r" ?[^ ]+", text)


async def play_reply(stage, clock, text, words_per_second=None):
    async def generate_text():
        for token in split_tokens(text) if words_per_second else [text]:
            yield token
            if words_per_second:
                await asyncio.sleep(1 / words_per_second)

    result, started_at, ends_at, is_in_sentence = PlaybackResult(), clock.get_monotonic(), 0, False
    async for event in stage.synthesize_stream(generate_text(), "en"):
        now = clock.get_monotonic() - started_at
        if isinstance(event, ReplyChunk):
            result.chunks.append(event.text)
        elif isinstance(event, AudioChunk):
            if result.first_audio_seconds is None:
                result.first_audio_seconds = now
            result.gap_seconds += max(0, now - ends_at) if is_in_sentence else 0
            result.audio_seconds += event.duration_seconds
            ends_at = max(ends_at, now) + event.duration_seconds
            is_in_sentence = bool(event.remaining_seconds) or not result.chunks[-1].endswith(".")
    assert "".join(result.chunks) == text
    return result


@pytest.mark.unit
@pytest.mark.parametrize("cost", [FAST_ENGINE, SLOW_ENGINE])
async def test_first_audio_follows_llm_rate_without_cliff_or_gap(clock, cost):
    word_counts = []
    for words_per_second in (40, 20, 14, 10, 7, 5, 4):  # speech is 3.3
        result = await play_reply(
            create_stage(clock, en=StreamingEngine(cost)), clock, REPLY, words_per_second
        )
        assert result.gap_seconds == 0, words_per_second
        word_counts.append(len(result.chunks[0].split()))
    assert word_counts == sorted(word_counts)
    assert word_counts[0] <= 3 and word_counts[-1] <= 6


@pytest.mark.unit
async def test_llm_slower_than_speech_gets_bounded_lead(clock):
    stage = create_stage(clock, en=StreamingEngine(FAST_ENGINE))
    assert (
        await play_reply(stage, clock, "Bees come from distant fields and stay until evening.", 2)
    ).gap_seconds == 0
    result = await play_reply(stage, clock, REPLY, 1)
    assert 8 <= len(result.chunks[0].split()) <= 15


@pytest.mark.unit
@pytest.mark.parametrize("engine_class", [ClauseEngine, StreamingEngine])
async def test_text_is_spoken_while_llm_stalls(clock, engine_class):
    async def generate_text():
        for token in ("Let", " me", " check", " that"):
            yield token
            await asyncio.sleep(0.3)
        await asyncio.Event().wait()

    stage = create_stage(clock, en=engine_class(FAST_ENGINE))
    async with aclosing(stage.synthesize_stream(generate_text(), "en")) as events, asyncio.timeout(3):
        assert await anext(events) == ReplyChunk("Let me check")


@pytest.mark.unit
async def test_complete_text_is_split_only_if_its_first_sentence_would_be_late(clock):
    fast = await play_reply(create_stage(clock, en=StreamingEngine(FAST_ENGINE)), clock, REPLY)
    assert fast.chunks == re.split(r"(?<=\.)(?= )", REPLY)
    slow = await play_reply(create_stage(clock, en=StreamingEngine(SLOW_ENGINE)), clock, REPLY)
    assert len(slow.chunks) == 3 and slow.first_audio_seconds < 0.5 and slow.gap_seconds == 0


@pytest.mark.unit
async def test_engine_without_context_gets_whole_clauses(clock):
    stage = create_stage(clock, en=(engine := ClauseEngine(SynthesisCost(0.005))))
    await play_reply(stage, clock, "Timer set for ten minutes.")
    await play_reply(stage, clock, REPLY, 10)
    assert all(source.text.endswith((",", ".")) for source in engine.inputs)


@pytest.mark.unit
async def test_chinese_passage_is_spoken_by_mandarin_voice_at_reply_rate(clock):
    english, mandarin = StreamingEngine(FAST_ENGINE), ClauseEngine(FAST_ENGINE)
    mandarin.rate = 2 * RATE
    result = await play_reply(create_stage(clock, en=english, zh=mandarin), clock, "Say 你好 to her.")
    texts = [source.text for source in english.inputs + mandarin.inputs]
    assert [text.strip() for text in texts] == ["Say", "to her.", "你好"]
    assert result.audio_seconds == pytest.approx(len("".join(texts)) * SECONDS_PER_LETTER + 0.75, abs=0.01)


@pytest.mark.system
def test_reply_that_is_split_inside_a_clause_is_transcribed_exactly(hub, device, fake_ollama):
    text = "The garden behind the old house is lovely in the early summer."
    fake_ollama.script = [[step for token in split_tokens(text) for step in (token, 0.2)]]
    with WebSocketClient(hub, device).disable_pacing() as client:
        response = client.run_text_turn("Tell me a joke")
    assert len(response.get_messages("reply")) > 1
    assert transcribe_samples(hub, device, response.samples) == text.lower().rstrip(".")


@pytest.mark.system
def test_command_reply_is_transcribed_exactly(hub, device):
    with WebSocketClient(hub, device).disable_pacing() as client:
        for minutes in (20, 45):
            response = client.run_text_turn(f"Set a timer for {minutes} minutes.")
            assert transcribe_samples(hub, device, response.samples) == f"timer set for {minutes} minutes"
