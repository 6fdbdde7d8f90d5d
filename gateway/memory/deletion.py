"""Deletion hooks for memories, turns, replies that repeat deleted content, and summaries."""

import asyncio
from collections.abc import Sequence
from functools import partial

from gateway.memory import exclusions
from gateway.memory.content_deletion import ContentDeletion, LazyEmbedder, find_creating_turn
from gateway.memory.conversation_store import compute_digest
from gateway.memory.exclusions import COVERING_SUMMARIES
from gateway.memory.repository import delete_passages, get_full_text, select_passages
from gateway.store.database import Connection, Row, Store
from gateway.store.deletion_hook import JournalKeys, TableHook, parse_sources, read_batches


class MemoryHook(TableHook[ContentDeletion]):
    position = 60
    table = "memories"
    key_columns = ("owner", "id", "source")
    columns = "id, part, owner, kind, at, source, sources, text, terms, whole"

    def select_row(self, deletion: ContentDeletion, db: Connection, row: Row) -> bool:
        text, owner = get_full_text(row), row["owner"]
        if row["kind"] == "document":
            if deletion.topic and deletion.matches_terms(row["terms"].split()):
                deletion.retained.add("documents")
            return False
        if row["part"] or owner not in deletion.owners:  # the first passage holds the full text
            return False
        sources = parse_sources(row)
        if deletion.cutoffs or row["id"] in deletion.ids:
            is_selected = deletion.selects_record(owner, row["id"], row["at"], lambda: text)
        else:
            is_selected = deletion.selects_item(db, owner, sources, text)
        if not is_selected:
            return False
        deletion.counts["memories"] += 1
        if deletion.follows_content:
            creator = find_creating_turn(db, sources)
            deletion.content.add_memory(row["id"], text, creator["id"] if creator else None)
            deletion.deleted_memories.append(row)
            if creator and creator["owner"] in deletion.owners:
                deletion.deleted_ids.add(creator["id"])
            if row["id"] in deletion.ids:
                deletion.content.add_verbatim_text(text)
        return True

    def delete_row(self, db: Connection, row: Row) -> None:
        delete_passages(db, select_passages(db, row["owner"], row["id"]))
        exclusions.exclude_text(db, row["owner"], get_full_text(row))

    async def delete_selected(self, deletion: ContentDeletion) -> None:
        await super().delete_selected(deletion)
        if deletion.counts["memories"]:
            await self._merge_index()
        for owner in deletion.owners if deletion.removes_person else ():
            await self._store.fetch_rows("DELETE FROM retention WHERE owner = ?", owner)

    async def replay_journal(self, keys: JournalKeys) -> None:
        await super().replay_journal(keys)
        if keys[self.journal_kind]:
            await self._merge_index()

    async def _merge_index(self) -> None:
        """FTS5 keeps a deleted row's terms in its segments until they are merged."""
        await self._store.fetch_rows("INSERT INTO memory_words (memory_words) VALUES ('optimize')")


class ReplyHook(TableHook[ContentDeletion]):
    """Clears a reply and keeps the request. `TurnHook` selects the rows."""

    position = 79
    table = "turns"
    journal_kind = "replies"

    def select_row(self, deletion: ContentDeletion, db: Connection, row: Row) -> bool:
        deletion.counts["replies"] += 1
        return True

    async def delete_selected(self, deletion: ContentDeletion) -> None:
        """No-op: `TurnHook` calls `delete_batch` during its own scan."""

    def delete_row(self, db: Connection, row: Row) -> None:
        exclusions.exclude_turn(db, row, reply_only=True)
        empty_digest = compute_digest("")
        db.execute("UPDATE turns SET reply = '', reply_digest = ? WHERE id = ?", (empty_digest, row["id"]))
        db.execute(f"DELETE {COVERING_SUMMARIES}", (row["conversation"], row["at"]))


class TurnHook(TableHook[ContentDeletion]):
    position = 80
    table = "turns"

    def __init__(self, store: Store, replies: ReplyHook, embedder: LazyEmbedder) -> None:
        super().__init__(store)
        self._replies, self._embed = replies, embedder.embed_texts

    async def delete_selected(self, deletion: ContentDeletion) -> None:
        def delete_rows(turns: Sequence[Row], replies: Sequence[Row], db: Connection) -> None:
            self.delete_batch(deletion, turns, db)
            self._replies.delete_batch(deletion, replies, db)

        async for rows in read_batches(self._store, self.table):
            turns, replies = await asyncio.to_thread(self._classify_rows, deletion, rows)
            if turns or replies:
                await self._store.run_transaction(partial(delete_rows, turns, replies))
        await self._store.run_transaction(partial(_delete_summaries, deletion))

    def select_row(self, deletion: ContentDeletion, db: Connection, row: Row) -> bool:
        """A deletion request also names the topic. It is deleted, but not counted."""
        request_query = "SELECT 1 FROM audit WHERE turn = ? AND tool IN ('forget_about', 'forget_everything')"
        deletion.counts["turns"] += not db.execute(request_query, (row["id"],)).fetchone()
        return True

    def delete_row(self, db: Connection, row: Row) -> None:
        exclusions.exclude_turn(db, row)
        super().delete_row(db, row)
        db.execute(f"DELETE {COVERING_SUMMARIES}", (row["conversation"], row["at"]))

    def delete_turn_records(self, db: Connection, turn_id: str) -> None:
        db.execute("DELETE FROM turns WHERE id = ?", (turn_id,))

    def _classify_rows(self, deletion: ContentDeletion, rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
        """Return the turns to delete, and the turns whose reply to clear. Blocking."""
        turns, replies, content = [], [], deletion.content
        for row in (row for row in rows if row["owner"] in deletion.owners):
            get_text = partial("{} {}".format, row["said"], row["reply"])
            if (
                row["id"] in deletion.deleted_ids
                or deletion.selects_record(row["owner"], row["id"], row["at"], get_text)
                or content.has_verbatim_text(partial(str, row["said"]))
            ):
                turns.append(row)
                if deletion.follows_content:
                    texts = [text for text in (row["said"], row["reply"]) if deletion.matches_topic(text)]
                    content.add_turn(row, texts or [row["said"]])
            elif deletion.follows_content and (
                content.check_reply(row, self._embed) or content.has_verbatim_text(get_text)
            ):
                replies.append(row)
        deletion.deleted_ids.update(row["id"] for row in turns)
        return turns, replies


def _delete_summaries(deletion: ContentDeletion, db: Connection) -> None:
    """Delete summaries by their own text, because the turns that they cover may have been pruned."""
    for row in db.execute("SELECT * FROM summaries").fetchall():
        if deletion.selects_record(row["owner"], row["id"], row["until"], partial(str, row["text"])):
            db.execute("DELETE FROM summaries WHERE conversation = ?", (row["conversation"],))
            deletion.affected_owners.add(row["owner"])
