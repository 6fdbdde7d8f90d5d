"""Builds the `tell_time` commands for a question."""

from dataclasses import replace
from datetime import datetime, time

from gateway.features.clock.question import ClockQuestion, PlaceMention
from gateway.nlu.command import Command, build_command
from gateway.nlu.intents import MatchResult, Utterance
from gateway.nlu.time_resolution import resolve_time, resolve_time_on
from gateway.nlu.time_spec import TimeSpec, merge_specs

MAX_PLACES = 2


def build_time_commands(utterance: Utterance, question: ClockQuestion) -> MatchResult:
    names, spec = [place.name for place in question.places], merge_specs(question.specs)
    if not spec or spec.frequency or spec.end or len(names) > MAX_PLACES:
        return None
    if spec.has_time:
        source = None if spec.delay else _find_source(utterance, question)
        target = next((place.name for place in question.places if place is not source), None)
        if not (source or target or spec.delay) or (question.leftover and len(names) < MAX_PLACES):
            return None  # a place was not recognized
        at = format_at(spec, utterance.now)
        return build_command("tell_time", place=target, at=at, from_place=source and source.name)
    if spec not in (TimeSpec(), TimeSpec(days=0)):  # "what time on Friday" is about some event
        return None
    if utterance.has_match("clock_difference"):
        names.sort(key=lambda name: not name)  # home is the reference
        arguments = dict(zip(("place", "from_place"), names, strict=False))
        return build_command("tell_time", **arguments, report="difference") if any(names) else None
    return [build_command("tell_time", place=name) for name in names or [""]]


def build_countdown_command(utterance: Utterance, question: ClockQuestion) -> Command | None:
    spec, now = merge_specs(question.specs), utterance.now
    if not spec or not question.specs or spec.frequency:
        return None
    if spec.end and not spec.has_time:  # "until Christmas"
        spec = spec.end
    if utterance.has_match("clock_past"):
        spec = replace(spec, direction="previous") if spec.has_date else replace(spec, days=0)
    elif not (spec.has_date or spec.delay or spec.period or spec.exact) and (at := resolve_time(spec, now)):
        spec = replace(
            spec, hour=at.hour, minute=at.minute, exact=True
        )  # "until eight" is the next such hour
    return build_command(
        "tell_time", at=format_at(spec, now), from_place=question.first_place, report="countdown"
    )


def format_at(spec: TimeSpec, now: datetime) -> str:
    """A time of day alone stays without a date, because that depends on the zone of `from_place`."""
    if spec.has_time and not (spec.has_date or spec.delay):
        return f"{resolve_time_on(now.date(), spec, now):%H:%M}"
    if not (at := resolve_time(spec, now, morning=time())):
        raise ValueError("the date does not exist")
    return f"{at:%Y-%m-%dT%H:%M}"


def _find_source(utterance: Utterance, question: ClockQuestion) -> PlaceMention | None:
    """Return the place that the stated time is in."""
    patterns = utterance.grammar.patterns["clock_source"]
    starts = (match.start("source") for pattern in patterns if (match := pattern.search(question.masked)))
    start = next(starts, question.places[0].start if len(question.places) > 1 else None)
    return next((place for place in question.places if place.start == start), None)
