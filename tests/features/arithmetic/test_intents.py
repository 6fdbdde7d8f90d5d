"""Frames and follow-ups for calculations and conversions."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.features.arithmetic.expressions import parse_expression
from gateway.features.arithmetic.intents import ArithmeticMatcher
from gateway.nlu.frames import IntentFrame
from gateway.nlu.grammar import GRAMMARS
from gateway.nlu.intent_model import IntentModel
from tests.support.in_process_agent import open_agent
from tests.support.text_interpreter import TemplateInterpreter

pytestmark = pytest.mark.unit

REPLIES = {
    "convert 2 and a half pounds to kilos": "2.5 pounds is about 1.13 kilograms.",
    "and in grams?": "2.5 pounds is about 1133.98 grams.",
    "and 4?": "4 pounds is about 1814.37 grams.",
    "how do I convert yards to inches": "1 yard is 36 inches.",
    "what's 350 Fahrenheit": "350 degrees Fahrenheit is about 176.67 degrees Celsius.",
    "what's five foot ten in cm": "70 inches is 177.8 centimeters.",
    "一斤半等于多少千克": "1.5斤是0.75公斤。",
    "那五斤呢": "5斤是2.5公斤。",
    "how many grams in 2 cups of brown sugar": (
        "I can't convert US cups to grams: that depends on what you're measuring."
    ),
    "what is 1/2 divided by 1 1/4": "That's 0.4.",
    "what's 15% of 200": "That's 30.",
    "and 400?": "That's 60.",
    "times three": "That's 180.",
    "divide that by 4": "That's 45.",
    "再减五": "答案是40。",
    "三加二再乘四": "答案是20。",
    "what's 12 times 3": "That's 36.",
    "no, times four": "That's 48.",
    "can you tell me what 30% off 250 is": "That's 175.",
    "1500的八五折是多少呢": "答案是1275。",
    "help me with some maths": "What should I work out?",
    "two thirds of 90": "That's 60.",
    "and a fifth?": "That's 18.",
    "what's 15 percent of 80": "That's 12.",
    "and 20 percent?": "That's 16.",
    "八十的百分之十五": "答案是12。",
    "百分之二十呢": "答案是16。",
    "一百块打八折": "答案是80。",
    "打七折呢": "答案是70。",
    "再打五折": "答案是35。",
    "what's 7 point 5 times 4": "That's 30.",
    "一个半小时是多少分钟": "1.5小时是90分钟。",
}


async def test_frames_and_follow_ups_give_exact_results(tmp_path):
    async with open_agent(tmp_path) as agent:
        (await agent.resolve_instance(IntentModel)).frames = dict.fromkeys(
            ["can you tell me what 30% off 250 is", "1500的八五折是多少呢", "help me with some maths"],
            IntentFrame("calculate"),
        )
        caller = await agent.create_caller("Maya")
        assert {text: (await agent.run_turn(caller, text)).text for text in REPLIES} == REPLIES


def test_unknown_unit_or_function_gives_no_command():
    interpreter = TemplateInterpreter(ArithmeticMatcher())
    texts = [
        "convert 3 cubic metres to litres", "how many grams in 2 sticks of butter",
        "what's 5 kilos in bushels", "what is the log of 5 plus 3", "convert 2 light years to miles",
        "3 feet 2 miles in metres", "三立方米是多少升", "what day is the twenty second",
    ]  # fmt: skip
    interpreter.model.frames = dict.fromkeys(texts, IntentFrame("convert_units"))
    assert [text for text in texts if interpreter.parse_commands(text, datetime.now(UTC))] == []


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.integers(0, 999),
    st.lists(st.tuples(st.sampled_from("+-*/"), st.integers(0, 999)), min_size=1, max_size=3),
)
def test_spoken_operators_keep_their_order(first, steps):
    words = {"+": "plus", "-": "minus", "*": "times", "/": "divided by"}
    text = str(first) + "".join(f" {words[operator]} {operand}" for operator, operand in steps)
    expected = str(first) + "".join(f" {operator} {operand}" for operator, operand in steps)
    assert parse_expression(text, GRAMMARS["en"]) == expected
