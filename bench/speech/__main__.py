"""Speech accuracy, endpointing and latency, through a daemon with the real speech models and a fake LLM.

The sentences are model-written. Tune on the dev split only: the test split is held out.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.report import missed_targets
from bench.speech import commands, endpointing, latency, word_errors
from bench.speech.clips import CONDITIONS
from bench.speech.datasets import SPLITS, load_household
from bench.speech.household_hub import run_household_hub

BENCHMARKS = {
    "commands": commands.measure_commands,
    "word_errors": word_errors.measure_word_errors,
    "pauses": endpointing.measure_pauses,
    "cut_offs": endpointing.measure_cut_offs,
    "latency": latency.measure_latency,
}


def parse_positive_integer(text):
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{value} is less than 1")
    return value


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m bench.speech", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with speech.jsonl, speech/ and noise/")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--split", choices=SPLITS, default="dev")
    parser.add_argument("--count", type=parse_positive_integer, help="use the first COUNT rows of each set")
    parser.add_argument(
        "--conditions",
        nargs="+",
        choices=CONDITIONS,
        default=list(CONDITIONS),
        help="for commands and word_errors",
    )
    parser.add_argument(
        "--connections", type=parse_positive_integer, default=1, help="concurrent turns, except for latency"
    )
    parser.add_argument(
        "--endpoint-wait",
        type=float,
        default=endpointing.ENDPOINT_WAIT_SECONDS,
        metavar="SECONDS",
        help="for cut_offs: must exceed the hub's processing delay",
    )
    parser.add_argument(
        "--checkout",
        type=Path,
        default=Path(__file__).parents[2],
        help="the source tree that the daemon runs",
    )
    parser.add_argument("--asr-model", help="instead of the default model")
    parser.add_argument("--show-failures", action="store_true", help="of the dev split only")
    options = parser.parse_args()
    if options.show_failures and options.split != "dev":
        parser.error("--show-failures requires --split dev")
    if not (options.data / "speech.jsonl").is_file():
        parser.error(f"{options.data} has no speech.jsonl")
    if not (options.checkout / "gateway").is_dir():
        parser.error(f"--checkout: {options.checkout} has no gateway package")
    return options


def main():
    options = parse_options()
    asr_settings = {"model": options.asr_model} if options.asr_model else {}
    with (
        run_household_hub(load_household(options.split), options.checkout, asr=asr_settings) as hub,
        ThreadPoolExecutor(options.connections) as options.pool,
    ):
        for name in options.only:
            BENCHMARKS[name](hub, options)
    sys.exit(f"Missed: {'; '.join(missed_targets)}" if missed_targets else 0)


if __name__ == "__main__":
    main()
