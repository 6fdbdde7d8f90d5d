"""Admin operations on the calendar."""

import base64
from datetime import date, timedelta
from typing import Annotated

from annotated_types import Interval

from gateway.core.clock import Clock
from gateway.core.data_labels import DataLabels
from gateway.core.declarations import Argument, CommandGroup, FileContent, Json, declare_operation
from gateway.core.errors import AdminError
from gateway.features.calendar.commands import CalendarOwner
from gateway.features.calendar.models import CalendarError, to_zoned_datetime
from gateway.features.calendar.repository import EventRepository
from gateway.fleet.person_registry import PersonRegistry
from gateway.fleet.visibility import VisibleOwnerIds, resolve_visible_owner

CALENDAR_GROUP = CommandGroup("calendar", "list, import and export events")

StartDate = Annotated[
    Annotated[date, Interval(ge=date(1900, 1, 1), le=date(2200, 1, 1))] | None,
    Argument("as 2030-01-31 (default: today)", flag="--from", metavar="DATE"),
]
DayCount = Annotated[int, Interval(ge=1, le=366), Argument("how many days (14)", metavar="N")]


@declare_operation("calendar list", "list the coming events", console=True)
async def list_calendar_events(
    repository: EventRepository,
    people: PersonRegistry,
    clock: Clock,
    /,
    *,
    start: StartDate = None,
    days: DayCount = 14,
    person: CalendarOwner = None,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    owner_id = resolve_visible_owner(people, person, visible_owners)
    range_start = to_zoned_datetime(start or clock.get_datetime(repository.zone).date(), repository.zone)
    records = []
    for event in await repository.find_events(owner_id, range_start, range_start + timedelta(days)):
        owner_name = people.get_name(event.labels.owner) or event.labels.owner
        record = {
            "start": event.occurrence.start.isoformat(),
            "end": event.occurrence.end.isoformat(),
            "title": event.occurrence.title,
            "place": event.occurrence.location or None,
            "calendar": f"{event.subscription} (read-only)" if event.subscription else owner_name,
        }
        records.append(record)
    return records


@declare_operation("calendar import", "read an iCalendar (.ics) file", console=True)
async def import_calendar(
    repository: EventRepository, people: PersonRegistry, /, file: FileContent, *, person: CalendarOwner = None
) -> Json:
    labels = DataLabels(resolve_visible_owner(people, person))
    try:
        parsed = await repository.import_file(base64.b64decode(file), labels)
    except CalendarError as error:
        raise AdminError(f"Nothing was imported: {error}") from None
    return {
        "events": len(parsed.series),
        "added": len(parsed.series) - parsed.replaced_count,
        "merged": parsed.replaced_count + parsed.duplicate_count,
        "alarms": parsed.alarm_count,
        **parsed.report.to_json(),
    }


@declare_operation()
async def export_calendar(
    repository: EventRepository, people: PersonRegistry, /, person: str | None = None
) -> Json:
    return await repository.export_file(resolve_visible_owner(people, person))
