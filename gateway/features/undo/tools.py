"""The `undo` tool."""

from dataclasses import dataclass, replace
from functools import partial

from gateway.tools.permissions import Permissions
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.tool import Arguments, ToolContext, ToolResult, UndoAction, merge_results
from gateway.tools.tool_factory import declare_tool
from gateway.tools.undo import UndoHistory, WriteRecord

_DESCRIPTION = "Undo the user's last request."
_ARGUMENTS = {
    "last_only": {"type": "boolean", "description": "Only its last change, which the next call replaces"},
    "retract": {"type": "boolean", "description": "Do not restore what it replaced"},
}


def _describe_call(arguments: Arguments, context: ToolContext) -> str:
    return FORMATTERS[context.caller.language].render_text("about_to_undo")


@dataclass
class UndoTools:
    """A correction is an undo with `last_only`, and then the amended call. That undo is itself reversible."""

    history: UndoHistory
    permissions: Permissions

    @declare_tool(
        "undo",
        "undo",
        _DESCRIPTION,
        _ARGUMENTS,
        min_role="guest",
        reversible=True,
        describe_call=_describe_call,
    )
    async def undo_writes(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        formatter, is_correction = FORMATTERS[context.caller.language], arguments.get("last_only")
        is_plain = not (is_correction or arguments.get("retract"))
        records = self.history.list_last_writes(context.caller, includes_others=is_plain)
        if not is_plain:  # a value that an earlier correction replaced stays replaced
            for record in records:
                record.is_consumed = record.tool.name == "undo"
            records = [record for record in records if not record.is_consumed]
        if not records:
            if is_correction:
                return formatter.build_error("not_replaced", "The earlier write is no longer in the history.")
            return formatter.build_result("nothing_to_undo")
        if is_correction:
            result = await self._revert_write(records[0], context)
            return (
                replace(result, undo=UndoAction(partial(self._repeat_write, records[0])))
                if result.status == "ok"
                else result
            )
        return merge_results([await self._revert_write(record, context) for record in records])

    async def _revert_write(self, record: WriteRecord, context: ToolContext) -> ToolResult:
        formatter = FORMATTERS[context.caller.language]
        if self.permissions.get_denial_reason(record.tool, context.caller):
            return formatter.build_error("undo_denied", f"The user may not use {record.tool.name}.")
        record.is_consumed = True  # first, so that a concurrent turn cannot revert it again
        if not record.action:
            return formatter.build_error("irreversible", f"{record.tool.name} cannot be reverted.")
        return await record.action.run(context)

    async def _repeat_write(self, record: WriteRecord, context: ToolContext) -> ToolResult:
        context = replace(context, labels=context.labels.merge_with([record.context.labels]))
        result = await record.tool.run(record.arguments, context)
        self.history.record_result(record.tool, record.arguments, context, result)
        return replace(result, labels=(*result.labels, context.labels))
