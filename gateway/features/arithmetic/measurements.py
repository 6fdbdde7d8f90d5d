"""Finds the amounts and units in a request for a conversion."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import pairwise

from gateway.features.arithmetic.quantities import parse_quantity
from gateway.features.arithmetic.units import UNIT_NAMES, UNITS
from gateway.nlu.grammar import GRAMMARS, Grammar

_UNIT_KEYS = {name.lower(): key for key in UNITS for names in UNIT_NAMES.values() for name in names[key]}


@dataclass(frozen=True, slots=True)
class Measurement:
    unit: str
    amount: Fraction | None
    is_asked: bool  # "how many grams"


def find_measurements(text: str, grammar: Grammar) -> list[Measurement]:
    """Return none if any other word of the normalized `text` could change the result."""
    pattern, text = _compile_pattern(grammar.code), grammar.rewrite_text("measurement_spellings", text)
    rest = pattern.sub(" @ ", text)
    for name in ("measured_substance", "arithmetic_filler", "conversion_filler"):
        rest = grammar.remove_matches(name, rest)
    if rest.strip("@ ") or grammar.has_match("not_conversion", text):
        return []
    return [_parse_measurement(match, grammar) for match in pattern.finditer(text)]


def combine_amounts(measurements: list[Measurement]) -> Measurement:
    """Return "5 feet 10 inches" in inches. Raises ValueError unless the units descend in one dimension."""
    units, last = [UNITS[item.unit] for item in measurements], measurements[-1]
    if len(measurements) == 1:
        return last
    for larger, smaller in pairwise(units):
        is_compatible = larger.dimension == smaller.dimension != "temperature"
        if not is_compatible or Fraction(larger.size) <= Fraction(smaller.size):
            raise ValueError("the amounts are not parts of one measurement")
    parts = (UNITS[item.unit].convert_value(item.amount or Fraction(), units[-1]) for item in measurements)
    return Measurement(last.unit, sum(parts, Fraction()), False)


def _parse_measurement(match: re.Match[str], grammar: Grammar) -> Measurement:
    amount = None
    if match["amount"]:
        amount = sum(
            (parse_quantity(part, grammar) for part in match.group("amount", "rest") if part), Fraction()
        )
        amount *= -1 if match["minus"] else 1
    return Measurement(_UNIT_KEYS[match["unit"]], amount, bool(match["asked"]))


@cache
def _compile_pattern(code: str) -> re.Pattern[str]:
    """The pattern `measurement` has @ for the name of a unit."""
    names = "|".join(map(re.escape, sorted(_UNIT_KEYS, key=len, reverse=True)))
    return re.compile(GRAMMARS[code].patterns["measurement"][0].pattern.replace("@", names))
