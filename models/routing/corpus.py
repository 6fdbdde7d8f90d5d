"""The router's training data: public rows in fixed folds, and this directory's model-written sentences.

Public data: CLINC150 (Larson et al., CC-BY-3.0) and MASSIVE (Amazon, CC-BY-4.0). The mapping from their
intents to routes is model-labelled.
"""

import json
import random
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.locales.normalization import normalize_text

FOLD_COUNT = 5
TEST_FOLD = 0  # never used for training or tuning
TUNING_FOLD = 1  # also held out with --tune, for hyperparameter search
MAX_ROWS_PER_AMBIGUOUS_INTENT = 300  # for an intent that may take either route; more only costs time
MAX_VARIANTS_PER_LINE = 8  # so that one line with many alternatives does not outweigh the rest

CURRENT_EVENT_INTENTS = {
    "weather", "weather_query", "news_query", "qa_stock", "qa_currency", "exchange_rate", "traffic",
    "transport_traffic", "flight_status", "travel_alert", "recommendation_events", "recommendation_movies",
}  # fmt: skip
# The source assigns no route to these intents, but a household expects a specific one.
CHAT_INTENTS = {
    "qa_factoid", "qa_maths", "calculator", "cooking_recipe", "cooking_query", "recipe", "ingredients_list",
    "calories", "nutrition_info", "measurement_conversion", "translate", "meal_suggestion",
    "improve_credit_score", "plug_type", "travel_suggestion", "user_name", "change_user_name",
    "what_can_i_ask_you", "yes", "no", "maybe", "repeat", "vaccines",
}  # fmt: skip
ACTION_INTENTS = {
    "play_music", "play_radio", "play_podcasts", "play_audiobook", "next_song", "update_playlist",
    "audio_volume_up", "audio_volume_down", "audio_volume_mute", "change_volume", "find_phone",
    "share_location", "order", "social_query", "takeaway_query", "transport_query",
    "recommendation_locations", "datetime_query", "time", "date", "directions",
}  # fmt: skip

_CHOICE = re.compile(r"\(([^()]*)\)")


@dataclass(frozen=True)
class Sentence:
    text: str
    lang: str
    kind: str | None  # "chat", "action" or "current"; None trains only the intent task
    topic: str  # the source's intent, or the section of a synthetic file
    is_synthetic: bool = False  # model-written, not from a public source
    names: tuple[str, ...] = ()  # what Whisper would capitalise
    has_source_label: bool = True  # whether the source dataset determines the route


def load_public_rows(data_directory: Path) -> list[dict[str, Any]]:
    """The rows of utterances.jsonl, each with its `fold`.

    MASSIVE's Mandarin rows translate its English rows in the same order. Numbering rows within an
    intent and language puts a sentence and its translation in one fold.
    """
    rows = [
        json.loads(line) for line in (data_directory / "utterances.jsonl").read_text("utf-8").splitlines()
    ]
    counts: Counter[tuple[str, str, str]] = Counter()
    for row in rows:
        counts[key := (row["set"], row["intent"], row["lang"])] += 1
        row["number"] = counts[key]
        row["fold"] = random.Random(f"{row['set']} {row['intent']} {counts[key]}").randrange(FOLD_COUNT)
    return rows


def get_unseen_rows(rows: list[dict[str, Any]], fold_index: int) -> list[dict[str, Any]]:
    """The rows of one fold, except those whose text also occurs in the training folds."""
    training_texts = {
        normalize_text(row["text"]) for row in rows if row["fold"] not in (fold_index, TEST_FOLD)
    }
    return [
        row for row in rows if row["fold"] == fold_index and normalize_text(row["text"]) not in training_texts
    ]


def get_held_out_rows(rows: list[dict[str, Any]], fold_index: int) -> list[dict[str, Any]]:
    """The unseen rows of one fold whose source determines their route."""
    return [row for row in get_unseen_rows(rows, fold_index) if row["needs"]]


def convert_public_rows(rows: list[dict[str, Any]]) -> Iterator[Sentence]:
    for row in rows:
        intent, kind = row["intent"], row["needs"]
        if not kind and row["number"] > MAX_ROWS_PER_AMBIGUOUS_INTENT and intent != "qa_factoid":
            continue
        if intent in CURRENT_EVENT_INTENTS:
            kind = "current"
        elif intent in CHAT_INTENTS:
            kind = "chat"
        elif intent in ACTION_INTENTS:
            kind = "action"
        if kind or row["number"] % 6 == 0:
            names = [slot["value"] for slot in row["slots"] if slot["type"].endswith(("person", "name"))]
            yield Sentence(row["text"], row["lang"], kind, intent, False, tuple(names), bool(row["needs"]))


def load_synthetic_sentences(path: Path) -> Iterator[Sentence]:
    """Read `NAME.LANG.txt`: `[kind topic]` starts a section, and `(a|b)` in a line is a choice."""
    lang = path.suffixes[0][1:]
    kind = topic = ""
    for line in path.read_text("utf-8").splitlines():
        if line.startswith("["):
            kind, topic = line.strip("[]").split()
        elif line and not line.startswith("#"):
            for text in _expand_variants(line):
                yield Sentence(text, lang, kind, f"{kind} {topic}", is_synthetic=True)


def _expand_variants(line: str) -> list[str]:
    choose = random.Random(zlib.crc32(line.encode())).choice
    samples = [_CHOICE.sub(lambda m: choose(m[1].split("|")), line) for _ in range(MAX_VARIANTS_PER_LINE * 4)]
    return list(dict.fromkeys(" ".join(text.split()) for text in samples))[:MAX_VARIANTS_PER_LINE]
