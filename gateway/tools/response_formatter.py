"""Renders response templates, and formats times, durations and lists in each language."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time

from gateway.core.recurrence import LAST, STEP_SECONDS, Recurrence
from gateway.locales import LANGUAGES, Language
from gateway.locales.loader import load_locale_directory
from gateway.nlu.command import ClarificationQuestion
from gateway.tools.tool import ToolResult

MAX_SPOKEN_ITEMS = 30  # a longer list ends with "and 12 more"
# These slots hold generated text. Any other slot may hold household data.
BUILT_IN_SLOTS = {"length", "value", "amount", "result", "source", "target", "devices", "days", "limit"}
MAX_DAYS_WITHOUT_YEAR = 300  # a date that is further from today is spoken with its year
_RELATIVE_DAYS = {-1: "yesterday", 0: "today", 1: "tomorrow"}
_UNIT_SECONDS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}


@dataclass(frozen=True)
class ResponseFormatter:
    language: Language
    phrases: Mapping[str, str]
    questions: Mapping[str, str]
    counts: Mapping[str, Sequence[str]]  # singular and plural
    day_parts: Sequence[str]  # indexed by hour

    def render_verbatim(self, template: str, **slots: object) -> str:
        """Keeps the slots unchanged, so that redaction finds each of a result's `values`."""
        return (self.phrases.get(template) or self.questions[template]).format(**slots)

    def render_text(self, template: str, **slots: object) -> str:
        """Render `template`, and remove the extra whitespace that an empty slot leaves."""
        text = self.render_verbatim(template, **slots)
        return re.sub(r" (?=[,?:]|\.(?!\w))|(?<=m\.)\.(?!\.)", "", " ".join(text.split()))

    def build_result(self, template: str, **slots: object) -> ToolResult:
        known_slots = {name: str(value) for name, value in slots.items()}
        question = ClarificationQuestion(template, known_slots) if template in self.questions else None
        message = self.join_sentences(self.render_text(template, **slots))
        return ToolResult("ok", message, values=self.select_values(slots), question=question)

    def build_error(self, template: str, diagnosis: str, **slots: object) -> ToolResult:
        message = self.join_sentences(self.render_text(template, **slots))
        return ToolResult("error", message, diagnosis, values=self.select_values(slots))

    def select_values(self, slots: Mapping[str, object]) -> tuple[str, ...]:
        values = (str(value) for name, value in slots.items() if name not in BUILT_IN_SLOTS)
        return tuple(value for value in values if value != self.phrases["you"])

    def join_sentences(self, *sentences: str) -> str:
        return self.language.space.join(text[0].upper() + text[1:] for text in sentences if text)

    def format_count(self, count: int, noun: str) -> str:
        return self.counts[noun][count != 1].format(count=count)

    def format_list(self, items: Sequence[str]) -> str:
        if (omitted_count := len(items) - MAX_SPOKEN_ITEMS) > 0:
            items = [*items[:MAX_SPOKEN_ITEMS], self.render_text("more", count=omitted_count)]
        return self.phrases["and"].join(filter(None, [self.phrases["comma"].join(items[:-1]), *items[-1:]]))

    def format_duration(self, seconds: float) -> str:
        parts, rest = [], max(1, round(seconds))
        for unit, size in _UNIT_SECONDS.items():
            count, rest = divmod(rest, size)
            parts += [self.format_count(count, unit)] if count else []
        return self.language.space.join(parts)

    def format_time(self, at: datetime) -> str:
        slots = {"hour": at.hour % 12 or 12, "minute": f"{at.minute:02}", "part": self.day_parts[at.hour]}
        return self.render_text("time" if at.minute else "full_hour", **slots)

    def format_datetime(self, at: datetime, now: datetime) -> str:
        day = self.format_date(at.date(), now.date())
        return self.render_text("day_and_time", day=day, time=self.format_time(at))

    def format_date(self, day: date, today: date) -> str:
        offset_days = (day - today).days
        template = "on_date" if abs(offset_days) < MAX_DAYS_WITHOUT_YEAR else "in_year"
        template = _RELATIVE_DAYS.get(offset_days, template)
        return self.render_text(f"day_{template}", **self.language.get_date_slots(day))

    def format_recurrence(self, recurrence: Recurrence) -> str:
        every = self._format_repeat_days(recurrence)
        if recurrence.count:
            return self.render_text(
                "repeat_count", every=every, times=self.format_count(recurrence.count, "time")
            )
        if not (until := recurrence.until):
            return every
        has_time = recurrence.frequency in STEP_SECONDS and until.time() < time(23, 59)
        template = "repeat_until_time" if has_time else "repeat_until"
        slots = self.language.get_date_slots(until)
        return self.render_text(template, every=every, time=self.format_time(until), **slots)

    def _format_repeat_days(self, recurrence: Recurrence) -> str:
        every = self.format_count(recurrence.interval, f"every_{recurrence.frequency.lower()}")
        if recurrence.month_day:
            template = "repeat_last_day" if recurrence.month_day == LAST else "repeat_month_day"
            return self.render_text(template, every=every, day=recurrence.month_day)
        if not recurrence.weekdays:
            return every
        days = self.format_list([self.language.weekdays[day] for day in recurrence.weekdays])
        if recurrence.position:
            position = self.phrases[
                f"position_{'last' if recurrence.position == LAST else recurrence.position}"
            ]
            return self.render_text("repeat_position", every=every, position=position, days=days)
        days = self.phrases["workday"] if recurrence.weekdays == (0, 1, 2, 3, 4) else days
        template = "on_days" if recurrence.interval == 1 else "on_days_of"
        return self.render_text(template, days=days, every=every)


FORMATTERS = {
    code: ResponseFormatter(LANGUAGES[code], **data)
    for code, data in load_locale_directory("responses").items()
}
