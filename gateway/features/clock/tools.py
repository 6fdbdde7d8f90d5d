"""The tools `tell_time` and `tell_date`."""

import asyncio
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

from dateutil.relativedelta import relativedelta
from lunardate import LunarDate

from gateway.core.clock import Clock
from gateway.core.recurrence import resolve_wall_time
from gateway.core.settings import Settings
from gateway.features.clock.places import Place, UnknownPlaceError, resolve_place
from gateway.tools.response_formatter import FORMATTERS, ResponseFormatter
from gateway.tools.tool import Arguments, ToolContext, ToolResult
from gateway.tools.tool_factory import build_name_schema, declare_tool

LUNAR_DATES = (date(1900, 1, 31), date(2099, 12, 31))  # the extent of lunardate's table
RAT_YEAR = 1900  # starts a zodiac cycle

_DATE = {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d$"}
_PLACE = build_name_schema("A city, country or time zone; omit for home")
_TIME_PROPERTIES = {
    "place": _PLACE,
    "at": {
        "type": "string",
        "pattern": r"^(\d{4}-\d\d-\d\dT)?\d\d:\d\d$",
        "description": "A time in from_place to convert; omit for now",
    },
    "from_place": build_name_schema("Omit for home"),
    "report": {"enum": ["difference", "countdown"]},
}
_DATE_PROPERTIES = {
    "date": _DATE | {"description": "Omit for today"},
    "place": _PLACE,
    "report": {
        "enum": ["days", "weeks", "months", "lunar", "week_number"],
        "description": "days: count them",
    },
    "from_date": _DATE,
}
_OPTIONS = {"min_role": "guest", "read_only": True}


@dataclass(frozen=True)
class ClockTools:
    settings: Settings
    clock: Clock

    @declare_tool("clock", "tell_time", "Tell the time, at home or elsewhere.", _TIME_PROPERTIES, **_OPTIONS)
    async def tell_time(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        formatter, now = FORMATTERS[context.caller.language], self.clock.get_datetime(self.settings.zone)
        try:
            target, source = await _resolve_places(arguments, context, "place", "from_place")
            at = self._parse_time(arguments["at"], source, now) if "at" in arguments else now
        except UnknownPlaceError as error:
            return _report_unknown_place(formatter, error)
        except ValueError:
            return formatter.build_error("clock_invalid_date", "at is not a valid time.")
        source_time, target_time = (at.astimezone(self._get_zone(place)) for place in (source, target))
        if arguments.get("report") == "countdown":
            is_tomorrow = at < now and "T" not in arguments["at"]  # a time of day means the next one
            return _report_countdown(formatter, target_time + timedelta(days=is_tomorrow), now)
        if not (source or target):
            return _report_home_time(formatter, target_time, now)
        slots = {
            "time": _format_reading(formatter, target_time, source_time.date()),
            "where": _describe_place(formatter, target),
            "source_where": _describe_place(formatter, source),
        }
        if arguments.get("report") == "difference":
            seconds = (target_time.replace(tzinfo=None) - source_time.replace(tzinfo=None)).total_seconds()
            template = "clock_ahead" if seconds > 0 else "clock_behind" if seconds else "clock_same_time"
            slots["length"] = formatter.format_duration(abs(seconds))
        else:
            template = "clock_conversion" if "at" in arguments else "clock_place_time"
        return _build_result(
            formatter, template, target, source, source_time=formatter.format_time(source_time), **slots
        )

    @declare_tool("clock", "tell_date", "Tell a date, or count the days to it.", _DATE_PROPERTIES, **_OPTIONS)
    async def tell_date(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        formatter = FORMATTERS[context.caller.language]
        try:
            [place] = await _resolve_places(arguments, context, "place")
            today = self.clock.get_datetime(self._get_zone(place)).date()
            day, start = (
                date.fromisoformat(arguments.get(name, str(today))) for name in ("date", "from_date")
            )
        except UnknownPlaceError as error:
            return _report_unknown_place(formatter, error)
        except ValueError:
            return formatter.build_error("clock_invalid_date", "date or from_date is not a valid date.")
        tense = "future" if day > today else "past" if day < today else "today"
        slots: dict[str, object] = {"date": _format_full_date(formatter, day)}
        match report := arguments.get("report"):
            case "lunar" if not LUNAR_DATES[0] <= day <= LUNAR_DATES[1]:
                return formatter.build_error("clock_no_lunar_date", "date is outside the lunar table.")
            case "lunar":
                template = "clock_lunar_today" if day == today else "clock_lunar"
                slots["lunar"] = _format_lunar_date(formatter, day)
            case "week_number":
                template, slots["week"] = "clock_week_number", day.isocalendar().week
            case "days" | "weeks" | "months" if day != start:
                template = f"clock_count_{tense}" if start == today else "clock_count_between"
                slots["start"] = _format_full_date(formatter, start)
                slots["length"] = _format_day_count(formatter, *sorted([start, day]), unit=report)
            case _:
                template = "clock_place_date" if place and day == today else f"clock_date_{tense}"
        return _build_result(formatter, template, place, where=_describe_place(formatter, place), **slots)

    def _get_zone(self, place: Place | None) -> tzinfo:
        return place.zone if place else self.settings.zone

    def _parse_time(self, text: str, place: Place | None, now: datetime) -> datetime:
        zone = self._get_zone(place)
        day, _, time_of_day = text.rpartition("T")
        start = date.fromisoformat(day) if day else now.astimezone(zone).date()
        return resolve_wall_time(datetime.combine(start, time.fromisoformat(time_of_day)), zone)


async def _resolve_places(arguments: Arguments, context: ToolContext, *names: str) -> list[Place | None]:
    return [
        await asyncio.to_thread(resolve_place, arguments[name], context.caller.language)
        if name in arguments
        else None
        for name in names
    ]


def _build_result(
    formatter: ResponseFormatter, template: str, *places: Place | None, **slots: object
) -> ToolResult:
    """Of all the slots, only the names of `places` can be household data."""
    message = formatter.join_sentences(formatter.render_text(template, **slots))
    return ToolResult("ok", message, values=tuple(place.name for place in places if place))


def _report_countdown(formatter: ResponseFormatter, at: datetime, now: datetime) -> ToolResult:
    seconds = round(at.timestamp() // 60 - now.timestamp() // 60) * 60
    template = "clock_until" if seconds > 0 else "clock_since" if seconds else "clock_now"
    length = formatter.format_duration(abs(seconds))
    return _build_result(formatter, template, when=formatter.format_datetime(at, now), length=length)


def _report_home_time(formatter: ResponseFormatter, at: datetime, now: datetime) -> ToolResult:
    if at != now:
        return _build_result(formatter, "clock_other_time", when=formatter.format_datetime(at, now))
    reading = {
        "hour": now.hour % 12 or 12,
        "minute": f"{now.minute:02}",
        "part": formatter.day_parts[now.hour],
    }
    return _build_result(formatter, "clock_time", time=formatter.format_time(now), **reading)


def _report_unknown_place(formatter: ResponseFormatter, error: UnknownPlaceError) -> ToolResult:
    diagnosis = "Pass a country, a large city nearby, or an IANA zone."
    return formatter.build_error("clock_unknown_place", diagnosis, place=error.args[0])


def _describe_place(formatter: ResponseFormatter, place: Place | None) -> str:
    if not place:
        return formatter.render_text("clock_here")
    template = (
        "clock_in_zone" if place.is_zone_name else "clock_in_region" if place.city else "clock_in_place"
    )
    return formatter.render_text(template, place=place.name, city=place.city)


def _format_reading(formatter: ResponseFormatter, at: datetime, reference_day: date) -> str:
    """The weekday is spoken only if it is not that of `reference_day`."""
    if at.date() == reference_day:
        return formatter.format_time(at)
    slots = formatter.language.get_date_slots(at)
    return formatter.render_text("clock_on_weekday", time=formatter.format_time(at), **slots)


def _format_full_date(formatter: ResponseFormatter, day: date) -> str:
    return formatter.render_text("clock_full_date", **formatter.language.get_date_slots(day))


def _format_day_count(formatter: ResponseFormatter, first: date, last: date, *, unit: str) -> str:
    counts = {"day": (last - first).days}
    if unit == "weeks":
        counts = dict(zip(("week", "day"), divmod(counts["day"], 7), strict=True))
    elif unit == "months":
        length = relativedelta(last, first)
        counts = {"month": length.years * 12 + length.months, "day": length.days}
    parts = [formatter.format_count(count, noun) for noun, count in counts.items() if count]
    return formatter.phrases["clock_count_joiner"].join(parts)


def _format_lunar_date(formatter: ResponseFormatter, day: date) -> str:
    lunar = LunarDate.from_solar_date(day.year, day.month, day.day)
    indexes = {"zodiac": (lunar.year - RAT_YEAR) % 12, "month": lunar.month - 1, "day": lunar.day - 1}
    names = {
        name: formatter.phrases[f"clock_lunar_{name}s"].split()[index] for name, index in indexes.items()
    }
    return formatter.render_text(
        "clock_lunar_leap_date" if lunar.is_leap_month else "clock_lunar_date", **names
    )
