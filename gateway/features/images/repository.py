"""SQL for the `pictures` table."""

import secrets
import time

from gateway.fleet.visibility import VISIBLE_OWNER_SQL, VisibleOwnerIds, to_sql_parameter
from gateway.store.database import Row, Store

_VISIBLE_ROWS = f"FROM pictures WHERE {VISIBLE_OWNER_SQL}"


class ImageRepository:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def count_bytes(self) -> int:
        return int(await self._store.fetch_value("SELECT total(length(data)) FROM pictures"))

    async def insert_image(self, owner_id: str, prompt: str, extension: str, data: bytes) -> str:
        image_id, query = secrets.token_hex(3), "INSERT INTO pictures VALUES (?, ?, ?, ?, ?, ?)"
        await self._store.fetch_rows(query, image_id, owner_id, time.time(), prompt, extension, data)
        return image_id

    async def list_images(self, visible_owners: VisibleOwnerIds) -> list[Row]:
        query = f"SELECT id, at, owner, prompt {_VISIBLE_ROWS} ORDER BY at"
        return await self._store.fetch_rows(query, to_sql_parameter(visible_owners))

    async def get_image(self, image_id: str | None, visible_owners: VisibleOwnerIds) -> Row | None:
        """If `image_id` is None, return the latest image."""
        query = f"SELECT * {_VISIBLE_ROWS} AND id = coalesce(?2, id) ORDER BY at DESC LIMIT 1"
        rows = await self._store.fetch_rows(query, to_sql_parameter(visible_owners), image_id)
        return rows[0] if rows else None

    async def delete_image(self, image_id: str, visible_owners: VisibleOwnerIds) -> bool:
        query = f"DELETE {_VISIBLE_ROWS} AND id = ?2 RETURNING id"
        return bool(await self._store.fetch_rows(query, to_sql_parameter(visible_owners), image_id))
