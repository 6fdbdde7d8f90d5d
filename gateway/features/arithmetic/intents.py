"""Matches arithmetic and unit conversion requests. A word that could change the result rejects the match."""

from fractions import Fraction

from gateway.features.arithmetic.expressions import PREVIOUS_RESULT, parse_expression
from gateway.features.arithmetic.measurements import Measurement, combine_amounts, find_measurements
from gateway.features.arithmetic.quantities import parse_quantity
from gateway.features.arithmetic.units import UNITS
from gateway.nlu.command import Command, PendingQuestion, PreviousCommand, build_command
from gateway.nlu.grammar import Grammar
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance

CALCULATE, CONVERT = "calculate", "convert_units"


class ArithmeticMatcher(IntentMatcher):
    position = 70
    tools = (CALCULATE, CONVERT)

    def match_request(self, utterance: Utterance) -> MatchResult:
        if not utterance.has_match("arithmetic_keyword"):
            return None
        measurements = find_measurements(utterance.normalized, utterance.grammar)
        has_target = len(measurements) > 1 or utterance.match_slots("lone_temperature") is not None
        commands = _build_conversions(measurements) if has_target else []
        if commands and (all(map(_is_convertible, commands)) or utterance.has_match("substance_question")):
            return commands
        return _build_calculation(
            utterance, (utterance.match_slots("expression") or {}).get("expression", "")
        )

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        if commands := _build_conversions(find_measurements(utterance.normalized, utterance.grammar)):
            return commands
        if utterance.match_slots("calculation_offer") is not None:
            return Command(CALCULATE)
        return _build_calculation(utterance, _trim_text(utterance))

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> MatchResult:
        return _build_calculation(utterance, _trim_text(utterance))

    def match_reference(self, utterance: Utterance, previous: PreviousCommand) -> MatchResult:
        if utterance.has_match("arithmetic_reference"):
            return self.amend_command(utterance, previous.command, "addition")
        return None

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        if not command.arguments:
            return None
        if command.tool == CONVERT and (conversions := _amend_conversion(fragment, command)):
            return conversions
        grammar, text = fragment.grammar, _trim_text(fragment)
        spoken = command.hints.get("spoken", "")
        numbers = list(grammar.patterns["spoken_number"][0].finditer(spoken))
        if numbers and (quantity := grammar.match_pattern("quantity", text)):  # "and 400?", "and a third?"
            is_fraction = quantity.re is grammar.patterns["quantity"][0]
            operands = list(quantity.re.finditer(spoken)) if is_fraction else numbers
            amended = spoken[: operands[-1].start()] + text + spoken[operands[-1].end() :] if operands else ""
            return _build_calculation(fragment, amended)
        continued, replaced = (
            grammar.rewrite_text("continuations", text),
            _replace_operand(spoken, text, grammar),
        )
        if PREVIOUS_RESULT not in continued or (replaced and fragment.has_match("operand_correction")):
            return _build_calculation(fragment, replaced)
        if kind == "correction":  # "no, times four"
            first_operand = numbers[0][0] if len(numbers) == 2 else ""
            return _build_calculation(fragment, continued.replace(PREVIOUS_RESULT, first_operand))
        expression = parse_expression(continued, grammar, _format_result(command))
        return build_command(CALCULATE, expression=expression) if expression else None


def _trim_text(utterance: Utterance) -> str:
    return utterance.grammar.remove_matches("expression_edge", utterance.normalized)


def _replace_operand(spoken: str, text: str, grammar: Grammar) -> str:
    """Put `text` where `spoken` has the same words around another number: "20 percent". Otherwise ""."""
    pattern = grammar.patterns["spoken_number"][0]
    if not (operand := pattern.search(text)):
        return ""
    prefix, suffix = text[: operand.start()], text[operand.end() :]
    for number in pattern.finditer(spoken):
        head, tail = spoken[: number.start()], spoken[number.end() :]
        if head.endswith(prefix) and tail.startswith(suffix):
            return head + operand[0] + tail
    return ""


def _build_calculation(utterance: Utterance, text: str) -> Command | None:
    expression = parse_expression(text, utterance.grammar)
    return Command(CALCULATE, {"expression": expression}, hints={"spoken": text}) if expression else None


def _build_conversions(measurements: list[Measurement]) -> list[Command]:
    """Without an amount, one unit is converted. Without a target, the source's counterpart is the target."""
    sources = [item for item in measurements if item.amount is not None]
    sources = sources or [item for item in measurements if not item.is_asked][:1]
    if not sources:
        return []
    source = combine_amounts(sources)
    targets = [item.unit for item in measurements if item not in sources] or [UNITS[source.unit].counterpart]
    value = Fraction(1) if source.amount is None else source.amount
    return [_build_conversion(value, source.unit, target) for target in targets if target]


def _build_conversion(value: Fraction, *units: str) -> Command:
    if any(UNITS[unit].dimension == "volume" for unit in units):  # "ounces in a cup" means fluid ounces
        units = tuple("fluid_ounce" if unit == "ounce" else unit for unit in units)
    return build_command(CONVERT, value=float(value), source=units[0], target=units[1])


def _is_convertible(command: Command) -> bool:
    return UNITS[command.arguments["source"]].dimension == UNITS[command.arguments["target"]].dimension


def _amend_conversion(fragment: Utterance, command: Command) -> list[Command]:
    """A unit is the new target, a number the new amount, and both together the new source."""
    grammar, source, target = fragment.grammar, command.arguments["source"], command.arguments["target"]
    if slots := grammar.match_slots("bare_amount", _trim_text(fragment)):
        value = parse_quantity(slots["amount"], grammar) * (-1 if "minus" in slots else 1)
        return [_build_conversion(value, source, target)]
    match find_measurements(fragment.normalized, grammar):
        case [Measurement(unit, None)]:
            return [_build_conversion(Fraction(str(command.arguments["value"])), source, unit)]
        case [Measurement(unit, Fraction() as amount)] if unit != target:
            conversion = _build_conversion(amount, unit, target)
            return [conversion] if _is_convertible(conversion) else []
    return []


def _format_result(command: Command) -> str:
    """Return an expression for the result of `command`, or "" if it has none."""
    arguments = command.arguments
    if command.tool == CALCULATE:
        return str(arguments["expression"])
    source, target = UNITS[arguments["source"]], UNITS[arguments["target"]]
    return (
        str(source.convert_value(Fraction(str(arguments["value"])), target))
        if _is_convertible(command)
        else ""
    )
