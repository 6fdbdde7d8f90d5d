"""Mandarin recordings through a daemon with real ASR: character errors, and commands against their text.

RECORDINGS holds WAV files, each beside a `.txt` file with its reference text. With the paths sorted, every
fourth recording, starting with the first, is reserved and never read. Of each four, the second and the fourth
are the dev split, and the third is the test split.
"""

import argparse
import random
import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from jiwer import cer

from bench.report import format_counts, missed_targets, print_rate, print_result
from bench.speech.datasets import Household
from bench.speech.household_hub import run_household_hub
from bench.speech.outcomes import judge_command
from gateway.locales.normalization import to_simplified
from gateway.speech.codecs import decode_file
from gateway.speech.tts.normalizer import verbalize_text
from tests.support.wyoming_server import FakeWyomingServer, build_info

TARGET_ACCURACY = 0.9
MAX_RECORDING_SECONDS = 60
SPLIT_PERIOD, SPLIT_OFFSETS = 4, {"dev": (1, 3), "test": (2,)}
# The arguments that are free text. Every other one is a number, a time, an action or a known name.
TEXT_ARGUMENTS = {"text", "title", "items", "item", "list", "query", "place", "location", "name", "new_name"}
EQUIVALENT_NUMERALS = str.maketrans("两幺〇", "二一零")
SPEAKER_ROOM = "客厅"
HOUSEHOLD = Household(
    people=["张伟", "李娜"],
    contacts=["王芳", "刘洋", "陈静"],
    shopping_list=["牛奶", "鸡蛋", "酱油"],
    places=["北京", "上海", "杭州", "天津", "广州", "深圳"],
    floors={"一楼": [SPEAKER_ROOM, "厨房"], "二楼": ["卧室", "书房"]},
    entities={
        "light": [["台灯", "书房", "off"], ["床头灯", "卧室", "on"]],
        "climate": [["空调", SPEAKER_ROOM, "cool"]],
        "cover": [["窗帘", SPEAKER_ROOM, "open", "curtain"]],
        "fan": [["风扇", "卧室", "off"]],
        "humidifier": [["加湿器", "卧室", "off"]],
        "media_player": [["电视", SPEAKER_ROOM, "playing"]],
        "vacuum": [["扫地机器人", SPEAKER_ROOM, "docked"]],
    },
)


def list_recordings(directory, split):
    """The order is shuffled with a fixed seed, so that any prefix is a sample of the split."""
    paths = sorted(directory.rglob("*.wav"), key=Path.as_posix)
    selected = [path for index, path in enumerate(paths) if index % SPLIT_PERIOD in SPLIT_OFFSETS[split]]
    random.Random(0).shuffle(selected)
    return selected


def normalize_characters(text):
    """Write numbers as they are read, since the references have no digits, and drop punctuation."""
    words = verbalize_text(to_simplified(text), "zh", lambda _: True)
    return "".join(filter(str.isalnum, words.lower().translate(EQUIVALENT_NUMERALS)))


def remove_free_text(outcome):
    """A home command keeps its `name`, which selects the entity."""
    calls = tuple(
        call
        if call.tool.startswith(("home_", "door_"))
        else replace(
            call, arguments={key: call.arguments[key] for key in call.arguments.keys() - TEXT_ARGUMENTS}
        )
        for call in outcome.calls
    )
    return replace(outcome, calls=calls)


def run_recording(hub, path):
    """Return the reference text, and the outcomes of that text and of the audio."""
    reference = path.with_suffix(".txt").read_text("utf-8-sig").strip()
    with hub.open_session(room=SPEAKER_ROOM) as session:
        expected = session.run_text_turn(reference)
    with hub.open_session(room=SPEAKER_ROOM) as session:
        actual = session.run_push_to_talk_turn(decode_file(path.read_bytes(), MAX_RECORDING_SECONDS))
    return reference, expected, actual


def judge_recording(expected, actual):
    if expected.route != "command":
        return "false command" if actual.route == "command" else "chat"
    return judge_command(remove_free_text(expected), remove_free_text(actual))


def print_results(rows):
    references = [normalize_characters(reference) for reference, _, _ in rows]
    transcripts = [normalize_characters(actual.transcript) for _, _, actual in rows]
    print_result("Character errors", f"{cer(references, transcripts):.1%} in {len(rows)} recordings")
    verdicts = Counter(judge_recording(expected, actual) for _, expected, actual in rows)
    chat_count, false_command_count = verdicts.pop("chat", 0), verdicts.pop("false command", 0)
    print_rate("Other speech that became a command", false_command_count, chat_count + false_command_count)
    if commands := [(expected, actual) for _, expected, actual in rows if expected.route == "command"]:
        same_count, exact_count = (
            verdicts.pop("same", 0),
            sum(judge_command(*row) == "same" for row in commands),
        )
        print_rate(
            "Commands with the same tool and numbers", same_count, len(commands), minimum=TARGET_ACCURACY
        )
        print_rate("  also with the same free text", exact_count, len(commands))
        print_result("  misses", format_counts(verdicts))


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recordings", type=Path, metavar="RECORDINGS")
    parser.add_argument("--split", choices=SPLIT_OFFSETS, default="dev")
    parser.add_argument("--count", type=int, help="use the first COUNT recordings of the split")
    parser.add_argument("--asr-model", help="instead of the default model")
    parser.add_argument(
        "--checkout", type=Path, default=Path(__file__).parents[1], help="the daemon's source"
    )
    parser.add_argument("--show-transcripts", action="store_true", help="of the dev split only")
    options = parser.parse_args()
    if options.show_transcripts and options.split != "dev":
        parser.error("--show-transcripts requires --split dev")
    options.paths = list_recordings(options.recordings, options.split)[: options.count]
    if not options.paths:
        parser.error(f"{options.recordings} has no WAV file in the {options.split} split")
    return options


def main():
    options, rows = parse_options(), []
    with closing(FakeWyomingServer().start()) as tts_server:  # so that no Mandarin voice is needed
        tts_server.info = build_info({}, {"fake": ["en", "zh"]})
        asr = {"model": options.asr_model} if options.asr_model else {}
        voice = {"engine": "wyoming", "url": tts_server.url}
        with run_household_hub(HOUSEHOLD, options.checkout, language="zh", asr=asr, voice=voice) as hub:
            for path in options.paths:
                rows.append(row := run_recording(hub, path))
                if options.show_transcripts:
                    reference, expected, actual = row
                    print(
                        f"{judge_recording(expected, actual)}: {reference} -> {actual.transcript}", flush=True
                    )
    print_results(rows)
    sys.exit(bool(missed_targets))


if __name__ == "__main__":
    main()
