"""The schema of `locales/CODE/tts/`. Its files are merged in the order of their names."""

import re

from pydantic import BaseModel

from gateway.locales.loader import load_locale_directory


class Rule(BaseModel, frozen=True, extra="forbid"):
    """Replaces `match` with the template `say`. The other patterns test the text on each side of it."""

    match: str
    say: str
    preceded_by: str = ""
    not_preceded_by: str = ""
    followed_by: str = ""
    not_followed_by: str = ""


class NumberWords(BaseModel, frozen=True, extra="forbid"):
    rulesets: dict[str, str]  # the CLDR ruleset of each formatter
    largest_named_number: int | None = None  # a larger one is read as a multiple of it
    code_digits: tuple[str, ...]
    pause: str  # between the groups of a code
    negative: str
    decimal: str
    leading_zero: str
    fraction: str
    mixed_fraction: str
    fractions: dict[str, str] = {}  # irregular ones
    fractions_after_whole: dict[str, str] = {}


class Pronunciation(BaseModel, frozen=True, extra="forbid"):
    """The values are eSpeak's IPA."""

    words: dict[str, str]  # by pattern
    pinyin_initials: dict[str, str]
    pinyin_finals: dict[str, str]
    pinyin_syllables: dict[str, str]


class TtsLocale(BaseModel, frozen=True, extra="forbid"):
    script: re.Pattern[str]
    passage: str  # finds this language within another's text
    sample: str  # a passage
    numbers: NumberWords
    plural: str
    plurals: dict[str, str] = {}  # irregular ones
    units: dict[str, tuple[str, ...]]  # the symbols of each name
    currencies: dict[str, tuple[str, ...]]
    tables: dict[str, dict[str, str]]
    macros: dict[str, str]
    rules: dict[str, Rule]
    pronunciation: Pronunciation | None = None


TTS_LOCALES = {code: TtsLocale.model_validate(data) for code, data in load_locale_directory("tts").items()}
