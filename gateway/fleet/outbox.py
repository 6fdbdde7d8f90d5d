"""A durable queue of announcements. Each is stored until a recipient acknowledges it."""

import asyncio
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Self

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.core.errors import HearthError
from gateway.core.injection import Lifespan
from gateway.fleet.device_registry import Caller
from gateway.store.database import Connection, Row, Store

DELETE_DELAY_SECONDS = 0.5  # lets a completed reply reach the network
ORIGIN_PRIORITY_SECONDS = 30  # then the recipient's other devices also receive it
BROADCAST_TTL_SECONDS = 600  # applies only to broadcasts; a message to a person never expires

ExtraWrite = Callable[[Connection], object]  # runs in the same transaction as the outbox's own write


@dataclass(frozen=True, slots=True)
class Announcement:
    kind: str
    text: str
    labels: DataLabels  # `owner` is the recipient: a person id, HOUSEHOLD, or a device id for a broadcast
    device: str | None = None  # id of the originating device
    at: float = field(default_factory=SYSTEM_CLOCK.get_time)
    id: str = field(default_factory=lambda: f"a{secrets.token_hex(6)}")

    @classmethod
    def from_row(cls, row: Row) -> Self:
        return cls(row["kind"], row["text"], DataLabels.from_row(row), row["device"], row["at"], row["id"])

    @property
    def recipient_ids(self) -> set[str]:
        """The owner's id. A household announcement is also addressed to its originating device."""
        owner = self.labels.owner
        return {owner, self.device} if owner == HOUSEHOLD and self.device else {owner}

    def is_expired(self, now: float) -> bool:
        return self.kind == "broadcast" and now - self.at > BROADCAST_TTL_SECONDS

    def write_row(self, db: Connection) -> None:
        db.execute(
            "INSERT OR REPLACE INTO announcements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (self.id, self.kind, self.text, self.at, self.device, *self.labels.to_columns()),
        )


