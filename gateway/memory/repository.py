"""SQL for the `memories` table, its two search indexes, and the `documents` and `encoders` tables."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from gateway.fleet.visibility import VISIBLE_OWNER_SQL, VisibleOwnerIds, to_sql_parameter
from gateway.memory.language_data import matches_cue
from gateway.memory.records import Embedding, Memory, MemoryKind, MemoryState, Passage
from gateway.memory.text_analysis import split_speaker
from gateway.store.database import Connection, Row, Store

EMBEDDING_DTYPE = "<f2"
SAME_MODEL_SIMILARITY = 0.99  # below 1, because rounding differs between CPUs
SCAN_BATCH_ROWS = 1000  # per transaction, to limit the latency added to a concurrent turn

# A multi-passage memory is listed once, except in quarantine, which lists each flagged passage.
_STATEMENTS = "part = 0 AND kind != 'document'"
_NOTES = "part = 0 AND kind = 'note'"
CATEGORY_FILTERS = {"all": _STATEMENTS, "notes": _NOTES, "quarantine": "state = 'quarantined'"}
_SELECT_OWNED = f"SELECT * FROM memories WHERE {VISIBLE_OWNER_SQL}"


class MemoryRepository:
    """Needs no embedding model. Where `owners` may be None, that selects all."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def upsert_memories(self, memories: Sequence[Sequence[Passage]], generation: int) -> Counter[str]:
        """Write in one transaction, and count the added, replaced, unchanged and quarantined memories."""

        def upsert_rows(db: Connection) -> Counter[str]:
            counts = Counter[str]()
            for passages in memories:
                memory = passages[0].memory
                rows = select_passages(db, memory.labels.owner, memory.id)
                if rows and get_full_text(rows[0]) == memory.text:
                    counts["unchanged"] += 1
                    continue
                delete_passages(db, rows)
                states = [insert_passage(db, passage, generation) for passage in passages]
                counts["replaced" if rows else "added"] += 1
                counts["quarantined"] += "quarantined" in states
            return counts

        return await self._store.run_transaction(upsert_rows)

    async def quarantine_memory(self, owner: str, memory_id: str) -> list[Row]:
        def quarantine_rows(db: Connection) -> list[Row]:
            for row in (rows := select_passages(db, owner, memory_id)):
                _set_state(db, row, "quarantined")
            return rows

        return await self._store.run_transaction(quarantine_rows)

    async def restore_memory(self, owner: str, memory_id: str) -> Memory | None:
        """Make a superseded or quarantined memory current, and supersede the others on its topic."""

        def restore_rows(db: Connection) -> Memory | None:
            rows = [row for row in select_passages(db, owner, memory_id) if row["state"] != "current"]
            for row in rows:
                for conflicting in _select_current(db, owner, row["topic"]):
                    _set_state(db, conflicting, "superseded")
                _set_state(db, row, "current")
            return Memory.from_row(rows[0]) if rows else None

        return await self._store.run_transaction(restore_rows)

    async def restore_superseded(self, owner: str, topic: str | None = None) -> Memory | None:
        """Restore the newest superseded fact on `topic`, or else on the most recently changed topic."""
        memory_id = await self._store.fetch_value(
            "SELECT id FROM memories AS old WHERE owner = ?1 AND topic IS NOT NULL AND state = 'superseded'"
            " AND (?2 IS NULL OR topic = ?2)"
            " ORDER BY (SELECT max(at) FROM memories WHERE owner = ?1 AND topic = old.topic) DESC, at DESC"
            " LIMIT 1",
            owner, topic,
        )  # fmt: skip
        return await self.restore_memory(owner, memory_id) if memory_id else None

    async def list_passages(self, owner: str, memory_id: str) -> list[Row]:
        return await self._store.run_transaction(lambda db: select_passages(db, owner, memory_id))

    async def list_owners(self, memory_id: str) -> list[str]:
        rows = await self._store.fetch_rows("SELECT DISTINCT owner FROM memories WHERE id = ?", memory_id)
        return [row["owner"] for row in rows]

    async def list_topics(self, owner: str, turn_id: str) -> list[str]:
        """Return the topics of the current facts that have `turn_id` among their sources."""
        query = "SELECT topic FROM memories WHERE owner = ? AND topic IS NOT NULL AND state = 'current'"
        rows = await self._store.fetch_rows(f"{query} AND instr(sources, ?)", owner, json.dumps(turn_id))
        return [row["topic"] for row in rows]

    async def list_by_ids(self, memory_ids: Collection[str]) -> list[Memory]:
        query = f"SELECT * FROM memories WHERE id IN (SELECT value FROM json_each(?)) AND {_STATEMENTS}"
        return list(map(Memory.from_row, await self._store.fetch_rows(query, json.dumps(list(memory_ids)))))

    async def list_replaced(self, memories: Sequence[Memory]) -> list[Row]:
        """Return the stored memories whose text `memories` would replace."""

        def select_rows(db: Connection) -> list[Row]:
            return [
                row
                for memory in memories
                for row in select_passages(db, memory.labels.owner, memory.id)[:1]
                if get_full_text(row) != memory.text
            ]

        return await self._store.run_transaction(select_rows)

    async def list_latest(self, owners: Collection[str], kind: MemoryKind, limit: int) -> list[Memory]:
        """Return the newest memories in full, without their quarantined passages."""
        query = (
            "SELECT * FROM memories WHERE owner = ? AND kind = ? AND part = 0"
            " AND (state = 'current' OR whole IS NOT NULL) ORDER BY at DESC LIMIT ?"
        )

        def select_latest(db: Connection) -> list[Memory]:
            rows = [row for owner in owners for row in db.execute(query, (owner, kind, limit))]
            rows.sort(key=lambda row: -row["at"])
            return [_join_current_passages(db, row) for row in rows[:limit]]

        return [memory for memory in await self._store.run_transaction(select_latest) if memory.text]

    async def list_statements(self, owner: str, limit: int) -> list[Memory]:
        """Return the owner's newest current notes and facts, except untrusted ones and expired plans."""
        rows = await self._store.fetch_rows(
            "SELECT * FROM memories WHERE row IN (SELECT row FROM memories"
            " WHERE owner = ? AND kind IN ('note', 'said') ORDER BY at DESC LIMIT 1000)"
            " AND state = 'current' AND part = 0 AND NOT untrusted"
            " AND NOT (fades AND about_until < unixepoch()) ORDER BY at DESC LIMIT ?",
            owner, limit,
        )  # fmt: skip
        return list(map(Memory.from_row, rows))

    async def list_newest(self, owners: list[str], state: MemoryState | None, limit: int) -> list[Row]:
        query = f"{_SELECT_OWNED} AND (state = ?2 OR ?2 IS NULL AND {_STATEMENTS}) ORDER BY row DESC LIMIT ?3"
        return await self._store.fetch_rows(query, to_sql_parameter(owners), state, limit)

    async def list_page(self, owners: list[str], after_row: int, limit: int) -> list[Row]:
        query = f"{_SELECT_OWNED} AND row > ?2 AND {_STATEMENTS} ORDER BY row LIMIT ?3"
        return await self._store.fetch_rows(query, to_sql_parameter(owners), after_row, limit)

    async def list_notes(self, owners: VisibleOwnerIds) -> list[Row]:
        query = f"{_SELECT_OWNED} AND {_NOTES} ORDER BY at"
        return await self._store.fetch_rows(query, to_sql_parameter(owners))

    async def find_by_id(self, owners: VisibleOwnerIds, category: str, memory_id: str) -> list[Row]:
        query = f"{_SELECT_OWNED} AND {CATEGORY_FILTERS[category]} AND id = ?2"
        return await self._store.fetch_rows(query, to_sql_parameter(owners), memory_id)

    async def find_by_substring(
        self, owners: VisibleOwnerIds, category: str, text: str, before_row: int | None, limit: int
    ) -> list[Row]:
        """Newest first, and ignoring ASCII case."""
        query = (
            f"{_SELECT_OWNED} AND {CATEGORY_FILTERS[category]} AND row >= ?2 - {SCAN_BATCH_ROWS} AND row < ?2"
            " AND instr(lower(coalesce(whole, text)), lower(?3)) ORDER BY row DESC LIMIT ?4"
        )
        rows, owners_json = list[Row](), to_sql_parameter(owners)
        end_row = await self._store.fetch_value("SELECT coalesce(max(row), 0) + 1 FROM memories")
        for batch_end in range(min(end_row, before_row or end_row), 0, -SCAN_BATCH_ROWS):
            rows += await self._store.fetch_rows(query, owners_json, batch_end, text, limit - len(rows))
            if len(rows) == limit:
                break
        return rows

    async def get_generation(self, probe: Embedding) -> int:
        """Return the generation number of the model that produced `probe`. A new model gets a new one."""

        def find_or_insert(db: Connection) -> int:
            last = db.execute("SELECT * FROM encoders ORDER BY generation DESC LIMIT 1").fetchone()
            if last and np.frombuffer(last["probe"], EMBEDDING_DTYPE) @ probe > SAME_MODEL_SIMILARITY:
                return int(last["generation"])
            return int(db.execute("INSERT INTO encoders VALUES (NULL, ?)", (_to_blob(probe),)).lastrowid)

        return await self._store.run_transaction(find_or_insert)

    async def list_stale(self, generation: int, limit: int) -> list[Row]:
        query = "SELECT row, text FROM memories WHERE generation < ? LIMIT ?"
        return await self._store.fetch_rows(query, generation, limit)

    async def update_embeddings(self, rows: Sequence[Row], embeddings: Embedding, generation: int) -> None:
        query = "UPDATE memories SET vector = ?, generation = ? WHERE row = ? AND text = ? RETURNING *"

        def update_rows(db: Connection) -> None:
            for (row_id, text), embedding in zip(rows, embeddings, strict=True):
                for row in db.execute(query, (_to_blob(embedding), generation, row_id, text)).fetchall():
                    _set_state(db, row, row["state"])  # reindexes it

        await self._store.run_transaction(update_rows)

    async def list_documents(self) -> list[Row]:
        return await self._store.fetch_rows("SELECT * FROM documents ORDER BY path")

    async def count_document_passages(self) -> dict[str, int]:
        query = "SELECT source, count(*) FROM memories WHERE kind = 'document' GROUP BY source"
        return dict(map(tuple, await self._store.fetch_rows(query)))

    async def update_document(
        self, path: str, passage_ids: Collection[str], signature: str | None, error: str | None = None
    ) -> None:
        """Delete the file's passages except `passage_ids`, and its record if `signature` is None."""

        def update_rows(db: Connection) -> None:
            rows = db.execute("SELECT * FROM memories WHERE kind = 'document' AND source = ?", (path,))
            delete_passages(db, [row for row in rows if row["id"] not in passage_ids])
            db.execute("DELETE FROM documents WHERE path = ?", (path,))
            if signature:
                db.execute("INSERT INTO documents VALUES (?, ?, ?)", (path, signature, error))

        await self._store.run_transaction(update_rows)


