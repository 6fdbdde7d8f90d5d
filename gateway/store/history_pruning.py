"""Limits the store's size by pruning the oldest history. Memories and lists are never pruned."""

import logging
from dataclasses import dataclass, replace
from functools import partial

from gateway.core.settings.maintenance import RetentionSettings
from gateway.core.trusted_clock import DAY_SECONDS
from gateway.store.database import BATCH_ROWS, Connection, Store, get_used_bytes

HISTORY_TABLES = {
    "turns": ("said", "reply", "sources", "timings"),
    "audit": ("arguments", "result"),
    "ledger": ("url", "sent"),
}
ROW_OVERHEAD_BYTES = 250  # small columns and index entries
HYSTERESIS_RATIO = 0.1  # pruning goes this fraction below the limit, so that it runs rarely

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, order=True)
class _RowRange:
    """Consecutive rows of one table."""

    newest_at: float
    table: str
    first_rowid: int
    last_rowid: int
    size_bytes: int


class HistoryPruner:
    def __init__(self, store: Store, settings: RetentionSettings) -> None:
        self._store, self._max_store_bytes = store, settings.store_mib << 20
        self._max_history_bytes = min(settings.history_mib << 20, self._max_store_bytes // 2)
        self._measured_store_bytes = 0  # the store's size at the last measurement

    async def limit_store_size(self) -> None:
        """Make writes beyond `retention.store_mib` fail as on a full disk."""
        page_bytes = int(await self._store.fetch_value("PRAGMA page_size"))  # SQLCipher returns a string
        await self._store.fetch_rows(f"PRAGMA max_page_count = {self._max_store_bytes // page_bytes}")

    async def prune_history(self) -> int:
        """Return the bytes pruned. Measuring scans all history, so it runs only after the store has grown."""
        limit, used_bytes = self._max_history_bytes, await self._store.run_transaction(get_used_bytes)
        self._measured_store_bytes = min(self._measured_store_bytes, used_bytes)
        if used_bytes <= max(limit, self._measured_store_bytes + limit * HYSTERESIS_RATIO):
            return 0
        ranges = [row_range for table in HISTORY_TABLES for row_range in await self._measure_table(table)]
        total_bytes, pruned_bytes = sum(row_range.size_bytes for row_range in ranges), 0
        for row_range in sorted(ranges) if total_bytes > limit else ():
            if total_bytes - pruned_bytes <= limit * (1 - HYSTERESIS_RATIO):
                break
            now = self._store.clock.get_trusted_time()
            await self._store.run_transaction(partial(_delete_range, row_range, now))
            pruned_bytes += row_range.size_bytes
        self._measured_store_bytes = await self._store.run_transaction(get_used_bytes)
        if pruned_bytes:
            log.info("history reached retention.history_mib: pruned the oldest %d KiB", pruned_bytes >> 10)
        return pruned_bytes

    async def _measure_table(self, table: str) -> list[_RowRange]:
        ranges, after_rowid = list[_RowRange](), 0
        while row_range := await self._store.run_transaction(partial(_measure_range, table, after_rowid)):
            ranges.append(row_range)
            after_rowid = row_range.last_rowid
        for index in reversed(range(len(ranges) - 1)):  # insertion order overrides wrong timestamps
            newest_at = min(ranges[index].newest_at, ranges[index + 1].newest_at)
            ranges[index] = replace(ranges[index], newest_at=newest_at)
        return ranges


def _measure_range(table: str, after_rowid: int, db: Connection) -> _RowRange | None:
    size_sql = " + ".join(f"octet_length({column})" for column in HISTORY_TABLES[table])
    newest_at, first_rowid, last_rowid, total_bytes = db.execute(
        "SELECT max(at), min(row_id), max(row_id), sum(size) FROM"
        f" (SELECT at, rowid AS row_id, {size_sql} + {ROW_OVERHEAD_BYTES} AS size FROM {table}"
        f" WHERE rowid > ? ORDER BY rowid LIMIT {BATCH_ROWS})",
        (after_rowid,),
    ).fetchone()
    return _RowRange(newest_at, table, first_rowid, last_rowid, total_bytes) if total_bytes else None


def _delete_range(row_range: _RowRange, now: float, db: Connection) -> None:
    condition, values = "rowid BETWEEN ? AND ?", [row_range.first_rowid, row_range.last_rowid]
    if row_range.table != "ledger":
        db.execute(f"DELETE FROM {row_range.table} WHERE {condition}", values)
        return
    # The daily token budget is computed from the egress log, so recent rows only lose their text.
    cutoff = now - 2 * DAY_SECONDS
    db.execute(f"DELETE FROM ledger WHERE {condition} AND (tokens = 0 OR at < ?)", [*values, cutoff])
    db.execute(f"UPDATE ledger SET sent = '' WHERE {condition} AND sent != ''", values)
