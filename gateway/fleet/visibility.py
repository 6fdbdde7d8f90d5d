"""Restricts an operation's results to the owners whose content the console session may read."""

import json
from typing import Annotated

from gateway.core.data_labels import HOUSEHOLD
from gateway.core.declarations import NOT_IN_CLI, Json
from gateway.core.errors import AdminError
from gateway.fleet.person_registry import PersonRegistry

# None means all owners. The CLI is not restricted, since it can read the store's key.
VisibleOwnerIds = Annotated[list[str] | None, NOT_IN_CLI]

# The query's first parameter must be `to_sql_parameter(visible_owners)`.
VISIBLE_OWNER_SQL = "(?1 IS NULL OR +owner IN (SELECT value FROM json_each(?1)))"


def list_visible_owners(people: PersonRegistry, person_id: str) -> list[str]:
    """Return the household, the person and all children. Any other owner counts as another adult."""
    return [HOUSEHOLD, person_id, *(person.id for person in people.values() if person.role == "child")]


def to_sql_parameter(visible_owners: VisibleOwnerIds) -> str | None:
    return None if visible_owners is None else json.dumps(visible_owners)


def is_visible(visible_owners: VisibleOwnerIds, owner_id: str | None) -> bool:
    return visible_owners is None or (owner_id or HOUSEHOLD) in visible_owners


def is_everyone_visible(people: PersonRegistry, visible_owners: VisibleOwnerIds) -> bool:
    return all(is_visible(visible_owners, person_id) for person_id in people)


def mask_hidden_fields(
    fields: dict[str, Json], visible_owners: VisibleOwnerIds, owner_id: str | None, *content_keys: str
) -> dict[str, Json]:
    """Add `hidden` to `fields`. If it is true, set each of `content_keys` to None."""
    is_hidden = not is_visible(visible_owners, owner_id)
    return fields | dict.fromkeys(content_keys if is_hidden else ()) | {"hidden": is_hidden}


def resolve_visible_owner(
    people: PersonRegistry, person: str | None, visible_owners: VisibleOwnerIds = None
) -> str:
    """Return the owner id for a person's name, or HOUSEHOLD for None. Raises AdminError if it is hidden."""
    owner_id = people.get_person(person).id if person else HOUSEHOLD
    if not is_visible(visible_owners, owner_id):
        raise AdminError(f"The content of {people.get_name(owner_id)} is hidden from this session.")
    return owner_id
