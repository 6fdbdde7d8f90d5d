"""Converts the named groups of a time pattern's match to a TimeSpec."""

from typing import Any

from gateway.nlu.grammar import Grammar, Slots
from gateway.nlu.numbers import parse_duration, parse_integer, parse_number, parse_year
from gateway.nlu.time_spec import DAY_SECONDS, TimeSpec

# The locale table that has the words for each group. Any other text in the group is an integer.
_TABLE_NAMES = {
    "minute": "minutes", "period": "periods", "days": "days", "month": "months", "day": "edges",
    "position": "edges", "week_offset": "offsets", "month_offset": "offsets", "year_offset": "offsets",
    "direction": "directions", "bound": "bounds", "holiday": "holidays", "frequency": "frequencies",
    "interval": "intervals",
}  # fmt: skip


def parse_time_groups(groups: Slots, grammar: Grammar) -> TimeSpec:
    """Raises ValueError for an invalid value."""
    values, sign = dict[str, Any](), -1 if "ago" in groups else 1
    for name, text in groups.items():
        match name:
            case "delay" | "lead":
                values[name] = sign * parse_duration(text, grammar)
            case "shift":
                values[name] = sign * _require_integer(_parse_length(text, grammar) / DAY_SECONDS)
            case "delay_months":
                values[name] = sign * _parse_month_count(text, grammar)
            case "step":
                values |= _parse_step(text, grammar)
            case "weekdays" | "excluded":
                values[name] = _parse_weekdays(text, grammar)
            case "weekly":
                values |= {"weekdays": _parse_weekdays(text, grammar), "frequency": "WEEKLY"}
            case "end_day":
                values["end"] = TimeSpec(day=parse_integer(text, grammar))
            case "year":
                values[name] = parse_year(text, grammar)
            case "time_phrase":
                for field, value in grammar.tables["time_phrases"][text].items():
                    values[field] = TimeSpec(**value) if isinstance(value, dict) else value
            case "is_lunar" | "is_start":
                values[name] = True
            case "ago" | "before" | "after_time":
                pass
            case _:
                table = grammar.tables.get(_TABLE_NAMES.get(name, ""), {})
                values[name] = table[text] if text in table else parse_integer(text, grammar)
    if "hour" in groups:
        if values["hour"] > 24 or values.get("minute", 0) > 59:
            raise ValueError("the hour or minute is out of range")
        values["exact"] = not 0 < values["hour"] <= 12 or groups["hour"].startswith(("0", "oh ", "zero "))
        values["minute"] = values.get("minute", 0) * (-1 if "before" in groups else 1)
    return TimeSpec(**values)


def _parse_length(text: str, grammar: Grammar) -> int:
    """Like `parse_duration`, but a unit alone counts as one: "the day after"."""
    return int(grammar.tables["time_units"].get(text) or parse_duration(text, grammar))


def _parse_month_count(text: str, grammar: Grammar) -> int:
    slots = grammar.match_slots("month_count", text) or {}
    amount = parse_number(slots["amount"], grammar)
    return _require_integer(float(amount * grammar.tables["month_units"][slots["unit"]]))


def _parse_step(text: str, grammar: Grammar) -> dict[str, Any]:
    """Convert a duration to a frequency and an interval: "every half hour"."""
    seconds = _parse_length(text, grammar)
    units = {"WEEKLY": 7 * DAY_SECONDS, "DAILY": DAY_SECONDS, "HOURLY": 3600}
    frequency, size = next((unit for unit in units.items() if not seconds % unit[1]), ("MINUTELY", 60))
    return {"frequency": frequency, "interval": _require_integer(seconds / size)}


def _require_integer(value: float) -> int:
    if not value.is_integer():
        raise ValueError(f"{value} is not an integer")
    return int(value)


def _parse_weekdays(text: str, grammar: Grammar) -> tuple[int, ...]:
    table, days = grammar.tables["weekdays"], set[int]()
    for match in grammar.patterns["weekday"][0].finditer(text):
        days.update(first := table[match["first"]])
        if match["last"]:
            day_count = (table[match["last"]][-1] - first[0]) % 7 + 1
            days.update((first[0] + step) % 7 for step in range(day_count))
    return tuple(sorted(days))
