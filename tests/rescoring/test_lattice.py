"""The language model, and the search for texts that sound alike."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.resources import LANGUAGE_CODES
from gateway.rescoring.language_model import START, load_language_model
from gateway.rescoring.lattice import generate_candidates
from gateway.rescoring.lexicon import build_term_lexicon, load_phrase_lexicon
from gateway.rescoring.pronunciation import phonemize_words
from gateway.rescoring.vocabulary import MAX_GROUP_TERMS, MAX_HOTWORDS, TermGroup, select_hotwords
from gateway.rescoring.words import list_numbers, list_word_texts, preserves_values

pytestmark = pytest.mark.unit

PEOPLE = TermGroup("person", ("Wei", "Zoë", "王伟", "Speaker 2"))
WORDS = [
    "set",
    "Tell",
    "why",
    "for",
    "to",
    "15",
    "fifty",
    "6.30",
    "p.m.",
    "十",
    "分钟",
    "İ",
    "-",
    "\x00",
    ",",
]


def generate_texts(text, language):
    lexicons = [load_phrase_lexicon(language), build_term_lexicon(language, PEOPLE)]
    return [candidate.text for candidate in generate_candidates(text, language, lexicons, {})]


@pytest.mark.parametrize("language", LANGUAGE_CODES)
def test_weights_are_normalized_and_match_the_phonemizer(language):
    model = load_language_model(language)
    tokens = [token for token in model.phones if token != START]
    total = sum(math.exp(model.score_tokens(model.start_history, [token])[0]) for token in tokens)
    assert total == pytest.approx(1, abs=0.01)
    sample = tokens[::50]
    assert [tuple(model.phones[token].split()) for token in sample] == phonemize_words(sample, language)


def test_candidates_cross_word_boundaries_and_keep_the_rest_of_the_text():
    assert "Set a timer for 5 minutes, please!" in generate_texts(
        "Set a time or for 5 minutes, please!", "en"
    )
    assert "Turn off the lights." in generate_texts("Turnoff the lights.", "en")
    assert "告诉王伟吃饭了。" in generate_texts("告诉亡尾吃饭了。", "zh")


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join), st.sampled_from(LANGUAGE_CODES))
def test_candidates_start_with_the_text_and_keep_its_numbers(text, language):
    texts = generate_texts(text, language)
    assert texts[0] == text
    assert len({tuple(list_numbers(list_word_texts(item), language)) for item in texts}) == 1


@pytest.mark.parametrize(
    ("original", "other", "language", "expected"),
    [
        ("sat a timer for 15 minutes", "set a timer for 15 minutes", "en", True),
        ("turn of the fan", "turn off the fan", "en", True),
        ("a timer for 15 minutes", "a timer for 50 minutes", "en", False),
        ("a timer for minutes", "a timer four minutes", "en", False),
        ("turn on the fan", "turn off the fan", "en", False),
        ("wake me at 7 a.m.", "wake me at 7 p.m.", "en", False),
        ("don't cancel it", "do cancel it", "en", False),
        ("all lights accept the hall", "all lights except the hall", "en", False),
        ("开课前俩小时", "开课前半小时", "zh", False),
    ],
)
def test_correction_preserves_values(original, other, language, expected):
    assert preserves_values(list_word_texts(original), list_word_texts(other), language) == expected


def test_term_groups_and_hotwords_are_bounded():
    contacts = TermGroup.from_texts(
        "person", (f"N{chr(256 + index)}" for index in range(9999)), are_hotwords=True
    )
    devices = TermGroup.from_texts("room", ["Den", None, "Speaker 2", "x" * 99], are_hotwords=True)
    hotwords = select_hotwords([TermGroup("item", ("leeks",)), devices, contacts])
    assert len(contacts.terms) == MAX_GROUP_TERMS
    assert hotwords == ["Den", *contacts.terms[: MAX_HOTWORDS - 1]]
