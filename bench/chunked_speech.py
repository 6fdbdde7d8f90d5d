"""Word errors of the hub's chunked replies against the same sentences synthesized whole, transcribed back.

Usage: python -m bench.chunked_speech dev|test [--judge MODEL]
"""

import argparse
import re
import sys
import tempfile
import tomllib
from contextlib import contextmanager
from functools import cache
from itertools import cycle
from pathlib import Path

import numpy as np
from jiwer import process_words
from whisper_normalizer.english import EnglishTextNormalizer

from bench.report import missed_targets, print_result
from gateway.speech.codecs import SAMPLE_RATE_HZ, PacketDecoder
from gateway.speech.tts import piper
from tests.support.audio_samples import encode_file, ensure_model, make_silence
from tests.support.daemon_process import DaemonProcess
from tests.support.fake_servers import FakeOllama
from tests.support.voice_clients import WebSocketClient

SET_DIRECTORY = Path(__file__).with_name("chunked_speech_sets")
VOICE = "en_US-ljspeech-medium"
LLM_TOKENS_PER_SECOND = {"fast LLM": 20, "slow LLM": 6}
MAX_TOKEN_LETTERS = 6  # a longer word is several tokens
MAX_DIFFERENCE_POINTS = 1
MIN_GAP_SECONDS = 0.05
BOOTSTRAP_SAMPLES = 2000


@contextmanager
def run_hub(judge):
    """Yield the hub, whose ASR model is `judge`, and its fake Ollama."""
    ollama = FakeOllama()
    with tempfile.TemporaryDirectory() as directory:
        settings = {"local": {"url": ollama.url}, "voice": {"en": VOICE}, "asr": {"model": judge}}
        hub = DaemonProcess(Path(directory), fork=False, **settings)
        try:
            yield hub.start(), ollama
        finally:
            hub.stop()
            ollama.close()


def collect_responses(hub, ollama, texts):
    """Yield (condition, response). Each request has its own device, so no rate limit or history applies."""

    def send_request(text):
        with WebSocketClient(hub, hub.add_device("--person", "listener")).disable_pacing() as client:
            return client.run_text_turn(text)

    for reply, (condition, rate) in zip(texts["replies"], cycle(LLM_TOKENS_PER_SECOND.items())):
        tokens = re.findall(rf" ?(?:\w{{1,{MAX_TOKEN_LETTERS}}}|\S)", reply)
        ollama.script = [[step for token in tokens for step in (token, 1 / rate)]]
        yield condition, send_request("Tell me something interesting.")
    for command in texts["commands"]:
        yield "commands", send_request(command)


def synthesize_sentences(engine, text):
    samples = np.concatenate(
        [engine.synthesize_text(sentence) for sentence in re.split(r"(?<=[.!?]) ", text)]
    )
    return PacketDecoder("pcm16", engine.rate).decode(samples.tobytes())


def has_gap(response):
    """Return whether a device that plays each packet on arrival would run out of audio."""
    ends_at = response.arrival_times[0]
    for packet, arrival_time in zip(response.packets, response.arrival_times, strict=True):
        if arrival_time > ends_at + MIN_GAP_SECONDS:
            return True
        ends_at = max(ends_at, arrival_time) + len(packet) / 2 / SAMPLE_RATE_HZ
    return False


def count_joins(response):
    """Return the number of chunks that end inside a clause. A busy host produces fewer."""
    return sum(message["text"][-1].isalnum() for message in response.get_messages("reply")[:-1])


def count_errors(hub, text, samples):
    """Return the word errors and the word count."""
    audio = encode_file(np.concatenate([make_silence(0.3), samples, make_silence(0.3)]))
    normalize = EnglishTextNormalizer()
    transcript = hub.transcribe_audio(hub.add_device("--person", "judge"), audio)
    result = process_words(normalize(text), normalize(transcript))
    return result.substitutions + result.deletions + result.insertions, len(result.references[0])


def print_comparison(condition, rows, *, has_target=False):
    """Each row is (chunked errors, whole errors, word count). The interval resamples replies."""
    rows = np.array(rows)
    chunked, whole, word_count = rows.sum(axis=0)
    totals = np.random.default_rng(0).choice(rows, (BOOTSTRAP_SAMPLES, len(rows))).sum(axis=1)
    low, high = np.percentile(100 * (totals[:, 0] - totals[:, 1]) / totals[:, 2], [2.5, 97.5])
    difference = 100 * (chunked - whole) / word_count
    print_result(
        f"Word errors, {condition} ({word_count} words)",
        f"chunked {chunked / word_count:.1%}, whole {whole / word_count:.1%}: "
        f"{difference:+.1f} points (95% interval {low:+.1f} to {high:+.1f})",
        difference <= MAX_DIFFERENCE_POINTS if has_target else None,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=["dev", "test"])
    parser.add_argument("--judge", default="whisper-base", help="the ASR model that transcribes the replies")
    options = parser.parse_args()
    texts = tomllib.loads((SET_DIRECTORY / f"{options.set}.toml").read_text("utf-8"))
    engine, rows = piper.load_engine(ensure_model("voice", VOICE), "en"), {}
    with run_hub(options.judge) as (hub, ollama):
        responses = list(collect_responses(hub, ollama, texts))
        count_whole_errors = cache(
            lambda text: count_errors(hub, text, synthesize_sentences(engine, text))[0]
        )
        for condition, response in responses:
            error_count, word_count = count_errors(hub, response.reply, response.samples)
            rows.setdefault(condition, []).append(
                (error_count, count_whole_errors(response.reply), word_count)
            )
    for condition, condition_rows in rows.items():
        print_comparison(condition, condition_rows)
    print_comparison(
        "all", [row for condition_rows in rows.values() for row in condition_rows], has_target=True
    )
    print_result(
        "Replies with a gap", f"{sum(has_gap(response) for _, response in responses)} of {len(responses)}"
    )
    print_result("Joins inside a clause", sum(count_joins(response) for _, response in responses))
    sys.exit(f"Missed: {'; '.join(missed_targets)}" if missed_targets else 0)


if __name__ == "__main__":
    main()
