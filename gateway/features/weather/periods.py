"""Converts the times in a question about the weather to the arguments `day`, `days` and `part`."""

from gateway.core.declarations import Json
from gateway.features.weather.forecast import DAY_PARTS, FORECAST_DAYS
from gateway.nlu.intents import Utterance
from gateway.nlu.time_expressions import extract_time, find_time_expressions
from gateway.nlu.time_ranges import TimeRange, resolve_range
from gateway.nlu.time_spec import TimeSpec

PERIOD_ARGUMENTS = ("day", "days", "part")


def extract_period(utterance: Utterance, default_day: str | None = None) -> tuple[str, dict[str, Json]]:
    """Return the text without its times, and all three arguments, or none if it has no time.

    None is an argument's default. `default_day` applies to a time without a date: "and in the evening?".
    """
    grammar, today = utterance.grammar, utterance.now.date()
    text = grammar.rewrite_text("weather_spellings", utterance.normalized)
    rest, spec = extract_time(grammar.remove_matches("weather_now", text), grammar, allow_ranges=True)
    if spec == TimeSpec():
        return rest, dict.fromkeys(PERIOD_ARGUMENTS) if utterance.has_match("weather_now") else {}
    # Times that conflict, as in "today and tomorrow", span a range.
    specs = (
        [spec] if spec else [item.spec for item in find_time_expressions(text, grammar, allow_ranges=True)]
    )
    ranges = [resolve_range(item, utterance.now) for item in specs]
    first_day, last_day = min(item.first_day for item in ranges), max(item.last_day for item in ranges)
    if first_day < today < last_day:
        first_day = today
    day = first_day.isoformat() if first_day != today else None
    if spec and not (spec.has_date or spec.delay or spec.is_range):
        day = default_day or day
    day_count = min((last_day - first_day).days + 1, FORECAST_DAYS)
    part = _select_part(spec, ranges[0]) if spec else None
    return rest, {"day": day, "days": day_count if day_count > 1 else None, "part": part}


def _select_part(spec: TimeSpec, time_range: TimeRange) -> str | None:
    """A range of hours selects a part only if it lies within one."""
    if spec.period in DAY_PARTS and spec.hour is None:
        return spec.period
    start, end = time_range.start, time_range.end
    last_hour = start.hour + max((end - start).total_seconds() // 3600 - 1, 0)
    return next(
        (part for part, hours in DAY_PARTS.items() if start.hour in hours and last_hour in hours), None
    )
