"""The handler of `calendar_events`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from gateway.core.clock import Clock
from gateway.features.calendar.formatter import EventFormatter
from gateway.features.calendar.repository import EventRepository, StoredEvent
from gateway.features.calendar.selection import narrow_events
from gateway.features.calendar.time_arguments import MAX_QUERY_SPAN, Period, parse_moment
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schedule import Reminder, Schedule
from gateway.tools.tool import Arguments, ToolContext, ToolResult, merge_results

DEFAULT_QUERY_SPAN = timedelta(days=7)
MAX_REMINDER_SPAN = timedelta(days=1)  # a longer period lists no reminders
MAX_LISTED_ITEMS = 25


@dataclass(frozen=True)
class EventLister:
    repository: EventRepository
    schedule: Schedule
    clock: Clock

    async def list_events(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        caller, zone = context.caller, self.repository.zone
        formatter = EventFormatter(FORMATTERS[caller.language], self.clock.get_datetime(zone))
        title, position = arguments.get("title", ""), arguments.get("position")
        first, last, is_search = arguments.get("start"), arguments.get("end"), bool(title or position)
        if not (last or is_search) and isinstance(start := parse_moment(first, zone), datetime):
            last = start.date().isoformat()  # the rest of that day
        open_span = MAX_QUERY_SPAN if is_search else DEFAULT_QUERY_SPAN
        period = Period.from_arguments(first, last, formatter.now, zone, open_span)
        candidates = await self.repository.find_events(caller.owner_id, period.start, period.end)
        if events := narrow_events(candidates, period, title, position):
            results = [_report_events(events, formatter)]
        else:
            results = [formatter.build_absence_result(title if candidates or period.is_open else "", period)]
            if title and candidates and not period.is_open:  # the title may have been misheard
                results.append(_report_events(candidates, formatter))
        if not is_search and period.end - period.start <= MAX_REMINDER_SPAN:
            reminders = self.schedule.list_reminders(caller, period.start, period.end)[:MAX_LISTED_ITEMS]
            results += [_report_reminders(reminders, formatter)] if reminders else []
        referent = results[0].referent
        if len(events) > 1:  # "the second one" is selected in the same way again
            referent = {"title": title, "on": period.start.isoformat(), "until": period.end.isoformat()}
        found_nothing = not events and len(results) == 1  # an answer from memory replaces the whole reply
        return replace(merge_results(results), referent=referent, found_nothing=found_nothing)


def _report_events(events: Sequence[StoredEvent], formatter: EventFormatter) -> ToolResult:
    text = formatter.format_events(events, MAX_LISTED_ITEMS)
    return formatter.build_result("calendar_listed", events[:MAX_LISTED_ITEMS], events=text)


def _report_reminders(reminders: Sequence[Reminder], formatter: EventFormatter) -> ToolResult:
    text = formatter.format_reminders(reminders)
    labels, values = tuple(item.labels for item in reminders), tuple(item.text for item in reminders)
    return ToolResult(
        "ok", formatter.render_text("calendar_listed_reminders", reminders=text), labels=labels, values=values
    )
