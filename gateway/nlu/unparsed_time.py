"""Detects words that could change a time but were not parsed, so that a tool asks instead of guessing."""

import re
from collections.abc import Iterator, Sequence

from gateway.nlu.frames import SlotSpan
from gateway.nlu.grammar import Grammar
from gateway.nlu.intents import Utterance
from gateway.nlu.time_expressions import TIME_MASK, Span, TimeExpression, mask_spans
from gateway.nlu.time_spec import TimeSpec

_DAYLESS_FREQUENCIES = ("MINUTELY", "HOURLY", "DAILY")  # these need no day to be complete


def has_unparsed_time(text: str, grammar: Grammar, *parsed: TimeSpec) -> bool:
    """Whether `text`, from which the `parsed` times were removed, has words that could change them."""
    return any(_iter_unparsed_spans(text, grammar, parsed))


def find_unparsed_times(utterance: Utterance, consumed: Sequence[Span]) -> list[SlotSpan]:
    """Return such words outside `consumed`, and the parts of the tagger's time spans outside it."""
    text, grammar = mask_spans(utterance.normalized, consumed), utterance.grammar
    parsed = [span.spec for span in consumed if isinstance(span, TimeExpression)]
    spans = list(_iter_unparsed_spans(text, grammar, parsed))
    spans += [
        SlotSpan("time", span.start, span.end)
        for span in consumed
        # Normalization drops the comma of "at 8, 12 and 4", which then reads as 8:12.
        if isinstance(span, TimeExpression)
        and re.search(rf"\b{span.spec.hour}, {span.spec.minute}\b", utterance.text)
    ]
    is_complete = _has_hour(parsed) and _has_day(parsed)
    text = grammar.patterns["time_lookalike"][0].sub(lambda match: " " * len(match[0]), text)
    for slot in utterance.frame.slots:
        # Once a time is complete, a separate one belongs to the label: "tickets for next month".
        if slot.name == "time" and (not is_complete or TIME_MASK in text[slot.start : slot.end]):
            for rest in re.compile(f"[^{TIME_MASK}]+").finditer(text, slot.start, slot.end):
                if grammar.has_match("time_word", rest[0]):
                    spans.append(SlotSpan("time", *rest.span()))
    return sorted(set(spans), key=lambda span: span.start)


def _iter_unparsed_spans(text: str, grammar: Grammar, parsed: Sequence[TimeSpec]) -> Iterator[SlotSpan]:
    is_series = any(spec.frequency for spec in parsed)
    is_applicable = {
        "unparsed_time_always": True,
        "unparsed_time_of_day": not _has_hour(parsed),
        "unparsed_time_date": not _has_day(parsed),
        "unparsed_time_single": not is_series,
        "unparsed_time_series": is_series,
    }
    for name in filter(is_applicable.get, is_applicable):
        for pattern in grammar.patterns[name]:
            for match in pattern.finditer(text):
                yield SlotSpan("time", *match.span())


def _has_hour(parsed: Sequence[TimeSpec]) -> bool:
    return any(spec.has_time for spec in parsed)


def _has_day(parsed: Sequence[TimeSpec]) -> bool:
    return any(spec.has_date or spec.delay or spec.frequency in _DAYLESS_FREQUENCIES for spec in parsed)
