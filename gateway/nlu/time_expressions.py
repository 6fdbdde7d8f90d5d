"""Finds and parses the time expressions in a text. `time_resolution` converts them to datetimes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, pairwise
from typing import Protocol

from gateway.core.recurrence import STEP_SECONDS
from gateway.nlu.grammar import GRAMMARS, Grammar, Slots
from gateway.nlu.time_groups import parse_time_groups
from gateway.nlu.time_spec import (
    DATE_FIELDS,
    DAY_SECONDS,
    SERIES_FIELD_GROUPS,
    TimeSpec,
    merge_specs,
    share_half_day,
)
from gateway.nlu.time_zones import find_zone_qualifiers

TIME_MASK = "\0"  # patterns refer to it as \x00


class Span(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


@dataclass(frozen=True, slots=True)
class TimeExpression:
    start: int
    end: int
    spec: TimeSpec


def find_time_expressions(text: str, grammar: Grammar, *, allow_ranges: bool = False) -> list[TimeExpression]:
    """Adjacent, compatible parts form one expression. Raises ValueError for a time such as 25:70.

    Past days and ranges, other than a coming week or weekend, are parsed only with `allow_ranges`.
    """
    return list(_find_expressions(text, grammar.code, allow_ranges))


@lru_cache(maxsize=64)  # several matchers parse the same utterance
def _find_expressions(text: str, language: str, allow_ranges: bool) -> list[TimeExpression]:
    grammar = GRAMMARS[language]
    matches = _list_matches(_get_part_patterns(grammar, allow_ranges), text)
    parts = _select_parts(matches, text, grammar, None)
    parts = _add_series_parts(parts, matches, text, grammar)
    if any(part.spec.hour is not None or part.spec.period for part in parts):
        parts = _add_zones(parts, text, grammar)
    expressions = _merge_adjacent_parts(parts, text, grammar)
    if not allow_ranges:
        expressions = [expression for expression in expressions if _is_schedulable(expression.spec)]
    return _include_conjunctions(expressions, text, grammar)


def extract_time(text: str, grammar: Grammar, *, allow_ranges: bool = False) -> tuple[str, TimeSpec | None]:
    """Return `text` without its time expressions, and their union, which is None if they conflict."""
    expressions = find_time_expressions(text, grammar, allow_ranges=allow_ranges)
    spec = merge_specs(expression.spec for expression in expressions)
    return remove_expressions(text, expressions, grammar), spec


def parse_time_answer(text: str, grammar: Grammar, *, allow_ranges: bool = False) -> TimeSpec | None:
    """Parse a `text` that consists of one time, whose preposition may be omitted: "half six"."""
    if not (text := grammar.remove_matches("time_answer_filler", text)):
        return None
    patterns = _get_part_patterns(grammar, allow_ranges)
    completions = (template.format(text) for template in grammar.tables["time_answers"]["templates"])
    # A match at the start is much cheaper than a search, and most completions have none.
    plausible = (
        candidate for candidate in completions if any(pattern.match(candidate) for pattern in patterns)
    )
    for candidate in chain([text], plausible):
        rest, spec = extract_time(candidate, grammar, allow_ranges=allow_ranges)
        if not rest:
            return spec
    return None


def merge_expressions(expressions: Sequence[TimeExpression], text: str, grammar: Grammar) -> list[TimeSpec]:
    """Return a spec for each of the times that a conjunction joins, or [] if the expressions conflict.

    Each inherits the day, recurrence and zone that it omits: "at 8 and 8 pm every day".
    """
    indexes = set[int]()
    for index in reversed(range(1, len(expressions))):
        previous, current = expressions[index - 1], expressions[index]
        # Normalization has removed the commas of "8 am, 1 pm and 6 pm" and "weekdays at 7, weekends at 9".
        is_weekly_pair = all(part.spec.has_time and part.spec.weekdays for part in (previous, current))
        is_listed = not text[previous.end : current.start].strip() and (
            index in indexes or (is_weekly_pair and previous.spec.frequency)
        )
        if is_listed or grammar.patterns["time_conjunction"][0].match(text, current.start):
            indexes |= {index - 1, index}
    members = [expressions[index].spec for index in sorted(indexes)] or [TimeSpec()]
    shared = [expression.spec for index, expression in enumerate(expressions) if index not in indexes]
    for index in range(1, len(members)):
        members[index - 1 : index + 1] = share_half_day(members[index - 1], members[index])
    specs = []
    for index, member in enumerate(members):
        neighbours = [*reversed(members[:index]), *members[index + 1 :]]
        if not (spec := merge_specs([_inherit_fields(member, neighbours), *shared])):
            return []
        specs.append(spec)
    return list(dict.fromkeys(specs))


def remove_expressions(text: str, expressions: Iterable[Span], grammar: Grammar) -> str:
    parts, offset = [], 0
    for expression in sorted(expressions, key=lambda expression: expression.start):
        parts.append(text[offset : expression.start])
        offset = max(offset, expression.end)
    return grammar.join_words(*parts, text[offset:])


def mask_spans(text: str, spans: Iterable[Span], mask: str = TIME_MASK) -> str:
    """Replace each character in `spans` with `mask`, which keeps the offsets of the others."""
    for span in spans:
        text = text[: span.start] + mask * (span.end - span.start) + text[span.end :]
    return text


def _get_part_patterns(grammar: Grammar, allow_ranges: bool) -> tuple[re.Pattern[str], ...]:
    return (grammar.patterns["range_part"] if allow_ranges else ()) + grammar.patterns["time_part"]


def _list_matches(patterns: Iterable[re.Pattern[str]], text: str) -> list[re.Match[str]]:
    return [match for pattern in patterns for match in pattern.finditer(text)]


def _select_parts(
    matches: list[re.Match[str]], text: str, grammar: Grammar, series: TimeSpec | None
) -> list[TimeExpression]:
    """Parse the leftmost, longest matches. Of two with the same span, the first in `matches` wins."""
    parts: list[TimeExpression] = []
    for match in sorted(matches, key=lambda match: (match.start(), -match.end())):
        if parts and match.start() < parts[-1].end:
            # Two parts may overlap, as on 早 in 明早七点. Match the later one again after the overlap.
            if match.end() <= parts[-1].end or not (rest := match.re.match(text, parts[-1].end)):
                continue
            match = rest
        groups = {name: value for name, value in match.groupdict().items() if value is not None}
        if "after_time" in groups and not (parts and _continues_list(parts, match, grammar)):
            continue
        spec = _parse_time_part(groups, grammar)
        if spec and (not spec.until or (series and _can_end_series(spec.until, series))):
            parts.append(TimeExpression(match.start(), match.end(), spec))
    return parts


def _add_series_parts(
    parts: list[TimeExpression], matches: list[re.Match[str]], text: str, grammar: Grammar
) -> list[TimeExpression]:
    """If `parts` recur, select them again among `matches` and the series' start, end and exceptions."""
    stated = next((part.spec for part in parts if part.spec.frequency), None)
    # "At seven for the next three days" is daily without saying so.
    if not (
        stated or (any(part.spec.has_time for part in parts) and grammar.has_match("daily_series", text))
    ):
        return parts
    series = stated or TimeSpec(frequency="DAILY")
    parts = _select_parts(
        _list_matches(grammar.patterns["series_part"], text) + matches, text, grammar, series
    )
    return [
        replace(part, spec=replace(part.spec, frequency="DAILY")) if part.spec.until and not stated else part
        for part in parts
    ]


