"""The egress log: the time, destination, purpose and body of every request sent externally."""

import re
import time
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Self

from gateway.core.settings import Settings
from gateway.store.database import Row, Store

if TYPE_CHECKING:
    from gateway.privacy.egress import EgressContext

_SELECT_ROWS = "SELECT ledger.*, said FROM ledger LEFT JOIN turns ON turns.id = ledger.turn"


class EgressLog:
    def __init__(self, store: Store, zone: tzinfo | None) -> None:
        self._store, self._zone = store, zone

    @classmethod
    def create_instance(cls, store: Store, settings: Settings) -> Self:
        return cls(store, settings.zone)

    async def insert_record(
        self, context: EgressContext, url: str, outcome: str, token_count: int, body: str
    ) -> int:
        """Commit a record and return its id. Call it before sending the request."""
        query = "INSERT INTO ledger VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id"
        values = time.time(), context.turn_id, context.owner_id, url, context.purpose, outcome, token_count
        return int(await self._store.fetch_value(query, *values, body))

    async def update_outcome(self, record_id: int, outcome: str, token_count: int) -> None:
        query = "UPDATE ledger SET outcome = ?, tokens = ? WHERE id = ?"
        await self._store.fetch_rows(query, outcome, token_count, record_id)

    async def count_tokens_today(self) -> int:
        midnight = datetime.now(self._zone).replace(hour=0, minute=0, second=0, microsecond=0)
        query = "SELECT total(tokens) FROM ledger WHERE at >= ?"
        return int(await self._store.fetch_value(query, midnight.timestamp()))

    async def list_rows(self, limit: int, before_id: int | None = None) -> list[Row]:
        """Newest first. Each row also has its turn's user text, as `said`."""
        query = f"{_SELECT_ROWS} WHERE ledger.id < coalesce(?, 1 << 62) ORDER BY ledger.id DESC LIMIT ?"
        return await self._store.fetch_rows(query, before_id, limit)

    async def get_row(self, record_id: int) -> Row | None:
        rows = await self._store.fetch_rows(f"{_SELECT_ROWS} WHERE ledger.id = ?", record_id)
        return rows[0] if rows else None


def format_destination(settings: Settings, url: str, *, visible: bool) -> str:
    """A host name reveals the request's subject, so it is masked unless `visible` or in `settings`."""
    if not (match := re.match(r"\w+://([^/?#]*)", url)):
        return url  # the name of a tool or an MCP server
    return match[1] if visible or is_configured_host(settings, match[1]) else "the web"


def is_configured_host(settings: Settings, host: str) -> bool:
    settings_json = settings.model_dump_json(include={"cloud", "local", "services"})
    return f"://{host}/" in settings_json.replace('"', "/")
