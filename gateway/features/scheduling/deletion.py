from functools import partial

from gateway.features.scheduling.repository import ScheduleRepository
from gateway.store.database import Connection, Row, Store
from gateway.store.deletion_hook import Deletion, TableHook


class ScheduleHook(TableHook):
    """Deletes schedule entries. It reads the repository's cache, which is authoritative."""

    position = 30
    table = "schedule"

    def __init__(self, store: Store, schedule: ScheduleRepository) -> None:
        super().__init__(store)
        self._schedule = schedule

    async def delete_selected(self, deletion: Deletion) -> None:
        async with self._schedule.lock:
            rows = [
                {"id": entry.id, "owner": entry.labels.owner, "entry": entry}
                for entry in self._schedule.entries.values()
            ]
            deleted = await self._store.run_transaction(partial(self.delete_batch, deletion, rows))
            self._schedule.update_cache([], [row["entry"] for row in deleted])

    def select_row(self, deletion: Deletion, db: Connection, row: Row) -> bool:
        entry = row["entry"]
        if not deletion.selects_item(db, entry.labels.owner, entry.labels.sources, entry.text):
            return False
        deletion.counts[f"{entry.kind}s"] += 1
        deletion.deleted_ids.add(entry.id)  # the egress log records a push notification under this id
        return True
