"""Deletion hooks for announcements, people and revoked devices."""

from functools import partial

from gateway.core.data_labels import HOUSEHOLD
from gateway.fleet.device_registry import generate_secret
from gateway.fleet.outbox import Outbox
from gateway.fleet.person_registry import PersonRegistry
from gateway.store import journal
from gateway.store.database import Connection, Row, Store
from gateway.store.deletion_hook import Deletion, DeletionHook, JournalKeys, TableHook, parse_sources


class AnnouncementHook(TableHook):
    position = 70
    table = "announcements"

    def __init__(self, store: Store, outbox: Outbox) -> None:
        super().__init__(store)
        self._outbox = outbox

    async def delete_selected(self, deletion: Deletion) -> None:
        """A job's reserved announcement is only in the table. On a full disk, one may be only in memory."""
        rows = {row["id"]: row for row in await self._store.fetch_rows("SELECT * FROM announcements")}
        for pending in self._outbox.pending.values():
            owner, sources, *_ = pending.labels.to_columns()
            content = {"kind": pending.kind, "text": pending.text, "at": pending.at}
            rows[pending.id] = content | {"id": pending.id, "owner": owner, "sources": sources}
        for row in await self._store.run_transaction(partial(self.delete_batch, deletion, [*rows.values()])):
            await self._outbox.withdraw_announcement(row["id"])

    def select_row(self, deletion: Deletion, db: Connection, row: Row) -> bool:
        owner, sources = HOUSEHOLD if row["kind"] == "broadcast" else row["owner"], parse_sources(row)
        if deletion.cutoffs:
            is_selected = deletion.selects_record(owner, row["id"], row["at"], str)
        else:
            is_selected = deletion.selects_item(db, owner, sources, row["text"])
        if not is_selected and owner in deletion.owners and row["kind"] in ("job", "approval"):
            is_selected = deletion.selects_deferred_reply(db, sources, row["text"])
        if is_selected:
            deletion.counts["announcements"] += 1
            deletion.deleted_ids.add(row["id"])  # the egress log records its push notification under this id
        return is_selected


class RegistryHook(DeletionHook):
    position = 1000  # last, because other tables reference `people`

    def __init__(self, store: Store, people: PersonRegistry) -> None:
        self._store, self._people = store, people

    async def delete_selected(self, deletion: Deletion) -> None:
        def delete_people(db: Connection) -> None:
            db.executemany("DELETE FROM people WHERE id = ?", [(owner,) for owner in deletion.owners])
            if not deletion.is_replay:
                journal.append_entry(self._store, db, "people", deletion.owners)

        if deletion.removes_person:
            await self._store.run_transaction(delete_people)
            for person_id in deletion.owners:
                self._people.evict_person(person_id)

    async def replay_journal(self, keys: JournalKeys) -> None:
        def revoke_devices(db: Connection) -> None:
            for device_id, token, person in db.execute("SELECT id, token, person FROM devices").fetchall():
                if person in keys["people"]:
                    db.execute("UPDATE devices SET revoked = 1, person = NULL WHERE id = ?", (device_id,))
                if device_id in keys["devices"]:
                    db.execute("UPDATE devices SET revoked = 1 WHERE id = ?", (device_id,))
                if journal.compute_fingerprint(token) in keys["device_tokens"]:
                    db.execute("UPDATE devices SET token = ? WHERE id = ?", (generate_secret(), device_id))

        await self._store.run_transaction(revoke_devices)
