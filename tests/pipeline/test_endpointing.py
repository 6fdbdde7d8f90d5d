import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.agent.route_planner import RoutePlan
from gateway.nlu.command import Command
from gateway.nlu.completeness_model import CompletenessModel
from gateway.pipeline.endpointing import (
    HELD_REPLY_TIMEOUT_MS,
    JOIN_TIMEOUT_MS,
    LONG_STATEMENT_TIMEOUT_MS,
    STATEMENT_TIMEOUT_MS,
    WRITE_TIMEOUT_MS,
    EndpointPolicy,
    SilenceTimeouts,
)
from gateway.pipeline.events import AudioChunk, ReplyChunk
from gateway.pipeline.turn_lifecycle import PlaybackAlignment
from gateway.speech.vad import CHUNK_SAMPLES, SpeechGate
from gateway.speech.wake_word import strip_wake_word

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def policy():
    return EndpointPolicy(CompletenessModel())


def create_plan(*tools, route="chat", **fields):
    return RoutePlan("command" if tools else route, "", None, tuple(map(Command, tools)), **fields)


@pytest.mark.parametrize(
    ("text", "plan"),
    [
        ("What time is it?", create_plan("tell_time")),
        ("How much time is left on the pasta timer?", create_plan("list_timers")),
        ("why is the sky blue", create_plan()),
        ("Tell me a joke.", create_plan()),
        ("现在 几 点", create_plan("tell_time")),
        ("天空为什么是蓝色的？", create_plan()),
    ],
)
def test_complete_question_ends_early_and_can_still_be_joined(policy, text, plan):
    timeouts = policy.select_timeouts(text, plan)
    assert timeouts.action_ms < 500
    assert timeouts.reply_ms == (HELD_REPLY_TIMEOUT_MS if plan.commands else timeouts.action_ms)
    assert timeouts.final_ms == JOIN_TIMEOUT_MS


@pytest.mark.parametrize(
    ("text", "plan", "expected_ms"),
    [
        ("set a timer for ten minutes", create_plan("set_timer"), WRITE_TIMEOUT_MS),
        ("Turn off the kitchen lights.", create_plan("home_control"), WRITE_TIMEOUT_MS),
        ("Add milk to the shopping list.", create_plan("add_to_list"), WRITE_TIMEOUT_MS),
        ("把牛奶加到购物清单", create_plan("add_to_list"), WRITE_TIMEOUT_MS),
        ("Help, I've fallen.", create_plan("report_emergency"), WRITE_TIMEOUT_MS),
        ("Yes.", create_plan(route="tools"), WRITE_TIMEOUT_MS),
        ("What time is it? And cancel my alarm.", create_plan("tell_time", "cancel_alarm"), WRITE_TIMEOUT_MS),
        ("Do we still need the alarm?", create_plan(candidate_tools=("cancel_alarm",)), WRITE_TIMEOUT_MS),
        ("They sold the farm and moved to the coast.", create_plan(route="tools"), LONG_STATEMENT_TIMEOUT_MS),
        ("My sister lives in Leeds.", create_plan(), STATEMENT_TIMEOUT_MS),
    ],
)
def test_write_or_statement_has_no_early_endpoint(policy, text, plan, expected_ms):
    assert policy.select_timeouts(text, plan) == SilenceTimeouts.from_timeout(expected_ms)


@pytest.mark.parametrize(
    "text",
    [
        "Set a timer for.", "set a timer for ten", "What is the capital of?", "Add milk and",
        "I was wondering, um", "May I have...", "Remind me at 6-2.", "Could you put the", "提醒我", "把灯和",
    ],
)  # fmt: skip
def test_incomplete_utterance_survives_long_pause(policy, text):
    for plan in (None, create_plan("set_reminder"), create_plan("tell_time")):
        assert policy.select_timeouts(text, plan).action_ms > 1200


def test_stranded_preposition_is_not_incomplete(policy):
    assert not policy.is_incomplete("What is glass made of?")


def test_stop_acts_before_its_endpoint(policy):
    assert policy.select_timeouts("Stop.", create_plan("stop")) == SilenceTimeouts(
        0, WRITE_TIMEOUT_MS, WRITE_TIMEOUT_MS
    )


@given(st.text(max_size=60))
def test_write_never_runs_before_write_timeout(policy, text):
    write, chat = (policy.select_timeouts(text, plan) for plan in (create_plan("set_timer"), create_plan()))
    assert write.action_ms >= WRITE_TIMEOUT_MS
    assert 0 < chat.action_ms <= chat.reply_ms <= chat.final_ms >= JOIN_TIMEOUT_MS


@pytest.mark.parametrize(
    ("transcript", "expected"),
    [
        ("Hey Jarvis, what time is it?", "what time is it?"),
        ("Hey, Travis. Call Travis.", "Call Travis."),
        ("so anyway hey jarvis stop", "stop"),
        ("Jarvis.", ""),
        ("Call Travis.", "Call Travis."),
        ("Hey Jarvis，现在几点", "现在几点"),
    ],
)
def test_wake_word_is_stripped_from_transcript(transcript, expected):
    assert strip_wake_word(transcript, "hey_jarvis") == expected


@given(st.lists(st.tuples(st.sampled_from([0.0, 0.4, 0.9]), st.integers(1, 20)), max_size=12))
def test_speech_gate_forwards_all_speech_once_in_order(runs):
    gate, forwarded, speech, index = SpeechGate(), [], set(), 0
    for probability, length in runs:
        for _ in range(length):
            forwarded += (
                gate.process_chunk(np.full(CHUNK_SAMPLES, index, np.int16), probability)
                .speech[::CHUNK_SAMPLES]
                .tolist()
            )
            speech |= {index} if probability > 0.5 and length >= 3 else set()
            index += 1
    assert forwarded == sorted(set(forwarded))
    assert speech <= set(forwarded)


def test_played_text_contains_only_complete_words():
    alignment = PlaybackAlignment()
    for text in ("One two three four.", " Five six."):
        alignment.record_event(ReplyChunk(text))
        alignment.record_event(AudioChunk(np.zeros(2350, np.int16), 1000))
    played = [alignment.get_played_text(seconds) for seconds in (0, 1.0, 2.2, 2.4, 99)]
    assert played == [
        "",
        "One two",
        "One two three four.",
        "One two three four.",
        "One two three four. Five six.",
    ]
