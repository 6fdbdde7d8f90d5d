"""The parsed form of a time expression, which is independent of the language and the current time."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Literal

DAY_SECONDS = 86_400
TIME_FIELDS = ("hour", "minute", "exact", "period")
DATE_FIELDS = (
    "days", "delay_months", "week_offset", "month_offset", "year_offset", "direction", "weekdays", "position",
    "year", "month", "day", "is_lunar", "holiday", "shift",
)  # fmt: skip
SERIES_FIELD_GROUPS = (("frequency", "interval", "is_start"), ("count", "until"), ("excluded",))
SERIES_FIELDS = tuple(name for group in SERIES_FIELD_GROUPS for name in group)
MORNING_PERIODS = ("am", "morning")


@dataclass(frozen=True, slots=True)
class TimeSpec:
    delay: int | None = None  # seconds from now; negative for the past
    lead: int | None = None  # seconds before the time that the other fields specify

    hour: int | None = None
    minute: int | None = None
    exact: bool | None = None  # `hour` is on the 24-hour clock
    period: str | None = None
    zone: str | None = None  # IANA key of the zone that `hour` is in

    days: int | None = None  # offset from today
    delay_months: int | None = None  # from today, to the same day of the month
    week_offset: int | None = None  # from the current week, which starts on Monday
    month_offset: int | None = None
    year_offset: int | None = None
    direction: Literal["next", "previous"] | None = None  # the nearest such day, other than today
    weekdays: tuple[int, ...] | None = None
    position: int | None = None  # of the weekday in its month; -1 is the last
    year: int | None = None
    month: int | None = None
    day: int | None = None  # -1 is the last of the month
    is_lunar: bool | None = None  # `month` and `day` are in the Chinese calendar
    holiday: str | None = None  # see `holidays.py`
    shift: int | None = None  # days after the date that the other fields specify

    end: TimeSpec | None = None  # of a range, inclusive; a delay counts from the start
    bound: Literal["after", "before"] | None = None  # the range is the rest of the day on this side

    frequency: str | None = None
    interval: int | None = None
    excluded: tuple[int, ...] | None = None  # weekdays
    count: int | None = None
    until: TimeSpec | None = None  # the end of the series, inclusive; a delay counts from its start
    is_start: bool | None = None  # a week or month is where the series starts, instead of its extent

    @property
    def has_time(self) -> bool:
        return self.hour is not None or self.delay is not None or self.period in ("noon", "midnight")

    @property
    def has_date(self) -> bool:
        return self.days is not None or bool(self.weekdays or self.day or self.holiday or self.delay_months)

    @property
    def is_whole_period(self) -> bool:
        """Whether it is a week, month or year, with no day in it."""
        periods = (self.week_offset, self.month_offset, self.year_offset, self.month, self.year)
        return not self.has_date and any(value is not None for value in periods)

    @property
    def is_range(self) -> bool:
        """Whether it is too wide for one appointment: "next week", "the weekend", "after three"."""
        has_several_weekdays = len(self.weekdays or ()) > 1 and not self.position
        is_period = (self.is_whole_period or has_several_weekdays) and not self.frequency
        return bool(is_period or self.bound or (self.end and (self.end.has_date or self.end.delay)))

    @property
    def is_past(self) -> bool:
        offsets = (
            self.delay,
            self.days,
            self.delay_months,
            self.week_offset,
            self.month_offset,
            self.year_offset,
        )
        return self.direction == "previous" or any(offset and offset < 0 for offset in offsets)

    @property
    def is_single_day(self) -> bool:
        """False for a recurrence, a range, or a lead before another time."""
        return not (self.frequency or self.lead or self.is_range)

    def select_fields(self, *names: str) -> TimeSpec:
        return TimeSpec(**{name: getattr(self, name) for name in names})

    def merge_with(self, other: TimeSpec) -> TimeSpec | None:
        """Return the union of both specs, or None if they conflict."""
        if {self.period, other.period} == {"night", "midnight"}:
            return replace(self, period=None).merge_with(replace(other, period="midnight"))
        if {self.period, other.period} & {"am", "pm"} and self.period and other.period:
            period_name = self.period if other.period in ("am", "pm") else other.period
            is_morning = {period in MORNING_PERIODS for period in (self.period, other.period)}
            if len(is_morning) == 1 or period_name == "night":
                return replace(self, period=None).merge_with(replace(other, period=period_name))
        for daily, weekly in ((self, other), (other, self)):  # "every day, Monday to Friday"
            if (
                daily.frequency == "DAILY"
                and not daily.interval
                and weekly.frequency == "WEEKLY"
                and weekly.weekdays
            ):
                return replace(daily, frequency=None).merge_with(weekly)
        values = {}
        for field in fields(self):
            own, others = getattr(self, field.name), getattr(other, field.name)
            if own is not None and others is not None and own != others:
                return None
            values[field.name] = others if own is None else own
        merged = TimeSpec(**values)
        return merged if merged._is_consistent() else None

    def _is_consistent(self) -> bool:
        if self.delay and self.delay % DAY_SECONDS and (self.hour is not None or self.period):
            return False
        is_in_month = self.day or self.position or self.month or self.month_offset is not None
        is_in_week = self.week_offset is not None
        is_named = self.weekdays or is_in_month or is_in_week or self.year or self.year_offset is not None
        anchors = (self.days is not None, self.delay, self.delay_months, is_named or self.holiday)
        units = (is_in_month, is_in_week, self.holiday)
        return sum(map(bool, anchors)) <= 1 and sum(map(bool, units)) <= 1


def merge_specs(specs: Iterable[TimeSpec]) -> TimeSpec | None:
    """Return the union of `specs`, or None if they conflict."""
    merged: TimeSpec | None = TimeSpec()
    for spec in specs:
        merged = merged and merged.merge_with(spec)
    return merged


def share_half_day(first: TimeSpec, second: TimeSpec) -> tuple[TimeSpec, TimeSpec]:
    """Infer the half of the day that one of two consecutive times omits: "from 11 to 1 pm"."""
    if first.hour is None or second.hour is None or first.exact or second.exact:
        return first, second
    is_repeated = first.select_fields(*TIME_FIELDS) == second.select_fields(*TIME_FIELDS)
    if is_repeated and not first.period and not (first.has_date and second.has_date):  # "at 9 and 9"
        return replace(first, period="am"), replace(second, period="pm")
    is_ascending = (first.hour % 12, first.minute) < (second.hour % 12, second.minute)
    if second.period and not first.period:
        if is_ascending or second.period not in MORNING_PERIODS:
            first = replace(first, period=second.period if is_ascending else "am")
    elif first.period and not second.period and (is_ascending or first.period in MORNING_PERIODS):
        second = replace(second, period=first.period if is_ascending else "pm")
    return first, second
