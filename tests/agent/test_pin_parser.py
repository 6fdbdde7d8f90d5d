"""Parsing a door PIN from a transcript."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.agent.tool_calling.confirmation import parse_pin
from gateway.locales import LANGUAGES

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4821", "4821"),
        ("4-8-2-1.", "4821"),
        ("4,821", "4821"),
        ("the pin is four eight two one", "4821"),
        ("forty-eight twenty-one", "4821"),
        ("oh double seven nineteen", "07719"),
        ("twenty oh five", "2005"),
        ("密碼是四八二幺", "4821"),
        ("二〇〇五", "2005"),
        ("yes", None),
        ("set a timer for 10 minutes", None),
    ],
)
def test_pin_is_parsed_from_asr_output(text, expected):
    assert parse_pin(text) == expected


@given(st.text("0123456789", min_size=4, max_size=12), st.sampled_from(list(LANGUAGES.values())))
def test_any_pin_is_parsed_from_digit_words(pin, language):
    words = {digit: word for word, digit in language.digits.items()}
    assert parse_pin(language.space.join(words[digit] for digit in pin)) == pin
