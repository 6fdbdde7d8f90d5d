"""Describes schedule entries in the caller's language."""

from collections.abc import Sequence
from datetime import UTC, datetime

from gateway.core.settings import Settings
from gateway.features.scheduling.entry import ScheduleEntry
from gateway.features.scheduling.repository import ScheduleRepository
from gateway.fleet.device_registry import Caller
from gateway.fleet.outbox import Outbox
from gateway.fleet.person_registry import PersonRegistry
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.tool import ToolResult

MAX_SPOKEN_DELAY_SECONDS = 86_400  # a confirmation states a longer delay as a date


class EntryFormatter:
    def __init__(
        self, schedule: ScheduleRepository, people: PersonRegistry, outbox: Outbox, settings: Settings
    ) -> None:
        self._schedule, self._people, self._outbox, self._zone = schedule, people, outbox, settings.zone

    def to_local_time(self, timestamp: float) -> datetime:
        return datetime.fromtimestamp(timestamp, UTC).astimezone(self._zone)

    def format_due_time(self, entry: ScheduleEntry, caller: Caller) -> str:
        formatter, now = FORMATTERS[caller.language], self._schedule.read_clock().wall
        when = formatter.format_datetime(self.to_local_time(entry.due), self.to_local_time(now))
        if entry.fired_at or not (recurrence := entry.recurrence):
            return when
        return formatter.render_text("repeated", every=formatter.format_recurrence(recurrence), when=when)

    def describe_entry(self, entry: ScheduleEntry, caller: Caller) -> str:
        formatter = FORMATTERS[caller.language]
        if entry.kind == "timer":
            template = "named_timer" if entry.text else "untitled_timer"
            length = formatter.format_duration(entry.duration or 0)
            return formatter.render_text(template, name=entry.text, length=length)
        recipient = self._people.get(entry.labels.owner) if entry.labels.owner != caller.owner_id else None
        person = formatter.render_text("for_person", name=recipient.name) if recipient else ""
        is_untitled = entry.kind == "reminder" and not entry.text
        template = "the_untitled_reminder" if is_untitled else f"the_{entry.kind}"
        when = self.format_due_time(entry, caller)
        return formatter.render_text(template, text=entry.text, when=when, person=person)

    def describe_entries(self, template: str, entries: Sequence[ScheduleEntry], caller: Caller) -> str:
        formatter = FORMATTERS[caller.language]
        descriptions = [self.describe_entry(entry, caller) for entry in entries]
        return formatter.render_text(template, entries=formatter.format_list(descriptions))

    def format_confirmation(self, entry: ScheduleEntry, caller: Caller) -> str:
        """State when an alarm or reminder will fire."""
        formatter, when = FORMATTERS[caller.language], self.format_due_time(entry, caller)
        remaining = entry.get_remaining_seconds(self._schedule.read_clock())
        if entry.boot_id and round(remaining) < MAX_SPOKEN_DELAY_SECONDS:
            when = formatter.render_text("from_now", length=formatter.format_duration(remaining))
        is_untitled = entry.kind == "reminder" and not entry.text
        template = "untitled_reminder_set" if is_untitled else f"{entry.kind}_set"
        person = self.format_recipient(entry.labels.owner, caller)
        return formatter.render_text(template, when=when, text=entry.text, person=person)

    def format_recipient(self, owner_id: str, caller: Caller) -> str:
        if owner_id != caller.owner_id and (person := self._people.get(owner_id)):
            return person.name
        return FORMATTERS[caller.language].render_text("you")

    def format_timer_status(self, timer: ScheduleEntry, caller: Caller, template: str = "") -> str:
        formatter = FORMATTERS[caller.language]
        remaining = formatter.format_duration(timer.get_remaining_seconds(self._schedule.read_clock()))
        template = template or ("timer_left" if timer.paused_seconds is None else "timer_paused")
        return formatter.render_text(template, timer=self.describe_entry(timer, caller), length=remaining)

    def format_delivery_warning(self, owner_id: str, caller: Caller) -> str:
        formatter = FORMATTERS[caller.language]
        if self._outbox.can_deliver(owner_id):
            return ""
        if owner_id == caller.owner_id:
            return formatter.render_text("undeliverable")
        return formatter.render_text("undeliverable_to_person", person=self._people[owner_id].name)

    def build_result(self, entries: Sequence[ScheduleEntry], caller: Caller, *sentences: str) -> ToolResult:
        """Attach the labels and values of `entries` to the `sentences` that describe them."""
        owner_ids = {entry.labels.owner for entry in entries if entry.kind != "timer"} - {caller.owner_id}
        names = (self._people[owner_id].name for owner_id in owner_ids if owner_id in self._people)
        values = (*(entry.text for entry in entries), *names)
        message = FORMATTERS[caller.language].join_sentences(*sentences)
        return ToolResult("ok", message, labels=tuple(entry.labels for entry in entries), values=values)
