import pytest

from gateway.agent.timing_spans import build_timing_spans

pytestmark = pytest.mark.unit


def compute_spans(route, calls=(), /, **timings):
    return [
        (span.name, span.start_ms, span.duration_ms) for span in build_timing_spans(route, timings, calls)
    ]


def test_speculative_chat_starts_before_endpoint():
    spans = compute_spans("chat", end_of_turn=300, asr=100, route=50, tts=200, first_sound=400, total=900)
    assert spans == [("asr", 50, 100), ("route", 150, 50), ("tts", 200, 200), ("rest", 400, 500)]


def test_wait_for_button_release_has_its_own_span():
    timings = {"end_of_turn": 0, "asr": 100, "route": 10, "first_words": 700, "first_sound": 20, "total": 20}
    assert compute_spans("command", [("set_timer", 15, 5)], **timings) == [
        ("asr", -790, 100), ("route", -690, 10), ("waiting", -680, 680), ("first_words", 0, 20),
        ("set_timer", 5, 5),
    ]  # fmt: skip
