"""The tables list_items and list_shares."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from gateway.core.data_labels import DataLabels
from gateway.fleet.visibility import VISIBLE_OWNER_SQL, VisibleOwnerIds, to_sql_parameter
from gateway.store import journal
from gateway.store.database import Connection, Row, Store

MAX_ITEMS = 1000  # across all lists of one owner
MAX_SHARES = 200  # of one owner; a share outlasts the items of its list
ROW_KEY_COLUMNS = ("id", "owner", "sources")  # identify a row in the deletion journal

_SELECT_LIST = "SELECT * FROM list_items WHERE owner = ? AND list = ? ORDER BY id"
_IS_VISIBLE = f"""({VISIBLE_OWNER_SQL} OR (owner, list) IN (
    SELECT owner, list FROM list_shares WHERE person IS NULL OR person IN (SELECT value FROM json_each(?1))
))"""


class ListKey(NamedTuple):
    owner_id: str
    name: str  # normalized


class ListFullError(Exception):
    """A write would exceed MAX_ITEMS or MAX_SHARES."""


class ListRepository:
    """Checks no permissions; `ListAccess` does. In a share, the person None is the whole household."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def read_items(self, key: ListKey) -> list[Row]:
        return await self._store.fetch_rows(_SELECT_LIST, *key)

    async def read_item_texts(self, keys: Sequence[ListKey]) -> list[str]:
        lists = "SELECT value ->> 0, value ->> 1 FROM json_each(?)"
        query = f"SELECT text FROM list_items WHERE (owner, list) IN ({lists}) ORDER BY id DESC"
        return [text for (text,) in await self._store.fetch_rows(query, json.dumps(keys))]

    async def read_keys(self) -> list[ListKey]:
        """Return the lists that have items, oldest first."""
        query = "SELECT owner, list FROM list_items GROUP BY owner, list ORDER BY min(id)"
        return [ListKey(*row) for row in await self._store.fetch_rows(query)]

    async def read_visible_items(self, visible_owners: VisibleOwnerIds) -> list[Row]:
        query = f"SELECT * FROM list_items WHERE {_IS_VISIBLE} ORDER BY id"
        return await self._store.fetch_rows(query, to_sql_parameter(visible_owners))

    async def add_items(self, key: ListKey, items: Sequence[str], labels: DataLabels) -> list[Row]:
        """Return the rows of the items that were new."""
        label_values = replace(labels, owner=key.owner_id).to_columns()
        return await self._insert_rows(key, [(None, key.name, item, *label_values) for item in items])

    async def restore_items(self, key: ListKey, rows: Sequence[Row]) -> list[Row]:
        """Insert deleted `rows` with their ids, and so in their order. Returns those that were missing."""
        return await self._insert_rows(key, [tuple(row) for row in rows])

    async def delete_items(self, rows: Sequence[Row]) -> list[Row]:
        """Return those of `rows` that still existed."""
        query = "DELETE FROM list_items WHERE id IN (SELECT value FROM json_each(?)) RETURNING *"
        deleted = await self._store.fetch_rows(query, json.dumps([row["id"] for row in rows]))
        return sorted(deleted, key=lambda row: row["id"])

    async def delete_visible_item(self, item_id: int, visible_owners: VisibleOwnerIds) -> None:
        query = f"DELETE FROM list_items WHERE {_IS_VISIBLE} AND id = ?2"
        await self._store.fetch_rows(query, to_sql_parameter(visible_owners), item_id)

    async def read_shares(self) -> dict[ListKey, list[str | None]]:
        shares: dict[ListKey, list[str | None]] = {}
        for owner_id, name, person_id in await self._store.fetch_rows(
            "SELECT owner, list, person FROM list_shares ORDER BY id"
        ):
            shares.setdefault(ListKey(owner_id, name), []).append(person_id)
        return shares

    async def add_shares(self, key: ListKey, person_ids: Collection[str | None], labels: DataLabels) -> None:
        sources = json.dumps(sorted(labels.sources))

        def write(db: Connection) -> None:
            [[share_count]] = db.execute("SELECT count(*) FROM list_shares WHERE owner = ?", [key.owner_id])
            if share_count + len(person_ids) > MAX_SHARES:
                raise ListFullError
            rows = [(*key, person_id, sources) for person_id in person_ids]
            db.executemany("INSERT INTO list_shares VALUES (NULL, ?, ?, ?, ?)", rows)

        await self._store.run_transaction(write)

    async def delete_shares(self, key: ListKey, person_ids: Collection[str | None]) -> None:
        """Journaled, so that restoring a backup does not share the list again."""
        query = (
            "DELETE FROM list_shares WHERE owner = ? AND list = ? AND person IS ?"
            f" RETURNING {', '.join(ROW_KEY_COLUMNS)}"
        )

        def write(db: Connection) -> None:
            rows = [row for person_id in person_ids for row in db.execute(query, [*key, person_id])]
            fingerprints = {journal.compute_fingerprint(*row) for row in rows}
            journal.append_entry(self._store, db, "list_shares", fingerprints)

        await self._store.run_transaction(write)

    async def _insert_rows(self, key: ListKey, rows: Sequence[tuple[object, ...]]) -> list[Row]:
        query = "INSERT INTO list_items VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING *"

        def write(db: Connection) -> list[Row]:
            existing = {row["text"].casefold() for row in db.execute(_SELECT_LIST, key)}
            new_rows = [row for row in rows if str(row[2]).casefold() not in existing]
            [[item_count]] = db.execute("SELECT count(*) FROM list_items WHERE owner = ?", [key.owner_id])
            if item_count + len(new_rows) > MAX_ITEMS:
                raise ListFullError
            return [inserted for row in new_rows for inserted in db.execute(query, row)]

        return await self._store.run_transaction(write)
