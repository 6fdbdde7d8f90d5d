"""Selects the rows of a deletion by topic, by the turn that created them, and by repeated content.

For a turn to repeat deleted content, exposure in its prompt is necessary but not sufficient.
"""

import asyncio
import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gateway.core.data_labels import HOUSEHOLD
from gateway.core.injection import Lazy
from gateway.llm.embedding_model import EmbeddingModel
from gateway.locales.normalization import normalize_transcript
from gateway.memory.conversation_store import IDLE_TIMEOUT_SECONDS
from gateway.memory.language_data import matches_cue
from gateway.memory.text_analysis import extract_terms, fold_text, has_han, split_sentences
from gateway.store.database import Connection, Row
from gateway.store.deletion_hook import Deletion

EmbedFunction = Callable[[Sequence[str]], NDArray[np.float32]]

PARAPHRASE_SIMILARITY = 0.33  # cosine; sufficient by itself
SUPPORTED_SIMILARITY = 0.2  # sufficient with a shared keyword, or in a turn about the speaker
MIN_RARE_CHARS = 8  # a stem of this length counts as rare
MAX_SENTENCES = 8  # embedded per reply
MAX_EXCERPTS = 16  # compared per turn

_NUMBER = re.compile(r"\d\w\w|\w\d")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z]\w+")


class LazyEmbedder:
    """Loads the embedding model on first use, because most deletions without a daemon do not need it."""

    def __init__(self, get_model: Lazy[EmbeddingModel]) -> None:
        self._get_model, self._loop = get_model, asyncio.get_running_loop()

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Call from a worker thread."""
        return asyncio.run_coroutine_threadsafe(self._load_model(), self._loop).result().encode(texts)

    async def _load_model(self) -> EmbeddingModel:
        return await self._get_model()


@dataclass(eq=False)
class Excerpt:
    """One deleted text."""

    text: str
    embedding: NDArray[np.float32] | None = None

    @cached_property
    def keywords(self) -> set[str]:
        return _extract_keywords(self.text)

    @cached_property
    def rare_keywords(self) -> set[str]:
        """Names, numbers and long words. A single one in a reply counts as a quotation."""
        rare = {word for word in self.keywords if len(word) >= MIN_RARE_CHARS or _NUMBER.search(word)}
        return rare.union(extract_terms(" ".join(_NAME.findall(self.text))))

    def is_quoted_by(self, keywords: set[str]) -> bool:
        shared = self.keywords & keywords
        min_shared = min(len(self.keywords), max(2, len(self.keywords) / 3))
        return bool(shared & self.rare_keywords) or (bool(shared) and len(shared) >= min_shared)


@dataclass
class DeletedContent:
    """The deleted texts, by the id of each memory and turn that contained them."""

    excerpts: dict[str, list[Excerpt]] = field(default_factory=dict)
    memory_ids: set[str] = field(default_factory=set)
    exposed_turns: dict[str, list[Excerpt]] = field(default_factory=dict)  # had the content in their prompt
    _verbatim_texts: list[str] = field(default_factory=list)
    _latest_source_turns: dict[str, Row] = field(default_factory=dict)  # by conversation
    _previous_turns: dict[str, str] = field(default_factory=dict)  # by conversation

    def add_memory(self, memory_id: str, text: str, creating_turn: str | None) -> None:
        self.memory_ids.add(memory_id)
        for source_id in filter(None, (memory_id, creating_turn)):
            self.excerpts.setdefault(source_id, []).append(Excerpt(text))

    def add_verbatim_text(self, text: str) -> None:
        """Register `text` to match in any row, regardless of that row's sources."""
        if len(_extract_keywords(text)) > 1:
            self._verbatim_texts.append(_normalize_words(text))

    def has_verbatim_text(self, get_text: Callable[[], str]) -> bool:
        if not self._verbatim_texts:
            return False
        words = _normalize_words(get_text())
        return any(text in words for text in self._verbatim_texts)

    def add_turn(self, turn: Row, texts: Sequence[str]) -> None:
        """Register a deleted turn. Call this or `check_reply` for each turn, in chronological order."""
        self.excerpts.setdefault(turn["id"], [Excerpt(text) for text in texts])
        self._latest_source_turns[turn["conversation"]] = turn
        self._previous_turns[turn["conversation"]] = turn["id"]

    def check_reply(self, turn: Row, embed: EmbedFunction) -> bool:
        """Whether the turn's reply quotes or paraphrases the content. Blocks on `embed`."""
        conversation, sources = turn["conversation"], json.loads(turn["sources"])
        follows_source_turn = self._previous_turns.get(conversation) in self.excerpts
        self._previous_turns[conversation] = turn["id"]
        # A summary or a client's history can carry the content into a prompt without listing its source.
        source = self._latest_source_turns.get(conversation)
        if source and turn["route"] != "command" and turn["at"] - source["at"] < IDLE_TIMEOUT_SECONDS:
            sources.append(source["id"])
        if not (excerpts := self._get_excerpts(sources)):
            return False
        self.exposed_turns[turn["id"]] = excerpts
        is_derived = bool(turn["reply"]) and (
            not self.memory_ids.isdisjoint(sources)
            or (follows_source_turn and _is_follow_up(turn["said"]))
            or _repeats_content(turn["said"], turn["reply"], excerpts, embed)
        )
        if is_derived:
            self.excerpts[turn["id"]], self._latest_source_turns[conversation] = excerpts, turn
        return is_derived

    def is_quoted_in(self, sources: Collection[str], get_text: Callable[[], str]) -> bool:
        """Whether a tool call, cloud request or announcement derived from `sources` quotes the content."""
        exposed = [excerpt for source in sources for excerpt in self.exposed_turns.get(source, ())]
        if not (excerpts := [*exposed, *self._get_excerpts(sources)]):
            return False
        keywords = _extract_keywords(get_text())
        return any(excerpt.is_quoted_by(keywords) for excerpt in excerpts)

    def _get_excerpts(self, sources: Collection[str]) -> list[Excerpt]:
        excerpts = dict.fromkeys(excerpt for source in sources for excerpt in self.excerpts.get(source, ()))
        return list(excerpts)[-MAX_EXCERPTS:]


