"""Words events, times and periods for speech."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta

from gateway.core.recurrence import Recurrence
from gateway.features.calendar.models import DEFAULT_DURATION, Occurrence
from gateway.features.calendar.repository import StoredEvent
from gateway.features.calendar.time_arguments import DAY, MAX_QUERY_SPAN, MINUTE, Period
from gateway.features.calendar.tool_specs import MAX_TITLE_CHARS
from gateway.nlu.command import ClarificationQuestion
from gateway.tools.response_formatter import ResponseFormatter
from gateway.tools.schedule import Reminder
from gateway.tools.tool import Arguments, ToolResult


@dataclass(frozen=True)
class EventFormatter:
    """Inserts titles and places verbatim, so that redaction finds each of a result's `values`."""

    base: ResponseFormatter
    now: datetime

    def render_text(self, template: str, **slots: object) -> str:
        text = self.base.render_verbatim(template, **slots)
        return text.replace("a.m..", "a.m.").replace("p.m..", "p.m.")

    def build_result(
        self, template: str, quoted: Sequence[StoredEvent] = (), title: str = "", **slots: object
    ) -> ToolResult:
        """`title` and the events in `quoted` must be all of the household data in `slots`."""
        values = [title]
        for event in quoted:
            values += [event.occurrence.title, event.occurrence.location, event.subscription]
        return ToolResult(
            "ok",
            self.render_text(template, title=title, **slots),
            labels=tuple(event.labels for event in quoted),
            values=tuple(filter(None, values)),
            question=ClarificationQuestion(template) if template in self.base.questions else None,
            referent=_build_referent(quoted[0].occurrence) if len(quoted) == 1 else {},
        )

    def build_absence_result(self, title: str, period: Period) -> ToolResult:
        template = "calendar_not_found" if period.is_open else "calendar_not_found_then"
        return self.build_result(
            template if title else "calendar_empty", (), title, period=self.format_period(period)
        )

    def build_choice_result(self, events: Sequence[StoredEvent]) -> ToolResult:
        """Each option of the question is a local start time and a title."""
        template = "ask_which_event" if len(events) > 1 else "ask_only_event"
        text = self.format_events(events, len(events), "calendar_alternative")
        options = tuple(f"{item.occurrence.start:%Y-%m-%dT%H:%M} {item.occurrence.title}" for item in events)
        question = ClarificationQuestion(template, options=options)
        return replace(self.build_result(template, events, events=text), question=question)

    def format_selection(self, events: Sequence[StoredEvent], limit: int, *, all_occurrences: bool) -> str:
        """Describes the events of a cancellation. Several are preceded by their count."""
        if len(events) > 1:
            count = self.base.format_count(len(events), "event")
            return self.render_text("calendar_events", count=count, events=self.format_events(events, limit))
        if all_occurrences and events[0].occurrence.repeats:
            return self.render_text("calendar_series", title=events[0].occurrence.title)
        return self.format_event(events[0].occurrence)

    def format_events(
        self, events: Sequence[StoredEvent], limit: int, separator: str = "calendar_separator"
    ) -> str:
        """States each day once."""
        parts, previous_day = [], None
        for event in events[:limit]:
            day = _get_day(event.occurrence.start)
            text = self.format_event(event.occurrence, has_day=day != previous_day)
            if event.subscription:
                text = self.render_text("calendar_subscribed", event=text, name=event.subscription)
            parts.append(text)
            previous_day = day
        if len(events) > limit:
            parts.append(self.render_text("calendar_more", count=len(events) - limit))
        return self.base.phrases[separator].join(parts)

    def format_event(
        self, occurrence: Occurrence, recurrence: Recurrence | None = None, *, has_day: bool = True
    ) -> str:
        needs_day = has_day or not isinstance(occurrence.start, datetime)
        when = self.format_span(
            occurrence.start, occurrence.end, self._format_date(occurrence.start) if needs_day else ""
        )
        text = self.render_text("calendar_event", title=occurrence.title, when=when)
        if occurrence.location:
            text = self.render_text("calendar_place", event=text, place=occurrence.location)
        if recurrence:
            text = self.render_text(
                "calendar_repeat", event=text, every=self.base.format_recurrence(recurrence)
            )
        return text

    def format_span(self, start: date, end: date, day: str) -> str:
        """`day` is the wording of the first day. Omits the end if the duration is zero or the default."""
        duration = end - start
        if not isinstance(start, datetime) or not isinstance(end, datetime):
            if duration <= DAY:
                return self.render_text("calendar_all_day", day=day)
            return self.render_text("calendar_until", when=day, end=self.format_date_only(end - DAY))
        when = self._format_moment(start, day)
        if duration in (timedelta(), DEFAULT_DURATION):
            return when
        last = self.base.format_time(end) if duration < DAY else self.format_date_only(end)
        return self.render_text("calendar_until", when=when, end=last)

    def format_target(self, start: date, end: date) -> str:
        """Follows "moved to"."""
        return self.format_span(start, end, self.format_date_only(start))

    def format_date_only(self, moment: date) -> str:
        """Without a preposition: "tomorrow", "Friday, March 5"."""
        if abs(_get_day(moment) - self.now.date()) <= DAY:
            return self._format_date(moment)
        return self.render_text("calendar_date", **self.base.language.get_date_slots(moment))

    def format_period(self, period: Period) -> str:
        start, end = period.start, period.end
        if period.is_open:
            return self.render_text(
                "calendar_upcoming" if end - start >= MAX_QUERY_SPAN else "calendar_coming_week"
            )
        if end - start <= MINUTE:
            return self._format_moment(start, self._format_date(start))
        if (last_day := (end - MINUTE).date()) > start.date():
            first, last = self.format_date_only(start), self.format_date_only(last_day)
            return self.render_text("calendar_days", first=first, last=last)
        day = self._format_date(start)
        has_start, has_end = start.time() != time(), end.time() != time()
        if not (has_start or has_end):
            return day
        template = (
            "calendar_hours"
            if has_start and has_end
            else "calendar_after"
            if has_start
            else "calendar_before"
        )
        return self.render_text(
            template, day=day, first=self.base.format_time(start), last=self.base.format_time(end)
        )

    def format_reminders(self, reminders: Sequence[Reminder]) -> str:
        """For reminders on one day, which the reply has already named."""
        times = (datetime.fromtimestamp(reminder.due, self.now.tzinfo) for reminder in reminders)
        return self.base.phrases["calendar_separator"].join(
            self.render_text("calendar_reminder", text=reminder.text, when=self._format_moment(at, ""))
            for reminder, at in zip(reminders, times, strict=True)
        )

    def _format_moment(self, at: datetime, day: str) -> str:
        return self.render_text("day_and_time", day=day, time=self.base.format_time(at)).strip()

    def _format_date(self, moment: date) -> str:
        return self.base.format_date(_get_day(moment), self.now.date())


def format_alarm(formatter: ResponseFormatter, title: str, start: date) -> str:
    """Names the date instead of "today", because the reminder may be delivered on a later day."""
    when = formatter.render_text("day_on_date", **formatter.language.get_date_slots(start))
    if isinstance(start, datetime):
        when = formatter.render_text("day_and_time", day=when, time=formatter.format_time(start))
    return formatter.render_text("calendar_event", title=title, when=when)


def _build_referent(occurrence: Occurrence) -> Arguments:
    """`end` is for "what's after that"."""
    start, end = occurrence.start.isoformat(), occurrence.end.isoformat()
    return {"title": occurrence.title[:MAX_TITLE_CHARS], "on": start, "end": end}


def _get_day(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment
