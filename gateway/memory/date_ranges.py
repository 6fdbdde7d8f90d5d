"""Resolves expressions such as "tomorrow" and "last week" to date ranges, without reading the clock."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

from gateway.locales import LANGUAGES
from gateway.memory.language_data import MEMORY_LOCALES, DateUnit, DateVocabulary, matches_cue
from gateway.memory.text_analysis import fold_text, simplify_text

ONE_DAY = timedelta(1)


@dataclass(frozen=True, slots=True)
class DateRange:
    first: date
    last: date
    prefix: str  # the text before and after the date expression
    suffix: str
    language: str

    def to_timestamps(self, zone: tzinfo | None) -> tuple[float, float]:
        start, end = (datetime.combine(day, time(), zone) for day in (self.first, self.last + ONE_DAY))
        return start.timestamp(), end.timestamp()

    @property
    def absolute_text(self) -> str:
        """The text with absolute dates in place of the date expression."""
        language, locale = LANGUAGES[self.language], MEMORY_LOCALES[self.language]
        if self.first != self.last:
            return self.prefix + locale.date_range.format(first=self.first, last=self.last) + self.suffix
        day = self.first
        weekday, month = language.weekdays[day.weekday()], language.months[day.month - 1]
        date_text = locale.date.format(weekday=weekday, day=day.day, month=month, year=day.year)
        return self.prefix + date_text + self.suffix


def find_date_range(text: str, today: date) -> DateRange | None:
    text = simplify_text(text)
    for language, locale in MEMORY_LOCALES.items():
        for pattern in locale.time.patterns:
            if match := pattern.search(text):
                groups = {name: value.lower() for name, value in match.groupdict().items() if value}
                is_past = matches_cue("past", fold_text(text))
                try:
                    first, last = _resolve_dates(groups, locale.time, today, is_past)
                except ValueError, OverflowError, KeyError:  # an invalid date, such as "30 February"
                    return None
                if 1900 < first.year < 3000:
                    return DateRange(first, last, text[: match.start()], text[match.end() :], language)
    return None


def _resolve_dates(
    groups: dict[str, str], vocabulary: DateVocabulary, today: date, is_past: bool
) -> tuple[date, date]:
    """`is_past` is the sentence's tense, which selects between the previous and next Friday or March."""

    def parse_number(name: str) -> int:
        return vocabulary.numbers.get(groups[name]) or int(groups[name])

    if "named" in groups:
        return _get_unit_range(today, "day", vocabulary.days[groups["named"]])
    if "weekday" in groups:
        day_offset = min(vocabulary.weekdays.index(groups["weekday"]), 6) - today.weekday()
        if "week" in groups:
            return _get_unit_range(today, "day", day_offset + 7 * vocabulary.shifts[groups["week"]])
        shift = vocabulary.shifts.get(groups.get("shift", ""), 0)
        if shift < 0 or (is_past and not shift):
            return _get_unit_range(today, "day", -(-day_offset % 7 or 7 * -shift))
        return _get_unit_range(today, "day", day_offset % 7 or 7 * shift)
    if "unit" in groups:
        unit = vocabulary.units[groups["unit"]]
        if "shift" in groups:
            return _get_unit_range(today, unit, vocabulary.shifts[groups["shift"]])
        shift = -parse_number("ago") if "ago" in groups else parse_number("ahead")
        return _get_unit_range(today, unit, shift)
    months = vocabulary.months
    month = months.index(groups["month"]) + 1 if groups["month"] in months else parse_number("month")
    day = parse_number("day") if "day" in groups else None
    month_day, current_month_day = (month, day or today.day), (today.month, today.day)
    year_offset = -(month_day > current_month_day) if is_past else month_day < current_month_day
    year = parse_number("year") if "year" in groups else today.year + year_offset
    return _get_unit_range(date(year, month, day or 1), "day" if day else "month", 0)


def _get_unit_range(day: date, unit: DateUnit, shift: int) -> tuple[date, date]:
    match unit:
        case "day":
            return day + shift * ONE_DAY, day + shift * ONE_DAY
        case "week" | "weekend":
            monday = day + (7 * shift - day.weekday()) * ONE_DAY
            return monday + (5 if unit == "weekend" else 0) * ONE_DAY, monday + 6 * ONE_DAY
        case "month":
            index = day.year * 12 + day.month - 1 + shift
            first, next_first = (date(month // 12, month % 12 + 1, 1) for month in (index, index + 1))
            return first, next_first - ONE_DAY
        case "year":
            return date(day.year + shift, 1, 1), date(day.year + shift, 12, 31)