def select_passages(db: Connection, owner: str, memory_id: str) -> list[Row]:
    query = "SELECT * FROM memories WHERE id = ? AND owner = ? ORDER BY part"
    return list(db.execute(query, (memory_id, owner)))


def insert_passage(db: Connection, passage: Passage, generation: int) -> MemoryState:
    memory, text = passage.memory, passage.text
    owner, *label_values = memory.labels.to_columns()
    state: MemoryState = "quarantined" if passage.category == "instruction" else "current"
    for topic in passage.topics if state == "current" else ():
        for conflicting in _select_current(db, owner, topic):
            if conflicting["at"] <= memory.created_at:
                _set_state(db, conflicting, "superseded")
            elif passage.is_standalone:
                state = "superseded"
    values = (
        memory.id, passage.index, owner, memory.kind, memory.created_at, state, passage.category,
        passage.topics[0] if passage.is_standalone and passage.topics else None,
        *passage.date_range, passage.expires, memory.confidence, memory.source, *label_values,
        split_speaker(text)[0], matches_cue("has_date", text.lower()),
        text, passage.dated_text, passage.terms, generation, _to_blob(passage.embedding),
        memory.text if passage.index == 0 and text != memory.text else None,
    )  # fmt: skip
    (row,) = db.execute(f"INSERT INTO memories VALUES (NULL{', ?' * 24}) RETURNING *", values).fetchall()
    if state == "current":
        _add_to_indexes(db, row)
    return state


