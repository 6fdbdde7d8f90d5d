"""A deletion request, and the hooks that apply it. Each package's `deletion.py` has those of its tables."""

import json
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal
from urllib.parse import unquote_plus

from gateway.store import journal
from gateway.store.database import BATCH_ROWS, Connection, Row, Store

# Locations that still hold selected content, because deleting it is impossible or not permitted.
RetainedLocation = Literal["others_items", "subscriptions", "documents", "recalled", "providers", "backups"]
JournalKeys = Mapping[str, set[str]]  # by entry kind; a missing kind gives an empty set


@dataclass
class Deletion(ABC):
    """`owners` limits the scope. `everything`, `topic`, `ids`, `creating_turn` and `cutoffs` select rows.

    `gateway.memory` implements the methods that analyze text or conversation history.
    """

    owners: Collection[str]
    everything: bool = False
    topic: str = ""
    ids: Collection[str] = ()  # of memories and turns
    creating_turn: str = ""
    cutoffs: Mapping[str, float] = field(default_factory=dict)  # by owner; older history is selected
    requester: str = ""  # the speaker's owner id; empty for the CLI and the console
    current_turn: str = ""  # the turn that runs the deletion
    removes_person: bool = False
    is_replay: bool = False  # of a person's removal that is already in the journal

    deleted_ids: set[str] = field(default_factory=set)  # turns and announcements; selects their records
    counts: Counter[str] = field(default_factory=Counter)
    retained: set[RetainedLocation] = field(default_factory=set)
    affected_owners: set[str] = field(default_factory=set)

    def selects_record(self, owner: str, row_id: str, created_at: float, get_text: Callable[[], str]) -> bool:
        """For a history row, which only its owner can delete. `get_text` is called lazily."""
        if owner not in self.owners:
            return False
        if self.everything or row_id in self.ids or created_at < self.cutoffs.get(owner, -math.inf):
            return True
        return bool(self.topic) and self.matches_topic(get_text())

    @abstractmethod
    def matches_topic(self, text: str) -> bool: ...

    @abstractmethod
    def selects_item(self, db: Connection, owner: str, sources: Collection[str], text: str) -> bool:
        """For a row that a turn, the console or an import created. A shared row belongs to its creator."""

    @abstractmethod
    def selects_turn_record(self, row: Row, get_text: Callable[[], str]) -> bool:
        """For a row that records part of a turn, with the columns `owner`, `turn` and `at`."""

    @abstractmethod
    def selects_deferred_reply(self, db: Connection, sources: Collection[str], text: str) -> bool:
        """Whether the result of a job or an approval answers a selected request, or repeats the content."""


class DeletionHook[D: Deletion = Deletion]:
    """A subclass with a `position` is discovered, and runs in that order.

    Items (below 60) are attributed through their turns, so they precede the turns (80). The records of a turn
    (above 80) are selected by what happened to that turn, so they follow.
    """

    async def delete_selected(self, deletion: D) -> None:
        """Delete what `deletion` selects, and record the outcome in it."""

    async def replay_journal(self, keys: JournalKeys) -> None:
        """Idempotently repeat the journaled deletions in a restored store, without journaling them again."""

    def delete_turn_records(self, db: Connection, turn_id: str) -> None:
        """Delete what a deletion request recorded about itself, which names the deleted topic."""


class TableHook[D: Deletion = Deletion](DeletionHook[D], ABC):
    """Deletes from one table in batches, and journals each row so that a restore cannot undo the deletion."""

    table: str
    key_columns: tuple[str, ...] = ("id",)  # stable across backups, and free of content
    columns = "*"

    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def journal_kind(self) -> str:
        return self.table

    @abstractmethod
    def select_row(self, deletion: D, db: Connection, row: Row) -> bool:
        """Return whether to delete `row`, and record the outcome in `deletion`."""

    def delete_row(self, db: Connection, row: Row) -> None:
        condition = " AND ".join(f"{column} = ?" for column in self.key_columns)
        db.execute(f"DELETE FROM {self.table} WHERE {condition}", self._get_key(row))

    async def delete_selected(self, deletion: D) -> None:
        async for rows in read_batches(self._store, self.table, self.columns):
            await self._store.run_transaction(partial(self.delete_batch, deletion, rows))

    def delete_batch(self, deletion: D, rows: Sequence[Row], db: Connection) -> list[Row]:
        """Return the deleted rows."""
        selected = [row for row in rows if self.select_row(deletion, db, row)]
        for row in selected:
            self.delete_row(db, row)
            deletion.affected_owners.add(row["owner"])
        if not deletion.removes_person:  # the person's journal entry covers all of their rows
            fingerprints = {journal.compute_fingerprint(*self._get_key(row)) for row in selected}
            journal.append_entry(self._store, db, self.journal_kind, fingerprints)
        return selected

    async def replay_journal(self, keys: JournalKeys) -> None:
        def delete_rows(rows: Sequence[Row], db: Connection) -> None:
            for row in rows:
                if journal.compute_fingerprint(*self._get_key(row)) in fingerprints:
                    self.delete_row(db, row)

        if fingerprints := keys[self.journal_kind]:
            async for rows in read_batches(self._store, self.table, self.columns):
                await self._store.run_transaction(partial(delete_rows, rows))

    def _get_key(self, row: Row) -> list[object]:
        return [row[column] for column in self.key_columns]


async def read_batches(store: Store, table: str, columns: str = "*") -> AsyncIterator[list[Row]]:
    """Yield all rows of `table` in insertion order."""
    query = f"SELECT rowid AS cursor, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
    cursor = 0
    while rows := await store.fetch_rows(query, cursor, BATCH_ROWS):
        yield rows
        cursor = rows[-1]["cursor"]


def parse_sources(row: Row) -> list[str]:
    sources: list[str] = json.loads(row["sources"])
    return sources


def parse_json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text


def extract_text(value: Any) -> str:
    """Join the leaf values of parsed JSON, and percent-decode them."""
    return decode_url(" ".join(_iter_leaves(value)))


def decode_url(text: str) -> str:
    """Decodes twice, for a URL that is a query parameter of another."""
    return unquote_plus(unquote_plus(text))


def _iter_leaves(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value.startswith(("{", "[")):  # JSON nested in a string
        value = parse_json_or_text(value)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_leaves(item)
    elif value is not None:
        yield str(value)
