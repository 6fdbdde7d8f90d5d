"""Finds the name of a timer or alarm among the words of a request that are not times."""

from collections.abc import Iterable

from gateway.nlu import time_expressions
from gateway.nlu.grammar import Grammar
from gateway.nlu.intents import Utterance
from gateway.nlu.time_expressions import Span

MASK = "#"  # normalized text never contains it


def mask_spans(text: str, spans: Iterable[Span]) -> str:
    """Replace each character of `spans` with MASK, which preserves the offsets."""
    return time_expressions.mask_spans(text, spans, MASK)


def mark_span(text: str, start: int, end: int) -> str:
    """Enclose a span in angle brackets, so that a pattern can test its context."""
    return f"{text[:start]}<{text[start:end]}>{text[end:]}"


def has_time_words(text: str, grammar: Grammar) -> bool:
    """Whether `text` has a number, a unit or a condition. No name has these, but they could change a time."""
    return grammar.has_match("stray_time", text) or grammar.has_match("time_condition", text)


def list_phrases(text: str, grammar: Grammar) -> list[str]:
    """Split `text` at masks and nouns such as "timer", and trim the carrier words off each part."""
    parts = grammar.patterns["label_boundary"][0].split(text)
    return [phrase for part in parts if (phrase := grammar.remove_matches("label_edge", part.strip()))]


def list_labels(text: str, grammar: Grammar) -> list[str]:
    """Return the phrases of `text` that stand where a name does."""
    return [phrase for phrase in list_phrases(text, grammar) if _is_label(phrase, text, grammar)]


def list_tagged_phrases(utterance: Utterance, text: str) -> list[str]:
    """Return the names that the tagger found, if they lie within the phrases of the masked `text`."""
    grammar, phrases = utterance.grammar, list_phrases(text, utterance.grammar)
    tagged = (
        phrase for value in utterance.list_slot_values("text") for phrase in list_phrases(value, grammar)
    )
    return [name for name in tagged if any(name in phrase for phrase in phrases)]


def extract_label(utterance: Utterance, text: str) -> str:
    """Return the name in the masked `text`. The tagger decides unless there is exactly one candidate."""
    grammar, labels = utterance.grammar, list_labels(text, utterance.grammar)
    if len(labels) != 1:
        tagged = [
            phrase for phrase in list_tagged_phrases(utterance, text) if _is_label(phrase, text, grammar)
        ]
        labels = tagged or labels[-1:]
    return utterance.restore_spelling(next(iter(labels), ""))


def _is_label(phrase: str, text: str, grammar: Grammar) -> bool:
    is_framed = grammar.has_match("label_position", text.replace(phrase, f"<{phrase}>"))
    return is_framed and bool(grammar.match_pattern("label", phrase)) and not has_time_words(phrase, grammar)
