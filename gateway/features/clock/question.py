"""Splits a question about the time or date into its places, its times and the words that are left."""

import re
from bisect import insort
from dataclasses import dataclass

from gateway.nlu.frames import SlotSpan
from gateway.nlu.grammar import Grammar
from gateway.nlu.intents import Utterance
from gateway.nlu.time_expressions import TimeExpression, find_time_expressions, mask_spans, parse_time_answer
from gateway.nlu.time_spec import TimeSpec
from gateway.nlu.time_zones import find_zone_names

PLACE_MASK = "\1"


@dataclass(frozen=True, slots=True)
class PlaceMention:
    start: int
    end: int
    name: str  # empty for home


@dataclass(frozen=True, slots=True)
class ClockQuestion:
    places: list[PlaceMention]
    times: list[TimeExpression]
    masked: str  # the normalized text, with each character of a time or place replaced by its mask
    leftover: str  # the words of `masked` that are not usual in such a question

    @property
    def specs(self) -> list[TimeSpec]:
        return [expression.spec for expression in self.times]

    @property
    def first_place(self) -> str:
        return self.places[0].name if self.places else ""


def parse_question(utterance: Utterance) -> ClockQuestion:
    text, grammar = utterance.normalized, utterance.grammar
    spans = _find_known_places(text, grammar)
    times = find_time_expressions(mask_spans(text, spans, PLACE_MASK), grammar, allow_ranges=True)
    for match in grammar.patterns["clock_bare_time"][0].finditer(mask_spans(text, [*times, *spans])):
        if spec := parse_time_answer(match[0], grammar):
            insort(times, TimeExpression(*match.span(), spec), key=lambda time: time.start)
    masked = mask_spans(mask_spans(text, times), spans, PLACE_MASK)
    unknown = _find_unknown_places(utterance, masked)
    places = [
        PlaceMention(span.start, span.end, utterance.restore_spelling(text[span.start : span.end]))
        for span in (*spans, *unknown)
    ]
    places += [
        PlaceMention(*match.span(), "") for match in grammar.patterns["clock_home"][0].finditer(masked)
    ]
    masked = mask_spans(masked, places, PLACE_MASK)
    return ClockQuestion(
        sorted(places, key=lambda place: place.start), times, masked, _get_leftover(masked, grammar)
    )


def _find_known_places(text: str, grammar: Grammar) -> list[SlotSpan]:
    """A town and its region form one place."""
    spans: list[SlotSpan] = []
    for name in find_zone_names(text, grammar):
        if grammar.patterns["clock_not_place"][0].match(text, name.start):
            continue
        is_joined = spans and grammar.match_pattern("clock_address_joiner", text[spans[-1].end : name.start])
        spans.append(SlotSpan("place", spans.pop().start if is_joined else name.start, name.end))
    return spans


def _find_unknown_places(utterance: Utterance, masked: str) -> list[SlotSpan]:
    """Such a name goes to the tool, which says that it is unknown instead of giving the local time."""
    grammar = utterance.grammar
    matches = (
        match for pattern in grammar.patterns["clock_unknown_place"] for match in pattern.finditer(masked)
    )
    spans = list(dict.fromkeys(SlotSpan("place", *match.span("place")) for match in matches))
    spans = spans or [slot for slot in utterance.frame.slots if slot.name == "place"]
    return [
        span
        for span in spans[:2]
        if (words := masked[span.start : span.end]).isprintable()
        and _get_leftover(grammar.remove_matches("clock_home", words), grammar)
    ]


def _get_leftover(masked: str, grammar: Grammar) -> str:
    return grammar.remove_matches("clock_word", re.sub(r"[\0\1]+", " ", masked))
