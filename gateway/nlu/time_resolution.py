"""Resolves a TimeSpec to a datetime."""

from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from itertools import chain
from zoneinfo import ZoneInfo

from gateway.core.recurrence import STEP_SECONDS, resolve_wall_time
from gateway.nlu.date_resolution import iter_candidate_days
from gateway.nlu.time_spec import DAY_SECONDS, MORNING_PERIODS, TIME_FIELDS, TimeSpec

DEFAULT_HOURS = {"am": 6, "noon": 12, "afternoon": 15, "evening": 18, "night": 20, "midnight": 24}
PERIOD_HOURS = {
    "am": range(12), "morning": range(5, 12), "noon": range(11, 14), "afternoon": range(12, 18),
    "pm": range(12, 24), "evening": range(17, 24), "night": range(18, 24), "midnight": range(23, 25),
}  # fmt: skip
# An hour without a.m. or p.m. resolves into the 12-hour window that starts at this hour.
FIRST_WAKING_HOUR, FIRST_WORKING_HOUR = 4, 7
NEAR_FUTURE_SECONDS = 3 * 3600  # an hour this near is plausible outside that window: "at one", at midnight
NEAR_AMENDMENT_HOURS = 2  # likewise, for an hour this near to the time that it replaces


def resolve_date(spec: TimeSpec, now: datetime) -> date:
    """Today is a candidate whatever the time of day. Raises ValueError if no date matches."""
    if spec.delay and (at := resolve_time(spec, now)):
        return at.date()
    if _means_coming_morning(spec, now, is_alarm=False):
        return now.date()
    if not (day := next(iter_candidate_days(spec, now), None)):
        raise ValueError("the date does not exist")
    return day - timedelta((spec.lead or 0) // DAY_SECONDS)


def resolve_time(
    spec: TimeSpec,
    now: datetime,
    *,
    is_alarm: bool = False,
    is_wake_up: bool = False,
    morning: time = time(9),
) -> datetime | None:
    """Return None if no date matches. The result is in the past only if `spec` says so: "today at six"."""
    has_time_of_day = spec.hour is not None or spec.period
    step = 0 if spec.has_date else STEP_SECONDS.get(spec.frequency or "", 0) * (spec.interval or 1)
    if (spec.delay is not None or step) and not has_time_of_day:
        seconds = step if spec.delay is None else spec.delay
        if spec.minute == 0:  # "on the hour"
            seconds = 3600 - now.minute * 60 - now.second
            now = now.replace(microsecond=0)
        if seconds and not seconds % DAY_SECONDS:  # "in two days" keeps the wall-clock time
            wall_time = now.replace(tzinfo=None, microsecond=0) + timedelta(seconds=seconds)
            return resolve_wall_time(wall_time, now.tzinfo)
        return datetime.fromtimestamp(round(now.timestamp()) + seconds, UTC).astimezone(now.tzinfo)
    zone_now = now.astimezone(ZoneInfo(spec.zone)) if spec.zone else now
    # "Tomorrow" counts from the speaker's date, even if the other zone has a different one.
    days = iter_candidate_days(spec, zone_now if spec.days is None else now)
    if _means_coming_morning(spec, now, is_alarm=is_alarm or is_wake_up):
        days = chain([now.date()], days)
    at = None
    for day in days:
        for hour in _list_candidate_hours(spec, zone_now, day, is_alarm=is_alarm, is_wake_up=is_wake_up):
            start = datetime.combine(day, morning if hour is None else time())
            offset = timedelta(hours=hour or 0, minutes=spec.minute or 0, seconds=-(spec.lead or 0))
            at = resolve_wall_time(start + offset, zone_now.tzinfo)
            at = at.astimezone(now.tzinfo) if spec.zone else at
            if at.timestamp() > now.timestamp() or spec.is_past:
                return at
    return at


def resolve_time_on(day: date, spec: TimeSpec, now: datetime) -> datetime:
    """Return the time of day of `spec` on `day`, even if that is past."""
    time_of_day = spec.select_fields(*TIME_FIELDS, "zone")
    at = resolve_time(replace(time_of_day, year=day.year, month=day.month, day=day.day), now)
    assert at  # `day` exists
    return at


def amend_time(
    spec: TimeSpec, original: datetime, now: datetime, *, is_alarm: bool = False
) -> datetime | None:
    """Return `original` with the date or time of day of `spec`, or None if no date matches."""
    original = original.astimezone(now.tzinfo) if original.tzinfo else original
    if spec.delay is not None and (spec.delay % DAY_SECONDS or not spec.delay):
        return resolve_time(spec, now)
    if spec.lead and spec == TimeSpec(lead=spec.lead):  # "an hour earlier"
        return resolve_wall_time(original.replace(tzinfo=None) - timedelta(seconds=spec.lead), now.tzinfo)
    if spec.is_whole_period:  # "next week" keeps the weekday, and "next month" the day
        is_week = spec.week_offset is not None
        spec = replace(spec, weekdays=(original.weekday(),)) if is_week else replace(spec, day=original.day)
    spec = _complete_time_of_day(spec, original, FIRST_WAKING_HOUR if is_alarm else FIRST_WORKING_HOUR)
    if spec.has_date or spec.delay:
        return resolve_time(spec, now, is_alarm=is_alarm)
    return resolve_time_on(original.date(), spec, now)


def _complete_time_of_day(spec: TimeSpec, original: datetime, first_hour: int) -> TimeSpec:
    """Take the hour or the half of the day that `spec` omits from `original`."""
    if spec.hour is None:
        if spec.has_time and not spec.delay:  # noon or midnight
            return spec
        hours = PERIOD_HOURS.get(spec.period or "", range(24))
        hour = next((hour for hour in (original.hour, (original.hour + 12) % 24) if hour in hours), None)
        if hour is None:
            return spec
        return replace(spec, hour=hour, minute=original.minute, exact=True, period=None)
    if spec.period or spec.exact or spec.zone:
        return spec

    def measure_distance(hour: int) -> tuple[bool, float, bool]:
        distance = abs(hour - original.hour + ((spec.minute or 0) - original.minute) / 60)
        is_implausible = hour % 24 < first_hour and distance > NEAR_AMENDMENT_HOURS
        return is_implausible, distance, hour // 12 != original.hour // 12

    return replace(spec, hour=min(range(spec.hour % 12, 36, 12), key=measure_distance), exact=True)


def _means_coming_morning(spec: TimeSpec, now: datetime, *, is_alarm: bool) -> bool:
    """Someone who is still awake after midnight calls the coming morning "tomorrow"."""
    if spec.days != 1 or spec.shift or now.hour >= FIRST_WAKING_HOUR:
        return False
    if spec.period or spec.hour is None:
        return spec.period == "morning" or (is_alarm and spec.period in MORNING_PERIODS)
    return is_alarm and FIRST_WAKING_HOUR <= spec.hour < 12


def _list_candidate_hours(
    spec: TimeSpec, now: datetime, day: date, *, is_alarm: bool, is_wake_up: bool
) -> list[int | None]:
    """Return the candidate hours since midnight of `day`, in order of preference."""
    hour, period = spec.hour, spec.period
    if hour is None:
        return [DEFAULT_HOURS.get(period or "")]
    if hour > 12 or (spec.exact and not period):
        return [hour]
    if period:
        first = {"am": 0, "morning": 0, "noon": 6, "night": 5, "midnight": 5}.get(period, 12)
        if period in ("night", "midnight"):
            # "One at night" is after the midnight that ends `day`, unless that night is in progress.
            night_hour = (hour - first) % 12 + first + 12
            return [night_hour - 24, night_hour] if night_hour >= 24 and day == now.date() else [night_hour]
        return [(hour - first) % 12 + first]
    first = FIRST_WAKING_HOUR if is_alarm else FIRST_WORKING_HOUR
    default_hour = (hour - first) % 12 + first
    if spec.frequency or spec.delay or spec.is_whole_period or (spec.has_date and spec.days != 0):
        return [default_hour]
    midnight = datetime.combine(day, time(), now.tzinfo).timestamp()

    def is_plausible(candidate: int) -> bool:
        delay_seconds = midnight + candidate * 3600 + (spec.minute or 0) * 60 - now.timestamp()
        is_allowed = not is_wake_up and (is_alarm or candidate > default_hour) and candidate < 24
        return candidate == default_hour or delay_seconds < NEAR_FUTURE_SECONDS or is_allowed

    return [candidate for candidate in (hour % 12, hour % 12 + 12, hour % 12 + 24) if is_plausible(candidate)]