def delete_passages(db: Connection, rows: Iterable[Row]) -> None:
    for row in rows:
        if row["state"] == "current":
            _remove_from_indexes(db, row)
        db.execute("DELETE FROM memories WHERE row = ?", (row["row"],))


def get_full_text(row: Row) -> str:
    """`row` must be a memory's first passage, which holds the whole text if there are several."""
    return str(row["whole"] or row["text"])


def get_partition_key(owner: str, kind: MemoryKind) -> str:
    """Both indexes are partitioned by this key, so search cost is independent of other owners' data."""
    return f"{owner}0{kind}0"


def quantize_to_bits(embedding: Embedding) -> bytes:
    """One bit per dimension: 20 times faster to scan than floats, and accurate enough to find candidates."""
    return np.packbits(embedding > 0).tobytes()


def _select_current(db: Connection, owner: str, topic: str | None) -> list[Row]:
    query = "SELECT * FROM memories WHERE owner = ? AND topic = ? AND state = 'current'"
    return list(db.execute(query, (owner, topic)))


def _join_current_passages(db: Connection, row: Row) -> Memory:
    memory = Memory.from_row(row)
    if not row["whole"]:
        return memory
    passages = select_passages(db, row["owner"], row["id"])
    texts = [passage["text"] for passage in passages if passage["state"] == "current"]
    text = row["whole"] if len(texts) == len(passages) else " ".join(texts)
    return replace(memory, text=text, dated_text="")


