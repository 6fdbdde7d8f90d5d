"""Fires due entries. Each announcement is posted in the transaction that updates its entry."""

import asyncio
import json
import logging
from dataclasses import dataclass, replace
from functools import partial

from gateway.core.async_wait import wait_for_event
from gateway.core.clock import Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.injection import Lifespan
from gateway.core.settings import Settings
from gateway.features.scheduling.clock import JumpFilter
from gateway.features.scheduling.entry import ScheduleEntry
from gateway.features.scheduling.formatter import EntryFormatter
from gateway.features.scheduling.repository import Entries, ScheduleRepository, write_changes
from gateway.fleet.device_registry import Caller, Device, DeviceRegistry
from gateway.fleet.outbox import Announcement, Outbox
from gateway.fleet.person_registry import PersonRegistry
from gateway.llm.types import ToolCall
from gateway.tools.executor import ToolExecutor
from gateway.tools.registry import ToolRegistry
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schedule import MAX_CLOCK_CORRECTION_SECONDS, ClockReading
from gateway.tools.tool import ToolContext

POLL_SECONDS, IDLE_POLL_SECONDS = 1, 30  # polling is needed because the wall clock can jump
LATE_THRESHOLD_SECONDS = 60
MAX_ACTION_DELAY_SECONDS = 600  # a later action is dropped, so that the lights do not turn off hours late
SNOOZE_WINDOW_SECONDS = 3600
MAX_DRIFT_SECONDS = 2
TOOL_REGISTRATION_TIMEOUT_SECONDS = 20  # shortly after startup, the tool's service may still be connecting
_ERROR_CODES = {
    "deny": ErrorCode.NOT_ALLOWED,
    "approve": ErrorCode.NOT_ALLOWED,
    "invalid": ErrorCode.TOOL_FAILED,
}

log = logging.getLogger(__name__)


