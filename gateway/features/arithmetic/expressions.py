"""Converts a spoken calculation to an expression. Every word must be a number or an operator."""

import ast
import re
from contextlib import suppress
from fractions import Fraction

from gateway.features.arithmetic.quantities import parse_quantity
from gateway.nlu.grammar import Grammar

PREVIOUS_RESULT = "@"

_PARENTHESIZED_LITERAL = re.compile(r"\( ([\d.]+) \)")
_OPERATOR = re.compile(r"([-+*/^()])")
# A fraction in digits is one operand: "1/2 divided by 1 1/4".
_MIXED_NUMBER = re.compile(r"(?<![\d./^])(\d+) (\d+/\d+)(?![\d./^])")
_FRACTION = re.compile(r"(?<![\d./^])\d+/\d+(?![\d./^])")


def parse_expression(text: str, grammar: Grammar, previous: str = "") -> str | None:
    """`previous` is the expression that PREVIOUS_RESULT stands for in the normalized `text`."""
    if grammar.match_pattern("not_expression", text):
        return None
    text = _FRACTION.sub(r"(\g<0>)", _MIXED_NUMBER.sub(r"(\1 + \2)", text))
    tokens = [token.strip() for token in _OPERATOR.split(grammar.rewrite_text("operators", text))]
    operands = [token for token in tokens if token and not _OPERATOR.fullmatch(token)]
    if len(operands) < 2:
        return None
    literals = {PREVIOUS_RESULT: f"( {previous} )"} if previous else {}
    with suppress(ValueError, SyntaxError):
        for operand in set(operands) - set(literals):
            literals[operand] = _format_literal(parse_quantity(operand, grammar))
        expression = " ".join(literals.get(token, token) for token in tokens if token).replace("^", "**")
        ast.parse(expression, mode="eval")
        return _PARENTHESIZED_LITERAL.sub(r"\1", expression)
    return None


def _format_literal(value: Fraction) -> str:
    """Exact: a third remains a division."""
    if value.is_integer():
        return str(value)
    return str(float(value)) if Fraction(str(float(value))) == value else f"( {value} )"
