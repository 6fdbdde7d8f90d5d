"""Converts other scripts to Latin letters, since eSpeak would read out the name of each character."""

import re
from functools import cache
from importlib.metadata import distribution

from anyascii import anyascii

from gateway.locales.normalization import HAN, to_simplified
from gateway.locales.pinyin import get_pinyin

MAX_WORD_CHARS = 4  # longer entries of the dictionary are proverbs

_HAN_RUN = re.compile(f"[{HAN}]+")
_DICTIONARY_ENTRY = re.compile(rf'"([{HAN}]{{2,{MAX_WORD_CHARS}}})":\s*\[(.*?\])\s*\]', re.DOTALL)
_FIRST_READING = re.compile(r'\[\s*"(\w+)"')


def convert_to_pinyin(text: str) -> str:
    """Replace each Chinese character with its syllable, with a tone mark."""
    return " ".join(_HAN_RUN.sub(lambda run: f" {_convert_run(run[0])} ", text).split())


def transliterate_text(text: str) -> str:
    word = anyascii(text).replace("`", "")
    return word[:1] + word[1:].lower()  # eSpeak splits a word at an upper-case letter


def _convert_run(run: str) -> str:
    run, readings, syllables, index = to_simplified(run), _load_word_readings(), [], 0
    while index < len(run):
        candidates = (run[index : index + length] for length in range(MAX_WORD_CHARS, 1, -1))
        word = next((candidate for candidate in candidates if candidate in readings), run[index])
        syllables.append(readings.get(word) or get_pinyin(word) or "")
        index += len(word)
    return " ".join(syllables)


@cache
def _load_word_readings() -> dict[str, str]:
    """Return the words in which a character has another reading than on its own, such as 银行.

    Scans pypinyin's data file, since parsing it as JSON would take tens of MiB.
    """
    text = distribution("pypinyin").locate_file("pypinyin/phrases_dict.json").read_text("utf-8")
    entries = ((entry[1], _FIRST_READING.findall(entry[2])) for entry in _DICTIONARY_ENTRY.finditer(text))
    return {word: " ".join(reading) for word, reading in entries if reading != list(map(get_pinyin, word))}
