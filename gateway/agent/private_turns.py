"""Marks finished turns, and every row derived from them, as local-only."""

import json
from collections.abc import Awaitable, Callable, Collection

from gateway.core.data_labels import DataLabels
from gateway.fleet.device_registry import Caller
from gateway.fleet.outbox import Outbox
from gateway.memory.conversation_store import ConversationStore
from gateway.store.database import Connection, Store

type LabelFilter = Callable[[DataLabels], bool]


class PrivateTurns:
    """A feature that stores labelled content adds to `tables` or `listeners` in its `setup()`."""

    def __init__(self, store: Store, conversations: ConversationStore, outbox: Outbox) -> None:
        self._store, self._conversations, self._outbox = store, conversations, outbox
        self.tables = {"memories"}  # each has the columns `sources` and `local_only`
        self.listeners: list[Callable[[LabelFilter], Awaitable[None]]] = []  # for content that is cached

    async def mark_turns(self, caller: Caller, turn_ids: Collection[str]) -> None:
        """A row is derived from a turn if the turn is in its `sources`, regardless of the row's owner."""

        def update_rows(db: Connection) -> None:
            for turn_id in turn_ids:
                db.execute("UPDATE approvals SET local_only = 1 WHERE turn = ?", [turn_id])
                for table in self.tables:
                    update = f"UPDATE {table} SET local_only = 1 WHERE instr(sources, ?) AND NOT local_only"
                    db.execute(update, [json.dumps(turn_id)])

        await self._conversations.mark_local_only(caller, turn_ids)
        await self._store.run_transaction(update_rows)
        for mark_local_only in (*self.listeners, self._outbox.mark_local_only):
            await mark_local_only(lambda labels: not labels.sources.isdisjoint(turn_ids))
