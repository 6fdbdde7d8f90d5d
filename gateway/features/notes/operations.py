"""Admin operations that add and export notes."""

from gateway.core.data_labels import DataLabels
from gateway.core.declarations import Json, declare_operation
from gateway.fleet.person_registry import PersonRegistry
from gateway.fleet.visibility import VisibleOwnerIds, resolve_visible_owner
from gateway.memory.import_format import NoteText
from gateway.memory.memory_store import MemoryStore
from gateway.memory.records import create_note
from gateway.memory.repository import MemoryRepository, get_full_text
from gateway.memory.visibility import resolve_memory_owner
from gateway.store.database import Store


@declare_operation(console=True)
async def add_note(
    store: Store,
    memories: MemoryStore,
    people: PersonRegistry,
    /,
    text: NoteText,
    person: str | None = None,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    resolve_visible_owner(people, person, visible_owners)
    labels = DataLabels(resolve_memory_owner(people, person))
    return dict(await memories.add_batch([create_note(text, store.clock.get_timestamp(), labels)]))


@declare_operation()
async def export_notes(
    repository: MemoryRepository, people: PersonRegistry, /, person: str | None = None
) -> Json:
    return [
        {key: row[key] for key in ("id", "at", "local_only", "untrusted")}
        | {"owner": people.get_name(row["owner"]) or row["owner"], "text": get_full_text(row)}
        for row in await repository.list_notes([people.get_person(person).id] if person else None)
    ]
