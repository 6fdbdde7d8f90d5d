"""The intent model's training examples, from three sources.

They are the public rows of `models.routing.corpus`, this directory's templates, and the sentences that were
written for the route and sensitivity classifiers.
"""

import math
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gateway.llm.tokenizer import Tokenizer
from gateway.nlu.intent_classes import OTHER
from gateway.nlu.slot_tags import ITEM_CONTINUATION, NO_SLOT
from models.intents import public_labels
from models.intents.templates import SampledSentence, sample_sentences
from models.routing.corpus import TUNING_FOLD
from models.routing.styles import STYLES, apply_style
from models.sensitivity.corpus import load_written_texts

DIRECTORY = Path(__file__).parent
PUBLIC_FILLER_SLOTS = {
    "public_place": "place_name",
    "public_person": "person",
    "public_food": "food_type",
    "public_event": "event_name",
}
MIN_CLASS_SIZE = 700
MAX_REPEATS = 3
SENSITIVITY_STRIDE = 4  # those sentences are many, and few of them resemble a request


@dataclass(frozen=True)
class Example:
    text: str
    lang: str
    classes: frozenset[str]  # any of them is correct
    intent: str  # the label of an auxiliary task; empty unless the example is a public row
    # The possible tags of each alphanumeric character, which ASR styles preserve. None if they are unknown.
    tags: Sequence[frozenset[str]] | None = None
    names: tuple[str, ...] = ()  # what Whisper would capitalise


def build_examples(rows: Sequence[dict[str, Any]], vocabulary: Tokenizer) -> list[Example]:
    """Return the examples of all sources, each in one ASR style."""
    examples = [*map(_convert_public_row, rows), *_load_chat_examples()]
    for lang in STYLES:
        sentences = sample_sentences([DIRECTORY / lang], build_filler_rules(rows, lang))
        examples += [_convert_sample(sentence, lang) for sentence in sentences]
    return _oversample_rare_classes([_apply_asr_style(example, vocabulary) for example in examples])


def _oversample_rare_classes(examples: Sequence[Example]) -> list[Example]:
    """Repeat the examples of a class with few of them, which `OTHER` would otherwise absorb."""
    counts = Counter(name for example in examples if OTHER not in example.classes for name in example.classes)
    repeats = {name: min(MAX_REPEATS, math.ceil(MIN_CLASS_SIZE / count)) for name, count in counts.items()}
    return [
        example for example in examples for _ in range(min(repeats.get(name, 1) for name in example.classes))
    ]


def build_filler_rules(rows: Sequence[dict[str, Any]], lang: str) -> dict[str, str]:
    """Return template rules with many values, so that the tagger learns a slot's context, not its words."""
    # Without the tuning fold, the templates yield the same sentences with and without --tune.
    slots = [
        slot for row in rows if row["lang"] == lang and row["fold"] != TUNING_FOLD for slot in row["slots"]
    ]
    fillers = {
        rule: {slot["value"] for slot in slots if slot["type"] == slot_type}
        for rule, slot_type in PUBLIC_FILLER_SLOTS.items()
    }
    fillers["statement"] = {
        sentence.text.rstrip(".。")
        for sentence in load_written_texts()
        if sentence.lang == lang and sentence.topic in ("statement ordinary", "statement security")
    }
    return {rule: "|".join(sorted(values)) for rule, values in fillers.items()}


def _convert_public_row(row: dict[str, Any]) -> Example:
    tags = public_labels.get_character_tags(row)
    return Example(
        row["text"],
        row["lang"],
        public_labels.get_classes(row),
        row["intent"],
        tags and _select_alphanumeric(row["text"], tags),
        tuple(slot["value"] for slot in row["slots"] if slot["type"].endswith(("person", "place_name"))),
    )


def _convert_sample(sentence: SampledSentence, lang: str) -> Example:
    text, classes = sentence.text, frozenset(sentence.classes)
    if classes == {OTHER}:
        return Example(text, lang, classes, "")
    tags = [frozenset({NO_SLOT})] * len(text)
    for slot in sentence.slots:
        start = next(index for index in range(slot.start, slot.end) if text[index].isalnum())
        tag = ITEM_CONTINUATION if slot.name == "item" else slot.name
        tags[start : slot.end] = [frozenset({slot.name})] + [frozenset({tag})] * (slot.end - start - 1)
    return Example(text, lang, classes, "", _select_alphanumeric(text, tags))


def _load_chat_examples() -> Iterator[Example]:
    sentences = [
        *load_written_texts(DIRECTORY.parent / "routing"),
        *load_written_texts()[::SENSITIVITY_STRIDE],
    ]
    for sentence in sentences:
        if sentence.kind in ("chat", "statement", "question") or sentence.topic == "action web":
            yield Example(sentence.text, sentence.lang, public_labels.get_possible_classes(sentence.text), "")


def _select_alphanumeric(text: str, tags: Sequence[frozenset[str]]) -> list[frozenset[str]]:
    return [tag for character, tag in zip(text, tags, strict=True) if character.isalnum()]


def _apply_asr_style(example: Example, vocabulary: Tokenizer) -> Example:
    styles = STYLES[example.lang]
    style = styles[zlib.crc32(example.text.encode()) % len(styles)]
    return replace(example, text=apply_style(example.text, example.lang, style, vocabulary, example.names))
