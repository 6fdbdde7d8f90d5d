"""Arithmetic expressions and unit conversions."""

import pytest

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("What's 12 times 12?", "That's 144."),
        ("what is two plus three times four", "That's 14."),
        ("what is 0.1 + 0.2", "That's 0.3."),
        ("what's 7-10", "That's minus 3."),
        ("what is 15% of 1,200", "That's 180."),
        ("ten divided by three", "That's about 3.3333."),
        ("what is the square root of 144", "That's 12."),
        ("what is one thousand two hundred and five minus five", "That's 1200."),
        ("what is 5 divided by 0", "That has no answer."),
        ("what is 9 to the power of 9 to the power of 9", "That number is too large for me."),
        ("what is 2 to the power of 100", "That's about 1.268 times ten to the power of 30."),
        ("一百五乘以二等于多少", "That's 300."),
        ("两万三千加一百零五是多少", "That's 23105."),
        ("how many ounces are in a cup", "1 US cup is 8 US fluid ounces."),
        ("Convert 350°F to Celsius.", "350 degrees Fahrenheit is about 176.67 degrees Celsius."),
        (
            "what is minus 40 degrees celsius in fahrenheit",
            "Minus 40 degrees Celsius is minus 40 degrees Fahrenheit.",
        ),
        ("三斤等于多少克", "3 jin is 1500 grams."),
    ],
)
async def test_expression_or_conversion_is_evaluated(features, text, expected):
    assert await features.send_text(text) == expected


@pytest.mark.parametrize("expression", ["pi * 2", "len('a')", "1e999", "1 +", "True + 1"])
async def test_non_arithmetic_expression_is_rejected(features, expression):
    assert (await features.call_tool("calculate", {"expression": expression})).status == "error"
