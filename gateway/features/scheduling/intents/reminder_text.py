"""Splits a request for a reminder into its recipient, its subject and its times."""

from dataclasses import dataclass, replace
from operator import attrgetter

from gateway.features.scheduling.intents.labels import MASK, has_time_words, mark_span, mask_spans
from gateway.nlu.frames import SlotSpan
from gateway.nlu.grammar import Grammar, normalize_utterance
from gateway.nlu.intents import Utterance
from gateway.nlu.time_expressions import Span, TimeExpression, find_time_expressions, merge_expressions
from gateway.nlu.time_spec import TimeSpec
from gateway.nlu.unparsed_time import find_unparsed_times

type Expressions = list[TimeExpression]


@dataclass(frozen=True, slots=True)
class ReminderParts:
    text: str
    person: str
    expressions: Expressions  # those that say when to remind, which `text` omits
    is_complete: bool  # false if other words could change the time


def split_reminder(utterance: Utterance, has_time: bool = False) -> ReminderParts:
    """With `has_time`, the time is known from an earlier turn, so the subject keeps its own times."""
    grammar, text = utterance.grammar, utterance.normalized
    expressions = [] if has_time else find_time_expressions(text, grammar)
    masked = mask_spans(text, expressions)
    person, trigger_start, trigger_end = _find_trigger(utterance, masked)
    start, end, condition = _find_subject(masked, trigger_start, trigger_end, grammar)
    consumed, is_ambiguous = _select_times(utterance, expressions, start, end)
    # The tagger can take an unusual name for part of the time that follows it.
    slots = tuple(
        replace(slot, start=trigger_end)
        if person and trigger_start <= slot.start < trigger_end < slot.end
        else slot
        for slot in utterance.frame.slots
    )
    tagged = replace(utterance, frame=replace(utterance.frame, slots=slots))
    unparsed = [] if has_time else find_unparsed_times(tagged, expressions)
    is_doubtful = (
        is_ambiguous or condition or unparsed or has_time_words(masked[:start] + MASK + masked[end:], grammar)
    )
    # A time that was not consumed belongs to the subject: "at six about the match at seven".
    for item in expressions:
        if item in consumed:
            continue
        if item.end <= trigger_start < start:  # the trigger separates it from the subject
            is_doubtful = True
        else:
            start, end = min(start, item.start), max(end, item.end)
    is_complete = not is_doubtful and not start < trigger_start < end
    return ReminderParts(
        _extract_subject(utterance, start, end, consumed, unparsed), person, consumed, is_complete
    )


def _find_trigger(utterance: Utterance, masked: str) -> tuple[str, int, int]:
    """Return the recipient, and the span of the words that ask for a reminder. It is empty if none do."""
    grammar = utterance.grammar
    if slots := utterance.match_recipient("remind_named", masked):
        name = normalize_utterance(slots["recipient"], grammar.code)[0]
        return slots["recipient"], len(slots.get("prefix", "")), masked.index(name) + len(name)
    if not (match := grammar.patterns["reminder_trigger"][0].search(masked)):
        return "", 0, 0
    return utterance.restore_spelling(match.groupdict().get("person")), match.start(), match.end()


def _find_subject(
    masked: str, trigger_start: int, trigger_end: int, grammar: Grammar
) -> tuple[int, int, str]:
    """Return the span of the subject, and any words before it that stand for a time: "after work"."""
    body = grammar.patterns["reminder_body"][0].fullmatch(masked, trigger_end)
    assert body  # the pattern matches any text
    condition = body["condition"] or ""
    if body["text"] and not grammar.match_pattern("empty_subject", body["text"]):
        return *body.span("text"), condition
    preamble = grammar.patterns["reminder_preamble"][0].fullmatch(masked, 0, trigger_start)
    assert preamble
    if not preamble["text"] or grammar.match_pattern("empty_subject", preamble["text"]):
        return len(masked), len(masked), condition
    return *preamble.span("text"), condition


def _select_times(
    utterance: Utterance, expressions: Expressions, start: int, end: int
) -> tuple[Expressions, bool]:
    """Return the expressions that say when to remind, and whether another might too.

    The subject is from `start` to `end`. A time before it takes precedence, then the last one after it.
    """
    grammar, text = utterance.grammar, utterance.normalized
    groups = _group_adjacent(expressions, text)
    before = [group for group in groups if group[0].start < start]
    after = [group for group in groups if group[0].start >= end]
    inside = [group for group in groups if group not in before and group not in after]
    consumed, leading, is_ambiguous = list[TimeExpression](), list[TimeSpec](), False
    for group in [*before, *reversed(after), *inside]:
        specs, marked = [item.spec for item in group], mark_span(text, group[0].start, group[-1].end)
        is_modifier = any(_is_modifier(spec, group in inside) for spec in specs)
        has_leading_hour = not is_modifier and any(spec.has_time for spec in leading)
        if leading and not is_modifier and grammar.has_match("subject_time", marked):
            continue
        candidate = sorted([*consumed, *group], key=attrgetter("start"))
        if not merge_expressions(candidate, text, grammar):
            is_ambiguous |= grammar.has_match("second_reminder_time", marked)
        elif has_leading_hour and group in inside:
            continue
        elif has_leading_hour and grammar.has_match("possible_subject_time", marked):
            is_ambiguous = True
        else:
            consumed = candidate
            leading += specs if group in before else []
    return consumed, is_ambiguous


def _is_modifier(spec: TimeSpec, is_inside_subject: bool) -> bool:
    """Whether `spec` qualifies another time, wherever it stands: "for five days"."""
    is_series_limit = spec.until or spec.count or spec.excluded
    return bool(is_series_limit or (not is_inside_subject and (spec.lead or spec.frequency)))


def _group_adjacent(expressions: Expressions, text: str) -> list[Expressions]:
    """Group the expressions that are adjacent, such as the two of "at 8 am and 8 pm"."""
    groups: list[Expressions] = []
    for item in expressions:
        if groups and not text[groups[-1][-1].end : item.start].strip():
            groups[-1].append(item)
        else:
            groups.append([item])
    return groups


def _extract_subject(
    utterance: Utterance, start: int, end: int, consumed: Expressions, unparsed: list[SlotSpan]
) -> str:
    """Return the words from `start` to `end`, without the times that the sentence reads well without."""
    grammar, text = utterance.grammar, utterance.normalized
    removed: list[Span] = [
        item
        for item in consumed
        if not start < item.end < end or grammar.has_match("time_preposition", text[item.start :])
    ]
    for span in unparsed:
        if span.start <= start:
            removed.append(span)
        elif match := grammar.patterns["time_adjunct"][0].match(text, span.start, end):
            removed.append(replace(span, end=max(span.end, match.end())))
    pieces = mask_spans(text, removed)[start:end].split(MASK)
    subject = grammar.join_words(*(utterance.restore_spelling(piece.strip()) for piece in pieces))
    return grammar.remove_matches("subject_edge", subject)