def _set_state(db: Connection, row: Row, state: MemoryState) -> None:
    """Only current rows are indexed, so a search never returns the others."""
    if row["state"] == "current":
        _remove_from_indexes(db, row)
    db.execute("UPDATE memories SET state = ? WHERE row = ?", (state, row["row"]))
    if state == "current":
        _add_to_indexes(db, row)


def _add_to_indexes(db: Connection, row: Row) -> None:
    row_id, key = row["row"], get_partition_key(row["owner"], row["kind"])
    bits = quantize_to_bits(np.frombuffer(row["vector"], EMBEDDING_DTYPE))
    terms = " ".join(key + term for term in row["terms"].split())
    insert_bits = "INSERT INTO memory_signs (rowid, shelf, signs) VALUES (?, ?, vec_bit(?))"
    db.execute(insert_bits, (row_id, key, bits))
    db.execute("INSERT INTO memory_words (rowid, words) VALUES (?, ?)", (row_id, terms))
    db.execute("INSERT INTO shelves VALUES (?, 1) ON CONFLICT DO UPDATE SET size = size + 1", (key,))


def _remove_from_indexes(db: Connection, row: Row) -> None:
    row_id, key = row["row"], get_partition_key(row["owner"], row["kind"])
    db.execute("DELETE FROM memory_signs WHERE rowid = ?", (row_id,))
    db.execute("DELETE FROM memory_words WHERE rowid = ?", (row_id,))
    db.execute("UPDATE shelves SET size = size - 1 WHERE shelf = ?", (key,))


def _to_blob(embedding: Embedding) -> bytes:
    return embedding.astype(EMBEDDING_DTYPE).tobytes()
