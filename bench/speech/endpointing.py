"""Hands-free turns that end before the speaker does. All audio is sent in real time."""

import time
from collections import Counter
from difflib import SequenceMatcher

from bench.audio_clips import load_recordings, trim_silence
from bench.report import format_counts, print_rate, print_result
from bench.speech.clips import build_paused_clip
from bench.speech.datasets import load_requests
from bench.speech.outcomes import judge_paused_request, print_failure
from bench.speech.word_errors import normalize_words
from bench.systems_under_test import open_microphone, pace_frames, prepend_silence

MAX_PARTIAL_RATE = 0.02
MAX_CUT_OFF_RATES = {"librispeech": 0.10, "orders": 0.03}
PARTIAL_VERDICTS = ("cut off, executed", "heard, executed in part")
KEEPALIVE_INTERVAL_SECONDS = 0.25
ENDPOINT_WAIT_SECONDS = 2  # for the hub to finish with the audio that it has received


def measure_pauses(hub, options):
    requests = load_requests("pauses", options.split)[: options.count]
    expected = {request: hub.run_text_turn(request.text, request.given) for request in requests}
    first_part_outcomes = {
        request: hub.run_text_turn(request.parts[0], request.given) for request in requests
    }
    clips = {request: build_paused_clip(request) for request in requests if expected[request].executed_calls}
    print_result("Requests omitted, because their text executes nothing", len(requests) - len(clips))

    def judge_request(request):
        with hub.open_session(request.given) as session:
            session.client.start("auto")
            with open_microphone(session.client.send_audio, clips[request]) as speech_end_time:
                response = session.client.receive_response()
            actual = session.read_outcome(response)
        speech_end_timestamp = speech_end_time - time.monotonic() + time.time()
        is_truncated = _is_truncated(actual, request, speech_end_timestamp)
        verdict = judge_paused_request(
            expected[request], first_part_outcomes[request], actual, is_truncated=is_truncated
        )
        if options.show_failures and verdict != "same":
            print_failure(f"{verdict}; {request.pause_ms} ms", request, expected[request], actual)
        return verdict

    counts = Counter(options.pool.map(judge_request, clips))
    partial_count = sum(counts[verdict] for verdict in PARTIAL_VERDICTS)
    print_rate(
        f"Paused requests executed in part, {_describe_load(options)}",
        partial_count,
        len(clips),
        maximum=MAX_PARTIAL_RATE,
    )
    print_rate("  with the calls of their text", counts.pop("same", 0), len(clips))
    print_result("  the others", format_counts(counts))


def measure_cut_offs(hub, options):
    def is_clip_cut_off(clip):
        with hub.open_session() as session:
            return is_cut_off(session.client, pace_frames(prepend_silence(clip)), options.endpoint_wait)

    for set_name, max_rate in MAX_CUT_OFF_RATES.items():
        clips = [
            trim_silence(samples) for samples, _ in load_recordings(options.data, set_name)[: options.count]
        ]
        cut_count = sum(options.pool.map(is_clip_cut_off, clips))
        print_rate(
            f"`{set_name}` cut off, {_describe_load(options)}", cut_count, len(clips), maximum=max_rate
        )


def is_cut_off(client, audio, wait_seconds=ENDPOINT_WAIT_SECONDS):
    """True if the hub ends the turn within `audio`, which ends in speech.

    No silence follows, so an early endpoint counts even if the hub reports it after the last sample.
    """
    client.start("auto")
    client.stream_audio(audio)
    deadline, has_ended = time.monotonic() + wait_seconds, False
    while not has_ended and time.monotonic() < deadline:
        client.send_audio(bytes(2))  # one sample, because a gap in the stream would also end the turn
        has_ended = not client.is_quiet(KEEPALIVE_INTERVAL_SECONDS)
    client.send("cancel")
    client.receive_response()
    return has_ended


def _is_truncated(outcome, request, speech_end_timestamp):
    """Timestamps are not enough: a slow hub executes the first part after the second has been sent."""
    first_similarity, whole_similarity = (
        SequenceMatcher(None, normalize_words(outcome.transcript), normalize_words(text)).ratio()
        for text in (request.parts[0], request.text)
    )
    has_early_call = any(call.timestamp < speech_end_timestamp for call in outcome.calls)
    return has_early_call or first_similarity > whole_similarity


def _describe_load(options):
    return f"real time, {options.connections} at once"
