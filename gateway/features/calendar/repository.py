"""The calendar tables: stored series, their index and the state of their alarms."""

import asyncio
import importlib
import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, tzinfo
from functools import partial
from typing import TYPE_CHECKING, Self

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.core.errors import HearthError
from gateway.core.recurrence import Recurrence
from gateway.core.settings import Settings
from gateway.features.calendar import models
from gateway.features.calendar.models import CalendarError, CalendarFile, IndexRow, Occurrence, Series
from gateway.features.calendar.pattern import Expander, Pattern
from gateway.store.database import Connection, Row, Store

MAX_SERIES = 20_000  # in one person's calendar, or one subscription
INDEX_BATCH_SIZE = 100
_SERIES_KEY = "(owner, subscription, uid) = (?, ?, ?)"
_DELETE_SERIES = f"DELETE FROM calendar WHERE {_SERIES_KEY}"

SeriesKey = tuple[str, str, str]  # owner, subscription, uid
Matches = dict[SeriesKey, list[Occurrence] | None]  # None for a series that the library must expand

log = logging.getLogger(__name__)

if TYPE_CHECKING:
    from gateway.features.calendar import ical
else:

    class _LazyModule:
        """Imports `ical` on first use, which is in a worker thread, because its libraries load slowly."""

        def __getattr__(self, name):
            if name.startswith("__"):  # introspection
                raise AttributeError(name)
            return lambda *args: getattr(importlib.import_module(f"{__package__}.ical"), name)(*args)

    ical = _LazyModule()


@dataclass(frozen=True, slots=True)
class StoredEvent:
    occurrence: Occurrence
    uid: str
    subscription: str  # name of its read-only subscription, or empty
    ical: str
    labels: DataLabels


@dataclass(frozen=True, slots=True)
class SeriesChange:
    labels: DataLabels
    uid: str
    old_ical: str | None  # None if the series is added
    new: Series | None  # None if it is deleted

    @property
    def key(self) -> SeriesKey:
        return self.labels.owner, "", self.uid


