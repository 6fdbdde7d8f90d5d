"""The schedule table and its cache. A change that a user requests is committed before it is cached."""

import asyncio
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Self

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.data_labels import DataLabels
from gateway.core.errors import ErrorCode, HearthError
from gateway.features.scheduling.clock import read_clock
from gateway.features.scheduling.entry import ScheduleEntry
from gateway.fleet.device_registry import Caller
from gateway.llm.types import ToolCall
from gateway.store.database import Connection, Store
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schedule import ClockReading, Reminder, ScheduleProtocol
from gateway.tools.tool import ToolContext

MAX_ENTRIES = 500  # per creator, because every entry is polled each second

_FIELDS_BY_COLUMN = {name: name for name in ("id", "kind", "text", "due", "deadline", "call")} | {
    "device": "device_id",
    "set_by": "creator_id",
    "boot": "boot_id",
    "length": "duration",
    "paused": "paused_seconds",
    "repeat": "rrule",
    "first": "first_time",
    "rang": "fired_at",
}
_COLUMNS = [*_FIELDS_BY_COLUMN, "skipped", "owner", "sources", "local_only", "untrusted"]
_UPSERT = f"INSERT OR REPLACE INTO schedule ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_DELETE = "DELETE FROM schedule WHERE id = ?"

type Entries = Sequence[ScheduleEntry]


class ScheduleRepository(ScheduleProtocol):
    def __init__(self, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        self.entries: dict[str, ScheduleEntry] = {}
        self.unsaved_ids: set[str] = set()  # entries whose row is stale because a write failed
        self.lock = asyncio.Lock()  # held from read to write, so that no entry fires while being cancelled
        self._store, self._clock = store, clock
        self._watchers: set[asyncio.Event] = set()

    @classmethod
    async def create_instance(cls, store: Store, clock: Clock = SYSTEM_CLOCK) -> Self:
        schedule = cls(store, clock)
        for row in await store.fetch_rows("SELECT * FROM schedule ORDER BY due"):
            fields = {field: row[column] for column, field in _FIELDS_BY_COLUMN.items()}
            skipped = tuple((start, end) for start, end in json.loads(row["skipped"]))
            entry = ScheduleEntry(**fields, skipped=skipped, labels=DataLabels.from_row(row))
            schedule.entries[entry.id] = entry
        return schedule

    def read_clock(self) -> ClockReading:
        return read_clock(self._clock, self._store.clock)

    def list_entry_ids(self) -> set[str]:
        return set(self.entries)

    def list_by_due_time(self) -> list[ScheduleEntry]:
        now = self.read_clock()
        return sorted(self.entries.values(), key=lambda entry: entry.get_remaining_seconds(now))

    def list_reminders(self, caller: Caller, start: datetime, end: datetime) -> list[Reminder]:
        occurrences = [
            entry.find_occurrence((start.timestamp(), end.timestamp()), start.tzinfo)
            for entry in self.entries.values()
            if entry.kind == "reminder" and not entry.fired_at and entry.is_accessible(caller)
        ]
        reminders = (Reminder(item.id, item.text, item.due, item.labels) for item in occurrences if item)
        return sorted(reminders, key=lambda reminder: reminder.due)

    def check_capacity(self, caller: Caller) -> None:
        """Raise HearthError if `caller` may not add another entry."""
        own = [entry for entry in self.entries.values() if entry.creator_id == caller.owner_id]
        if sum(not entry.fired_at for entry in own) >= MAX_ENTRIES:
            reply = FORMATTERS[caller.language].render_text("too_many_entries", limit=MAX_ENTRIES)
            raise HearthError(ErrorCode.TOO_LARGE, f"The limit is {MAX_ENTRIES} entries. Cancel some.", reply)

    async def schedule_call(self, call: ToolCall, context: ToolContext, at: datetime, text: str) -> str:
        call_json = json.dumps([call.name, call.arguments, context.turn_id, context.private])
        entry = ScheduleEntry.from_context("action", text, context)
        self.check_capacity(context.caller)
        await self.save_changes([replace(entry, due=at.timestamp(), call=call_json)])
        return entry.id

    async def add_reminders(self, write: Callable[[Connection], list[Reminder]]) -> None:
        def write_reminders(db: Connection) -> Entries:
            # With no originating device, all of the owner's devices deliver a reminder concurrently.
            entries = [
                ScheduleEntry("reminder", text, due, "", labels.owner, labels, id=entry_id)
                for entry_id, text, due, labels in write(db)
            ]
            write_changes(entries, [], db)
            return entries

        async with self.lock:
            if entries := await self._store.run_transaction(write_reminders):
                self.update_cache(entries)

    async def delete_entry(self, entry_id: str) -> None:
        async with self.lock:
            if entry := self.entries.get(entry_id):
                await self.save_changes([], [entry])

    async def mark_local_only(self, matches: Callable[[DataLabels], bool]) -> None:
        async with self.lock:
            entries = [entry for entry in self.entries.values() if matches(entry.labels)]
            marked = [replace(entry, labels=replace(entry.labels, local_only=True)) for entry in entries]
            await self.save_changes(marked)

    async def save_changes(self, upserted: Entries, deleted: Entries = ()) -> None:
        await self._store.run_transaction(partial(write_changes, upserted, deleted))
        self.update_cache(upserted, deleted)

    def update_cache(self, upserted: Entries, deleted: Entries = ()) -> None:
        """Apply a change that is already committed."""
        for entry in deleted:
            self.entries.pop(entry.id, None)
        self.entries.update({entry.id: entry for entry in upserted})
        self.notify_watchers()

    def defer_changes(self, upserted: Entries, deleted: Entries = ()) -> None:
        """Apply a change that must take effect even on a full disk. The scheduler writes it later."""
        self.unsaved_ids.update(entry.id for entry in (*upserted, *deleted))
        self.update_cache(upserted, deleted)

    def build_unsaved_write(self) -> Callable[[Connection], None]:
        """Return a write that synchronizes the rows of `unsaved_ids` with the cache."""
        keys = [(entry_id,) for entry_id in self.unsaved_ids]
        entries = [self.entries[entry_id] for entry_id in self.unsaved_ids & self.entries.keys()]

        def write(db: Connection) -> None:
            db.executemany(_DELETE, keys)
            write_changes(entries, [], db)

        return write

    @contextmanager
    def watch_changes(self) -> Iterator[asyncio.Event]:
        """Yield an event that is set on every change."""
        self._watchers.add(changed := asyncio.Event())
        try:
            yield changed
        finally:
            self._watchers.discard(changed)

    def notify_watchers(self) -> None:
        for changed in self._watchers:
            changed.set()


def write_changes(upserted: Entries, deleted: Entries, db: Connection) -> None:
    for entry in deleted:
        db.execute(_DELETE, [entry.id])
    for entry in upserted:
        values = [getattr(entry, field) for field in _FIELDS_BY_COLUMN.values()]
        db.execute(_UPSERT, [*values, json.dumps(entry.skipped), *entry.labels.to_columns()])
