"""Reads a length of time whose unit may be omitted."""

from dataclasses import dataclass

from gateway.core.declarations import Json
from gateway.features.scheduling.intents.arguments import update_command
from gateway.features.scheduling.intents.labels import MASK, mask_spans
from gateway.nlu.command import Command, PendingQuestion
from gateway.nlu.grammar import Grammar
from gateway.nlu.intents import Utterance
from gateway.nlu.numbers import Duration, find_durations, parse_number

LENGTH_KEYS = ("seconds", "amount")
MINUTE_SECONDS, HOUR_SECONDS = 60, 3600
# A bare number has the unit of the length before it only if that is plausible.
MAX_IMPLIED_HOURS, MIN_IMPLIED_SECONDS = 4, 10


@dataclass(frozen=True, slots=True)
class Lengths:
    masked: str  # the text, with the durations or the amount masked
    durations: list[Duration]
    amount: float | None = None  # a number without a unit, if there is no duration

    def to_arguments(self, previous_seconds: int | None = None) -> dict[str, Json]:
        """Return the argument `seconds` or `amount`, or neither unless there is exactly one length."""
        if self.amount is None:
            return {"seconds": self.durations[0].seconds} if len(self.durations) == 1 else {}
        unit_seconds = previous_seconds and _infer_unit_seconds(self.amount, previous_seconds)
        return {"seconds": round(self.amount * unit_seconds)} if unit_seconds else {"amount": self.amount}


def find_lengths(text: str, grammar: Grammar) -> Lengths:
    if durations := find_durations(text, grammar):
        return Lengths(mask_spans(text, durations), durations)
    if not (match := grammar.patterns["unitless_length"][0].search(text)):
        return Lengths(text, [])
    start, end = match.span("amount")
    masked = text[:start] + MASK * (end - start) + text[end:]
    try:
        return Lengths(masked, [], float(parse_number(match["amount"], grammar)))
    except ValueError:
        return Lengths(text, [])


def match_masked(utterance: Utterance, name: str) -> bool:
    """Whether `utterance`, with its lengths masked, matches a pattern called `name`."""
    masked = find_lengths(utterance.normalized, utterance.grammar).masked
    return utterance.grammar.match_pattern(name, masked) is not None


def fill_length(answer: Utterance, pending: PendingQuestion) -> Command | None:
    """The answer may be only the unit of the amount that the question repeated."""
    grammar, amount = answer.grammar, pending.question.slots.get("amount", "")
    unit = grammar.remove_matches("time_fragment_edge", answer.normalized)
    for text in (answer.normalized, grammar.join_words(amount, unit)):
        lengths = find_lengths(text, grammar)
        if grammar.match_pattern("length_fragment", lengths.masked) and (length := lengths.to_arguments()):
            return update_command(pending.command, LENGTH_KEYS, **length)
    return None


def _infer_unit_seconds(amount: float, previous_seconds: int) -> int | None:
    if previous_seconds < MINUTE_SECONDS:
        return 1 if amount >= MIN_IMPLIED_SECONDS else None
    if not previous_seconds % HOUR_SECONDS and amount <= MAX_IMPLIED_HOURS:
        return HOUR_SECONDS
    return None if previous_seconds % MINUTE_SECONDS else MINUTE_SECONDS