class EventRepository:
    def __init__(self, store: Store, zone: tzinfo) -> None:
        self.zone = zone
        self._store = store

    @classmethod
    def create_instance(cls, store: Store, settings: Settings) -> Self:
        return cls(store, settings.zone)

    async def find_events(self, owner: str, start: datetime, end: datetime) -> list[StoredEvent]:
        """Return the events of `owner` and of the household, in order of start time."""
        index_rows = await self._store.fetch_rows(
            "SELECT owner, subscription, uid, pattern FROM calendar_index"
            " WHERE owner IN (?, ?) AND first <= ? AND last >= ?",
            owner, HOUSEHOLD, end.timestamp(), start.timestamp(),
        )  # fmt: skip
        matches = await asyncio.to_thread(self._expand_patterns, index_rows, start, end)
        # Decrypting the wide rows of `calendar` dominates the cost, so only those that match are read.
        rows = await self._store.run_transaction(partial(_read_series_rows, matches))
        return await asyncio.to_thread(self._build_events, rows, matches, start, end)

    async def add_event(
        self, first: Occurrence, recurrence: Recurrence | None, labels: DataLabels
    ) -> list[SeriesChange]:
        series = await asyncio.to_thread(ical.create_series, first, recurrence, self.zone)
        return await self._apply_changes([SeriesChange(labels, series.uid, None, series)])

    async def move_event(self, event: StoredEvent, start: date, end: date) -> list[SeriesChange]:
        series = await asyncio.to_thread(
            ical.move_occurrence, event.ical, event.occurrence, start, end, self.zone
        )
        return await self._apply_changes([SeriesChange(event.labels, event.uid, event.ical, series)])

    async def cancel_events(
        self, events: Sequence[StoredEvent], *, all_occurrences: bool
    ) -> list[SeriesChange]:
        by_series: defaultdict[tuple[str, str], list[StoredEvent]] = defaultdict(list)
        for event in events:
            by_series[event.labels.owner, event.uid].append(event)

        def build_change(group: list[StoredEvent]) -> SeriesChange:
            first, remainder = group[0], None
            if first.occurrence.repeats and not all_occurrences:
                remainder = ical.exclude_occurrences(
                    first.ical, [item.occurrence for item in group], self.zone
                )
            return SeriesChange(first.labels, first.uid, first.ical, remainder)

        return await self._apply_changes(
            await asyncio.to_thread(lambda: list(map(build_change, by_series.values())))
        )

    async def revert_changes(self, changes: Sequence[SeriesChange]) -> bool:
        """Returns False, and writes nothing, if any of the series has changed again."""

        def invert_change(change: SeriesChange) -> SeriesChange:
            previous = ical.parse_series(change.old_ical, self.zone) if change.old_ical else None
            return replace(change, old_ical=change.new.ical if change.new else None, new=previous)

        def write(inverses: list[SeriesChange], db: Connection) -> bool:
            query = f"SELECT (SELECT ical FROM calendar WHERE {_SERIES_KEY}) IS ?"
            if is_unchanged := all(
                db.execute(query, (*item.key, item.old_ical)).fetchone()[0] for item in inverses
            ):
                _write_changes(inverses, db)
            return is_unchanged

        inverses = await asyncio.to_thread(lambda: list(map(invert_change, changes)))
        return await self._store.run_transaction(partial(write, inverses))

    async def import_file(self, data: bytes, labels: DataLabels, subscription: str = "") -> CalendarFile:
        """An event replaces the stored one with the same UID. A subscription is replaced entirely."""

        def read_file() -> CalendarFile:
            from gateway.features.calendar.importer import read_calendar

            return read_calendar(data, self.zone)

        parsed = await asyncio.to_thread(read_file)
        if subscription and parsed.is_truncated:  # the previous copy is more complete
            raise CalendarError("it has no END:VCALENDAR.")

        def write(db: Connection) -> int:
            if subscription:
                db.execute("DELETE FROM calendar WHERE subscription = ?", (subscription,))
            db.executemany(_DELETE_SERIES, [(labels.owner, subscription, uid) for uid in parsed.split_uids])
            return _upsert_series(db, parsed.series, labels, subscription)

        return replace(parsed, replaced_count=await self._store.run_transaction(write))

    async def export_file(self, owner: str) -> str:
        rows = await self._store.fetch_rows(
            "SELECT ical FROM calendar WHERE owner = ? AND subscription = '' ORDER BY first, uid", owner
        )
        return await asyncio.to_thread(ical.merge_calendars, [row[0] for row in rows])

    async def prune_subscriptions(self, owners: dict[str, str]) -> None:
        """Delete subscribed events unless their (subscription, owner) pair is in `owners`."""
        await self._store.fetch_rows(
            "DELETE FROM calendar WHERE subscription != ''"
            " AND (subscription, owner) NOT IN (SELECT key, value FROM json_each(?))",
            json.dumps(owners),
        )

    async def build_index(self) -> None:
        """Compile the series that a migration or a direct SQL write left uncompiled."""
        query = (
            "SELECT calendar.* FROM calendar_index CROSS JOIN calendar USING (owner, subscription, uid)"
            " WHERE pattern IS NULL LIMIT ?"
        )
        try:
            while rows := await self._store.fetch_rows(query, INDEX_BATCH_SIZE):
                await self._index_rows(rows)
        except HearthError as error:  # queries stay correct, only slower
            log.warning("the calendar index is incomplete until the next start: %s", error.message)

    async def _index_rows(self, rows: Sequence[Row]) -> None:
        compiled = await asyncio.to_thread(
            lambda: [ical.compile_text(row["ical"], row["first"], row["last"]) for row in rows]
        )

        def write(db: Connection) -> None:
            for row, index_rows in zip(rows, compiled, strict=True):
                if _is_unchanged(db, row):
                    _write_index_rows(db, _get_key(row), index_rows)

        await self._store.run_transaction(write)

    async def _apply_changes(self, changes: list[SeriesChange]) -> list[SeriesChange]:
        await self._store.run_transaction(partial(_write_changes, changes))
        return changes

    def _expand_patterns(self, index_rows: Sequence[Row], start: datetime, end: datetime) -> Matches:
        expander = Expander(start, end, self.zone)
        matches: Matches = {}
        for owner, subscription, uid, pattern in index_rows:
            key = owner, subscription, uid
            if not pattern:
                matches[key] = None
            elif occurrences := expander.expand_pattern(Pattern.from_json(pattern)):
                matches[key] = (matches.get(key) or []) + occurrences
        return matches

    def _build_events(
        self, rows: dict[SeriesKey, Row], matches: Matches, start: datetime, end: datetime
    ) -> list[StoredEvent]:
        events = []
        for key, row in sorted(rows.items()):
            (_, subscription, uid), text, labels = key, row["ical"], DataLabels.from_row(row)
            occurrences = matches[key] or ical.expand_series(text, start, end, self.zone)
            events += [StoredEvent(occurrence, uid, subscription, text, labels) for occurrence in occurrences]
        events.sort(key=lambda item: models.to_zoned_datetime(item.occurrence.start, self.zone).timestamp())
        return events


