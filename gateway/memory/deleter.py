"""Runs a deletion through every hook, then invalidates the caches that may hold its content."""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from gateway.core.data_labels import HOUSEHOLD
from gateway.core.injection import Discovered
from gateway.core.trusted_clock import DAY_SECONDS
from gateway.fleet.person_registry import PersonRegistry
from gateway.memory import exclusions
from gateway.memory.content_deletion import ContentDeletion, LazyEmbedder
from gateway.store import journal
from gateway.store.database import Connection, Row, Store
from gateway.store.deletion_hook import DeletionHook

_EXPIRED_ROWS = {
    "memories": "FROM memories WHERE owner = ?1 AND kind IN ('note', 'said') AND at < ?2 AND part = 0",
    "turns": "FROM turns WHERE +owner = ?1 AND at < ?2",
}

log = logging.getLogger(__name__)


@dataclass
class MemoryDeleter:
    store: Store
    hooks: Annotated[Sequence[DeletionHook], Discovered("deletion")]
    embedder: LazyEmbedder
    people: PersonRegistry

    def __post_init__(self) -> None:
        self.cache_invalidators: list[Callable[[Collection[str]], object]] = []  # given the affected owners
        self._request_owners: dict[str, str] = {}  # by the id of each running turn that requested a deletion

    async def run_deletion(self, deletion: ContentDeletion) -> ContentDeletion:
        """Return `deletion` with its outcome. Completes even if the caller is cancelled."""
        if deletion.current_turn:
            self._request_owners[deletion.current_turn] = deletion.requester
        await asyncio.shield(self._run_hooks(deletion))
        return deletion

    async def delete_person(self, person_id: str, *, is_replay: bool = False) -> None:
        """Delete the person's rows, except items on shared lists. No device may still reference them."""
        deletion = ContentDeletion([person_id], everything=True, removes_person=True, is_replay=is_replay)
        await self.run_deletion(deletion)

    async def delete_request_turn(self, turn_id: str) -> bool:
        """Delete a finished turn if it requested a deletion, because it names the topic. Return if it did."""
        if not (owner := self._request_owners.pop(turn_id, None)):
            return False

        def delete_records(db: Connection) -> None:
            for hook in self.hooks:
                hook.delete_turn_records(db, turn_id)

        await self.store.run_transaction(delete_records)
        await self._purge_copies([owner])
        return True

    async def replay_journal(self, entries: Sequence[journal.JournalEntry]) -> None:
        """Apply the entries that a restored store has missed. Caches that are already loaded become stale."""
        keys: defaultdict[str, set[str]] = defaultdict(set)
        for entry in entries:
            keys[entry.kind].update(entry.keys)
        for hook in self.hooks:
            await hook.replay_journal(keys)
        for person_id in keys["people"].intersection(self.people):
            await self.delete_person(person_id, is_replay=True)
        await self.store.run_transaction(lambda db: journal.set_position(db, entries[-1].id))
        await self._purge_copies(())
        log.info("replayed %d entries of %s", len(entries), journal.FILE_NAME)

    async def exclude_from_prompts(self, memories: Sequence[Row], marker: str = "") -> None:
        """Exclude the text of the `memories` rows from all later prompts. Call after an edit."""
        readers = await exclusions.exclude_memories(self.store, self.embedder.embed_texts, memories, marker)
        self._clear_caches(readers.union(row["owner"] for row in memories))

    async def exclude_until_restored(self, memory: Row) -> None:
        """Like `exclude_from_prompts`, until `remove_exclusions`."""
        await self.exclude_from_prompts([memory], journal.compute_fingerprint(memory["owner"], memory["id"]))

    async def remove_exclusions(self, owner: str, memory_id: str) -> None:
        marker = journal.compute_fingerprint(owner, memory_id)
        await self.store.fetch_rows("DELETE FROM exclusions WHERE memory = ?", marker)
        self._clear_caches([owner])

    async def find_excluded(self, owner: str, texts: Sequence[str]) -> list[bool]:
        return await self.store.run_transaction(lambda db: exclusions.find_excluded(db, owner, texts))

    async def set_retention(self, owner: str, days: int) -> None:
        await self.store.fetch_rows("INSERT OR REPLACE INTO retention VALUES (?, ?)", owner, days)

    async def get_retention(self, owners: Collection[str], default_days: int) -> dict[str, int]:
        overrides = dict(map(tuple, await self.store.fetch_rows("SELECT owner, days FROM retention")))
        return {owner: overrides.get(owner, default_days) for owner in owners}

    async def count_expired(self, days_by_owner: Mapping[str, int]) -> dict[str, int]:
        """Count the memories and turns that the retention periods in `days_by_owner` would delete now."""
        counts = dict.fromkeys(_EXPIRED_ROWS, 0)
        for owner, cutoff in self._compute_cutoffs(days_by_owner).items():
            for name, rows_sql in _EXPIRED_ROWS.items():
                counts[name] += await self.store.fetch_value(f"SELECT count(*) {rows_sql}", owner, cutoff)
        return counts

    async def delete_expired(self, owners: Collection[str], default_days: int) -> ContentDeletion:
        """Delete the memories and history that are older than their owner's retention period."""
        days_by_owner = await self.get_retention(owners, default_days)
        cutoffs = self._compute_cutoffs(days_by_owner)
        deletion = ContentDeletion(cutoffs.keys(), cutoffs=cutoffs)
        if any((await self.count_expired(days_by_owner)).values()):
            await self.run_deletion(deletion)
        return deletion

    async def list_request_turns(self, turn_ids: Sequence[str]) -> set[str]:
        """Return the last of `turn_ids`, and the preceding ones whose tool call it confirmed or completed."""
        request_turn_ids, final_calls = {turn_ids[-1]}, await self._read_calls(turn_ids[-1])
        for turn_id in reversed(turn_ids[:-1]):
            if not any(
                tool == final_tool and arguments.items() <= final_arguments.items()
                for tool, arguments in await self._read_calls(turn_id)
                for final_tool, final_arguments in final_calls
            ):
                break
            request_turn_ids.add(turn_id)
        return request_turn_ids

    async def _read_calls(self, turn_id: str) -> list[tuple[str, dict[str, object]]]:
        rows = await self.store.fetch_rows("SELECT tool, arguments FROM audit WHERE turn = ?", turn_id)
        calls = ((row["tool"], json.loads(row["arguments"])) for row in rows)
        return [call for call in calls if isinstance(call[1], dict)]

    async def _run_hooks(self, deletion: ContentDeletion) -> None:
        try:
            for hook in self.hooks:
                await hook.delete_selected(deletion)
            # Other people's turns may quote a household memory. They are kept, but excluded from prompts.
            if shared := [row for row in deletion.deleted_memories if row["owner"] == HOUSEHOLD]:
                readers = await exclusions.exclude_memories(self.store, self.embedder.embed_texts, shared)
                deletion.affected_owners |= readers
        finally:
            # Guest conversations and consolidation candidates are only cached, so no hook reports them.
            cached_owners = [deletion.requester] if deletion.requester else deletion.owners
            deletion.affected_owners.update(() if deletion.cutoffs else cached_owners)
            await self._purge_copies(deletion.affected_owners)
        if deletion.counts.total():
            deletion.retained.add("backups")

    def _compute_cutoffs(self, days_by_owner: Mapping[str, int]) -> dict[str, float]:
        now = self.store.clock.get_trusted_time()
        return {owner: now - days * DAY_SECONDS for owner, days in days_by_owner.items() if days}

    def _clear_caches(self, owners: Collection[str]) -> None:
        for invalidate in self.cache_invalidators:
            invalidate(owners)

    async def _purge_copies(self, owners: Collection[str]) -> None:
        self._clear_caches(owners)
        await self.store.fetch_rows("PRAGMA wal_checkpoint(TRUNCATE)")  # the WAL still holds the old pages
