"""The `share_list` tool."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.core.data_labels import HOUSEHOLD
from gateway.features.lists.access import SHOPPING_KEY, ListAccess
from gateway.features.lists.replies import ListReplies, report_unknown_list
from gateway.features.lists.repository import MAX_SHARES, ListFullError, ListKey, ListRepository
from gateway.features.lists.writes import LIST_ARGUMENT, PlannedWrite, build_write_tool
from gateway.fleet.person_registry import PersonRegistry
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_tool_spec
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult, UndoAction
from gateway.tools.tool_factory import build_name_schema

_SPEC = build_tool_spec(
    "share_list",
    "Let someone read and change one of the user's lists, or stop that.",
    LIST_ARGUMENT | {"person": build_name_schema(f'A name, or "{HOUSEHOLD}"'), "stop": {"type": "boolean"}},
)


@dataclass(frozen=True)
class SharingTool:
    """A person id of None is the whole household."""

    repository: ListRepository
    access: ListAccess
    people: PersonRegistry

    def build_tool(self) -> Tool:
        return build_write_tool(_SPEC, self._plan_change)

    async def _plan_change(self, arguments: Arguments, context: ToolContext) -> PlannedWrite | ToolResult:
        caller, name, is_revoked = context.caller, arguments.get("person"), bool(arguments.get("stop"))
        if "list" not in arguments:
            return FORMATTERS[caller.language].build_result("list_ask_name")
        target = await self.access.find_list(caller.owner_id, arguments["list"])
        if not target or not target.exists:
            return report_unknown_list(arguments["list"], caller, self.people)
        replies = ListReplies(target.key, caller, self.people)
        if target.key == SHOPPING_KEY:
            return replies.describe_sharing(target.shared_with)
        if not self.access.may_share_list(caller.owner_id, target.key):
            return replies.build_result("list_not_owner")
        if not name and not is_revoked:
            return replies.build_result("list_ask_person")
        person = self.people.find_person(name) if name else None
        if name and name != HOUSEHOLD and (not person or person.role == "guest"):
            return replies.build_result("list_ask_other_person", [name])
        named = person.id if person else None
        if is_revoked:
            changed = [other for other in target.shared_with if named in (None, other)]
        else:
            changed = [] if {None, named} & {*target.shared_with, target.key.owner_id} else [named]
        if not changed:
            return replies.describe_sharing(target.shared_with)

        async def undo_change(context: ToolContext) -> ToolResult:
            return await self._change_shares(target.key, changed, not is_revoked, context)

        async def apply_change() -> ToolResult:
            result = await self._change_shares(target.key, changed, is_revoked, context)
            return replace(result, undo=UndoAction(undo_change)) if result.status == "ok" else result

        template = "list_describe_unshare" if is_revoked else "list_describe_share"
        return PlannedWrite(replies.render_text(template, replies.list_person_names(changed)), apply_change)

    async def _change_shares(
        self, key: ListKey, person_ids: Sequence[str | None], is_revoked: bool, context: ToolContext
    ) -> ToolResult:
        replies = ListReplies(key, context.caller, self.people)
        names = replies.list_person_names(person_ids)
        if not is_revoked:
            try:
                await self.repository.add_shares(key, person_ids, context.labels)
            except ListFullError:
                return replies.formatter.build_error("list_shares_full", "Unshare a list.", limit=MAX_SHARES)
            return replies.build_result("list_shared", names)
        await self.repository.delete_shares(key, person_ids)
        remaining = (await self.repository.read_shares()).get(key, [])
        # The reply must not suggest that somebody has lost access who has not.
        if None in remaining or key.owner_id == HOUSEHOLD:
            return replies.describe_sharing(remaining)
        return replies.build_result("list_unshared", names)
