"""Extracts the value from a follow-up that has other words too: "bit early, go with 7:30". No I/O."""

from contextlib import suppress
from dataclasses import dataclass

from gateway.locales.normalization import fold_case
from gateway.nlu.intents import Amendment, Utterance
from gateway.nlu.numbers import find_durations
from gateway.nlu.speech_acts import classify_speech_act
from gateway.nlu.time_expressions import find_time_expressions
from gateway.nlu.unparsed_time import has_unparsed_time

_VALUE_MASK = "#"


@dataclass(frozen=True, slots=True)
class Proposal:
    value: Utterance
    kind: Amendment
    is_plain: bool  # its clause has only function words besides the value
    is_marked: bool  # a complaint, or a word such as "try" or "too", shows that the value is proposed


def find_proposal(utterance: Utterance) -> Proposal | None:
    """Return the value in the last clause, unless that is a question, a remark or a relative change."""
    clause = utterance.remove_affixes("reason_affix")
    grammar, text = clause.grammar, clause.normalized
    if not (spans := _list_item_spans(clause) or _list_time_spans(clause)):
        return None
    start, end = min(start for start, _ in spans), max(end for _, end in spans)
    masked = text[:start] + _VALUE_MASK + text[end:]
    is_plain = bool(grammar.match_pattern("plain_proposal", masked))
    is_marked = grammar.has_match("proposal_marker", fold_case(utterance.text))
    if not is_plain and (grammar.has_match("non_proposal", masked) or has_unparsed_time(masked, grammar)):
        return None
    # A request for something else has its own values: "look up the train times tomorrow".
    if not is_plain and (clause.has_match("request_start") or classify_speech_act(clause.text) == "content"):
        return None
    if _list_item_spans(clause) and not (is_plain and is_marked):  # no parser validates an item
        return None
    kind: Amendment = "addition" if clause.has_match("proposed_addition") else "correction"
    return Proposal(clause.replace_text(clause.restore_spelling(text[start:end])), kind, is_plain, is_marked)


def _list_item_spans(clause: Utterance) -> list[tuple[int, int]]:
    return [(slot.start, slot.end) for slot in clause.frame.slots if slot.name == "item"]


def _list_time_spans(clause: Utterance) -> list[tuple[int, int]]:
    """Includes bare numbers. Returns [] if a time is invalid."""
    grammar, text = clause.grammar, clause.normalized
    with suppress(ValueError, OverflowError):
        parsed = find_time_expressions(text, grammar), find_durations(text, grammar)
        numbers = [match.span() for match in grammar.patterns["proposed_number"][0].finditer(text)]
        return numbers + [(span.start, span.end) for spans in parsed for span in spans]
    return []
