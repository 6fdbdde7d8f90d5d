"""Messages that are excluded from prompts, because their content was deleted, edited or quarantined.

An exclusion modifies no turn, so it can cover another person's history. It stores only a digest, which is
enough to recognize the message in a client's history.
"""

import asyncio
import hashlib
from collections.abc import Sequence
from functools import partial

from gateway.core.data_labels import HOUSEHOLD
from gateway.memory.content_deletion import DeletedContent, EmbedFunction, find_creating_turn
from gateway.memory.conversation_store import compute_digest
from gateway.memory.repository import get_full_text
from gateway.store.database import Connection, Row, Store
from gateway.store.deletion_hook import parse_sources, read_batches

MAX_EXCLUSIONS = 50_000  # the oldest are evicted
MAX_VERBATIM_TEXTS = 256  # each is searched for in every turn
# The summaries that may cover a turn. No conversation lasts a day without an idle timeout.
COVERING_SUMMARIES = "FROM summaries WHERE conversation = ?1 AND until BETWEEN ?2 AND ?2 + 86400"


async def exclude_memories(
    store: Store, embed: EmbedFunction, memories: Sequence[Row], marker: str = ""
) -> set[str]:
    """Return the owners whose history was affected. `marker` is as for `exclude_turn`."""
    content, owners, affected_owners = DeletedContent(), {row["owner"] for row in memories}, set[str]()
    creating_turns: set[str] = set()

    def add_memories(db: Connection) -> None:
        for row in memories:
            text, creator = get_full_text(row), find_creating_turn(db, parse_sources(row))
            content.add_memory(row["id"], text, creator["id"] if creator else None)
            if len(memories) <= MAX_VERBATIM_TEXTS:
                content.add_verbatim_text(text)
            creating_turns.update([creator["id"]] if creator else [])
            exclude_text(db, row["owner"], text, marker)

    def classify_rows(rows: Sequence[Row]) -> list[tuple[Row, bool]]:
        """Return each turn to exclude, and whether only its reply contains the text."""
        matches = []
        for row in (row for row in rows if owners & {HOUSEHOLD, row["owner"]}):
            # Another person's own statement is not excluded, even if the text is identical.
            is_restated = row["owner"] in owners and content.has_verbatim_text(partial(str, row["said"]))
            if is_restated or row["id"] in creating_turns:
                content.add_turn(row, [row["said"]])
                matches.append((row, False))
            elif content.check_reply(row, embed) or content.has_verbatim_text(partial(str, row["reply"])):
                matches.append((row, True))
        return matches

    def exclude_turns(matches: Sequence[tuple[Row, bool]], db: Connection) -> None:
        for turn, reply_only in matches:
            exclude_turn(db, turn, marker, reply_only=reply_only)
            affected_owners.add(turn["owner"])
            covering = db.execute(f"SELECT * {COVERING_SUMMARIES}", (turn["conversation"], turn["at"]))
            for summary in covering.fetchall():
                exclude_text(db, summary["owner"], summary["text"], marker, summary["id"])

    await store.run_transaction(add_memories)
    async for rows in read_batches(store, "turns"):
        if matches := await asyncio.to_thread(classify_rows, rows):
            await store.run_transaction(partial(exclude_turns, matches))
    return affected_owners


def exclude_turn(db: Connection, turn: Row, marker: str = "", *, reply_only: bool = False) -> None:
    """`marker` is the fingerprint of the quarantined memory whose restoration ends the exclusion."""
    for column in ("reply_digest",) if reply_only else ("said_digest", "reply_digest"):
        _insert_exclusion(db, turn["id"], turn["owner"], turn[column], marker)


def exclude_text(db: Connection, owner: str, text: str, marker: str = "", item_id: str = "") -> None:
    _insert_exclusion(db, item_id, owner, compute_digest(text), marker)


def find_excluded(db: Connection, owner: str, texts: Sequence[str]) -> list[bool]:
    """Return whether each text is excluded. A text that also occurs in a non-excluded turn is allowed."""
    query = (
        "SELECT EXISTS (SELECT 1 FROM exclusions WHERE digest = ?1) AND NOT EXISTS (SELECT 1 FROM turns"
        " WHERE (said_digest = ?2 OR reply_digest = ?2) AND +owner = ?3"
        " AND NOT EXISTS (SELECT 1 FROM exclusions WHERE item = turns.id AND digest = ?1))"
    )
    return [
        bool(db.execute(query, (_bind_to_owner(owner, digest), digest, owner)).fetchone()[0])
        for digest in map(compute_digest, texts)
    ]


def _insert_exclusion(db: Connection, item_id: str, owner: str, text_digest: bytes, marker: str) -> None:
    values = (item_id, _bind_to_owner(owner, text_digest), marker)
    row_id = db.execute("INSERT OR REPLACE INTO exclusions VALUES (?, ?, ?)", values).lastrowid
    db.execute("DELETE FROM exclusions WHERE rowid <= ?", (row_id - MAX_EXCLUSIONS,))


def _bind_to_owner(owner: str, text_digest: bytes) -> bytes:
    return hashlib.blake2b(owner.encode() + text_digest, digest_size=12).digest()
