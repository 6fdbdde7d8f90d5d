"""The `Memory` type, and the analysis of its passages for the search indexes."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.memory import classification
from gateway.memory.date_ranges import find_date_range
from gateway.memory.language_data import MEMORY_LOCALES, matches_cue
from gateway.memory.text_analysis import extract_terms, fold_text
from gateway.store.database import Row

Embedding = NDArray[np.float32]
MemoryKind = Literal["note", "said", "document"]
MemoryState = Literal["current", "superseded", "quarantined"]

MEMORY_KINDS: tuple[MemoryKind, ...] = ("note", "said", "document")
STATEMENT_KINDS: tuple[MemoryKind, ...] = ("note", "said")


@dataclass(frozen=True, slots=True)
class Memory:
    id: str
    kind: MemoryKind
    text: str  # verbatim
    created_at: float
    labels: DataLabels
    source: str = ""  # the source file, if any
    dated_text: str = ""  # `text` with absolute dates, if it has a date expression
    confidence: float = 1.0  # that the text was meant as a fact

    @classmethod
    def from_row(cls, row: Row) -> Self:
        """The result has the text of that one passage."""
        fields = row["id"], row["kind"], row["text"], row["at"]
        return cls(*fields, DataLabels.from_row(row), row["source"], row["dated"], row["confidence"])

    def get_source_labels(self) -> DataLabels:
        return self.labels.with_source(self.id)

    @property
    def quote(self) -> str:
        return self.dated_text or self.text

    @property
    def is_from_shared_device(self) -> bool:
        """An import or a note from the console has no source turn."""
        return self.labels.owner == HOUSEHOLD and bool(self.labels.sources)

    @property
    def is_anonymous(self) -> bool:
        """A first-person statement whose speaker is unknown."""
        is_statement = self.is_from_shared_device and not self.labels.untrusted
        return is_statement and classification.is_first_person(self.text)


@dataclass(frozen=True, slots=True)
class Passage:
    """One passage of a memory, with all fields that can be computed outside the store's thread."""

    memory: Memory
    index: int
    text: str
    embedding: Embedding
    terms: str
    category: classification.TextCategory = "fact"
    topics: Sequence[str] = ()
    is_standalone: bool = False
    date_range: tuple[float, float] | tuple[None, None] = (None, None)
    dated_text: str = ""
    expires: bool = False

    @classmethod
    def from_text(
        cls, memory: Memory, index: int, text: str, embedding: Embedding, zone: tzinfo | None
    ) -> Self:
        terms, category = " ".join(extract_terms(text)), classification.classify_text(text)
        passage = cls(memory, index, text, embedding, terms, category)
        # Untrusted content must not supersede a person's facts, and its relative dates have no known origin.
        if memory.labels.untrusted or memory.kind == "document":
            return passage
        # Unknown speakers may be different people, so neither supersedes the other.
        topics = [] if memory.is_anonymous else classification.extract_topics(text)
        is_standalone = text == memory.text and classification.is_single_statement(text)
        terms = " ".join([terms, *get_implied_terms(text)])
        passage = replace(passage, terms=terms, topics=topics, is_standalone=is_standalone)
        normalized, today = fold_text(text), datetime.fromtimestamp(memory.created_at, zone).date()
        is_recurring = matches_cue("recurring", normalized)
        if (is_recurring and not _has_relative_day(text)) or not (dates := find_date_range(text, today)):
            return passage
        is_plan = dates.first > today or (dates.last >= today and not matches_cue("past", normalized))
        expires = is_plan and not topics and not is_recurring
        date_range = dates.to_timestamps(zone)
        return replace(passage, date_range=date_range, dated_text=dates.absolute_text, expires=expires)


def create_note(text: str, created_at: float, labels: DataLabels) -> Memory:
    return Memory(f"n{secrets.token_hex(6)}", "note", text.strip(), created_at, labels)


def get_implied_terms(text: str) -> list[str]:
    names = [topic.split("/")[1] for topic in classification.extract_topics(text, with_value=False)]
    implied = (locale.implied_terms.get(name, "") for name in names for locale in MEMORY_LOCALES.values())
    return extract_terms(", ".join(implied))


def _has_relative_day(text: str) -> bool:
    """A birthday "tomorrow" needs an absolute date, but "every Friday" has none."""
    return any(day in text.lower() for locale in MEMORY_LOCALES.values() for day in locale.time.days)
