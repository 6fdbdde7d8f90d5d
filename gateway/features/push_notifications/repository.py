"""SQL for the `phoned` table: the ids of the announcements that were sent to a phone."""

from gateway.store.database import Store


class SentMarkers:
    def __init__(self, store: Store) -> None:
        self.ids: set[str] = set()
        self._store = store

    async def load(self) -> None:
        self.ids = {row[0] for row in await self._store.fetch_rows("SELECT announcement FROM phoned")}

    async def add_marker(self, announcement_id: str) -> None:
        await self._store.fetch_rows("INSERT OR IGNORE INTO phoned VALUES (?)", announcement_id)
        self.ids.add(announcement_id)

    async def delete_marker(self, announcement_id: str) -> None:
        await self._store.fetch_rows("DELETE FROM phoned WHERE announcement = ?", announcement_id)
        self.ids.discard(announcement_id)
