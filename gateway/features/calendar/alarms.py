"""Fires the alarms of imported events. Each becomes a reminder only when it is due."""

import asyncio
import hashlib
import logging
from dataclasses import dataclass

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.core.errors import HearthError
from gateway.features.calendar.formatter import format_alarm
from gateway.features.calendar.models import MAX_TIMESTAMP, Trigger
from gateway.features.calendar.properties import PARSE_ERRORS
from gateway.features.calendar.repository import AlarmRepository, EventRepository
from gateway.fleet.device_registry import Device, DeviceRegistry
from gateway.fleet.outbox import Outbox
from gateway.store.database import Connection, Row
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schedule import MAX_CLOCK_CORRECTION_SECONDS, Reminder, Schedule

POLL_INTERVAL_SECONDS = 5  # also the maximum delay before a changed event is noticed
BATCH_SIZE = 25
LOOKAHEAD_SECONDS = 14 * 86_400  # a series is expanded again after this time at the latest
IMPORT_GRACE_SECONDS = 600  # an alarm this recent at import still fires, unless its event has ended
MAX_LATE_SECONDS = 60  # for an alarm at or after the end of its event
MIN_DELIVERY_SECONDS = 600  # an unacknowledged alarm is withdrawn after this time and its event's end
_ID_PREFIX = "calendar_"

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Update:
    row: Row
    next_check: float
    entry_id: str | None = None  # of the series' current reminder
    trigger: Trigger | None = None  # set if that reminder is new


@dataclass
class AlarmScheduler:
    alarms: AlarmRepository
    events: EventRepository
    schedule: Schedule
    outbox: Outbox
    devices: DeviceRegistry

    def __post_init__(self) -> None:
        self._latest_poll: float = MAX_TIMESTAMP

    async def run(self) -> None:
        is_failing = False
        while True:
            try:
                delay, is_failing = await self.poll_alarms(), False
            except HearthError as error:
                if not is_failing:
                    log.error("calendar alarms are delayed until the store works: %s", error.message)
                delay, is_failing = POLL_INTERVAL_SECONDS, True
            await asyncio.sleep(delay)

    async def poll_alarms(self) -> float:
        """Processes one batch of series. Returns the seconds until the next poll."""
        now = self.schedule.read_clock()
        if not now.is_settled:
            return POLL_INTERVAL_SECONDS
        if self._latest_poll - now.wall > MAX_CLOCK_CORRECTION_SECONDS:  # the clock may have been ahead
            await self.alarms.rewind_checks(now.wall, MAX_CLOCK_CORRECTION_SECONDS)
        self._latest_poll = now.wall
        if rows := await self.alarms.read_due_series(now.wall, BATCH_SIZE):
            updates = await asyncio.to_thread(lambda: [self._plan_update(row, now.wall) for row in rows])
            await self._apply_updates(updates, now.wall)
        await self._withdraw_obsolete_reminders()
        if (next_check := await self.alarms.read_next_check()) is None:
            return POLL_INTERVAL_SECONDS
        return min(max(next_check - now.wall, 0.05), POLL_INTERVAL_SECONDS)

    def _plan_update(self, row: Row, now: float) -> _Update:
        from gateway.features.calendar.ical import MAX_OFFSET, find_triggers

        if row["last"] + MAX_OFFSET.total_seconds() < now:
            return _Update(row, MAX_TIMESTAMP)
        try:
            triggers = find_triggers(row["ical"], now, now + LOOKAHEAD_SECONDS, self.events.zone)
        except PARSE_ERRORS as error:
            log.warning("the alarms of an event cannot be read: %s", type(error).__name__)
            return _Update(row, MAX_TIMESTAMP)
        checked_until = row["checked_until"] or now - IMPORT_GRACE_SECONDS
        next_check = min([now + LOOKAHEAD_SECONDS, *(item.due for item in triggers if item.due > now)])
        for trigger in reversed(triggers):  # of several missed alarms, only the latest fires
            identity = row["owner"], row["uid"], trigger.due, trigger.title, trigger.start.isoformat()
            entry_id = _ID_PREFIX + hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
            expiry = max(trigger.end, trigger.due + MIN_DELIVERY_SECONDS)
            if entry_id == row["entry_id"] and now < expiry:
                return _Update(row, min(next_check, expiry), entry_id)
            if checked_until < trigger.due <= now < max(trigger.end, trigger.due + MAX_LATE_SECONDS):
                return _Update(row, min(next_check, expiry), entry_id, trigger)
        return _Update(row, next_check)

    async def _apply_updates(self, updates: list[_Update], now: float) -> None:
        pairs = [(update, self._build_reminder(update)) for update in updates]

        def write(db: Connection) -> list[Reminder]:
            reminders = []
            for update, reminder in pairs:
                is_written = self.alarms.write_check(db, update.row, now, update.next_check, update.entry_id)
                if is_written and reminder:
                    reminders.append(reminder)
            return reminders

        await self.schedule.add_reminders(write)

    def _build_reminder(self, update: _Update) -> Reminder | None:
        if not (update.entry_id and (trigger := update.trigger)):
            return None
        labels, devices = DataLabels.from_row(update.row), self.devices.active_devices
        recipients = (device for device in devices if (device.person or HOUSEHOLD) == labels.owner)
        language = self.devices.get_caller(next(recipients, Device("", ""))).language
        text = format_alarm(FORMATTERS[language], trigger.title, trigger.start)
        return Reminder(update.entry_id, text, trigger.due, labels)

    async def _withdraw_obsolete_reminders(self) -> None:
        """A reminder is obsolete if its event has moved, ended or been deleted, or has a later alarm."""
        all_ids = self.schedule.list_entry_ids() | self.outbox.pending.keys()
        if entry_ids := {entry_id for entry_id in all_ids if entry_id.startswith(_ID_PREFIX)}:
            for entry_id in entry_ids - await self.alarms.read_entry_ids():
                await self.schedule.delete_entry(entry_id)
                await self.outbox.dismiss_announcement(entry_id)