def _continues_list(parts: list[TimeExpression], match: re.Match[str], grammar: Grammar) -> bool:
    """In "at 3 and 4" the second number is an hour, and in "March 3 and 4" it is a day."""
    spec, gap = parts[-1].spec, match.string[parts[-1].end : match.start()].strip()
    kinds = {"hour": any(part.spec.has_time for part in parts), "day": spec.day, "period": spec.period}
    return any(map(kinds.get, match.groupdict())) and bool(grammar.match_pattern("time_conjunction", gap))


def _can_end_series(until: TimeSpec, series: TimeSpec) -> bool:
    """False for "for 30 minutes" in "every day, run for 30 minutes"."""
    unit_seconds = STEP_SECONDS.get(series.frequency or "")
    if until.delay:
        return until.delay > (unit_seconds or DAY_SECONDS) * (series.interval or 1)
    return bool(unit_seconds) or until.has_date or until.is_whole_period


def _add_zones(parts: list[TimeExpression], text: str, grammar: Grammar) -> list[TimeExpression]:
    zones = [
        TimeExpression(zone.start, zone.end, TimeSpec(zone=zone.key))
        for zone in find_zone_qualifiers(text, grammar)
        if all(zone.end <= part.start or part.end <= zone.start for part in parts)
        and any(zone.start - part.end in (0, 1) or part.start - zone.end in (0, 1) for part in parts)
    ]
    return sorted([*parts, *zones], key=lambda part: part.start)


