"""Compares Hearth with Pipecat on the same models. Run it through `bench/run`, on an idle machine."""

import argparse
import sys
from pathlib import Path

from bench import asr_accuracy, latency, transports
from bench.report import missed_targets
from bench.systems_under_test import run_hearth

BENCHMARKS = {
    "overhead": latency.measure_overhead,
    "playback": latency.measure_playback,
    "transports": transports.measure_transports,
    "wake_word": asr_accuracy.measure_wake_word,
    "long_speech": latency.measure_long_speech,
    "chat": latency.measure_chat,
    "commands": latency.measure_commands,
    "read_speech": latency.measure_read_speech,
    "per_token_tts": latency.measure_per_token_tts,
    "accuracy": asr_accuracy.measure_accuracy,
    "cut_offs": asr_accuracy.measure_cut_offs,
    "memory": latency.measure_memory,
    "concurrency": latency.measure_concurrency,
}


def main():
    benchmarks = BENCHMARKS | {"stages": latency.measure_stages}  # `stages` runs only on request
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with speech.jsonl, speech/ and noise/")
    parser.add_argument("--only", nargs="+", choices=benchmarks)
    parser.add_argument("--count", type=int, default=40, help="requests per comparison")
    options = parser.parse_args()
    with run_hearth() as hub:
        for name in options.only or BENCHMARKS:
            benchmarks[name](hub, options.data, options.count)
    sys.exit(f"Missed: {'; '.join(missed_targets)}" if missed_targets else 0)


if __name__ == "__main__":
    main()
