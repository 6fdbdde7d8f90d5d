"""Parses the numbers of a calculation or a measurement, which may be fractions in words."""

from fractions import Fraction

from gateway.nlu.grammar import Grammar
from gateway.nlu.numbers import parse_number


def parse_quantity(text: str, grammar: Grammar) -> Fraction:
    """Also accepts "two and a half" and "two thirds". Raises ValueError for anything but one number."""
    if (slots := grammar.match_slots("quantity", text)) is None:
        raise ValueError(text)
    value = parse_number(slots["whole"], grammar) if "whole" in slots else Fraction()
    if "part" in slots:
        return value + parse_number(slots["part"], grammar)
    if "denominator" in slots:
        denominator = grammar.tables["ordinals"].get(slots["denominator"])
        if not (denominator := denominator or parse_number(slots["denominator"], grammar)):
            raise ValueError(text)
        return value + parse_number(slots["numerator"], grammar) / Fraction(denominator)
    return value
