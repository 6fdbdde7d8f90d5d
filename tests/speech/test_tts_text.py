import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.locales import LANGUAGES
from gateway.speech.tts.text_filter import TtsTextFilter

pytestmark = pytest.mark.unit

EN = LANGUAGES["en"]


def filter_text(*chunks):
    text_filter = TtsTextFilter(EN)
    return "".join(map(text_filter.feed, chunks)) + text_filter.feed("", final=True)


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<think>a secret plan</think>It is four.", "It is four."),
        ("It is four. <think>never closed", "It is four."),
        ("<THINK>\nloud\n</THINK>\n\nYes.", "Yes."),
        ("**Bold** and *leaning* and `code` and ~~gone~~", "Bold and leaning and code and gone"),
        ("# Plan\n- eggs\n* milk\n• tea", "Plan. eggs. milk. tea"),
        ("Steps:\n\n1. Boil.\n2. Pour.", "Steps: 1. Boil. 2. Pour."),
        ("Well done 🎉👍🏽 👨‍👩‍👧 ❤️!", "Well done!"),
        ("See https://www.example.org/a/b?c=d#e, or www.example.com.", "See example.org, or example.com."),
        ("Read [the guide](https://example.org/x) first.", "Read the guide first."),
        ("Say [[x]] now", "Say x now"),
        ("```python\nprint\n```", "print."),
        ("3 * 4 is 12, and 2 < 3, at ~5 °C or -5 °C", "3 times 4 is 12, and 2 < 3, at about 5 °C or -5 °C"),
        ("-5 is cold. C# is #1.", "-5 is cold. C# is #1."),
        ("Write to first_last@example.org, _please_.", "Write to first_last@example.org, please."),
        ("Call <PERSON_7><|im_end|>", "Call person"),
        ("3 × 10^8, 2**8 and x<sup>2</sup>", "3 × 10^8, 2^8 and x^2"),
        ("x<y and y>z, or a<b and b>c", "x<y and y>z, or a<b and b>c"),
        ('<p class="x">It is <b>big</b></p><p>So<a href="y">on</a></p>', "It is big. Soon."),
        ("True[1][2], proven [3, 4] and seen【5】.[^6]", "True, proven and seen."),
        ("The list is [1, 2], and a[1] is 1.", "The list is 1, 2, and a1 is 1."),
        ("Tom &amp; Jerry&#39;s&nbsp;&lt;3, R&D; &nope;", "Tom & Jerry's <3, R&D; &nope;"),
        ("3~5 days, 40㎡, $18.40 or .5", "3~5 days, 40㎡, $18.40 or .5"),
        (r"\frac{a+b}{2} \times \text{cost}", "(a+b)/2 × cost"),
        ("Write to <ann@example.org>.", "Write to ann@example.org."),
        ("**你好**，世界！\n- 好", "你好，世界！ 好"),
    ],
)
def test_markup_is_removed_regardless_of_chunking(markup, expected):
    assert filter_text(markup) == expected
    assert filter_text(*markup) == expected


def test_plain_word_is_not_buffered():
    assert TtsTextFilter(EN).feed("The") == "The"


MARKUP = ["<think>", "</think>", "<", ">", "*", "_", "#", "\n", " ", "- ", "[", "](", ")", "http://",
          "www.", "a", "b.c", "3", "!", "`", "~", "好", "🎉", "h", "w", "---", ".", "&amp", ";", "[1]", "^",
          "\\pi", "is ", ","]  # fmt: skip


@given(st.lists(st.sampled_from(MARKUP), max_size=25).map("".join))
def test_filter_output_is_independent_of_chunking(text):
    assert filter_text(*text) == filter_text(text)
