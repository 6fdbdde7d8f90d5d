"""Hybrid search: takes candidates from each index, scores them exactly, and adds scores from their context.

The cost is independent of the store's size, except for one scan of the binary-quantized embeddings.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import starmap
from typing import Self

import numpy as np

from gateway.memory.date_ranges import find_date_range
from gateway.memory.language_data import matches_cue
from gateway.memory.records import Embedding, Memory, MemoryKind
from gateway.memory.repository import EMBEDDING_DTYPE, get_partition_key, quantize_to_bits
from gateway.memory.text_analysis import extract_terms, fold_text
from gateway.store.database import Connection, Row, resize_page_cache

MAX_QUERY_CHARS = 1000
MAX_QUERY_TERMS = 24
MAX_POSTINGS = 400  # per term, newest first; a more frequent term is not selective by itself
CANDIDATES_PER_INDEX = 32
EXPANDED_CANDIDATES = 16  # the top candidates, whose neighboring rows are scored too
CONVERSATION_GAP_SECONDS = 1800
TYPICAL_TERM_COUNT = 14  # per memory
INDEX_BYTES_PER_MEMORY = 160  # both indexes together

# Weights of the ranking score. Matching all of the query's rare terms scores about 1.
SEMANTIC_WEIGHT = 0.8
NEIGHBOR_WEIGHTS = {-2: 0.25, -1: 0.3, 1: 0.2, 2: 0.1}  # by row offset
BASELINE_RELEVANCE = 0.2  # the relevance of an unrelated row; subtracted from a neighbor's
QUESTION_NEIGHBOR_WEIGHT = 0.3  # added if the preceding row is a question
CONVERSATION_WEIGHT = 0.4  # for the best match in the same conversation
SPEAKER_BONUS = 0.4
DATE_RANGE_BONUS = 0.5
TIME_ANSWER_BONUS = 0.3
LENGTH_WEIGHT = 0.1  # per unit of log(term count), to demote replies such as "me too!"
QUESTION_PENALTY = 0.05

# Confidence is the cosine similarity plus these terms.
KEYWORD_CONFIDENCE = 0.3
DATE_RANGE_CONFIDENCE = 0.2
KEYWORD_ONLY_CONFIDENCE = 0.7  # replaces similarity and KEYWORD_CONFIDENCE for a stale embedding
EXPIRED_PLAN_FACTOR = 0.5  # applied once a plan's date has passed
MIN_CONFIDENCE = 0.52

type Partition = tuple[str, MemoryKind]  # owner and kind


@dataclass(frozen=True, slots=True)
class MemoryMatch:
    memory: Memory
    confidence: float

    @property
    def is_relevant(self) -> bool:
        return self.confidence >= MIN_CONFIDENCE


@dataclass(frozen=True, slots=True)
class SearchQuery:
    terms: tuple[str, ...]
    embedding: Embedding
    now: float
    date_range: tuple[float, float] | None
    asks_when: bool
    is_past_tense: bool

    @classmethod
    def from_text(cls, text: str, embedding: Embedding, now: float, zone: tzinfo | None) -> Self:
        text = text[:MAX_QUERY_CHARS]
        dates, normalized = find_date_range(text, datetime.fromtimestamp(now, zone).date()), fold_text(text)
        terms = dict.fromkeys(extract_terms(f"{dates.prefix} {dates.suffix}" if dates else text))
        date_range = dates.to_timestamps(zone) if dates else None
        asks_when, is_past_tense = matches_cue("asks_when", normalized), matches_cue("past", normalized)
        return cls(tuple(terms)[:MAX_QUERY_TERMS], embedding, now, date_range, asks_when, is_past_tense)


@dataclass(slots=True)
class _Candidate:
    row: Row
    similarity: float | None  # None if the embedding is from an earlier model
    relevance: float = 0
    bonus: float = 0


def rank_memories(
    db: Connection, partitions: Sequence[Partition], query: SearchQuery, generation: int, limit: int
) -> list[MemoryMatch]:
    """Return the best matches, one per memory, including those that are not relevant."""
    all_sizes = dict(map(tuple, db.execute("SELECT shelf, size FROM shelves WHERE size > 0")))
    resize_page_cache(db, sum(all_sizes.values()) * INDEX_BYTES_PER_MEMORY)
    sizes = {key: all_sizes[key] for key in starmap(get_partition_key, partitions) if key in all_sizes}
    if not sizes:
        return []
    idf, row_ids = _search_keywords(db, sizes, query, max(CANDIDATES_PER_INDEX, limit))
    row_ids += _search_embeddings(db, sizes, query, max(CANDIDATES_PER_INDEX, limit))
    row_ids += _search_date_range(db, partitions, query.date_range) if query.date_range else []
    candidates = _load_candidates(db, row_ids, partitions, query, generation)

    # A speaker's name occurs in all of their lines, so it earns a bonus instead of a keyword score.
    names = {candidate.row["speaker"] for candidate in candidates.values()}
    speakers = {name for name in names if not set(query.terms).isdisjoint(extract_terms(name))}
    speaker_terms = {term for name in speakers for term in extract_terms(name)}
    content_idf = {term: weight for term, weight in idf.items() if term not in speaker_terms}
    _score_candidates(candidates.values(), query, content_idf, speakers)

    top = sorted(candidates.values(), key=lambda item: -item.relevance - item.bonus)[:EXPANDED_CANDIDATES]
    top.sort(key=lambda item: -item.relevance)
    line_ids = [item.row["row"] for item in top if item.row["kind"] == "said"]
    neighbor_ids = {row_id + offset for row_id in line_ids for offset in NEIGHBOR_WEIGHTS} - set(candidates)
    neighbors = _load_candidates(db, neighbor_ids, partitions, query, generation)
    _score_candidates(neighbors.values(), query, content_idf, speakers)
    candidates |= neighbors

    def get_sort_key(item: _Candidate) -> tuple[float, int]:
        return item.relevance + _compute_context_score(item, candidates, top) + item.bonus, item.row["row"]

    matches: dict[tuple[str, str], MemoryMatch] = {}
    for item in sorted(candidates.values(), key=get_sort_key, reverse=True):
        if (key := (item.row["owner"], item.row["id"])) not in matches and len(matches) < limit:
            matches[key] = MemoryMatch(Memory.from_row(item.row), _compute_confidence(item, idf, query))
    return list(matches.values())


def _search_keywords(
    db: Connection, sizes: dict[str, int], query: SearchQuery, limit: int
) -> tuple[dict[str, float], list[int]]:
    """Return each term's IDF and the best-matching row ids. FTS5's own ranking would read every posting."""
    postings_sql = "SELECT rowid FROM memory_words WHERE memory_words MATCH ? ORDER BY rowid DESC LIMIT ?"
    packed_sql = f"SELECT json_group_array(rowid) FROM ({postings_sql})"
    # Terms are alphanumeric, so they need no escaping.
    expressions = {term: " OR ".join(f'"{key}{term}"' for key in sizes) for term in query.terms}
    memory_count, max_row_id = sum(sizes.values()), db.execute("SELECT max(row) FROM memories").fetchone()[0]
    idf, scores, is_truncated = {}, Counter[int](), False
    for term, expression in expressions.items():
        postings = json.loads(db.execute(packed_sql, (expression, MAX_POSTINGS)).fetchone()[0])
        if (frequency := len(postings)) == MAX_POSTINGS:
            frequency = min(memory_count, MAX_POSTINGS * max_row_id / (max_row_id - postings[-1] + 1))
            is_truncated = True
        idf[term] = math.log(1 + (memory_count + 1) / (max(frequency, 1) + 0.5))
        for row_id in postings:
            scores[row_id] += round(idf[term] * 100)
    row_ids = [row_id for row_id, _ in scores.most_common(limit)]
    if is_truncated and len(idf) > 1:  # an old memory may have two frequent terms that rarely co-occur
        rarest_pair = " AND ".join(f"({expressions[term]})" for term in sorted(idf, key=idf.__getitem__)[-2:])
        row_ids += [row[0] for row in db.execute(postings_sql, (rarest_pair, limit))]
    return idf, row_ids


def _search_embeddings(db: Connection, keys: Iterable[str], query: SearchQuery, limit: int) -> list[int]:
    sql = "SELECT rowid FROM memory_signs WHERE signs MATCH vec_bit(?) AND k = ? AND shelf = ?"
    bits = quantize_to_bits(query.embedding)
    return [row[0] for key in keys for row in db.execute(sql, (bits, limit, key))]


def _search_date_range(db: Connection, partitions: Sequence[Partition], bounds: Sequence[float]) -> list[int]:
    return [
        row[0]
        for partition in partitions
        for column in ("at", "about_from")
        for row in db.execute(
            f"SELECT row FROM memories WHERE owner = ? AND kind = ? AND {column} >= ? AND {column} < ?"
            f" ORDER BY {column} DESC LIMIT ?",
            (*partition, *bounds, CANDIDATES_PER_INDEX),
        )
    ]


def _load_candidates(
    db: Connection, ids: Iterable[int], partitions: Sequence[Partition], query: SearchQuery, generation: int
) -> dict[int, _Candidate]:
    sql = "SELECT * FROM memories WHERE row IN (SELECT value FROM json_each(?)) AND state = 'current'"
    loaded = (dict(zip(row.keys(), row, strict=True)) for row in db.execute(sql, (json.dumps(list(ids)),)))
    rows = [row for row in loaded if (row["owner"], row["kind"]) in partitions]
    embeddings = np.frombuffer(b"".join(row["vector"] for row in rows), EMBEDDING_DTYPE).astype(np.float32)
    cosines = (embeddings.reshape(-1, len(query.embedding)) * query.embedding).sum(axis=1).tolist()
    return {
        row["row"]: _Candidate(row, cosine if row["generation"] == generation else None)
        for row, cosine in zip(rows, cosines, strict=True)
    }


def _score_candidates(
    candidates: Iterable[_Candidate], query: SearchQuery, idf: dict[str, float], speakers: set[str]
) -> None:
    for item in candidates:
        row, overlap = item.row, _compute_term_overlap(item.row, idf)
        item.relevance = overlap + SEMANTIC_WEIGHT * (overlap if item.similarity is None else item.similarity)
        item.bonus = (
            SPEAKER_BONUS * (row["speaker"] in speakers)
            + DATE_RANGE_BONUS * _is_in_date_range(row, query)
            + TIME_ANSWER_BONUS * (query.asks_when and row["tells_when"] and not _is_expired_plan(row, query))
            + LENGTH_WEIGHT * math.log(min(row["terms"].count(" ") + 1, 2 * TYPICAL_TERM_COUNT))
            - QUESTION_PENALTY * row["text"].endswith(("?", "？"))
        )


def _compute_context_score(
    item: _Candidate, candidates: dict[int, _Candidate], top: list[_Candidate]
) -> float:
    """Score a row by its neighbors. A fragment such as "It was wonderful" refers to the preceding row."""
    if item.row["kind"] != "said":  # a note or passage is its own context
        return item.relevance * (CONVERSATION_WEIGHT + sum(NEIGHBOR_WEIGHTS.values()) / 2)

    def is_same_conversation(other: _Candidate) -> bool:
        return bool(abs(other.row["at"] - item.row["at"]) < CONVERSATION_GAP_SECONDS)

    score = CONVERSATION_WEIGHT * next((other.relevance for other in top if is_same_conversation(other)), 0)
    for offset, weight in NEIGHBOR_WEIGHTS.items():
        neighbor = candidates.get(item.row["row"] + offset)
        if neighbor and neighbor.row["kind"] == "said" and is_same_conversation(neighbor):
            is_question = offset == -1 and ("?" in neighbor.row["text"] or "？" in neighbor.row["text"])
            excess_relevance = max(neighbor.relevance - BASELINE_RELEVANCE, 0)
            score += (weight + QUESTION_NEIGHBOR_WEIGHT * is_question) * excess_relevance
    return score


def _compute_confidence(item: _Candidate, idf: dict[str, float], query: SearchQuery) -> float:
    overlap, factor = _compute_term_overlap(item.row, idf), 1.0
    if item.similarity is None:
        confidence = KEYWORD_ONLY_CONFIDENCE * overlap
    else:
        confidence = item.similarity + KEYWORD_CONFIDENCE * overlap
    if _is_in_date_range(item.row, query):
        confidence += DATE_RANGE_CONFIDENCE
        if not query.terms:  # "what did I tell you yesterday?" has no other signal
            confidence = max(confidence, MIN_CONFIDENCE)
    elif _is_expired_plan(item.row, query):
        factor = EXPIRED_PLAN_FACTOR
    return float(min(max(confidence, 0), 1) * item.row["confidence"] * factor)


def _compute_term_overlap(row: Row, idf: dict[str, float]) -> float:
    padded_terms, total_weight = f" {row['terms']} ", sum(idf.values()) or 1
    return sum(weight for term, weight in idf.items() if f" {term} " in padded_terms) / total_weight


def _is_in_date_range(row: Row, query: SearchQuery) -> bool:
    if not query.date_range or row["kind"] == "document":
        return False
    start, end = query.date_range
    overlaps = row["about_from"] is not None and row["about_from"] < end and row["about_until"] > start
    # "How are you today?" does not ask for today's memories.
    return bool(overlaps or ((query.is_past_tense or end < query.now) and start <= row["at"] < end))


def _is_expired_plan(row: Row, query: SearchQuery) -> bool:
    return bool(row["fades"] and row["about_until"] < query.now and not query.is_past_tense)
