"""Admin operations on the schedule."""

from datetime import UTC, datetime
from typing import Annotated

from gateway.core.declarations import Argument, CommandGroup, Json, declare_operation
from gateway.core.errors import AdminError
from gateway.core.settings import Settings
from gateway.features.scheduling.repository import ScheduleRepository
from gateway.fleet.person_registry import PersonRegistry
from gateway.fleet.visibility import VisibleOwnerIds, is_visible, mask_hidden_fields, resolve_visible_owner
from gateway.tools.console_runner import ConsoleToolRunner

REMINDERS_GROUP = CommandGroup("reminders", "list, add and remove reminders, alarms and timers")

PersonFilter = Annotated[str | None, Argument("only this person's (default: everyone's)")]


@declare_operation("reminders list", "list the pending timers, alarms and reminders", console=True)
async def list_reminders(
    schedule: ScheduleRepository,
    people: PersonRegistry,
    settings: Settings,
    /,
    *,
    person: PersonFilter = None,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    """The fields are documented in docs/scheduling.md."""
    owner_id = people.get_person(person).id if person else None
    now, records = schedule.read_clock(), []
    for entry in schedule.list_by_due_time():
        if entry.fired_at or owner_id not in (None, entry.labels.owner):
            continue
        due = now.wall + entry.get_remaining_seconds(now)
        record = {
            "id": entry.id,
            "kind": entry.kind,
            "text": entry.text,
            "at": datetime.fromtimestamp(round(due), UTC).astimezone(settings.zone).isoformat(),
            "due": due,
            "seconds": entry.duration,
            "repeat": entry.rrule,
            "paused": entry.paused_seconds is not None,
            "person": people.get_name(entry.labels.owner),
        }
        records.append(mask_hidden_fields(record, visible_owners, entry.labels.owner, "text"))
    return records


@declare_operation("reminders add", "add a reminder", console=True, requires_daemon=True)
async def add_reminder(
    runner: ConsoleToolRunner,
    people: PersonRegistry,
    /,
    text: Annotated[str, Argument("what to remind of")],
    *,
    at: Annotated[str, Argument("as 2030-01-31T09:00, in the household's time zone", metavar="TIME")],
    repeat: Annotated[str | None, Argument("as FREQ=WEEKLY;BYDAY=MO,TH", metavar="RRULE")] = None,
    person: Annotated[str | None, Argument("whom to remind (default: the household)")] = None,
) -> Json:
    if not text.strip(".。 \t\n") or not at:
        raise AdminError("A reminder needs a text and a time.")
    owner_id = resolve_visible_owner(people, person)
    return await runner.run_tool(owner_id, "set_reminder", text=text, at=at, repeat=repeat)


@declare_operation("reminders remove", "remove a timer, alarm or reminder", console=True)
async def cancel_reminder(
    schedule: ScheduleRepository,
    people: PersonRegistry,
    /,
    id: Annotated[str, Argument("as `hearth reminders list` shows it")],
    *,
    person: PersonFilter = None,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    owner_ids = [resolve_visible_owner(people, person, visible_owners)] if person else visible_owners
    async with schedule.lock:
        if not (entry := schedule.entries.get(id)) or not is_visible(owner_ids, entry.labels.owner):
            raise AdminError("There is no such entry. It may have fired, or been cancelled.")
        await schedule.save_changes([], [entry])
    return {"cancelled": id}
