"""Finds the entries that a tool's selector arguments denote, among those that the caller may access."""

from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta

from gateway.core.data_labels import HOUSEHOLD
from gateway.core.recurrence import STEP_SECONDS, Recurrence
from gateway.core.settings import Settings
from gateway.features.scheduling.entry import EntryKind, Interval, ScheduleEntry
from gateway.features.scheduling.formatter import EntryFormatter
from gateway.features.scheduling.repository import Entries, ScheduleRepository
from gateway.fleet.device_registry import Caller, DeviceRegistry
from gateway.fleet.outbox import Outbox
from gateway.locales import extract_content_words
from gateway.nlu.command import ClarificationQuestion
from gateway.nlu.grammar import GRAMMARS
from gateway.nlu.time_resolution import PERIOD_HOURS
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_integer_schema
from gateway.tools.tool import Arguments, ToolResult
from gateway.tools.tool_factory import build_name_schema, build_text_schema

RINGING_WINDOW_SECONDS = 60  # a device may go on ringing after it has acknowledged the announcement
_PERIOD_HOURS = PERIOD_HOURS | {"morning": range(12)}  # an alarm at 4:30 is a morning alarm

DATE_SCHEMA = {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d$"}
TIME_SCHEMA = {"type": "string", "pattern": r"^\d\d:\d\d$"}
_COMMON_SELECTOR = {
    "position": build_integer_schema("1 is the next due, -1 the last", -1),
    "ids": {"type": "array", "items": {"type": "string"}, "description": "Leave it out"},
}
TIMER_SELECTOR = _COMMON_SELECTOR | {
    "name": build_name_schema("Words of its name or text, or its room"),
    "length": build_integer_schema("The seconds that it was set for"),
}
DATED_SELECTOR = _COMMON_SELECTOR | {
    "name": build_text_schema("Words of its name or text"),
    "date": DATE_SCHEMA | {"description": "A day on which it is due"},
    "end_date": DATE_SCHEMA | {"description": "Extends date to a range"},
    "times": {
        "type": "array",
        "items": TIME_SCHEMA,
        "maxItems": 4,
        "description": "It is due at one of these times, HH:MM",
    },
    "period": {"type": "string", "enum": list(_PERIOD_HOURS)},
    "repeat": build_name_schema("How it repeats now, as an RRULE"),
}
SELECTOR_KEYS = TIMER_SELECTOR.keys() | DATED_SELECTOR.keys()


@dataclass
class EntryFinder:
    """Its methods raise ValueError for a selector with an invalid date or rule."""

    schedule: ScheduleRepository
    formatter: EntryFormatter
    devices: DeviceRegistry
    outbox: Outbox
    settings: Settings
    _silenced_ids: set[str] = field(default_factory=set, init=False)

    def find_pending(self, kind: EntryKind, selector: Arguments, caller: Caller) -> list[ScheduleEntry]:
        """Return matches in order of due time. Any non-guest may select a shared device's timer by name."""
        entries = self.schedule.list_by_due_time()
        entries = [entry for entry in entries if entry.kind == kind and not entry.fired_at]
        matches = self._select_entries([item for item in entries if item.is_accessible(caller)], selector)
        if not matches and kind == "timer" and selector.keys() & {"name", "ids"} and caller.role != "guest":
            shared = [entry for entry in entries if entry.labels.owner == HOUSEHOLD]
            matches = self._select_entries(shared, selector)
        if not (position := int(selector.get("position", 0))):
            return matches
        return matches[position - 1 : position] if position > 0 else matches[-1:]

    def find_fired(self, kind: EntryKind | None, selector: Arguments, caller: Caller) -> list[ScheduleEntry]:
        """Return the matches that fired for `caller` and are still retained, the latest last."""
        entries = [
            entry
            for entry in self.schedule.entries.values()
            if entry.fired_at
            and kind in (None, entry.kind)
            and entry.labels.owner in (caller.owner_id, HOUSEHOLD)
            and entry.is_accessible(caller)
        ]
        matches = [] if "position" in selector else self._select_entries(entries, selector)
        return sorted(matches, key=lambda entry: entry.fired_at or 0)

    def find_ringing(self, kind: EntryKind, selector: Arguments, caller: Caller) -> list[ScheduleEntry]:
        """Return the matches that the caller has just heard and not yet reacted to.

        Unless `selector` describes an entry, another kind may match: "it" is what rings rather than what the
        previous turn was about, and people call a ringing timer "the alarm".
        """
        is_specific = describes_entry(selector) or selector.get("all")
        fired = self.find_fired(None, selector if is_specific else {}, caller)
        fired = [entry for entry in fired if entry.id not in self._silenced_ids]
        earliest = self.schedule.read_clock().wall - RINGING_WINDOW_SECONDS
        recent = [entry for entry in fired if (entry.fired_at or 0) > earliest]
        own = [
            entry
            for entry in fired
            if entry.kind == kind and (entry in recent or entry.id in self.outbox.pending)
        ]
        if own or is_specific:
            return own
        return [entry for entry in recent if "ids" in selector or {kind, entry.kind} == {"timer", "alarm"}]

    def silence_entries(self, caller: Caller) -> None:
        """Record that `caller` has moved on, so that the entries which have fired no longer ring."""
        self._silenced_ids &= self.schedule.entries.keys()
        self._silenced_ids.update(entry.id for entry in self.find_fired(None, {}, caller))

    def get_occurrence(self, entry: ScheduleEntry, selector: Arguments) -> ScheduleEntry:
        """Return the occurrence of a matching `entry` on the selected days, or `entry` if there are none."""
        interval = self.get_selected_days(selector)
        return (interval and entry.find_occurrence(interval, self.settings.zone)) or entry

    def get_selected_days(self, selector: Arguments) -> Interval | None:
        if "date" not in selector:
            return None
        first = date.fromisoformat(selector["date"])
        return self._to_interval(first, date.fromisoformat(selector.get("end_date", selector["date"])))

    def get_skip_interval(self, series: ScheduleEntry, due: float) -> Interval:
        """Return an interval with only the occurrence at `due`. A whole day survives a change of the time."""
        if (recurrence := series.recurrence) and recurrence.frequency in STEP_SECONDS:
            return due, due + 1
        day = self.formatter.to_local_time(due).date()
        return self._to_interval(day, day)

    def request_choice(
        self, kind: EntryKind, selector: Arguments, matches: Entries, caller: Caller
    ) -> ToolResult:
        """Offer `matches`. If there are none, a name may have been misheard, so offer all entries."""
        formatter = FORMATTERS[caller.language]
        if not (entries := matches or self.find_pending(kind, {}, caller)):
            return formatter.build_result(f"no_{kind}")
        if not matches and "name" not in selector:
            return formatter.build_result("no_match")
        result = self.formatter.build_result(
            entries,
            caller,
            "" if matches else formatter.render_text("no_match"),
            self.formatter.describe_entries("entry_list", entries, caller),
            formatter.render_text("ask_which_to_keep" if selector.get("others") else "ask_which"),
        )
        slots = {"ids": " ".join(entry.id for entry in entries)}
        options = tuple(self.formatter.describe_entry(entry, caller) for entry in entries)
        return replace(result, question=ClarificationQuestion("ask_which", slots, options))

    def _to_interval(self, first: date, last: date) -> Interval:
        start = datetime.combine(first, time(), self.settings.zone)
        return start.timestamp(), datetime.combine(last + timedelta(1), time(), start.tzinfo).timestamp()

    def _select_entries(self, entries: Entries, selector: Arguments) -> list[ScheduleEntry]:
        matches = [entry for entry in entries if self._is_selected(entry, selector)]
        if not (name := selector.get("name")):
            return matches
        exact = [entry for entry in matches if entry.text.casefold() == name.casefold()]
        return exact or [entry for entry in matches if self._has_name(entry, name)]

    def _is_selected(self, entry: ScheduleEntry, selector: Arguments) -> bool:
        interval = self.get_selected_days(selector)
        if not (occurrence := entry.find_occurrence(interval, self.settings.zone) if interval else entry):
            return False
        due = self.formatter.to_local_time(occurrence.due)
        return (
            entry.id in selector.get("ids", [entry.id])
            and selector.get("length", entry.duration) == entry.duration
            and (not selector.get("times") or f"{due:%H:%M}" in selector["times"])
            and ("period" not in selector or due.hour in _PERIOD_HOURS[selector["period"]])
            and ("repeat" not in selector or _has_rule(entry, due, Recurrence.from_rrule(selector["repeat"])))
        )

    def _has_name(self, entry: ScheduleEntry, name: str) -> bool:
        """Whether the entry has every word of `name`, or `name` has every word of the entry's text."""
        device = self.devices.devices.get(entry.device_id)
        room = device.room if device and entry.kind == "timer" else None
        keywords, words = extract_content_words(name), extract_content_words(entry.text)
        room_words = extract_content_words(room or "")
        return _is_covered(keywords, words + room_words) or _is_covered(words, keywords)


def describes_entry(selector: Arguments) -> bool:
    """`ids` stands for a pronoun, so it describes none."""
    return bool((selector.keys() & SELECTOR_KEYS) - {"ids"})


def _has_rule(entry: ScheduleEntry, due: datetime, rule: Recurrence) -> bool:
    """A rule also selects a series on fewer of its days: "the weekend alarm" may be on Saturdays only."""
    if not (recurrence := entry.recurrence) or recurrence.frequency != rule.frequency:
        return False
    return not rule.weekdays or set(recurrence.weekdays or [due.weekday()]) <= set(rule.weekdays)


def _is_covered(words: list[str], others: list[str]) -> bool:
    return bool(words) and all(any(_has_same_stem(word, other) for other in others) for word in words)


def _has_same_stem(word: str, other: str) -> bool:
    """For example, "call" matches "calling", but "tea" does not match "team"."""
    short, long = sorted((word, other), key=len)
    if not long.startswith(short):
        return False
    suffix = long.removeprefix(short)
    return not suffix or any(
        grammar.match_pattern("name_inflection", suffix) for grammar in GRAMMARS.values()
    )
