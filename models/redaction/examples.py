"""Builds the tagger's labelled sentences from public rows with substituted names, and from templates."""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

from split import extract_template, read_jsonl, split_dataset
from synthetic_data import (
    ADDRESS,
    OTHER,
    PERSON,
    UNKNOWN,
    Segments,
    SyntheticDataGenerator,
    expand_pattern,
    flip_coin,
)
from vocabulary import Vocabulary

from gateway.privacy.redaction.lexicon import FAMILY, GIVEN, ORDINARY, PLACE, Lexicon
from gateway.privacy.redaction.text import NormalizedText

TEMPLATE_SENTENCE_COUNTS = {"en": 32_000, "zh": 15_000}
NEGATIVE_SENTENCE_COUNTS = {"en": 11_000, "zh": 8_000}
COPIES_PER_ROW = 4  # of each public row that contains a name
TECHNICAL_SENTENCE_COUNT = 1500
STREET = re.compile(r"street|road|avenue|drive|\d|[路街号]")
WAKE_WORDS = {"olly", "alexa", "siri", "hearth"}
# Intents that mention the user's own contacts. Other names are mostly public figures, and stay unlabelled.
PRIVATE_INTENTS = re.compile(
    "email|calendar|social|lists|alarm|text|make_call|share_location|user_name|meeting|reservation|reminder|transfer"
)


def collect_person_names(rows: list[dict]) -> set[str]:
    names = {
        NormalizedText(span["value"]).lower
        for row in rows
        for span in row["spans"]
        if span["type"] == "PERSON"
    }
    return names | {word for name in names for word in re.findall(r"\w{2,}", name)}


def generate_sentences(data_directory: Path, *, strict: bool) -> tuple[list[Segments], Lexicon]:
    """All training sentences, the same on every run. `strict` also excludes the dev rows and their names."""
    random.seed(0)
    rows = split_dataset(data_directory)
    held_out = rows["test"] + rows["dev"] * strict
    written = [] if strict else [row for row in rows["dev"] if row["set"] == "written"]
    vocabulary = Vocabulary()
    lexicon = vocabulary.build_lexicon()
    generator = SyntheticDataGenerator(vocabulary, collect_person_names(held_out) if strict else set())
    return ExampleBuilder(data_directory, generator, lexicon).build_sentences(written, held_out), lexicon


def _split_by_spans(text: str, spans: list[dict]) -> list[tuple[str, str]]:
    """Split `text` into (segment, span type) pairs. The type is "" outside the spans."""
    types = {span["value"]: span["type"] for span in spans if span["value"]}
    values = "|".join(map(re.escape, sorted(types, key=len, reverse=True))) or "(?!)"
    return [
        (segment, types.get(segment, ""))
        for segment in re.split(f"(?<![A-Za-z])({values})(?![A-Za-z])", text)
    ]