class Outbox:
    def __init__(self, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        self.pending: dict[str, Announcement] = {}
        self.unsaved_ids: set[str] = set()  # ids whose row is stale after a failed write
        self._store, self._clock = store, clock
        self._by_recipient: dict[str, dict[str, Announcement]] = {}  # index of `pending`
        self._listeners: dict[str, dict[asyncio.Event, Callable[[], Caller]]] = {}  # by device id
        self._has_shared_device = True
        self._delete_tasks: dict[str, asyncio.Task[None]] = {}  # delayed deletions, by announcement id
        self._played_on: dict[str, set[str]] = {}  # device ids, by announcement id

    @classmethod
    async def create_instance(cls, store: Store, lifespan: Lifespan, clock: Clock) -> Self:
        outbox = await cls(store, clock).load()
        lifespan.push_async_callback(outbox.close)
        return outbox

    async def load(self) -> Self:
        for row in await self._store.fetch_rows("SELECT * FROM announcements ORDER BY at"):
            self._add_pending(Announcement.from_row(row))
        return self

    async def post(self, announcement: Announcement, extra_write: ExtraWrite | None = None) -> bool:
        """Store and deliver `announcement`. If the write fails, return False and leave it to `flush`."""
        try:
            await self.post_durably(announcement, extra_write)
        except HearthError:
            self.unsaved_ids.add(announcement.id)
            self._deliver_announcement(announcement)
            return False
        return True

    async def post_durably(self, announcement: Announcement, extra_write: ExtraWrite | None = None) -> None:
        """Like `post`, but raises HearthError and delivers nothing if the write fails."""
        await self.persist_announcement(announcement, extra_write)
        self._deliver_announcement(announcement)

    async def persist_announcement(
        self, announcement: Announcement, extra_write: ExtraWrite | None = None
    ) -> None:
        """Store `announcement` without delivering it. Unless `post` replaces it, a restart delivers it."""
        if delete_task := self._delete_tasks.pop(announcement.id, None):
            delete_task.cancel()  # the reply that contained it was interrupted
        self.unsaved_ids.discard(announcement.id)  # or a concurrent `flush` would overwrite this row

        def write_rows(db: Connection) -> None:
            announcement.write_row(db)
            if extra_write:
                extra_write(db)

        await self._store.run_transaction(write_rows)

    async def flush(self, extra_write: ExtraWrite) -> None:
        """Retry failed writes in one transaction with `extra_write`. Raises HearthError on failure."""
        ids, self.unsaved_ids = self.unsaved_ids, set()
        announcements = [self.pending[row_id] for row_id in ids & self.pending.keys()]

        def write_rows(db: Connection) -> None:
            db.executemany("DELETE FROM announcements WHERE id = ?", [(row_id,) for row_id in ids])
            for announcement in announcements:
                announcement.write_row(db)
            extra_write(db)

        try:
            await self._store.run_transaction(write_rows)
        except HearthError:
            self.unsaved_ids |= ids
            raise

    async def mark_local_only(self, matches: Callable[[DataLabels], bool]) -> None:
        """Set `local_only` on each announcement whose labels match, without redelivering it."""
        for announcement in [item for item in self.pending.values() if matches(item.labels)]:
            self._add_pending(replace(announcement, labels=replace(announcement.labels, local_only=True)))

        def update_rows(db: Connection) -> None:
            rows = db.execute("SELECT * FROM announcements WHERE NOT local_only").fetchall()
            ids = [(row["id"],) for row in rows if matches(DataLabels.from_row(row))]
            db.executemany("UPDATE announcements SET local_only = 1 WHERE id = ?", ids)

        await self._store.run_transaction(update_rows)

    async def acknowledge_announcement(self, caller: Caller, announcement_id: str) -> None:
        if (announcement := self.pending.get(announcement_id)) and self._is_recipient(caller, announcement):
            await self.dismiss_announcement(announcement_id)

    def mark_delivered(self, announcement_id: str) -> None:
        """Dequeue an announcement that is part of a reply. Its row is deleted after a delay."""
        self._remove_pending(announcement_id)
        if announcement_id not in self._delete_tasks:
            self._delete_tasks[announcement_id] = asyncio.create_task(self._delete_later(announcement_id))

    async def close(self) -> None:
        await asyncio.gather(*self._delete_tasks.values(), return_exceptions=True)

    async def _delete_later(self, announcement_id: str) -> None:
        await asyncio.sleep(DELETE_DELAY_SECONDS)
        await self.dismiss_announcement(announcement_id)
        del self._delete_tasks[announcement_id]

    async def withdraw_announcement(self, announcement_id: str) -> None:
        """Dequeue an announcement and delete its row. Raises HearthError if the write is left to `flush`."""
        self._remove_pending(announcement_id)
        self._played_on.pop(announcement_id, None)
        try:
            await self._store.fetch_rows("DELETE FROM announcements WHERE id = ?", announcement_id)
        except HearthError:
            self.unsaved_ids.add(announcement_id)
            raise

    async def dismiss_announcement(self, announcement_id: str) -> None:
        """Like `withdraw_announcement`, but ignores a failed write."""
        with suppress(HearthError):
            await self.withdraw_announcement(announcement_id)

    async def delete_expired(self) -> None:
        now = self._store.clock.get_trusted_time()
        for announcement in [item for item in self.pending.values() if item.is_expired(now)]:
            await self.dismiss_announcement(announcement.id)

    def update_devices(self, callers: Sequence[Caller]) -> None:
        """Call with all active devices after any of them changes, since recipients may have changed."""
        self._has_shared_device = any(caller.person is None for caller in callers)
        for event, _ in self._iter_listeners():
            event.set()

    def list_pending(self, caller: Caller) -> list[Announcement]:
        """Return the caller's pending announcements, oldest first."""
        announcements: dict[str, Announcement] = {}
        for recipient_id in self._get_recipient_ids(caller):
            announcements |= self._by_recipient.get(recipient_id, {})
        return sorted(announcements.values(), key=lambda announcement: announcement.at)

    def list_due(self, caller: Caller) -> list[Announcement]:
        """Return the announcements to deliver to the caller's device now."""
        now = self._clock.get_time()
        return [
            announcement
            for announcement in self.list_pending(caller)
            if not announcement.is_expired(now)
            and (
                announcement.device == caller.device.id
                or abs(now - announcement.at) > ORIGIN_PRIORITY_SECONDS  # negative if the clock was set back
                or not self._is_origin_subscribed(announcement)
            )
        ]

    def mark_played(self, caller: Caller, announcement_id: str) -> None:
        if announcement_id in self.pending:
            self._played_on.setdefault(announcement_id, set()).add(caller.device.id)

    def was_played(self, caller: Caller, announcement_id: str) -> bool:
        return caller.device.id in self._played_on.get(announcement_id, ())

    def can_deliver(self, owner_id: str) -> bool:
        """Return whether a device of `owner_id` has a connection that accepts announcements."""
        callers = (get_caller() for _, get_caller in self._iter_listeners())
        return any(owner_id in self._get_recipient_ids(caller) for caller in callers)

    @contextmanager
    def subscribe_device(self, get_caller: Callable[[], Caller]) -> Iterator[asyncio.Event]:
        """Yield an event that is set when an announcement is posted for the device."""
        listeners = self._listeners.setdefault(get_caller().device.id, {})
        listeners[event := asyncio.Event()] = get_caller
        try:
            yield event
        finally:
            del listeners[event]

    def _iter_listeners(self) -> Iterator[tuple[asyncio.Event, Callable[[], Caller]]]:
        for listeners in self._listeners.values():
            yield from listeners.items()

    def _get_recipient_ids(self, caller: Caller) -> list[str]:
        """If there is no shared device, the adults' devices receive the household's announcements."""
        is_fallback = not self._has_shared_device and caller.role in ("owner", "member")
        return [caller.owner_id, caller.device.id, *([HOUSEHOLD] if is_fallback else [])]

    def _is_recipient(self, caller: Caller, announcement: Announcement) -> bool:
        return not announcement.recipient_ids.isdisjoint(self._get_recipient_ids(caller))

    def _is_origin_subscribed(self, announcement: Announcement) -> bool:
        listeners = self._listeners.get(announcement.device or "", {})
        return any(self._is_recipient(get_caller(), announcement) for get_caller in listeners.values())

    def _deliver_announcement(self, announcement: Announcement) -> None:
        self._add_pending(announcement)
        for event, get_caller in self._iter_listeners():
            if self._is_recipient(get_caller(), announcement):
                event.set()

    def _add_pending(self, announcement: Announcement) -> None:
        self._remove_pending(announcement.id)
        self.pending[announcement.id] = announcement
        for recipient_id in announcement.recipient_ids:
            self._by_recipient.setdefault(recipient_id, {})[announcement.id] = announcement

    def _remove_pending(self, announcement_id: str) -> None:
        if announcement := self.pending.pop(announcement_id, None):
            for recipient_id in announcement.recipient_ids:
                del self._by_recipient[recipient_id][announcement_id]
