"""Admin operations that query, edit, delete, import and export memories."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal

from annotated_types import Interval, MaxLen

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.core.declarations import Argument, Json, PageCursor, PageSize, declare_operation
from gateway.core.errors import AdminError
from gateway.core.injection import Lazy
from gateway.core.settings import Settings
from gateway.core.settings.memory import MAX_RETENTION_DAYS, MemorySettings
from gateway.fleet.person_registry import PersonRegistry
from gateway.fleet.visibility import VisibleOwnerIds, is_visible, resolve_visible_owner
from gateway.memory.content_deletion import ContentDeletion
from gateway.memory.deleter import MemoryDeleter
from gateway.memory.document_indexer import DocumentIndexer
from gateway.memory.import_format import ImportRecord, NoteText
from gateway.memory.memory_store import MemoryStore
from gateway.memory.records import STATEMENT_KINDS, Memory
from gateway.memory.repository import MemoryRepository, get_full_text
from gateway.memory.text_analysis import extract_terms
from gateway.memory.visibility import resolve_memory_owner
from gateway.store.database import Row, Store

MAX_MATCHES = 1000
MAX_REVIEW_ROWS = 1000
EXPORT_PAGE_ROWS = 2000

PersonFilter = Annotated[str | None, Argument("only this person's (default: everyone's)")]
RetentionDays = Annotated[int, Interval(ge=0, le=MAX_RETENTION_DAYS)]


class MemorySerializer:
    def __init__(self, people: PersonRegistry, settings: Settings) -> None:
        self._people, self._zone = people, settings.zone

    def format_time(self, timestamp: float) -> str:
        return datetime.fromtimestamp(timestamp).astimezone(self._zone).isoformat(timespec="seconds")

    def serialize_row(self, row: Row) -> dict[str, Json]:
        return {
            "id": row["id"],
            "when": self.format_time(row["at"]),
            "person": self._people.get_name(row["owner"]),
            **{key: row[key] for key in ("kind", "state", "source", "text")},
        }


@declare_operation()
async def search_memories(
    memories: MemoryStore,
    people: PersonRegistry,
    serializer: MemorySerializer,
    /,
    query: str,
    limit: Annotated[int, Interval(ge=1, le=MAX_MATCHES)],
    person: str | None = None,
) -> Json:
    owner = resolve_memory_owner(people, person)
    if not query.strip():
        return []
    return [
        {
            "id": match.memory.id,
            "text": match.memory.text,
            "source": match.memory.source or match.memory.kind,
            "confidence": round(match.confidence, 3),
            "when": serializer.format_time(match.memory.created_at),
            "dated": match.memory.dated_text or None,
        }
        for match in await memories.find_nearest(owner, query, await memories.embed_text(query), limit)
    ]


@declare_operation("memory list", "list the latest memories", position=3)
async def list_memories(
    repository: MemoryRepository,
    people: PersonRegistry,
    serializer: MemorySerializer,
    /,
    *,
    state: Literal["current", "superseded", "quarantined"] | None = None,
    limit: Annotated[int, Interval(ge=1, le=100_000), Argument("how many (50)", "-n", "N")] = 50,
    person: PersonFilter = None,
) -> Json:
    rows = await repository.list_newest(_resolve_owners(people, person), state, limit)
    return [serializer.serialize_row(row) for row in reversed(rows)]


@declare_operation("memory review", "list what the guard has quarantined", position=8)
async def list_quarantined_memories(
    repository: MemoryRepository, people: PersonRegistry, serializer: MemorySerializer, /
) -> Json:
    return await list_memories(repository, people, serializer, state="quarantined", limit=MAX_REVIEW_ROWS)


@declare_operation(console=True)
async def browse_memories(
    repository: MemoryRepository,
    get_memories: Lazy[MemoryStore],
    people: PersonRegistry,
    serializer: MemorySerializer,
    /,
    category: Literal["all", "notes", "quarantine"] = "all",
    query: Annotated[str, MaxLen(1000)] = "",
    before: PageCursor | None = None,
    limit: PageSize = 30,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    """List substring matches of `query`, newest first. The first page starts with the semantic matches."""
    query = query.strip()
    rows = await repository.find_by_substring(visible_owners, category, query, before, limit)
    similar_rows: dict[int, Row] = {}
    if query and before is None:
        memories = await get_memories()
        embedding = await memories.embed_text(query)
        for owner in visible_owners or [HOUSEHOLD, *people]:
            for match in await memories.search_relevant(owner, query, embedding, limit, STATEMENT_KINDS):
                for row in await repository.find_by_id(visible_owners, category, match.memory.id):
                    similar_rows[row["row"]] = row
    for row in rows:
        similar_rows.pop(row["row"], None)
    return [
        serializer.serialize_row(row)
        | {"place": row["row"], "at": row["at"], "local_only": bool(row["local_only"])}
        | ({} if category == "quarantine" else {"text": get_full_text(row)})
        for row in (*similar_rows.values(), *rows)
    ]


@declare_operation(console=True)
async def edit_memory(
    repository: MemoryRepository,
    memories: MemoryStore,
    deleter: MemoryDeleter,
    people: PersonRegistry,
    /,
    id: str,
    text: NoteText,
    person: str | None = None,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    """Replace the text, and keep the timestamp and labels."""
    owner = resolve_visible_owner(people, person, visible_owners)
    row = await _get_editable_row(repository, owner, id)
    counts = await memories.add_batch([replace(Memory.from_row(row), text=text.strip(), dated_text="")])
    if counts["replaced"]:
        await deleter.exclude_from_prompts([row])
    return dict(counts)


@declare_operation(console=True)
async def quarantine_memory(
    repository: MemoryRepository,
    deleter: MemoryDeleter,
    people: PersonRegistry,
    /,
    id: str,
    person: str | None = None,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    """Exclude the memory from retrieval and prompts until it is restored."""
    rows = await repository.quarantine_memory(resolve_visible_owner(people, person, visible_owners), id)
    await deleter.exclude_until_restored(_get_first_passage(rows, id))
    return {"quarantined": id}


@declare_operation("memory restore", "make an old or quarantined memory current", position=5, console=True)
async def restore_memory(
    repository: MemoryRepository,
    deleter: MemoryDeleter,
    people: PersonRegistry,
    /,
    id: str,
    *,
    person: PersonFilter = None,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    owner = await _find_owner(repository, id, _resolve_owners(people, person, visible_owners))
    if not (memory := await repository.restore_memory(owner, id)):
        raise AdminError(f"Memory {id} is already current.")
    await deleter.remove_exclusions(owner, id)
    return {"id": id, "text": memory.text}


@declare_operation(console=True)
async def delete_memories(
    repository: MemoryRepository,
    deleter: MemoryDeleter,
    people: PersonRegistry,
    /,
    selector: Literal["id", "about", "all"],
    value: str = "",
    person: str | None = None,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    """Return the deletion count by kind, and in `retained` the locations that still hold the content."""
    owners = _resolve_owners(people, person, visible_owners)
    if selector == "id":
        owner = await _find_owner(repository, value, owners)
        await _get_editable_row(repository, owner, value)
        deletion = ContentDeletion([owner], ids={value})
    elif selector == "all":
        deletion = ContentDeletion(owners, everything=True)
    elif extract_terms(value):
        deletion = ContentDeletion(owners, topic=value)
    else:
        raise AdminError("--about needs a name or a subject. Stop words such as 'the' would match anything.")
    await deleter.run_deletion(deletion)
    retained = {"retained": sorted(deletion.retained)} if deletion.retained else {}
    return {"memories": 0, "turns": 0, **+deletion.counts, **retained}


@declare_operation(console=True)
async def preview_retention(
    deleter: MemoryDeleter,
    people: PersonRegistry,
    /,
    days: RetentionDays,
    person: str | None = None,
    default_only: bool = False,
) -> Json:
    """Count the memories and turns that a retention period of `days` would delete now.

    With `default_only`, `days` replaces `memory.retention_days` and skips owners with an override.
    """
    owners = _resolve_owners(people, person)
    days_by_owner = await deleter.get_retention(owners, days) if default_only else dict.fromkeys(owners, days)
    return await deleter.count_expired(days_by_owner)


@declare_operation()
async def configure_retention(
    deleter: MemoryDeleter,
    people: PersonRegistry,
    settings: MemorySettings,
    /,
    days: RetentionDays | None = None,
    person: str | None = None,
) -> Json:
    owners = _resolve_owners(people, person)
    if days is not None:
        for owner in owners:
            await deleter.set_retention(owner, days)
        await deleter.delete_expired(owners, settings.retention_days)
    days_by_owner = await deleter.get_retention(owners, settings.retention_days)
    return [{"person": people.get_name(owner), "days": days_by_owner[owner] or None} for owner in owners]


@declare_operation()
async def validate_memory_owners(people: PersonRegistry, /, names: list[str]) -> Json:
    return [resolve_memory_owner(people, name) for name in names]


@declare_operation()
async def import_memories(
    store: Store,
    repository: MemoryRepository,
    memories: MemoryStore,
    get_deleter: Lazy[MemoryDeleter],
    people: PersonRegistry,
    settings: Settings,
    /,
    records: list[ImportRecord],
    source: str,
    person: str | None = None,
) -> Json:
    now, imported = store.clock.get_timestamp(), []
    for record in records:
        owner, when = resolve_memory_owner(people, person or record.person), record.when
        labels = DataLabels(owner, frozenset(), record.local_only, record.untrusted)
        created_at = when.replace(tzinfo=when.tzinfo or settings.zone).timestamp() if when else now
        imported.append(Memory(record.id, record.kind, record.text, created_at, labels, source))
    replaced = await repository.list_replaced(imported)
    counts = await memories.add_batch(imported)
    if replaced:
        await (await get_deleter()).exclude_from_prompts(replaced)
    return dict(counts)


@declare_operation()
async def export_memories(
    repository: MemoryRepository,
    people: PersonRegistry,
    serializer: MemorySerializer,
    /,
    after: int,
    person: str | None = None,
) -> Json:
    """Return one page in insertion order. Pass the last `row` as `after` to get the next page."""
    return [
        serializer.serialize_row(row)
        | {"row": row["row"], "text": get_full_text(row), "dated": row["dated"] or None}
        | {"nature": row["nature"], "confidence": row["confidence"]}
        | {flag: bool(row[flag]) for flag in ("local_only", "untrusted")}
        for row in await repository.list_page(_resolve_owners(people, person), after, EXPORT_PAGE_ROWS)
    ]


@declare_operation(
    "memory documents", "read the listed folders now, and list their files", position=9, console=True
)
async def index_documents(indexer: DocumentIndexer, repository: MemoryRepository, /) -> Json:
    errors, counts = await indexer.sync_index(), await repository.count_document_passages()
    return [{"path": path, "passages": counts.get(path, 0), "problem": errors[path]} for path in errors]


def _resolve_owners(people: PersonRegistry, person: str | None, visible: VisibleOwnerIds = None) -> list[str]:
    if person:
        return [resolve_visible_owner(people, person, visible)]
    return [owner for owner in (HOUSEHOLD, *people) if is_visible(visible, owner)]


async def _find_owner(repository: MemoryRepository, memory_id: str, candidates: list[str]) -> str:
    owners = [owner for owner in await repository.list_owners(memory_id) if owner in candidates]
    if not owners:
        raise AdminError(f"No memory has the id {memory_id}. See `hearth memory list`.")
    if len(owners) > 1 and HOUSEHOLD not in owners:
        raise AdminError(f"Several people have a memory with the id {memory_id}. Select one with --person.")
    return HOUSEHOLD if HOUSEHOLD in owners else owners[0]


def _get_first_passage(rows: list[Row], memory_id: str) -> Row:
    if not rows:
        raise AdminError(f"Memory {memory_id} has been deleted.")
    return rows[0]


async def _get_editable_row(repository: MemoryRepository, owner: str, memory_id: str) -> Row:
    row = _get_first_passage(await repository.list_passages(owner, memory_id), memory_id)
    if row["kind"] == "document":
        raise AdminError(f"{memory_id} is a passage of a document. Edit or remove the file instead.")
    return row
