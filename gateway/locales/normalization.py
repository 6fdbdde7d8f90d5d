"""Text normalization: maps the spellings of different ASR engines to one form."""

import re
import unicodedata
from functools import cache

from opencc import OpenCC

HAN = "\u3400-\u9fff"  # for a character class
HAS_HAN = re.compile(f"[{HAN}]")
SPACE_BESIDE_HAN = re.compile(f" (?=[{HAN}])|(?<=[{HAN}]) ")
WORD = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")  # each Chinese character counts as one

_SPACE_WITHIN_HAN = re.compile(f"(?<=[{HAN}]) (?=[{HAN}])")
_SCRIPT_RUN = re.compile(rf"[{HAN}]+|[^\W_{HAN}]+")
_NORMALIZED_WORD = re.compile(f"[{HAN}]|[^ {HAN}]+")
_VARIANTS = str.maketrans("著妳", "着你", "'’")  # OpenCC does not convert these two Taiwanese forms


def normalize_transcript(text: str) -> str:
    """For patterns: lower-case `text`, and strip punctuation except within a word, as in "6:30" or "it's"."""
    words = re.findall(r"[^\W_]+(?:['.:/][^\W_]+)*%?", text.lower().replace("’", "'"))
    return SPACE_BESIDE_HAN.sub("", " ".join(words))


def normalize_text(text: str) -> str:
    """For the classifiers, which were trained on this form: lower case, simplified, no punctuation at all."""
    lowered = unicodedata.normalize("NFKC", text).lower().translate(_VARIANTS)
    return to_simplified(_SPACE_WITHIN_HAN.sub("", " ".join(_SCRIPT_RUN.findall(lowered))))


def fold_case(text: str) -> str:
    """Return `text` in lower case and simplified, with every character at its original offset."""
    simplified = to_simplified(text)
    source = simplified if len(simplified) == len(text) else text
    return "".join(character.lower()[0] for character in source.replace("’", "'"))


def split_words(normalized: str) -> list[str]:
    """Split normalized text into words. Each Chinese character counts as one."""
    return _NORMALIZED_WORD.findall(normalized)


def to_simplified(text: str) -> str:
    """Whisper emits Mandarin in either script. The OpenCC tables load on the first non-ASCII text."""
    return text if text.isascii() else str(_load_simplifier().convert(text))


@cache
def _load_simplifier() -> OpenCC:
    return OpenCC("t2s")
