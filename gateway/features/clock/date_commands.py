"""Builds the `tell_date` command for a question."""

from dataclasses import replace
from datetime import date, datetime, time

from gateway.features.clock.question import ClockQuestion
from gateway.nlu.command import Command, build_command
from gateway.nlu.intents import Utterance
from gateway.nlu.time_ranges import resolve_days
from gateway.nlu.time_spec import TimeSpec

# The values of the argument `report`. Each has a pattern, and the first that matches wins.
_COUNT_REPORTS = ("weeks", "months", "days")
_REPORTS = (*_COUNT_REPORTS, "week_number", "lunar")


def build_date_command(utterance: Utterance, question: ClockQuestion) -> Command | None:
    report = next((name for name in _REPORTS if utterance.has_match(f"clock_report_{name}")), None)
    specs, today = question.specs, utterance.now.date()
    if any(spec.frequency and not spec.weekdays for spec in specs):
        return None
    if report in _COUNT_REPORTS:
        return _build_count_command(utterance, _merge_first_specs(specs), report)
    if report == "lunar" and any(spec.is_lunar for spec in specs):
        report = None  # the question is for its solar date
    if utterance.has_match("clock_confirmation"):
        # In "is the 23rd a Saturday", the first is the subject, and its full date answers the question.
        specs = [] if utterance.has_match("clock_about_today") else specs[:1]
        specs = [replace(spec, weekdays=None) if spec.day else spec for spec in specs]
    specs = _merge_first_specs(specs)
    # The month adds nothing to "which day of this month is Tuesday".
    match [spec for spec in specs if not spec.is_whole_period] or specs:
        case [] if not utterance.has_match("clock_needs_date"):
            day = today
        case [spec] if spec.has_date or not spec.end:
            day = _resolve_days(spec, utterance.now, is_past=utterance.has_match("clock_past"))[0]
        case _:
            return None
    return build_command(
        "tell_date", date=day != today and str(day), place=question.first_place, report=report
    )


def amend_date(command: Command, spec: TimeSpec, now: datetime) -> str:
    """A count of the days since one date continues with another past date."""
    today = str(now.date())
    is_past = (
        command.arguments.get("report") in _COUNT_REPORTS and command.arguments.get("date", today) < today
    )
    return str(_resolve_days(spec, now, is_past=is_past)[0])


def _build_count_command(utterance: Utterance, specs: list[TimeSpec], report: str) -> Command | None:
    now, today = utterance.now, utterance.now.date()
    specs = [spec for spec in specs if spec != TimeSpec(days=0)] or specs  # "from today" adds nothing
    if not specs or specs[2:]:
        return None
    first, last = _resolve_days(specs[0], now, is_past=utterance.has_match("clock_past"))
    if specs[1:]:
        last = resolve_days(specs[1], datetime.combine(first, time(12), now.tzinfo))[0]
    elif end := specs[0].end:
        if end.is_range:  # "until March" counts to its first day
            last = resolve_days(end, now)[0]
    elif utterance.has_match("clock_countdown"):
        is_remainder = specs[0].is_whole_period and first == today  # "left this month"
        first, last = today, last if is_remainder else first
    else:
        return None  # "how many days are in March"
    return build_command("tell_date", date=str(last), report=report, from_date=first != today and str(first))


def _merge_first_specs(specs: list[TimeSpec]) -> list[TimeSpec]:
    """Join a day and its year or month: "what day does Easter fall on next year"."""
    merged = specs[0].merge_with(specs[1]) if specs[1:] else None
    return [merged, *specs[2:]] if merged else specs


def _resolve_days(spec: TimeSpec, now: datetime, *, is_past: bool) -> tuple[date, date]:
    is_anchored = spec.year or spec.is_past or spec.year_offset is not None or spec.month_offset is not None
    if is_past and not is_anchored and not spec.direction and spec.week_offset is None:
        spec = replace(spec, direction="previous")
    return resolve_days(spec, now)
