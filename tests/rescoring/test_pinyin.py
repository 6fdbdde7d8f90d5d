"""Pinyin readings, and the phones into which they are split."""

import sys

import pytest

from gateway.locales.pinyin import FIRST_CODE_POINT, LAST_CODE_POINT, get_pinyin
from gateway.rescoring.pinyin import phonemize_word

pytestmark = pytest.mark.unit


def test_reading_has_tone_mark_and_suits_requests():
    assert list(map(get_pinyin, "你绿调长乐a。")) == ["nǐ", "lǜ", "tiáo", "cháng", "yuè", None, None]
    assert "pypinyin" not in sys.modules


@pytest.mark.parametrize(
    ("word", "expected"),
    [("张伟", "zh ang w ei"), ("女儿", "n ü er"), ("晚安", "w an an"), ("T恤", ""), ("26", "")],
)
def test_word_is_split_into_initials_and_finals(word, expected):
    assert phonemize_word(word) == tuple(expected.split())


@pytest.mark.parametrize(("word", "homophone"), [("闹钟", "脑中"), ("计时器", "即使其"), ("调到", "条道")])
def test_homophones_have_same_phones_whatever_their_tones(word, homophone):
    assert phonemize_word(word) == phonemize_word(homophone)


def test_every_reading_yields_one_or_two_phones():
    characters = filter(get_pinyin, map(chr, range(FIRST_CODE_POINT, LAST_CODE_POINT + 1, 7)))
    assert {len(phonemize_word(character)) for character in characters} == {1, 2}