def _merge_adjacent_parts(parts: list[TimeExpression], text: str, grammar: Grammar) -> list[TimeExpression]:
    expressions = parts[:1]
    for previous, part in pairwise(parts):
        is_adjacent = grammar.match_pattern("time_joiner", text[previous.end : part.start].strip())
        if is_adjacent and (merged := expressions[-1].spec.merge_with(part.spec)):
            expressions[-1] = TimeExpression(expressions[-1].start, part.end, merged)
        else:
            expressions.append(part)
    return expressions


def _is_schedulable(spec: TimeSpec) -> bool:
    is_too_wide = spec.is_whole_period and not (spec.week_offset or spec.frequency)
    return not (spec.is_past or is_too_wide)


def _include_conjunctions(
    expressions: list[TimeExpression], text: str, grammar: Grammar
) -> list[TimeExpression]:
    """Extend an expression over the "and" that joins it to the previous one, to keep that out of labels."""
    return expressions[:1] + [
        replace(current, start=previous.end + conjunction.start(1))
        if (conjunction := re.fullmatch(r" ?(.+?) ?", text[previous.end : current.start]))
        and grammar.match_pattern("time_conjunction", conjunction[1])
        else current
        for previous, current in pairwise(expressions)
    ]


def _inherit_fields(spec: TimeSpec, neighbours: list[TimeSpec]) -> TimeSpec:
    """Copy each group of fields that `spec` omits from the first neighbour that has it."""
    groups: list[tuple[str, ...]] = [*SERIES_FIELD_GROUPS, DATE_FIELDS, ("zone",)]
    if spec.day:
        groups.append(("year", "month", "month_offset"))
    if not spec.has_time:
        groups += [("hour", "minute", "exact"), ("period",)]
    for names in groups:
        sources = (source.select_fields(*names) for source in (spec, *neighbours))
        inherited = next((source for source in sources if source != TimeSpec()), TimeSpec())
        spec = spec.merge_with(inherited) or spec
    return spec


def _parse_time_part(groups: Slots, grammar: Grammar) -> TimeSpec | None:
    """Return None if a nested time, such as the end of a range, is not valid."""
    nested = {}
    for name in groups.keys() & {"start", "end", "until"}:
        if not (spec := parse_time_answer(groups.pop(name), grammar, allow_ranges=True)):
            return None
        nested[name] = spec
    start, spec = nested.pop("start", TimeSpec()), parse_time_groups(groups, grammar)
    for name, last in nested.items():
        start, last = share_half_day(start, last)
        if start.day and last.day and not start.month:  # "the 3rd to the 7th of March"
            start = replace(start, month=last.month if start.day < last.day else None)
        spec = replace(spec, end=last) if name == "end" else replace(spec, until=last)
    if (end := spec.end) and "ago" in groups:
        lengths = {name: -value for name in ("delay", "delay_months") if (value := getattr(end, name))}
        spec = replace(spec, end=replace(end, **lengths))
    return start.merge_with(spec)
