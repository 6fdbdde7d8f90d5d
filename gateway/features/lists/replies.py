"""Builds the results of the list tools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.features.lists.access import SHOPPING_KEY
from gateway.features.lists.names import LIST_NAMES, normalize_list_name
from gateway.features.lists.repository import ListKey
from gateway.fleet.device_registry import Caller
from gateway.fleet.person_registry import PersonRegistry
from gateway.store.database import Row
from gateway.tools.response_formatter import FORMATTERS, MAX_SPOKEN_ITEMS, ResponseFormatter
from gateway.tools.tool import ToolResult


@dataclass(frozen=True)
class ListReplies:
    """Replies to `caller` about the list `key`."""

    key: ListKey
    caller: Caller
    people: PersonRegistry

    @property
    def formatter(self) -> ResponseFormatter:
        return FORMATTERS[self.caller.language]

    def format_name(self) -> str:
        """Return "shopping", or "Ben's camping" for a list of another owner. `ListAccess` resolves both."""
        name = LIST_NAMES[self.caller.language].get(self.key.name, [self.key.name])[0]
        if self.key == SHOPPING_KEY or self.key.owner_id == self.caller.owner_id:
            return name
        template = "list_person_name" if (owner := self._get_other_owner()) else "list_household_name"
        return self.formatter.render_text(template, name=name, owner=owner)

    def list_name_values(self) -> list[str]:
        is_built_in = self.key.name in LIST_NAMES[self.caller.language]
        return [value for value in (self._get_other_owner(), None if is_built_in else self.key.name) if value]

    def render_text(self, template: str, items: Sequence[str] = (), **slots: object) -> str:
        item_list = self.formatter.format_list(items)
        return self.formatter.render_text(template, list=self._format_title(), items=item_list, **slots)

    def build_result(self, template: str, items: Sequence[str] = (), **slots: object) -> ToolResult:
        """`slots` must hold no household data but the list's name."""
        item_list = self.formatter.format_list(items)
        result = self.formatter.build_result(template, list=self._format_title(), items=item_list, **slots)
        values = (*self.list_name_values(), *items[:MAX_SPOKEN_ITEMS])
        return replace(result, values=values, referent={"list": normalize_list_name(self.format_name())})

    def describe_items(self, rows: Sequence[Row], **items_by_template: Sequence[str]) -> ToolResult:
        """One sentence for each template that has items, or else that the list is empty. Quotes `rows`."""
        results = [self.build_result(name, items) for name, items in items_by_template.items() if items]
        if not results:
            return self.build_result("list_empty")
        items = [item for items in items_by_template.values() for item in items]
        return replace(
            results[-1],
            message=self.formatter.join_sentences(*(result.message for result in results)),
            labels=get_labels(rows),
            values=tuple(dict.fromkeys(value for result in results for value in result.values or ())),
            referent={**results[-1].referent, "items": items},
        )

    def describe_sharing(self, person_ids: Sequence[str | None]) -> ToolResult:
        if self.key == SHOPPING_KEY:
            return self.build_result("list_always_shared")
        if person_ids:
            return self.build_result("list_shared_with", self.list_person_names(person_ids))
        return self.build_result("list_adults_only" if self.key.owner_id == HOUSEHOLD else "list_private")

    def list_person_names(self, person_ids: Sequence[str | None]) -> list[str]:
        """None is the whole household."""
        return [self.people.get_name(item) or self.formatter.phrases["list_household"] for item in person_ids]

    def _format_title(self) -> str:
        template = "list_person_title" if self._get_other_owner() else "list_title"
        return self.formatter.render_text(template, name=self.format_name())

    def _get_other_owner(self) -> str | None:
        return None if self.key.owner_id == self.caller.owner_id else self.people.get_name(self.key.owner_id)


def report_unknown_list(text: str, caller: Caller, people: PersonRegistry) -> ToolResult:
    """The same reply whether or not another person has such a list, because a name is content too."""
    replies = ListReplies(ListKey(caller.owner_id, normalize_list_name(text)), caller, people)
    names = replies.list_person_names([caller.owner_id])
    return replies.build_result("list_unknown", names, name=replies.format_name())


def get_texts(rows: Sequence[Row]) -> list[str]:
    return [row["text"] for row in rows]


def get_labels(rows: Sequence[Row]) -> tuple[DataLabels, ...]:
    return tuple({DataLabels.from_row(row) for row in rows})
