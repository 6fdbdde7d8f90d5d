"""Per-language patterns and response templates for memory."""

import re
from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from gateway.locales.loader import load_locale_file

DateUnit = Literal["day", "week", "weekend", "month", "year"]
Cue = Literal[
    "personal_statement", "durable_fact", "small_talk", "preference", "instruction", "past", "recurring",
    "conjunction", "first_person", "household_action", "asks_value", "asks_when", "asks_where", "has_date",
    "has_time", "has_location", "live_data", "definite", "follow_up", "refers_to_speaker", "polar_question",
    "question", "general_question",
]  # fmt: skip


class DateVocabulary(BaseModel, frozen=True):
    numbers: dict[str, int]
    units: dict[str, DateUnit]
    shifts: dict[str, int]
    days: dict[str, int]
    weekdays: tuple[str, ...]
    months: tuple[str, ...]
    forms: tuple[str, ...]

    @cached_property
    def patterns(self) -> list[re.Pattern[str]]:
        def build_alternation(name: re.Match[str]) -> str:
            return "|".join(sorted(getattr(self, name[1]), key=len, reverse=True))

        return [
            re.compile(re.sub(r"\{([a-z]+)\}", build_alternation, form), re.IGNORECASE) for form in self.forms
        ]


class MemoryLocale(BaseModel, frozen=True):
    stemmer: str | None = None
    date: str
    date_range: str
    stop_words: frozenset[str]
    irregular_forms: str = ""
    question_words: str
    synonyms: tuple[str, ...]
    third_person: re.Pattern[str]
    cues: dict[Cue, re.Pattern[str]]
    topics: dict[str, re.Pattern[str]]
    # By topic: a pattern for the lowercase text before a value, and a case-sensitive one for the whole value.
    values: dict[str, dict[re.Pattern[str], re.Pattern[str]]]
    statement_opening: re.Pattern[str]
    non_value: re.Pattern[str]
    tentative: re.Pattern[str]
    value_padding: re.Pattern[str]
    implied_terms: dict[str, str]
    time: DateVocabulary
    phrases: dict[str, str]
    count_formats: dict[str, tuple[str, str]]  # singular and plural, by key of `Deletion.counts`
    retained: dict[str, str]


MEMORY_LOCALES = {
    code: MemoryLocale.model_validate(data) for code, data in load_locale_file("memory").items()
}


def format_phrase(language: str, key: str, /, **values: object) -> str:
    return MEMORY_LOCALES[language].phrases[key].format(**values)


def matches_cue(cue: Cue, normalized: str) -> bool:
    return any(locale.cues[cue].search(normalized) for locale in MEMORY_LOCALES.values())
