"""One timer, alarm, reminder or scheduled action."""

import secrets
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from typing import Literal, Self

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.core.recurrence import Recurrence
from gateway.fleet.device_registry import Caller
from gateway.tools.schedule import ClockReading
from gateway.tools.tool import ToolContext

EntryKind = Literal["timer", "alarm", "reminder", "action"]
type Interval = tuple[float, float]  # timestamps; the end is exclusive

EPSILON_SECONDS = 0.001  # makes a search for the occurrence after a timestamp include that timestamp


def _generate_id() -> str:
    return f"e{secrets.token_hex(6)}"


@dataclass(frozen=True, slots=True)
class ScheduleEntry:
    kind: EntryKind
    text: str  # a timer's or alarm's name, a reminder's subject, or an action's description
    due: float
    device_id: str  # of the requesting device
    creator_id: str
    labels: DataLabels  # `labels.owner` is the recipient
    boot_id: str | None = None  # during this boot, `deadline` applies instead of `due`
    deadline: float | None = None  # uptime
    duration: int | None = None  # a timer's initial seconds
    paused_seconds: float | None = None  # the time that remains, if it is paused
    rrule: str | None = None
    first_time: str | None = None  # wall-clock time of the first occurrence
    call: str | None = None  # an action's tool call, as JSON
    fired_at: float | None = None  # a fired entry is retained for snoozing
    skipped: tuple[Interval, ...] = ()  # a series has no occurrence in these
    id: str = field(default_factory=_generate_id)

    @classmethod
    def from_context(cls, kind: EntryKind, text: str, context: ToolContext) -> Self:
        """The entry has no due time yet."""
        return cls(kind, text, 0, context.caller.device.id, context.caller.owner_id, context.labels)

    @property
    def is_running(self) -> bool:
        return self.fired_at is None and self.paused_seconds is None

    @property
    def recurrence(self) -> Recurrence | None:
        return Recurrence.from_rrule(self.rrule) if self.rrule else None

    def is_accessible(self, caller: Caller) -> bool:
        # An entry that was set on this device while the device was shared is still delivered here.
        is_inherited = (self.labels.owner, self.device_id) == (HOUSEHOLD, caller.device.id)
        return is_inherited or caller.owner_id in (self.labels.owner, self.creator_id)

    def get_remaining_seconds(self, now: ClockReading) -> float:
        if self.paused_seconds is not None:
            return self.paused_seconds
        if self.deadline is not None and self.boot_id == now.boot_id:
            return self.deadline - now.uptime
        return self.due - now.wall

    def is_due(self, now: ClockReading) -> bool:
        is_clock_reliable = now.is_settled or self.boot_id == now.boot_id
        return self.is_running and is_clock_reliable and self.get_remaining_seconds(now) <= 0

    def find_occurrence(self, interval: Interval, zone: tzinfo | None) -> Self | None:
        """Return the first pending occurrence in `interval`, as an entry that does not recur."""
        start, end = interval
        entry = self if self.due >= start else self.with_next_occurrence(start - EPSILON_SECONDS, zone)
        return entry.with_due_time(entry.due) if entry and entry.due < end else None

    def with_due_time(self, due: float) -> Self:
        """Return the entry as one that fires once, by the wall clock."""
        once = replace(self, rrule=None, first_time=None, skipped=())
        return replace(once, due=due, boot_id=None, deadline=None, paused_seconds=None)

    def with_countdown(self, seconds: float, now: ClockReading) -> Self:
        entry = (self.with_new_id() if self.fired_at else self).with_due_time(now.wall + seconds)
        return replace(entry, fired_at=None, boot_id=now.boot_id, deadline=now.uptime + seconds)

    def with_next_occurrence(self, after: float, zone: tzinfo | None) -> Self | None:
        """Return None if the entry does not recur, or if its series has ended."""
        if not (recurrence := self.recurrence) or not self.first_time:
            return None
        first_time = datetime.fromisoformat(self.first_time)
        while at := recurrence.find_next_occurrence(after, first_time, zone):
            due = at.timestamp()
            if not (ends := [end for start, end in self.skipped if start <= due < end]):
                return replace(self, due=due)
            after = max(due, max(ends) - EPSILON_SECONDS)
        return None

    def with_skipped(self, interval: Interval, now: float, zone: tzinfo | None) -> Self | None:
        """Return the series without its occurrences in `interval`, or None if no other remains."""
        skipped = (*(earlier for earlier in self.skipped if earlier[1] > now), interval)
        return replace(self, skipped=skipped).with_next_occurrence(self.due - EPSILON_SECONDS, zone)

    def with_text(self, text: str, labels: DataLabels) -> Self:
        """`labels` are those of the turn that supplied `text`."""
        return replace(self, text=text, labels=self.labels.merge_with([labels]))

    def with_new_id(self) -> Self:
        """The announcement reuses the entry's id, and a device may skip an id that it has already played."""
        return replace(self, id=_generate_id())
