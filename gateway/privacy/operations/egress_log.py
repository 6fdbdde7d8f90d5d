"""Admin operations that read the egress log."""

import json
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval

from gateway.core.data_labels import HOUSEHOLD
from gateway.core.declarations import Argument, Json, PageCursor, PageSize, declare_operation
from gateway.core.errors import AdminError
from gateway.core.settings import Settings
from gateway.fleet.device_registry import DeviceRegistry
from gateway.fleet.person_registry import PersonRegistry
from gateway.fleet.visibility import VisibleOwnerIds, is_visible, mask_hidden_fields
from gateway.privacy.egress_log import EgressLog, format_destination
from gateway.store.database import Row

MAX_PREVIEW_CHARS = 1200  # of a request body, in the record list

RecordCount = Annotated[
    int, Interval(ge=1, le=1_000_000), Argument("how many of the latest entries (20)", "-n", "N")
]


@dataclass(frozen=True)
class RecordSerializer:
    """Converts a row of the egress log for the console, and masks what the viewer may not see."""

    settings: Settings
    devices: DeviceRegistry
    people: PersonRegistry

    def serialize_row(self, row: Row, visible_owners: VisibleOwnerIds) -> dict[str, Json]:
        owner_id, people = row["owner"], self.people
        fields = {key: row[key] for key in ("at", "turn", "url", "why", "outcome", "tokens", "said", "sent")}
        fields |= {"place": row["id"], "person": people.get_name(owner_id)}
        if owner_id not in ("", HOUSEHOLD, *people, *self.devices.devices):
            fields["person"] = "Removed person"
        visible = is_visible(visible_owners, owner_id)
        fields["to"] = format_destination(self.settings, row["url"], visible=visible)
        return mask_hidden_fields(fields, visible_owners, owner_id, "url", "why", "said", "sent")


@declare_operation("ledger", "show exactly what left the house")
async def get_egress_log(log: EgressLog, /, *, limit: RecordCount = 20) -> Json:
    keys = ("at", "turn", "owner", "url", "why", "outcome", "tokens", "sent")
    return [{key: row[key] for key in keys} for row in reversed(await log.list_rows(limit))]


@declare_operation(console=True)
async def list_egress_records(
    log: EgressLog,
    serializer: RecordSerializer,
    /,
    before: PageCursor | None = None,
    limit: PageSize = 15,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    records = [serializer.serialize_row(row, visible_owners) for row in await log.list_rows(limit, before)]
    return [record | {"sent": record["sent"] and _build_preview(record["sent"])} for record in records]


@declare_operation(console=True)
async def get_egress_record(
    log: EgressLog, serializer: RecordSerializer, /, place: PageCursor, visible_owners: VisibleOwnerIds = None
) -> Json:
    """Return the record with the id `place`, including the full request body."""
    if not (row := await log.get_row(place)):
        raise AdminError(f"Record {place} is no longer in the egress log.")
    return serializer.serialize_row(row, visible_owners)


def _build_preview(body: str) -> str:
    """Return the start of the last user message of an LLM request, or else of the raw `body`."""
    try:
        messages = json.loads(body)["messages"]
        preview = next(message["content"] for message in reversed(messages) if message["role"] == "user")
    except ValueError, LookupError, TypeError, StopIteration:
        preview = body
    return str(preview)[:MAX_PREVIEW_CHARS]