class AlarmRepository:
    """The table calendar_alarms has one row per series. Its `checked_until` prevents duplicate alarms."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def read_due_series(self, now: float, limit: int) -> list[Row]:
        query = (
            "SELECT * FROM calendar_alarms CROSS JOIN calendar USING (owner, subscription, uid)"
            " WHERE next_check <= ? ORDER BY next_check LIMIT ?"
        )
        return await self._store.fetch_rows(query, now, limit)

    async def read_next_check(self) -> float | None:
        rows = await self._store.fetch_rows("SELECT min(next_check) FROM calendar_alarms")
        return None if rows[0][0] is None else float(rows[0][0])

    async def read_entry_ids(self) -> set[str]:
        rows = await self._store.fetch_rows("SELECT entry_id FROM calendar_alarms WHERE entry_id IS NOT NULL")
        return {row[0] for row in rows}

    async def rewind_checks(self, now: float, tolerance_seconds: float) -> None:
        query = "UPDATE calendar_alarms SET checked_until = ?1, next_check = 0 WHERE checked_until > ?1 + ?2"
        await self._store.fetch_rows(query, now, tolerance_seconds)

    def write_check(
        self, db: Connection, row: Row, now: float, next_check: float, entry_id: str | None
    ) -> bool:
        """Returns False, and writes nothing, if the series has changed since `row` was read."""
        if is_unchanged := _is_unchanged(db, row):
            db.execute(
                "UPDATE calendar_alarms SET checked_until = max(?, coalesce(checked_until, 0)),"
                f" next_check = ?, entry_id = ? WHERE {_SERIES_KEY}",
                (now, next_check, entry_id, *_get_key(row)),
            )
        return is_unchanged


def _write_changes(changes: Sequence[SeriesChange], db: Connection) -> None:
    for change in changes:
        if change.new:
            _upsert_series(db, [change.new], change.labels, "")
        else:
            db.execute(_DELETE_SERIES, change.key)


def _upsert_series(
    db: Connection, series_list: Sequence[Series], labels: DataLabels, subscription: str
) -> int:
    """Returns how many stored series were replaced."""
    owner, *flags = labels.to_columns()

    def count_series() -> int:
        query = "SELECT count(*) FROM calendar WHERE owner = ? AND subscription = ?"
        return int(db.execute(query, (owner, subscription)).fetchone()[0])

    previous_count = count_series()
    # Labels are not updated, so a local-only event stays local-only when it is reimported.
    db.executemany(
        "INSERT INTO calendar VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
        " SET first = excluded.first, last = excluded.last, ical = excluded.ical",
        [(owner, subscription, new.uid, new.first, new.last, new.ical, *flags) for new in series_list],
    )
    if (count := count_series()) > MAX_SERIES:
        raise CalendarError(f"a calendar holds at most {MAX_SERIES} events.")
    for series in series_list:
        _write_index_rows(db, (owner, subscription, series.uid), series.index_rows)
    return previous_count + len(series_list) - count


def _get_key(row: Row) -> SeriesKey:
    return row["owner"], row["subscription"], row["uid"]


def _is_unchanged(db: Connection, row: Row) -> bool:
    query = f"SELECT 1 FROM calendar WHERE {_SERIES_KEY} AND ical = ?"
    return bool(db.execute(query, (*_get_key(row), row["ical"])).fetchone())


def _read_series_rows(keys: Iterable[SeriesKey], db: Connection) -> dict[SeriesKey, Row]:
    """Omits a series that has been deleted since the index was read."""
    rows = db.execute(
        "SELECT owner, subscription, uid, ical, sources, local_only, untrusted FROM json_each(?)"
        " CROSS JOIN calendar ON (owner, subscription, uid) = (value ->> 0, value ->> 1, value ->> 2)",
        [json.dumps(list(keys))],
    )
    return {_get_key(row): row for row in rows}


def _write_index_rows(db: Connection, key: SeriesKey, rows: Sequence[IndexRow]) -> None:
    db.execute(f"DELETE FROM calendar_index WHERE {_SERIES_KEY}", key)
    values = [(*key, number, *row) for number, row in enumerate(rows)]
    db.executemany("INSERT INTO calendar_index VALUES (?, ?, ?, ?, ?, ?, ?)", values)
