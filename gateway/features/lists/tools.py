"""Tools that read and change the items of lists."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from gateway.features.lists.access import ListAccess, NamedList
from gateway.features.lists.matching import ItemMatch, match_item
from gateway.features.lists.names import SHOPPING, TO_DO
from gateway.features.lists.replies import ListReplies, get_labels, get_texts, report_unknown_list
from gateway.features.lists.repository import MAX_ITEMS, ListFullError, ListRepository
from gateway.features.lists.writes import LIST_ARGUMENT, PlannedWrite, build_write_tool
from gateway.fleet.person_registry import PersonRegistry
from gateway.nlu.command import ClarificationQuestion
from gateway.store.database import Row
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_tool_spec
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult, UndoAction
from gateway.tools.tool_factory import build_text_schema, build_tool

MAX_ITEMS_PER_CALL = 50
MAX_CHOICES = 5  # offered in one question

_ITEM = build_text_schema("One item")
_ITEMS = {"type": "array", "items": _ITEM, "minItems": 1, "maxItems": MAX_ITEMS_PER_CALL}
_POSITION = {"type": "integer", "description": "Instead of items: 1 is the first, -1 the last"}
_COUNT = {"type": "boolean", "description": "Only count the items"}
_SHARING = {"type": "boolean", "description": "Only say who shares it"}
_ADD = build_tool_spec("add_to_list", "Add items to a list.", LIST_ARGUMENT | {"items": _ITEMS})
_REMOVE = build_tool_spec(
    "remove_from_list",
    "Take items off a list, or tick them off.",
    LIST_ARGUMENT | {"items": _ITEMS, "position": _POSITION},
)
_READ = build_tool_spec(
    "read_list",
    "Read a list, or look for items on it. With no list, name the lists.",
    LIST_ARGUMENT | {"items": _ITEMS, "position": _POSITION, "count": _COUNT, "sharing": _SHARING},
)
_CLEAR = build_tool_spec("clear_list", "Empty a whole list.", LIST_ARGUMENT | {"keep": _ITEMS})


@dataclass(frozen=True)
class ListTools:
    repository: ListRepository
    access: ListAccess
    people: PersonRegistry

    def build_tools(self) -> list[Tool]:
        return [
            build_write_tool(_ADD, self._plan_addition),
            build_write_tool(_REMOVE, self._plan_removal),
            build_tool(_READ, "lists", self._read_list, read_only=True),
            build_write_tool(_CLEAR, self._plan_clearing),
        ]

    async def _read_list(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        if not arguments:
            return await self._describe_lists(context)
        name = arguments.get("list", SHOPPING)
        if not (target := await self._find_existing(name, context)):
            return report_unknown_list(name, context.caller, self.people)
        replies, rows = self._create_replies(target, context), await self.repository.read_items(target.key)
        if arguments.get("sharing"):
            return replies.describe_sharing(target.shared_with)
        if "items" in arguments:
            matches = [match_item(item, rows) for item in arguments["items"]]
            found = _collect_rows(matches)
            return replies.describe_items(
                found, list_has=get_texts(found), list_missing=_list_missing(matches)
            )
        if rows and "position" in arguments:
            if selected := _select_position(rows, arguments["position"]):
                return replies.describe_items(selected, list_item=get_texts(selected))
            return _report_count(replies, rows)
        if rows and arguments.get("count"):
            return _report_count(replies, rows)
        result = replies.describe_items(rows, list_has=get_texts(rows))
        # After several items, "it" is the list.
        return result if len(rows) == 1 else replace(result, referent={"list": result.referent["list"]})

    async def _describe_lists(self, context: ToolContext) -> ToolResult:
        formatter = FORMATTERS[context.caller.language]
        lists = [
            (self._create_replies(target, context), rows)
            for target in await self.access.list_accessible(context.caller.owner_id)
            if (rows := await self.repository.read_items(target.key))
        ]
        if len(lists) == 1:
            [(replies, rows)] = lists
            return replies.describe_items(rows, list_has=get_texts(rows))
        names = formatter.format_list([replies.format_name() for replies, _ in lists])
        return replace(
            formatter.build_result("lists" if lists else "no_lists", lists=names),
            labels=get_labels([row for _, rows in lists for row in rows]),
            values=tuple(value for replies, _ in lists for value in replies.list_name_values()),
        )

    async def _plan_addition(self, arguments: Arguments, context: ToolContext) -> PlannedWrite | ToolResult:
        if not arguments:
            return FORMATTERS[context.caller.language].build_result("list_ask_new_name")
        name = arguments.get("list", SHOPPING)
        if not (target := await self.access.find_list(context.caller.owner_id, name)):
            return report_unknown_list(name, context.caller, self.people)
        replies = self._create_replies(target, context)
        if "items" not in arguments:
            return replies.build_result("ask_items")
        texts = (" ".join(item.split()) for item in arguments["items"])
        items = list({text.casefold(): text for text in texts}.values())

        async def add_items() -> ToolResult:
            try:
                rows = await self.repository.add_items(target.key, items, context.labels)
            except ListFullError:
                return _report_overflow(replies)
            duplicates = [item for item in items if item not in get_texts(rows)]
            result = replies.describe_items([], list_added=get_texts(rows), list_duplicate=duplicates)
            return self._attach_undo(result, target, rows, self._revert_addition)

        return PlannedWrite(replies.render_text("list_describe_add", items), add_items)

    async def _plan_removal(self, arguments: Arguments, context: ToolContext) -> PlannedWrite | ToolResult:
        items, name = arguments.get("items", []), arguments.get("list")
        target = await (self._find_existing(name, context) if name else self._find_holder(items, context))
        if not target:
            return report_unknown_list(str(name), context.caller, self.people)
        replies, rows = self._create_replies(target, context), await self.repository.read_items(target.key)
        matches = [match_item(item, rows, are_tasks=target.key.name == TO_DO) for item in items]
        if items:
            selected = _collect_rows([match for match in matches if match.is_certain])
        elif not rows:
            return replies.build_result("list_empty")
        elif "position" not in arguments:
            return replies.build_result("list_ask_removal")
        elif not (selected := _select_position(rows, arguments["position"])):
            return _report_count(replies, rows)
        if not selected:
            return _report_removal(replies, [], matches)

        async def remove_items() -> ToolResult:
            deleted = await self.repository.delete_items(selected)
            return self._attach_undo(
                _report_removal(replies, deleted, matches), target, deleted, self._revert_removal
            )

        return PlannedWrite(replies.render_text("list_describe_remove", get_texts(selected)), remove_items)

    async def _plan_clearing(self, arguments: Arguments, context: ToolContext) -> PlannedWrite | ToolResult:
        if "list" not in arguments:
            return FORMATTERS[context.caller.language].build_result("list_ask_name")
        if not (target := await self._find_existing(arguments["list"], context)):
            return report_unknown_list(arguments["list"], context.caller, self.people)
        replies, rows = self._create_replies(target, context), await self.repository.read_items(target.key)
        matches = [match_item(item, rows) for item in arguments.get("keep", [])]
        kept_ids = {row["id"] for row in _collect_rows(matches)}
        selected = [row for row in rows if row["id"] not in kept_ids]
        if (missing := _list_missing(matches)) or not selected:
            return replies.describe_items(rows, list_missing=missing, list_has=get_texts(rows))

        async def clear_list() -> ToolResult:
            deleted = await self.repository.delete_items(selected)
            template = "list_removed" if matches else "list_cleared"
            result = replies.describe_items(deleted, **{template: get_texts(deleted)})
            return self._attach_undo(result, target, deleted, self._revert_removal)

        description = "list_describe_remove" if matches else "list_describe_clear"
        return PlannedWrite(replies.render_text(description, get_texts(selected)), clear_list)

    def _attach_undo(
        self,
        result: ToolResult,
        target: NamedList,
        rows: list[Row],
        revert: Callable[[ListReplies, list[Row]], Awaitable[ToolResult]],
    ) -> ToolResult:
        async def undo_write(context: ToolContext) -> ToolResult:
            if not await self.access.may_use_list(context.caller.owner_id, target.key):
                return FORMATTERS[context.caller.language].build_result("list_no_longer_shared")
            return await revert(self._create_replies(target, context), rows)

        return replace(result, undo=UndoAction(undo_write, target.is_household_data)) if rows else result

    async def _revert_addition(self, replies: ListReplies, rows: list[Row]) -> ToolResult:
        deleted = get_texts(await self.repository.delete_items(rows))
        missing = [text for text in get_texts(rows) if text not in deleted]
        return replies.describe_items(rows, list_removed=deleted, list_missing=missing)

    async def _revert_removal(self, replies: ListReplies, rows: list[Row]) -> ToolResult:
        try:
            restored = get_texts(await self.repository.restore_items(replies.key, rows))
        except ListFullError:
            return _report_overflow(replies)
        duplicates = [text for text in get_texts(rows) if text not in restored]
        return replies.describe_items(rows, list_restored=restored, list_duplicate=duplicates)

    async def _find_existing(self, name: str, context: ToolContext) -> NamedList | None:
        target = await self.access.find_list(context.caller.owner_id, name)
        return target if target and target.exists else None

    async def _find_holder(self, items: Sequence[str], context: ToolContext) -> NamedList:
        """Return the list that best matches `items`. The shopping list wins a tie."""
        lists, scores = await self.access.list_accessible(context.caller.owner_id), []
        for target in lists:
            rows = await self.repository.read_items(target.key)
            matches = (match_item(item, rows) for item in items)
            scores.append(sum(match.is_certain + bool(match.rows) for match in matches))
        return lists[scores.index(max(scores))]

    def _create_replies(self, target: NamedList, context: ToolContext) -> ListReplies:
        return ListReplies(target.key, context.caller, self.people)


def _report_overflow(replies: ListReplies) -> ToolResult:
    return replies.formatter.build_error("list_full", "Remove some items first.", limit=MAX_ITEMS)


def _report_removal(replies: ListReplies, deleted: list[Row], matches: list[ItemMatch]) -> ToolResult:
    """Ends with a question if an item matches only part of other items."""
    similar = _collect_rows([match for match in matches if not match.is_certain])[:MAX_CHOICES]
    options, rows = tuple(get_texts(similar)), [*deleted, *similar]
    choices = [replies.formatter.phrases["list_or"].join(options)] if options else []
    result = replies.describe_items(
        rows, list_removed=get_texts(deleted), list_missing=_list_missing(matches), list_ask_choice=choices
    )
    question = ClarificationQuestion("list_ask_choice", {"list": result.referent["list"]}, options)
    return replace(result, question=question if options else None)


def _report_count(replies: ListReplies, rows: list[Row]) -> ToolResult:
    result = replies.build_result("list_count", count=replies.formatter.format_count(len(rows), "list_item"))
    return replace(result, labels=get_labels(rows))


def _select_position(rows: list[Row], position: int) -> list[Row]:
    is_in_range = 0 < abs(position) <= len(rows)
    return [rows[int(position) - (position > 0)]] if is_in_range else []


def _collect_rows(matches: Sequence[ItemMatch]) -> list[Row]:
    return list({row["id"]: row for match in matches for row in match.rows}.values())


def _list_missing(matches: Sequence[ItemMatch]) -> list[str]:
    return [match.item for match in matches if not match.rows]
