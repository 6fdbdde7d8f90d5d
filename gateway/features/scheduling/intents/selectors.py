"""Parses the words that select entries: "the 5 minute timer", "tomorrow's alarm", "the second one"."""

from dataclasses import replace

from gateway.core.declarations import Json
from gateway.core.recurrence import Recurrence
from gateway.features.scheduling.entry import EntryKind
from gateway.features.scheduling.intents.labels import MASK, list_phrases, list_tagged_phrases, mask_spans
from gateway.features.scheduling.tools.kinds import KINDS, TOOL_KINDS
from gateway.nlu.command import drop_empty_values
from gateway.nlu.grammar import Grammar
from gateway.nlu.intents import Utterance
from gateway.nlu.numbers import find_durations, parse_integer
from gateway.nlu.time_expressions import extract_time, find_time_expressions, parse_time_answer
from gateway.nlu.time_ranges import resolve_days
from gateway.nlu.time_resolution import resolve_time
from gateway.nlu.time_spec import TIME_FIELDS, TimeSpec

type Selector = dict[str, Json]


def find_named_kind(text: str, grammar: Grammar) -> EntryKind | None:
    """Return the kind whose noun comes first in `text`."""
    matches = {kind: grammar.patterns[f"{kind}_noun"][0].search(text) for kind in KINDS}
    offsets = {kind: match.start() for kind, match in matches.items() if match}
    return min(offsets, key=offsets.__getitem__, default=None)


def find_kind(utterance: Utterance, tool: str) -> EntryKind:
    """Return the kind that `utterance` names, or else that of `tool`."""
    return find_named_kind(utterance.normalized, utterance.grammar) or TOOL_KINDS[tool]


def parse_selector(utterance: Utterance, text: str, kind: EntryKind, ignored: str | None = None) -> Selector:
    """`ignored` names the patterns of the request's own words, such as its verb.

    Words that are not understood become `name`, so that they match no entry instead of any.
    """
    grammar, selector = utterance.grammar, dict[str, Json]()
    text = grammar.remove_matches(ignored, text) if ignored else text
    if kind == "timer":
        if len(durations := find_durations(text, grammar)) == 1:
            text, selector["length"] = mask_spans(text, durations), durations[0].seconds
    elif (spec := extract_time(text, grammar, allow_ranges=True)[1]) and _is_selectable(spec):
        text = mask_spans(text, find_time_expressions(text, grammar, allow_ranges=True))
        selector |= _convert_spec(utterance, spec)
    names = []
    for phrase in list_phrases(grammar.remove_matches("selector_filler", text), grammar):
        selector |= (values := _parse_phrase(utterance, phrase, kind))
        names += [] if values else [phrase]
    if len(names) > 1 and not grammar.has_match("selector_restriction", text):
        names = list_tagged_phrases(utterance, MASK.join(names)) or names
    name = grammar.join_words(*map(utterance.restore_spelling, names))
    return drop_empty_values(selector | {"name": name, "all": grammar.has_match("every_entry", text)})


def parse_selector_fragment(fragment: Utterance, kind: EntryKind) -> Selector | None:
    """Any words parse as a name, so a name needs an article or a noun: "the rice one"."""
    selector = parse_selector(fragment, fragment.normalized, kind)
    is_marked = fragment.match_slots("selector_fragment") is not None
    return selector if is_marked or (selector and "name" not in selector) else None


def _parse_phrase(utterance: Utterance, phrase: str, kind: EntryKind) -> Selector:
    """Parse a position, a part of the day or a time that lacks its preposition."""
    grammar = utterance.grammar
    if position := grammar.tables["entry_positions"].get(phrase):
        return {"position": position}
    if slots := grammar.match_slots("entry_ordinal", phrase):
        return {"position": parse_integer(slots["ordinal"], grammar)}
    if kind == "timer":
        return {}
    if values := grammar.tables["entry_adjectives"].get(phrase):
        return dict(values)
    spec = parse_time_answer(phrase, grammar, allow_ranges=True)
    return _convert_spec(utterance, spec) if spec and _is_selectable(spec) else {}


def _is_selectable(spec: TimeSpec) -> bool:
    has_end_time = spec.end and spec.end.has_time and not spec.end.delay
    return not (spec.lead or spec.bound or has_end_time or spec.excluded or spec.delay)


def _convert_spec(utterance: Utterance, spec: TimeSpec) -> Selector:
    selector = dict[str, Json]()
    if spec.frequency:
        weekdays = spec.weekdays if spec.frequency == "WEEKLY" else None
        selector["repeat"] = str(Recurrence(spec.frequency, weekdays=weekdays or ()))
    if spec.is_whole_period or spec.end or (spec.has_date and not spec.frequency):
        first, last = resolve_days(replace(spec, frequency=None), utterance.now)
        selector |= {"date": first.isoformat(), "end_date": last > first and last.isoformat()}
    if spec.has_time and (at := resolve_time(spec.select_fields(*TIME_FIELDS, "zone"), utterance.now)):
        hours = [at.hour] if spec.period or spec.exact else [at.hour % 12, at.hour % 12 + 12]
        selector["times"] = [f"{hour:02}:{at.minute:02}" for hour in hours]
    elif spec.period:
        selector["period"] = spec.period
    return selector
