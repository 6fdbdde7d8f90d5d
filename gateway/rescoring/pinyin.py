"""The phonemizer for Mandarin. The phones of a character are its pinyin initial and final."""

import re
import unicodedata

from gateway.locales.pinyin import get_pinyin

_TONE_MARKS = str.maketrans("", "", "\u0304\u0301\u030c\u0300")
# The spelling's y and w count as initials, and a syllable such as "an" or "er" has none.
_SYLLABLE = re.compile(r"([zcs]h|[^aeiouü])?(.+)")


def phonemize_word(word: str) -> tuple[str, ...]:
    """Return () if a character of `word` has no reading. Tones are omitted, since ASR often confuses them."""
    phones: list[str] = []
    for character in word:
        toned = unicodedata.normalize("NFD", get_pinyin(character) or "")
        if not (syllable := _SYLLABLE.fullmatch(unicodedata.normalize("NFC", toned.translate(_TONE_MARKS)))):
            return ()
        phones += filter(None, syllable.groups())
    return tuple(phones)
