"""Parses numbers and durations, in digits or words. Invalid input raises ValueError."""

import re
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

from gateway.nlu.grammar import Grammar

_MIN_GROUP_SCALE = 1000  # a scale of at least this value multiplies all smaller preceding terms


@dataclass(frozen=True, slots=True)
class Duration:
    start: int
    end: int
    seconds: int


def parse_number(text: str, grammar: Grammar) -> Fraction:
    text = text.strip()
    if text in grammar.tables["amounts"]:
        return Fraction(grammar.tables["amounts"][text])
    if re.fullmatch(r"(?:\d+ )?\d+/[1-9]\d*|\d*\.?\d+", text):
        return sum(map(Fraction, text.split()), Fraction())
    integer_part, *decimals = grammar.patterns["point"][0].split(text, 1)
    digits = "".join(str(value) for part in decimals for value in _parse_number_words(part, grammar))
    return _combine_values(_parse_number_words(integer_part, grammar), grammar) + Fraction(f"0.{digits}0")


def parse_integer(text: str, grammar: Grammar) -> int:
    """Also accepts ordinals such as "twenty first" and "21st"."""
    suffix = grammar.patterns["ordinal"][0].search(text)
    rest = grammar.remove_matches("ordinal", text)
    ordinal = grammar.tables["ordinals"].get(suffix[0], 0) if suffix else 0
    value = (parse_number(rest, grammar) if rest else 0) + ordinal
    if value != int(value):
        raise ValueError(text)
    return int(value)


def parse_year(text: str, grammar: Grammar) -> int:
    """Also accepts a year that is read in two halves, or digit by digit."""
    values = _parse_number_words(text, grammar)
    if max(values) >= _MIN_GROUP_SCALE:
        return int(_combine_values(values, grammar))
    if max(values) < 10:
        return int("".join(map(str, values)))
    return int(values[0] * 100 + _combine_values(values[1:], grammar))


def find_durations(text: str, grammar: Grammar) -> list[Duration]:
    """Omits those that are invalid or imprecise, such as "5-10 minutes"."""
    durations = []
    for match in grammar.patterns["duration"][0].finditer(text):
        with suppress(ValueError):
            if not match["imprecise"]:
                durations.append(Duration(*match.span(), parse_duration(match[0], grammar)))
    return durations


def parse_duration(text: str, grammar: Grammar) -> int:
    """Return seconds. Units must be in descending order, so "5 minutes 10 minutes" is invalid."""
    total, previous = Fraction(), None
    for term in grammar.patterns["duration_term"][0].finditer(text):
        unit = grammar.tables["time_units"][term["unit"]]
        if previous and unit >= previous:
            raise ValueError(text)
        parts = (term[name] for name in ("amount", "more", "after") if term[name])
        total, previous = total + unit * sum(parse_number(part, grammar) for part in parts), unit
    return round(total)


def _parse_number_words(text: str, grammar: Grammar) -> list[Fraction]:
    word_values = {**grammar.tables["digits"], **grammar.tables["scales"]}
    words = grammar.patterns["number_word"][0].findall(text)
    return [Fraction(word_values.get(word, word)) for word in words]


def _combine_values(values: list[Fraction], grammar: Grammar) -> Fraction:
    scales = grammar.tables["scales"].values()
    terms: list[Fraction] = []
    for previous, value in zip([None, *values], values, strict=False):
        if value in scales:
            multiplier = Fraction()
            while terms and terms[-1] < value and (value >= _MIN_GROUP_SCALE or not multiplier):
                multiplier += terms.pop()
            terms.append((multiplier or 1) * value)
        elif value:
            completes_tens = previous and previous >= 20 and previous % 10 == 0 and value < 10
            if previous and previous not in scales and not completes_tens:
                raise ValueError("two numbers are adjacent")
            terms.append(value)
    if not values or terms != sorted(set(terms), reverse=True):
        raise ValueError("not a number")
    if 10 in scales and len(values) > 2 and values[-2] in scales and values[-1] < 10:
        terms[-1] *= values[-2] / 10  # if ten is a scale, the last scale may be omitted: 一百五 is 150
    return sum(terms, Fraction())
