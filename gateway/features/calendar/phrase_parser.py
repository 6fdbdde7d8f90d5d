"""Splits the words of a calendar request into a title, a time and a duration."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gateway.nlu.intents import Utterance
from gateway.nlu.numbers import find_durations
from gateway.nlu.time_expressions import (
    Span,
    TimeExpression,
    find_time_expressions,
    merge_expressions,
    parse_time_answer,
    remove_expressions,
)
from gateway.nlu.time_spec import TimeSpec
from gateway.nlu.unparsed_time import find_unparsed_times

_MASK = "_"


@dataclass(frozen=True, slots=True)
class EventPhrase:
    title: str = ""  # normalized, and without quantifiers such as "next" or "all"
    spec: TimeSpec = field(default_factory=TimeSpec)
    time_words: str = ""  # those of `spec`, or of the first of several that conflict
    minutes: int | None = None  # a duration
    rest: str = ""  # the whole text without its times
    has_unparsed_time: bool = False
    listed_specs: Sequence[TimeSpec] = ()  # each of "Monday at nine and Thursday at ten", which conflict

    @property
    def has_spec(self) -> bool:
        return self.spec != TimeSpec()


def parse_phrase(utterance: Utterance) -> EventPhrase:
    """Of conflicting times, none is used. Raises ValueError for an invalid time."""
    grammar, text = utterance.grammar, utterance.normalized
    masked = text
    for pattern in grammar.patterns["calendar_mask"]:
        masked = pattern.sub(lambda match: _MASK * len(match[0]), masked)
    expressions = find_time_expressions(masked, grammar, allow_ranges=True)
    durations = [span for span in find_durations(masked, grammar) if not _overlaps_any(span, expressions)]
    consumed: list[Span] = [*expressions, *durations]
    unparsed = find_unparsed_times(replace(utterance, normalized=masked), consumed)
    unparsed = [span for span in unparsed if not _is_harmless(masked[span.start : span.end], utterance)]
    spec: TimeSpec | None = TimeSpec()
    for expression in expressions:
        spec = spec and spec.merge_with(expression.spec)
    rest = remove_expressions(text, [*consumed, *unparsed], grammar)
    if not (title := trim_title(rest, utterance)) and unparsed and utterance.frame.slots:
        # The tagger takes some titles for times: "the exam".
        return parse_phrase(replace(utterance, frame=replace(utterance.frame, slots=())))
    return EventPhrase(
        title,
        spec or TimeSpec(),
        grammar.join_words(
            *(text[span.start : span.end] for span in (expressions if spec else expressions[:1]))
        ),
        durations[0].seconds // 60 if durations else None,
        rest,
        has_unparsed_time=bool(unparsed) or not spec or len(durations) > 1,
        listed_specs=() if spec or unparsed else merge_expressions(expressions, masked, grammar),
    )


def parse_fragment(utterance: Utterance) -> EventPhrase:
    """Like `parse_phrase`, for an answer or a correction, whose time needs no preposition: "seven"."""
    grammar = utterance.grammar
    text = grammar.remove_matches("calendar_fragment_filler", utterance.normalized)
    spec = parse_time_answer(text, grammar, allow_ranges=True)
    start = utterance.normalized.find(text)
    phrase = parse_phrase(slice_utterance(utterance, start, start + len(text)))
    is_duration = phrase.minutes and not phrase.title and not phrase.has_unparsed_time
    return EventPhrase(spec=spec, time_words=text) if spec and not is_duration else phrase


def trim_title(text: str, utterance: Utterance) -> str:
    grammar = utterance.grammar
    for name in ("calendar_carrier", "calendar_title_edge", "calendar_quantifier", "calendar_title_edge"):
        text = grammar.remove_matches(name, text)
    return text


def slice_utterance(utterance: Utterance, start: int, end: int | None = None) -> Utterance:
    """Return a part of the normalized text. A tagged slot that crosses its bounds is dropped."""
    end = len(utterance.normalized) if end is None else end
    inside = tuple(slot for slot in utterance.frame.slots if start <= slot.start and slot.end <= end)
    frame = replace(utterance.frame, slots=inside).slice_slots(start, end)
    return replace(utterance, normalized=utterance.normalized[start:end], frame=frame)


def _overlaps_any(span: Span, expressions: list[TimeExpression]) -> bool:
    return any(span.start < other.end and other.start < span.end for other in expressions)


def _is_harmless(words: str, utterance: Utterance) -> bool:
    """Whether `words`, which look like a time, are part of a title or of the request: "next", "all day"."""
    return _MASK in words or not trim_title(words, utterance)
