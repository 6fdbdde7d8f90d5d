"""Audit log of tool calls: caller, arguments, permission decision and result."""

import json

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.declarations import Json
from gateway.llm.types import ToolCall
from gateway.store.database import Store
from gateway.tools.tool import ToolContext, ToolResult

MAX_ARGUMENT_CHARS = 100_000


class AuditLog:
    def __init__(self, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        self._store, self._clock = store, clock

    async def record_call(
        self, call: ToolCall, context: ToolContext, decision: str, result: ToolResult
    ) -> int:
        arguments, caller = json.dumps(call.arguments, ensure_ascii=False), context.caller
        if len(arguments) > MAX_ARGUMENT_CHARS:
            arguments = json.dumps(arguments[:MAX_ARGUMENT_CHARS])
        rows = await self._store.fetch_rows(
            "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, 0) RETURNING id",
            self._clock.get_time(), context.turn_id, caller.owner_id, caller.device.id, call.name[:200],
            arguments, decision, json.dumps(result.to_json(), ensure_ascii=False),
        )  # fmt: skip
        return int(rows[0]["id"])

    async def update_result(self, record_id: int, result: ToolResult, duration_ms: float) -> None:
        result_json = json.dumps(result.to_json(), ensure_ascii=False)
        query = "UPDATE audit SET result = ?, ms = ? WHERE id = ?"
        await self._store.fetch_rows(query, result_json, round(duration_ms, 1), record_id)

    async def list_calls(self, turn_id: str) -> list[Json]:
        rows = await self._store.fetch_rows("SELECT * FROM audit WHERE turn = ? ORDER BY id", turn_id)
        return [dict(row) | {key: json.loads(row[key]) for key in ("arguments", "result")} for row in rows]
