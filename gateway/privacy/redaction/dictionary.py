"""Distinguishes ordinary words from names. It is not a tagger input, so a change needs no retraining."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.privacy.redaction.language_data import CALENDAR_WORDS
from gateway.privacy.redaction.lexicon import LEXICON_FILE, read_lexicon

DICTIONARY_FILE = "dictionary.npz"
DEFAULT_DIRECTORY = RESOURCE_DIRECTORY / "models/heads"

COMMON_WORD = 1  # mostly written in lower case: "stew", "will", but not "john"; in Chinese, no proper noun
RARE_WORD = 2  # only in an unabridged word list, and in no list of names: "tzatziki"
GIVEN_NAME = 4  # a COMMON_WORD that is also an English given name: "will", "olive"
FREQUENT_NAME = 8  # a GIVEN_NAME that is a person by default if capitalised: "mark"
SURNAME = 16  # a COMMON_WORD that is also a frequent English surname: "baker"
CITY = 32  # a large city that is no frequent given name or surname: "paris", but not "charlotte"


class Dictionary:
    def __init__(self, directory: Path) -> None:
        self.lexicon = read_lexicon(directory / LEXICON_FILE)
        self._entries = read_lexicon(directory / DICTIONARY_FILE)

    def get_flags(self, words: Sequence[str]) -> list[int]:
        """The flags above for each normalized word, or 0."""
        flags: list[int] = self._entries.get_flags(words).tolist()
        return flags

    def is_ordinary_word(self, word: str) -> bool:
        """Whether the normalized `word` is a common word, a weekday, a month or one Chinese character."""
        if word in CALENDAR_WORDS or self.get_flags([word])[0] & COMMON_WORD:
            return True
        return len(word) == 1 and not word.isascii()


@cache
def load_dictionary(directory: Path) -> Dictionary:
    return Dictionary(directory)
