"""Deletion hook for a removed person's console access, and for ended sessions."""

from gateway.store.database import Store
from gateway.store.deletion_hook import Deletion, DeletionHook, JournalKeys


class ConsoleAccessHook(DeletionHook):
    position = 200

    def __init__(self, store: Store) -> None:
        self._store = store

    async def delete_selected(self, deletion: Deletion) -> None:
        for person_id in deletion.owners if deletion.removes_person else ():
            await self._store.fetch_rows("DELETE FROM console_links WHERE person = ?", person_id)
            await self._store.fetch_rows("DELETE FROM console_owner WHERE person = ?", person_id)

    async def replay_journal(self, keys: JournalKeys) -> None:
        for session_id in keys["console_sessions"]:
            await self._store.fetch_rows("DELETE FROM console_sessions WHERE id = ?", session_id)
