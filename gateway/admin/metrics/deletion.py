"""Deletion hook that keeps a restore from reviving a replaced metrics token."""

from gateway.store.database import Store
from gateway.store.deletion_hook import DeletionHook, JournalKeys


class MetricsTokenHook(DeletionHook):
    position = 210

    def __init__(self, store: Store) -> None:
        self._store = store

    async def replay_journal(self, keys: JournalKeys) -> None:
        for digest in keys["metrics_token"]:
            await self._store.fetch_rows("DELETE FROM metrics_token WHERE lower(hex(digest)) = ?", digest)
