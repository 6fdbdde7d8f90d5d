"""Tools for arithmetic and unit conversion. Results are exact, or marked as approximate."""

import ast
import operator
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from functools import partial

from gateway.features.arithmetic.units import UNIT_NAMES, UNITS
from gateway.tools.response_formatter import FORMATTERS, ResponseFormatter
from gateway.tools.schemas import build_nonblank_schema
from gateway.tools.tool import Arguments, ToolContext, ToolResult
from gateway.tools.tool_factory import declare_tool

MAX_EXPRESSION_CHARS = 300
MAX_BITS = 4000  # of any intermediate value, so that 9**9**9 fails immediately
SPOKEN_DECIMALS, SPOKEN_DIGITS = 4, 15

_EXPRESSION = build_nonblank_schema(
    "Numbers, brackets and + - * / **, such as (3 + 4) * 2 ** 0.5", MAX_EXPRESSION_CHARS
)
_UNIT = {"type": "string", "enum": list(UNITS)}
_VALUE = {"type": "number", "minimum": -1e30, "maximum": 1e30}
_CONVERSION = {"value": _VALUE, "source": _UNIT, "target": _UNIT}
_CONVERSION_DESCRIPTION = "Convert an amount to another unit of measure."

_declare_tool = partial(declare_tool, "arithmetic", read_only=True, min_role="guest")


class ArithmeticTools:
    @_declare_tool("calculate", "Work out a sum exactly.", {"expression": _EXPRESSION})
    async def evaluate_expression(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        formatter = FORMATTERS[context.caller.language]
        if "expression" not in arguments:
            return formatter.build_result("ask_expression")
        try:
            tree = ast.parse(arguments["expression"].strip().replace("^", "**"), mode="eval")
            value = _evaluate_node(tree.body)
            return formatter.build_result("answer", value=_format_number(value, formatter))
        except ZeroDivisionError:
            return formatter.build_result("undefined")
        except OverflowError:
            return formatter.build_error("too_large", f"No number on the way may pass {MAX_BITS} bits.")
        except SyntaxError, ValueError, RecursionError:
            return formatter.build_error("invalid_expression", "Use only numbers, brackets and + - * / **.")

    @_declare_tool("convert_units", _CONVERSION_DESCRIPTION, _CONVERSION, *_CONVERSION)
    async def convert_units(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        formatter, names = FORMATTERS[context.caller.language], UNIT_NAMES[context.caller.language]
        source, target = arguments["source"], arguments["target"]
        if UNITS[source].dimension != UNITS[target].dimension:
            plurals = {"source": names[source][1], "target": names[target][1]}
            if {UNITS[source].dimension, UNITS[target].dimension} == {"weight", "volume"}:
                return formatter.build_result("depends_on_substance", **plurals)
            return formatter.build_error("incompatible_units", "Use two units of one kind.", **plurals)

        def format_quantity(amount: Fraction, unit: str, decimals: int) -> str:
            number = _format_number(amount, formatter, decimals)
            return formatter.render_text("quantity", value=number, unit=names[unit][amount != 1])

        value = Fraction(str(arguments["value"]))
        amount = format_quantity(value, source, SPOKEN_DECIMALS)
        result = format_quantity(UNITS[source].convert_value(value, UNITS[target]), target, 2)
        return formatter.build_result("converted", amount=amount, result=result)


def _compute_power(base: Fraction, exponent: Fraction) -> Fraction:
    if _count_bits(base) * abs(exponent) > MAX_BITS:
        raise OverflowError
    if exponent.denominator == 1:
        return base**exponent.numerator
    if base < 0 and exponent.denominator % 2 == 0:
        raise ZeroDivisionError  # no real result, which is reported like a division by zero
    sign = -1 if base < 0 and exponent.numerator % 2 else 1
    return sign * Fraction(f"{float(abs(base)) ** float(exponent):.14g}")


_OPERATORS: dict[type[ast.operator], Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: _compute_power,
}


def _evaluate_node(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(value=int() | float() as literal):
            value = Fraction(str(literal))
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            value = _evaluate_node(operand) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_evaluate_node(left), _evaluate_node(right))
        case _:
            raise ValueError("not arithmetic")
    if _count_bits(value) > MAX_BITS:
        raise OverflowError
    return value


def _count_bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _format_number(value: Fraction, formatter: ResponseFormatter, decimals: int = SPOKEN_DECIMALS) -> str:
    magnitude = abs(value)
    exponent = (Decimal(magnitude.numerator) / magnitude.denominator).adjusted()
    is_fixed_point = abs(exponent) < SPOKEN_DIGITS
    digits = max(exponent + 1, 1) + decimals if is_fixed_point else SPOKEN_DECIMALS
    rounded = Context(prec=digits).divide(magnitude.numerator, magnitude.denominator).normalize()
    text = f"{rounded:f}"
    if not is_fixed_point:
        text = formatter.render_text("power_of_ten", value=f"{rounded.scaleb(-exponent):f}", power=exponent)
    text = formatter.render_text("negative", value=text) if value < 0 else text
    return text if Fraction(rounded) == magnitude else formatter.render_text("about", value=text)
