"""The recent writes of each conversation, and the actions that revert them. Held in memory only."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.fleet.device_registry import Caller
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult, UndoAction

MAX_RECORDS = 256  # for the whole household
UNDO_TIMEOUT_SECONDS = 3600


@dataclass(slots=True)
class WriteRecord:
    tool: Tool
    arguments: Arguments
    context: ToolContext
    action: UndoAction | None  # None if the write is irreversible
    written_at: float  # monotonic
    is_consumed: bool = False  # an undo has handled it


class UndoHistory:
    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock, self._records = clock, deque[WriteRecord](maxlen=MAX_RECORDS)

    def record_result(
        self, tool: Tool, arguments: Arguments, context: ToolContext, result: ToolResult
    ) -> None:
        if tool.has_written(result):
            self._records.append(
                WriteRecord(tool, arguments, context, result.undo, self._clock.get_monotonic())
            )

    def list_last_writes(self, caller: Caller, *, includes_others: bool) -> list[WriteRecord]:
        """Return the writes of the caller's latest turn that had any, newest first.

        With `includes_others`, an adult who made no recent write gets the latest change to shared data by a
        child or a shared device.
        """
        earliest = self._clock.get_monotonic() - UNDO_TIMEOUT_SECONDS
        recent = [record for record in reversed(self._records) if record.written_at > earliest]
        records = [item for item in recent if item.context.caller.conversation_id == caller.conversation_id]
        if includes_others and not records and caller.role in ("member", "owner"):
            records = [record for record in recent if _is_open_to_adults(record)]
        records = [record for record in records if not record.is_consumed]
        return [record for record in records if record.context.turn_id == records[0].context.turn_id]

    def invalidate_records(self, owner_ids: Collection[str]) -> None:
        """Called after a deletion. Any action may hold content of `owner_ids`, and would restore it."""
        if owner_ids:
            self._records.clear()


def _is_open_to_adults(record: WriteRecord) -> bool:
    writer = record.context.caller
    return bool(record.action and record.action.is_shared) and (writer.role == "child" or not writer.person)
