"""Stores the contacts, and notifies the components that index them."""

import asyncio
from collections.abc import Callable, Sequence

from pydantic import TypeAdapter

from gateway.core.errors import AdminError
from gateway.privacy.contacts.file_import import MAX_CONTACTS, Contact
from gateway.privacy.contacts.merging import ContactMerger
from gateway.store.database import Connection, Store

type ContactListener = Callable[[Sequence[Contact]], None]

_ADAPTER = TypeAdapter(Contact)


class ContactRepository:
    def __init__(self, store: Store) -> None:
        self.names: list[str] = []  # updated whenever listeners are notified
        self._store = store
        self._listeners: list[ContactListener] = []
        self._notify_lock = asyncio.Lock()  # so that an older snapshot cannot overwrite a newer one

    async def add_listener(self, listener: ContactListener) -> None:
        """`listener` is called with all contacts, in a worker thread: now, and after each change."""
        self._listeners.append(listener)
        await self._notify_listeners([listener])

    async def list_contacts(self) -> list[Contact]:
        return await self._store.run_transaction(
            lambda db: [_ADAPTER.validate_json(row[0]) for row in db.execute("SELECT card FROM contacts")]
        )

    async def add_contacts(self, contacts: Sequence[Contact]) -> tuple[int, int]:
        """Return the new total, and how many of `contacts` were merged into another contact."""
        stored = await self.list_contacts()
        merged_count, inserted, deleted = await asyncio.to_thread(_compute_changes, stored, contacts)

        def write_changes(db: Connection) -> None:
            db.executemany("INSERT OR IGNORE INTO contacts VALUES (?)", [(card,) for card in inserted])
            db.executemany("DELETE FROM contacts WHERE card = ?", [(card,) for card in deleted])
            if db.execute("SELECT count(*) FROM contacts").fetchone()[0] > MAX_CONTACTS:
                raise AdminError(f"No contacts were added: the total would be more than {MAX_CONTACTS}.")

        await self._store.run_transaction(write_changes)
        return await self._notify_listeners(self._listeners), merged_count

    async def delete_contacts(self, contact: Contact | None = None) -> int:
        """Delete `contact`, or all contacts if it is None. Returns the new total."""
        card = contact and _serialize_contact(contact)
        await self._store.fetch_rows("DELETE FROM contacts WHERE ?1 IS NULL OR card = ?1", card)
        return await self._notify_listeners(self._listeners)

    async def _notify_listeners(self, listeners: Sequence[ContactListener]) -> int:
        async with self._notify_lock:
            contacts = await self.list_contacts()
            self.names = [contact.name for contact in contacts if contact.name]
            for listener in listeners:
                await asyncio.to_thread(listener, contacts)
        return len(contacts)


def _serialize_contact(contact: Contact) -> str:
    return _ADAPTER.dump_json(contact).decode()


def _compute_changes(stored: Sequence[Contact], added: Sequence[Contact]) -> tuple[int, list[str], list[str]]:
    """Return the number of merges, the rows to insert and the rows to delete."""
    merger, before = ContactMerger(stored), set(stored)
    merged_count = sum(map(merger.add_contact, added))
    inserted = [_serialize_contact(contact) for contact in merger.contacts if contact not in before]
    return merged_count, inserted, list(map(_serialize_contact, before - set(merger.contacts)))