@dataclass
class ContentDeletion(Deletion):
    content: DeletedContent = field(default_factory=DeletedContent)
    deleted_memories: list[Row] = field(default_factory=list)  # filled only if `follows_content`

    def __post_init__(self) -> None:
        self._topic_terms = extract_terms(self.topic)

    @property
    def follows_content(self) -> bool:
        """Whether to search for replies that repeat the content. On expiry that would delete recent turns."""
        return not (self.everything or self.cutoffs)

    def matches_topic(self, text: str) -> bool:
        return bool(self._topic_terms) and self.matches_terms(extract_terms(text))

    def matches_terms(self, text_terms: Collection[str]) -> bool:
        """Whether `text_terms` has every term of the topic, separately or as one compound."""
        actual, expected = set(text_terms), self._topic_terms
        return bool(expected) and (actual.issuperset(expected) or "".join(expected) in actual)

    def selects_item(self, db: Connection, owner: str, sources: Collection[str], text: str) -> bool:
        is_candidate = self.everything or self.creating_turn in sources or self.matches_topic(text)
        if not is_candidate or (self.removes_person and owner not in self.owners):
            return False
        creator = find_creating_turn(db, sources)
        if self.creating_turn and not (creator and creator["id"] == self.creating_turn):
            return False
        if owner != HOUSEHOLD:
            is_allowed = owner in self.owners
        elif self.everything and self.requester == HOUSEHOLD and not sources:
            is_allowed = False  # an unknown speaker must not delete imported or console entries
        else:
            is_allowed = (creator["owner"] if creator else HOUSEHOLD) in self.owners
        # Report only rows that the requester can already read, or the reply would disclose them.
        if not is_allowed and (owner == HOUSEHOLD or (creator and creator["owner"] == self.requester)):
            self.retained.add("others_items")
        return is_allowed

    def selects_turn_record(self, row: Row, get_text: Callable[[], str]) -> bool:
        return row["owner"] in self.owners and (
            row["turn"] in self.deleted_ids
            or row["turn"] in self.content.excerpts
            or self.selects_record(row["owner"], row["turn"], row["at"], get_text)
            or self.content.has_verbatim_text(get_text)
            or self.content.is_quoted_in([row["turn"]], get_text)
        )

    def selects_deferred_reply(self, db: Connection, sources: Collection[str], text: str) -> bool:
        creator = find_creating_turn(db, sources)
        turn = creator and db.execute("SELECT * FROM turns WHERE id = ?", (creator["id"],)).fetchone()
        if turn and self.selects_record(turn["owner"], turn["id"], turn["at"], lambda: turn["said"]):
            return True
        cites_memory = not self.content.memory_ids.isdisjoint(sources)
        return cites_memory or self.content.is_quoted_in(sources, lambda: text)


def find_creating_turn(db: Connection, sources: Collection[str]) -> Row | None:
    """Return `id` and `owner` of the latest turn in `sources`. Console and imported rows have none."""
    if not sources:
        return None
    # A turn that is still running is not in `turns` yet, but its tool call is in `audit`.
    return db.execute(
        "SELECT value AS id, coalesce(turns.owner, audit.owner) AS owner FROM json_each(?)"
        " LEFT JOIN turns ON turns.id = value LEFT JOIN audit ON audit.turn = value AND turns.id IS NULL"
        " WHERE coalesce(turns.id, audit.turn) IS NOT NULL"
        " ORDER BY coalesce(turns.at, audit.at) DESC LIMIT 1",
        (json.dumps(list(sources)),),
    ).fetchone()


def _repeats_content(user_text: str, reply: str, excerpts: Sequence[Excerpt], embed: EmbedFunction) -> bool:
    keywords = _extract_keywords(reply)
    if any(excerpt.is_quoted_by(keywords) for excerpt in excerpts):
        return True
    embeddings = embed([user_text, *split_sentences(reply)[:MAX_SENTENCES]])
    is_personal = matches_cue("refers_to_speaker", fold_text(f"{user_text} {reply}"))
    new_keywords = keywords - _extract_keywords(user_text)
    for excerpt in excerpts:
        if excerpt.embedding is None:
            excerpt.embedding = embed([excerpt.text])[0]
        is_supported = is_personal or bool(excerpt.keywords & new_keywords)
        threshold = SUPPORTED_SIMILARITY if is_supported else PARAPHRASE_SIMILARITY
        if (embeddings @ excerpt.embedding).max() >= threshold:
            return True
    return False


def _is_follow_up(user_text: str) -> bool:
    return matches_cue("follow_up", fold_text(user_text)) or not extract_terms(user_text)


def _extract_keywords(text: str) -> set[str]:
    """Omits single Chinese characters, which unrelated sentences share."""
    return {term for term in extract_terms(text) if len(term) > 1 or not has_han(term)}


def _normalize_words(text: str) -> str:
    words = normalize_transcript(fold_text(text))
    return words if has_han(words) else f" {words} "
