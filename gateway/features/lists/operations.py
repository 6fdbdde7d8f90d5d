"""Admin operations on lists."""

from collections.abc import Sequence
from typing import Annotated

from annotated_types import Interval

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.core.declarations import Argument, CommandGroup, Json, declare_operation
from gateway.core.errors import AdminError
from gateway.features.lists.access import ListAccess
from gateway.features.lists.matching import match_item
from gateway.features.lists.names import normalize_list_name
from gateway.features.lists.repository import MAX_ITEMS, ListFullError, ListKey
from gateway.fleet.visibility import VisibleOwnerIds, is_visible, resolve_visible_owner
from gateway.store.database import Row
from gateway.tools.tool_factory import MAX_NAME_CHARS, MAX_TEXT_CHARS

LISTS_GROUP = CommandGroup("lists", "show and change the shopping list and other lists")

ItemId = Annotated[int, Interval(ge=0, lt=1 << 63)]
ListName = Annotated[str, Argument("shopping, to-do, or another list's name")]
ListUser = Annotated[str | None, Argument("as this person (default: the shared devices)")]


@declare_operation("lists show", "list the items of a list")
async def show_list(access: ListAccess, /, name: ListName, *, person: ListUser = None) -> Json:
    key = await _resolve_list(access, name, person)
    return await _build_records(access, await access.repository.read_items(key))


@declare_operation("lists add", "add an item to a list", console=True)
async def add_list_item(
    access: ListAccess,
    /,
    name: ListName,
    text: Annotated[str, Argument("one item")],
    *,
    person: ListUser = None,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    key, text = await _resolve_list(access, name, person, visible_owners), " ".join(text.split())
    if not 0 < len(key.name) <= MAX_NAME_CHARS or not 0 < len(text) <= MAX_TEXT_CHARS:
        raise AdminError(
            f"A list's name has 1 to {MAX_NAME_CHARS} characters, and an item 1 to {MAX_TEXT_CHARS}."
        )
    try:
        rows = await access.repository.add_items(key, [text], DataLabels(key.owner_id))
    except ListFullError:
        raise AdminError(f"One owner's lists hold at most {MAX_ITEMS} items. Remove some first.") from None
    return {"list": key.name, "text": text, "added": bool(rows)}


@declare_operation("lists remove", "remove an item from a list")
async def remove_named_item(
    access: ListAccess,
    /,
    name: ListName,
    item: Annotated[str, Argument("its text or id")],
    *,
    person: ListUser = None,
) -> Json:
    key = await _resolve_list(access, name, person)
    rows = await access.repository.read_items(key)
    match = match_item(item, rows)
    selected = [row for row in rows if item in (row["text"], str(row["id"]))]
    if not (selected := selected[:1] or (match.rows if match.is_certain else [])):
        raise AdminError(f"The {key.name} list has no item {item!r}. See `hearth lists show`.")
    await access.repository.delete_items(selected)
    return {"removed": selected[0]["id"], "text": selected[0]["text"]}


@declare_operation(console=True)
async def get_list_items(access: ListAccess, /, visible_owners: VisibleOwnerIds = None) -> Json:
    return await _build_records(access, await access.repository.read_visible_items(visible_owners))


@declare_operation(console=True)
async def remove_list_item(access: ListAccess, /, id: ItemId, visible_owners: VisibleOwnerIds = None) -> Json:
    await access.repository.delete_visible_item(id, visible_owners)
    return {"removed": id}


async def _resolve_list(
    access: ListAccess, name: str, person: str | None, visible_owners: VisibleOwnerIds = None
) -> ListKey:
    """A console session may name a hidden person only for a list that they have shared with it."""
    key = ListKey(resolve_visible_owner(access.people, person), normalize_list_name(name))
    shared_with = (await access.repository.read_shares()).get(key, ())
    if any(is_visible(visible_owners, person_id) for person_id in shared_with):
        return key
    if target := await access.find_list(resolve_visible_owner(access.people, person, visible_owners), name):
        return target.key
    raise AdminError(f"{name} is not shared with {person or 'the household'}. Name its owner with --person.")


async def _build_records(access: ListAccess, rows: Sequence[Row]) -> Json:
    shares, get_name = await access.repository.read_shares(), access.people.get_name
    return [
        {
            "id": row["id"],
            "list": row["list"],
            "text": row["text"],
            "person": get_name(row["owner"]),
            "shared_with": [
                get_name(person_id) or HOUSEHOLD
                for person_id in shares.get(ListKey(row["owner"], row["list"]), ())
            ],
        }
        for row in rows
    ]
