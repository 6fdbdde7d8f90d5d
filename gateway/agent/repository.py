"""Read-only queries that join stored turns with the egress log and the audit log."""

from gateway.core.declarations import Json
from gateway.store.database import Row, Store

MAX_SAMPLED_TURNS = 1000  # limits how long a query blocks the store

_WAS_SENT = "outcome != 'not reached'"
_HAS_EGRESS = f"EXISTS (SELECT 1 FROM ledger WHERE turn = turns.id AND {_WAS_SENT})"


class TurnRepository:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def find_turn(self, turn_id: str | None) -> Row | None:
        """The latest turn if `turn_id` is None."""
        query = "SELECT * FROM turns WHERE id = coalesce(?, id) ORDER BY at DESC LIMIT 1"
        return next(iter(await self._store.fetch_rows(query, turn_id)), None)

    async def list_turns(self, before: int | None, limit: int) -> list[Row]:
        query = f"""SELECT rowid AS place, *, {_HAS_EGRESS} AS has_egress FROM turns
            WHERE rowid < coalesce(?, 1 << 62) ORDER BY rowid DESC LIMIT ?"""
        return await self._store.fetch_rows(query, before, limit)

    async def list_egress(self, turn_id: str) -> list[dict[str, Json]]:
        query = "SELECT at, url, why, outcome, tokens FROM ledger WHERE turn = ?"
        return [dict(row) for row in await self._store.fetch_rows(query, turn_id)]

    async def has_egress(self, turn_id: str) -> bool:
        query = f"SELECT 1 FROM ledger WHERE turn = ? AND {_WAS_SENT} LIMIT 1"
        return bool(await self._store.fetch_rows(query, turn_id))

    async def count_by_route(self, start: float, end: float) -> list[Row]:
        query = f"""SELECT route, count(*) AS count, sum({_HAS_EGRESS}) AS egress_count FROM turns
            WHERE at >= ? AND at < ? GROUP BY route"""
        return await self._store.fetch_rows(query, start, end)

    async def sample_timings(self, start: float, end: float) -> list[str]:
        query = "SELECT timings FROM turns WHERE at >= ? AND at < ? ORDER BY at DESC LIMIT ?"
        return [row["timings"] for row in await self._store.fetch_rows(query, start, end, MAX_SAMPLED_TURNS)]

    async def list_replayable_turns(self) -> list[Row]:
        """Newest first, each with its first call. Omits local-only turns and answers to confirmations."""
        query = """SELECT said, route, turns.at, turns.owner, tool, arguments FROM turns
            LEFT JOIN audit ON audit.id = (SELECT min(id) FROM audit WHERE turn = turns.id)
            WHERE NOT said_local_only
            AND coalesce(decision, '') NOT IN ('confirmed', 'deny: the person said no')
            ORDER BY turns.at DESC LIMIT ?"""
        return await self._store.fetch_rows(query, MAX_SAMPLED_TURNS)
