"""Language-specific data, loaded from TOML files."""

import re
from datetime import date

from pydantic import BaseModel

from gateway.core.errors import ErrorCode
from gateway.locales.loader import load_locale_file
from gateway.locales.normalization import WORD


class ConfirmationPatterns(BaseModel, frozen=True):
    """Patterns for a normalized transcript. `yes` and `no` must match all of it."""

    yes: re.Pattern[str]
    no: re.Pattern[str]
    asks_to_save: re.Pattern[str]


class Language(BaseModel, frozen=True):
    name: str  # for LLM prompts
    display_name: str  # for the console
    script: re.Pattern[str] | None = None
    space: str
    full_stop: str
    asr_prompt: str
    noise_transcripts: frozenset[str]
    reasoning_prefixes: tuple[str, ...]
    list_cue: str
    abbreviations: frozenset[str]
    stop_words: frozenset[str]
    weekdays: tuple[str, ...]
    months: tuple[str, ...]
    digits: dict[str, str]  # digit words, for spoken PINs
    repeats: dict[str, int]
    answers: ConfirmationPatterns
    symbols: dict[str, str]
    phrases: dict[str, str]
    failures: dict[ErrorCode, str]

    def matches_script(self, text: str) -> bool:
        """Whether most words of `text` are in a script that only this language uses."""
        words = WORD.findall(text[:200])
        return bool(self.script and sum(map(bool, map(self.script.match, words))) * 2 > len(words))

    def get_date_slots(self, day: date) -> dict[str, object]:
        weekday, month = self.weekdays[day.weekday()], self.months[day.month - 1]
        return {"weekday": weekday, "month": month, "day": day.day, "year": day.year}

    def get_error_message(self, code: ErrorCode) -> str:
        return self.failures.get(code, self.failures[ErrorCode.INTERNAL])


LANGUAGES = {code: Language.model_validate(data) for code, data in load_locale_file("common").items()}
_STOP_WORDS = frozenset().union(*(language.stop_words for language in LANGUAGES.values()))


def extract_content_words(text: str) -> list[str]:
    return [word for word in WORD.findall(text.lower()) if word not in _STOP_WORDS]