@dataclass
class Scheduler:
    schedule: ScheduleRepository
    formatter: EntryFormatter
    actions: ActionRunner
    devices: DeviceRegistry
    outbox: Outbox
    settings: Settings
    clock: Clock

    def __post_init__(self) -> None:
        self._jump_filter = JumpFilter()
        self._previous_reading = self._read_clock()
        self._is_store_failing = False

    async def run(self) -> None:
        self._update_devices()
        with (
            self.schedule.watch_changes() as changed,
            self.devices.watch_devices(lambda _: self._update_devices()),
        ):
            try:
                while True:
                    changed.clear()
                    await wait_for_event(changed, await self.poll_entries())
            finally:
                await self._flush_unsaved()

    async def poll_entries(self) -> float:
        """Fire the due entries. Returns the seconds until the next poll."""
        entries = self.schedule.entries.values()
        async with self.schedule.lock:
            now = self._read_clock()
            self._handle_clock_jump(now)
            for fired in [entry for entry in entries if entry.fired_at]:
                await self._undo_early_firing(fired, now)
            for due in sorted((entry for entry in entries if entry.is_due(now)), key=lambda entry: entry.due):
                await (self._start_action if due.call else self._fire_entry)(due, now)
            for fired in [entry for entry in entries if entry.fired_at]:
                await self._refresh_fired_entry(fired, now)
            await self._flush_unsaved()
        await self.outbox.delete_expired()
        # An overdue entry is blocked by the store or the clock, so it must not shorten the interval.
        upcoming = [entry for entry in entries if entry.is_running and entry.get_remaining_seconds(now) > 0]
        now = self._read_clock()
        delays = [max(entry.get_remaining_seconds(now), 0.05) for entry in upcoming]
        return min([POLL_SECONDS if entries or self._is_store_failing else IDLE_POLL_SECONDS, *delays])

    def _read_clock(self) -> ClockReading:
        return self._jump_filter.filter_time(self.schedule.read_clock())

    def _update_devices(self) -> None:
        self.outbox.update_devices(list(map(self.devices.get_caller, self.devices.active_devices)))
        self.schedule.notify_watchers()  # a device that displays timers may have been reassigned

    async def _flush_unsaved(self) -> None:
        """Write the deferred changes. One transaction keeps entries and announcements consistent."""
        if not (self.schedule.unsaved_ids or self.outbox.unsaved_ids):
            return
        ids = set(self.schedule.unsaved_ids)
        try:
            await self.outbox.flush(self.schedule.build_unsaved_write())
        except HearthError as error:
            if not self._is_store_failing:
                log.error("schedule changes are held in memory until a write succeeds: %s", error.message)
            self._is_store_failing = True
        else:
            self.schedule.unsaved_ids -= ids
            self._is_store_failing = False

    def _handle_clock_jump(self, now: ClockReading) -> None:
        """Update `due` after a wall-clock jump, because a countdown falls back on it after a reboot."""
        previous, self._previous_reading = self._previous_reading, now
        backward_seconds = (previous.wall - previous.uptime) - (now.wall - now.uptime)
        adjusted = []
        for entry in (entry for entry in self.schedule.entries.values() if entry.is_running):
            remaining = entry.get_remaining_seconds(now)
            if entry.rrule and backward_seconds > MAX_CLOCK_CORRECTION_SECONDS:
                adjusted.append(entry.with_next_occurrence(now.wall, self.settings.zone) or entry)
            elif entry.boot_id == now.boot_id and abs(now.wall + remaining - entry.due) > MAX_DRIFT_SECONDS:
                adjusted.append(entry.with_countdown(remaining, now))
        if adjusted:
            self.schedule.defer_changes(adjusted)

    async def _undo_early_firing(self, fired: ScheduleEntry, now: ClockReading) -> None:
        """Reschedule `fired` if it fired while the clock was ahead and is not due yet."""
        if (fired.fired_at or 0) <= now.latest + LATE_THRESHOLD_SECONDS:
            return
        if fired.due <= now.latest or fired.boot_id == now.boot_id:  # a countdown ignores the wall clock
            self.schedule.defer_changes([replace(fired, fired_at=now.wall)])
            return
        series_id, is_occurrence, _ = fired.id.partition("-")
        if is_occurrence:
            series = self.schedule.entries.get(series_id)
            restored = series and series.with_next_occurrence(now.wall, self.settings.zone)
        else:
            restored = replace(fired, fired_at=None).with_new_id()
            restored = restored.with_next_occurrence(now.wall, self.settings.zone) or restored
        self.schedule.defer_changes([restored] if restored else [], [fired])
        await self.outbox.dismiss_announcement(fired.id)

    async def _fire_entry(self, entry: ScheduleEntry, now: ClockReading) -> None:
        fired = replace(entry, fired_at=now.wall)  # a series' last occurrence keeps its rule and id
        # At most one occurrence is pending, however many were missed or undelivered.
        deleted = [old for old in self.schedule.entries.values() if old.id.startswith(f"{entry.id}-")]
        upserted = [fired]
        if series := entry.with_next_occurrence(now.wall, self.settings.zone):
            fired = replace(fired.with_due_time(entry.due), id=f"{entry.id}-{entry.due:.0f}")
            upserted = [fired, series]
        # A reminder for another person must not be delivered on the device that set it.
        device_id = entry.device_id if entry.creator_id == entry.labels.owner else None
        text = self._format_announcement(fired, now)
        announcement = Announcement(entry.kind, text, entry.labels, device_id, id=fired.id)
        await self._post_and_save(announcement, upserted, deleted)
        for previous in deleted:
            if previous.id != fired.id:
                await self.outbox.dismiss_announcement(previous.id)

    async def _start_action(self, entry: ScheduleEntry, now: ClockReading) -> None:
        caller = self._get_origin_caller(entry)
        if now.wall - entry.due <= MAX_ACTION_DELAY_SECONDS:
            await self.actions.start_action(entry, caller)
            return
        formatter, when = FORMATTERS[caller.language], self.formatter.format_due_time(entry, caller)
        reason = formatter.render_text("action_missed", when=when)
        text = formatter.render_text("action_failed", text=entry.text, reason=reason)
        notice = Announcement("action", text, entry.labels, entry.device_id, id=entry.id)
        # Keep the entry for `_undo_early_firing`.
        await self._post_and_save(notice, [replace(entry, fired_at=now.wall)], [])

    async def _post_and_save(self, announcement: Announcement, upserted: Entries, deleted: Entries) -> None:
        """Post `announcement` and update the schedule, in memory if the write fails."""
        announcement = replace(announcement, at=self.clock.get_time())
        is_saved = await self.outbox.post(announcement, partial(write_changes, upserted, deleted))
        (self.schedule.update_cache if is_saved else self.schedule.defer_changes)(upserted, deleted)

    async def _refresh_fired_entry(self, fired: ScheduleEntry, now: ClockReading) -> None:
        """Reword a pending announcement that has become late, or drop an entry that is too old to snooze."""
        if announcement := self.outbox.pending.get(fired.id):
            if not fired.call and (text := self._format_announcement(fired, now)) != announcement.text:
                await self.outbox.post(replace(announcement, text=text))
        elif now.earliest - (fired.fired_at or 0) > SNOOZE_WINDOW_SECONDS:
            self.schedule.defer_changes([], [fired])

    def _format_announcement(self, entry: ScheduleEntry, now: ClockReading) -> str:
        owner_id, caller = entry.labels.owner, self._get_origin_caller(entry)
        if caller.owner_id != owner_id:  # use the language of a device that will deliver it
            devices = (device for device in self.devices.active_devices if device.person == owner_id)
            caller = next(map(self.devices.get_caller, devices), caller)
        formatter, is_late = FORMATTERS[caller.language], now.wall - entry.due > LATE_THRESHOLD_SECONDS
        sender = self.devices.people.get(entry.creator_id) if entry.creator_id != owner_id else None
        template = {
            "timer": "timer_fired",
            "alarm": "alarm_fired_late" if is_late else "alarm_fired",
            "reminder": "reminder_fired" if entry.text else "untitled_reminder_fired",
        }[entry.kind]
        message = formatter.render_text(
            template,
            text=entry.text,
            timer=self.formatter.describe_entry(entry, caller),
            time=formatter.format_time(self.formatter.to_local_time(entry.due)),
            sender=formatter.render_text("from_person", name=sender.name) if sender else "",
        )
        note = formatter.render_text("late", when=self.formatter.format_due_time(entry, caller))
        return formatter.join_sentences(message, note if is_late else "")

    def _get_origin_caller(self, entry: ScheduleEntry) -> Caller:
        """A device that no longer exists counts as revoked."""
        return self.devices.get_caller(Device(entry.device_id, entry.device_id, revoked=True))


