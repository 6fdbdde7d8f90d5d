"""Finds a self-correction in a text, as in "for five, no wait, seven minutes". No I/O."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gateway.locales.normalization import WORD, fold_case
from gateway.nlu.grammar import Grammar

MAX_CORRECTIONS = 2  # in one sentence, since each one multiplies the parses
MAX_ALIGNED_WORDS = 3  # of the repair, which may precede the word that it shares with the original


@dataclass(frozen=True, slots=True)
class Correction:
    marker_start: int  # the end of the original words
    repair_start: int
    is_explicit: bool  # false for a marker such as "no" or "sorry", which may be part of the request
    replaced_start: int | None  # where the repair's counterpart starts in the original, if it has one


def find_corrections(text: str, grammar: Grammar) -> Iterator[Correction]:
    """Yield the candidates from last to first. `text` is case-folded, with its punctuation."""
    markers = [match for match in grammar.patterns["correction_marker"][0].finditer(text) if match.start()]
    for marker in reversed(markers[-MAX_CORRECTIONS:]):
        original, repair = text[: marker.start()], text[marker.end() :]
        is_explicit = grammar.has_match("explicit_correction", marker[0])
        replaced_start = _find_value(original, repair, grammar)
        if not is_explicit and grammar.has_match("unfinished_phrase", original):
            continue
        if is_explicit or not WORD.match(marker[0].lstrip()):  # it follows a pause
            replaced_start = _find_shared_word(original, repair) if replaced_start is None else replaced_start
        elif replaced_start is None and not grammar.has_match("retraction", repair):
            # Without a pause, the repair must repeat the last word: "white bread no brown bread".
            if not set(WORD.findall(original)[-1:]) & set(WORD.findall(repair)[:MAX_ALIGNED_WORDS]):
                continue
            replaced_start = _find_shared_word(original, repair)
        yield Correction(marker.start(), marker.end(), is_explicit, replaced_start)


def remove_superseded_values(text: str, grammar: Grammar) -> str:
    """Remove each value that a hesitation and a value of the same type follow: "at seven, er, eight"."""
    for pattern in grammar.patterns["superseded_value"]:
        for match in reversed(list(pattern.finditer(fold_case(text)))):
            text = text[: match.start()] + text[match.end() :]
    return text


def _find_value(original: str, repair: str, grammar: Grammar) -> int | None:
    """Find the last value in `original` of the type that starts `repair`: a number, a day and so on."""
    for pattern in grammar.patterns["corrected_value"]:
        if (value := pattern.match(repair)) and (matches := list(pattern.finditer(original))):
            return matches[-1].start() if value["lead"] else matches[-1].start("value")
    return None


def _find_shared_word(original: str, repair: str) -> int | None:
    """Align the first of the repair's opening words that `original` also has."""
    words: list[re.Match[str]] = list(WORD.finditer(original))
    for offset, word in enumerate(WORD.findall(repair)[:MAX_ALIGNED_WORDS]):
        if indices := [index for index, match in enumerate(words) if match[0] == word and index >= offset]:
            return words[indices[-1] - offset].start()
    return None