class ExampleBuilder:
    def __init__(self, data_directory: Path, generator: SyntheticDataGenerator, lexicon: Lexicon) -> None:
        self.data_directory, self.generator, self.lexicon = data_directory, generator, lexicon

    def build_sentences(self, written: list[dict], held_out: list[dict]) -> list[Segments]:
        sentences = [
            *self._fill_templates(),
            *self._load_utterances(held_out),
            *self._load_weibo(),
            *self._load_written(written, held_out),
        ]
        sentences += self._sample_technical()
        # History and tool results are longer texts, and are often embedded in JSON.
        for _ in range(len(sentences) // 16):
            joined: Segments = []
            for segments in random.sample(sentences, random.randint(2, 4)):
                joined += [*segments, (expand_pattern("(. |. |\n| |? )"), OTHER)]
            sentences.append(joined)
        for segments in random.sample(sentences, len(sentences) // 50):
            key = json.dumps(expand_pattern("(text|content|body|note|summary|description)"))
            sentences.append([(f'{{{key}: "', OTHER), *segments, ('", "ok": true}', OTHER)])
        return sentences

    def _fill_templates(self) -> Iterator[Segments]:
        for language, count in TEMPLATE_SENTENCE_COUNTS.items():
            lines = Path(__file__).with_name(f"sentences_{language}.txt").read_text("utf-8").splitlines()[1:]
            for line in random.choices(lines, [1 + ("{address}" in line) for line in lines], k=count):
                segments: Segments = []
                parts = re.split(r"\{([a-z]+)\}", expand_pattern(line).replace("\\n", "\n"))
                for index, part in enumerate(parts):
                    segments += self.generator.fill_slot(part, language) if index % 2 else [(part, OTHER)]
                yield segments

    def _label_unannotated(self, text: str, is_private: bool = False) -> Segments:
        """Label text without annotations. A possible name is UNKNOWN, or is substituted if `is_private`."""
        chunks = re.split(r"([A-Za-z]{2,})", text)
        segments: Segments = []
        chunk_flags = self.lexicon.get_flags([part.lower() for part in chunks])
        for part, flags in zip(chunks, chunk_flags, strict=True):
            if not part.isascii() or not flags & (GIVEN | FAMILY) or part.lower() in WAKE_WORDS:
                segments.append((part, OTHER))
            elif flags & ORDINARY:
                may_be_name = is_private and part.title() in self.generator.word_names
                segments.append((part, UNKNOWN if may_be_name else OTHER))
            elif part.title() in self.generator.vocabulary.frequent_given and part.lower()[-3:] != "day":
                segments += self.generator.generate_given_en() if is_private else [(part, UNKNOWN)]
            else:
                segments.append((part, OTHER if flags & PLACE and not is_private else UNKNOWN))
        return segments

    def _load_utterances(self, held_out: list[dict]) -> Iterator[Segments]:
        def get_template(text: str, spans: list[dict]) -> str:
            person_spans = [span | {"type": ""} for span in spans if span["type"].lower() == "person"]
            return extract_template(text, person_spans).lower()

        texts = {row["text"] for row in held_out}
        templates = {get_template(row["text"], row["spans"]) for row in held_out}
        negatives: dict[str, list[Segments]] = {"en": [], "zh": []}
        rows = read_jsonl(self.data_directory / "utterances.jsonl")
        # The sources leave many names unannotated, as in event titles. They must not be labelled OTHER.
        people = {
            span["value"]
            for row in rows
            for span in row["slots"]
            if span["type"] == "person" and row["lang"] == "zh"
        }
        flags = self.lexicon.get_flags(ordered := sorted(people, key=lambda name: (-len(name), name)))
        names = [
            name
            for name, flag in zip(ordered, flags, strict=True)
            if len(name) > 1 and not (name.isascii() or flag & (ORDINARY | PLACE))
        ]
        name_pattern = re.compile(f"({'|'.join(map(re.escape, names))})")
        for row in rows:
            if row["text"] in texts or get_template(row["text"], row["slots"]) in templates:
                continue
            is_private = bool(PRIVATE_INTENTS.search(row["intent"]))
            has_person = is_private and any(slot["type"] == "person" for slot in row["slots"])
            for copy in range(COPIES_PER_ROW if has_person else 1):
                segments: Segments = []
                for text, kind in _split_by_spans(row["text"], row["slots"]):
                    if kind == "person" and is_private:
                        keeps_name = (
                            copy == 0
                            and not self.generator.excluded_names
                            and (text.isascii() or text in names)
                        )
                        segments += (
                            [(text, PERSON)] if keeps_name else self.generator.fill_slot("name", row["lang"])
                        )
                    elif kind in ("person", "email_address", "audiobook_author") or (
                        kind == "place_name" and STREET.search(text)
                    ):
                        segments.append((text, UNKNOWN))
                    elif name_pattern.search(text):
                        segments += [
                            (part, UNKNOWN if index % 2 else OTHER)
                            for index, part in enumerate(name_pattern.split(text))
                        ]
                    elif kind == "artist_name":
                        is_band = "music" in row["intent"] and " " in text
                        segments.append((text, OTHER if is_band else UNKNOWN))
                    elif kind in ("place_name", "date", "business_name"):
                        segments.append((text, OTHER))
                    else:
                        segments += self._label_unannotated(text, is_private)
                if any(label == PERSON for _, label in segments):
                    yield segments
                else:
                    negatives[row["lang"]].append(segments)
        for language, count in NEGATIVE_SENTENCE_COUNTS.items():
            yield from random.sample(negatives[language], count)

    def _load_weibo(self) -> Iterator[Segments]:
        for row in read_jsonl(self.data_directory / "names_zh.jsonl"):
            segments: Segments = []
            for text, kind in _split_by_spans(row["text"], row["spans"]):
                if kind != "PER.NAM":
                    segments.append((text, UNKNOWN if kind == "PER.NOM" else OTHER))
                else:
                    replaces_name = text in self.generator.excluded_names or flip_coin(0.5)
                    segments += self.generator.generate_name_zh() if replaces_name else [(text, PERSON)]
            yield segments

    def _load_written(self, rows: list[dict], held_out: list[dict]) -> Iterator[Segments]:
        def get_street_words(row: dict) -> set[str]:
            lines = [span["value"].lower() for span in row["spans"] if span["type"] == "STREET_ADDRESS"]
            words = [word for line in lines for word in re.findall(r"[^\W\d]{5,}", line)]
            flags = self.lexicon.get_flags(words)
            return {word for word, flag in zip(words, flags, strict=True) if not flag & (ORDINARY | PLACE)}

        unseen = set().union(*map(get_street_words, held_out))
        for row in rows * COPIES_PER_ROW:
            if get_street_words(row) & unseen:
                continue
            is_postal = any(span["type"] == "STREET_ADDRESS" for span in row["spans"])
            labels = {"STREET_ADDRESS": ADDRESS, "GPE": UNKNOWN if is_postal else OTHER}
            labels |= dict.fromkeys(("ORGANIZATION", "EMAIL_ADDRESS", "DOMAIN_NAME", "ZIP_CODE"), UNKNOWN)
            segments: Segments = []
            for text, kind in _split_by_spans(row["text"], row["spans"]):
                if kind == "PERSON":
                    slot = "full" if " " in text else expand_pattern("(given|family)")
                    segments += self.generator.fill_slot(slot, "en")
                else:
                    segments.append((text, labels.get(kind, OTHER)))
            yield segments

    def _sample_technical(self) -> list[Segments]:
        """Sample Python's reference manual, whose style resembles tool descriptions."""
        sentences = re.split(r"(?<=\.) ", " ".join(" ".join(topics.values()).split()))
        usable = sorted({sentence for sentence in sentences if 20 < len(sentence) < 200})
        return [
            self._label_unannotated(sentence) for sentence in random.sample(usable, TECHNICAL_SENTENCE_COUNT)
        ]