@dataclass
class ActionRunner:
    """Runs scheduled actions, each at most once."""

    schedule: ScheduleRepository
    people: PersonRegistry
    outbox: Outbox
    registry: ToolRegistry
    executor: ToolExecutor
    lifespan: Lifespan

    async def start_action(self, entry: ScheduleEntry, origin: Caller) -> None:
        """Replace `entry` with a stored announcement that is delivered only if the daemon crashes midway."""
        person = self.people.get(entry.creator_id)  # it runs as its creator, whoever has the device now
        caller = Caller(replace(origin.device, person=person.id if person else None), person, origin.language)
        text = FORMATTERS[caller.language].render_text("action_interrupted", text=entry.text)
        now = self.schedule.read_clock().wall
        notice = Announcement("action", text, entry.labels, entry.device_id, at=now, id=entry.id)
        try:
            await self.outbox.persist_announcement(notice, partial(write_changes, [], [entry]))
        except HearthError:  # it must not run unrecorded, so the next poll retries it
            return
        self.schedule.update_cache([], [entry])
        self.lifespan.start_task(self._run_action(entry, caller, notice))

    async def _run_action(self, entry: ScheduleEntry, caller: Caller, notice: Announcement) -> None:
        formatter, labels = FORMATTERS[caller.language], entry.labels
        name, arguments, turn_id, private = json.loads(entry.call or "")
        call, context = ToolCall("", name, arguments), ToolContext(turn_id, caller, labels, private=private)
        try:
            reason = formatter.language.get_error_message(ErrorCode.NOT_ALLOWED)
            if not caller.device.revoked and caller.owner_id == entry.creator_id:
                for _ in range(TOOL_REGISTRATION_TIMEOUT_SECONDS):
                    if name not in self.registry.tools:
                        await asyncio.sleep(1)
                decision = await self.executor.authorize_call(call, context)
                result = await self.executor.execute_preauthorized(call, context, "scheduled")
                if result.status == "ok":
                    await self.outbox.dismiss_announcement(notice.id)
                    return
                code = _ERROR_CODES.get(decision.action)
                reason = formatter.language.get_error_message(code) if code else result.message[:300]
                labels = labels.merge_with(result.labels)
            text = formatter.render_text("action_failed", text=entry.text, reason=reason)
            await self.outbox.post(replace(notice, text=text, labels=labels))
        except HearthError as error:
            log.error("the outcome of scheduled action %s is unknown: %s", entry.id, error.message)
            await self.outbox.post(notice)
