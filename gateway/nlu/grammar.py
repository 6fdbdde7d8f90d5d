"""Per-language command grammars, and the normalization of the text that they match."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from gateway.core.resources import DEFAULT_LANGUAGE
from gateway.locales import LANGUAGES
from gateway.locales.loader import load_locale_directory
from gateway.locales.normalization import HAS_HAN, SPACE_BESIDE_HAN, to_simplified

Slots = dict[str, str]

_SYMBOLS = str.maketrans(
    {"½": " 1/2", "¼": " 1/4", "¾": " 3/4", "⁄": "/", "²": "^2", "³": "^3", "’": "'", "−": "-"}
)
_GROUPED_DIGITS = re.compile(r"(?<![\d,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")
# Keeps a hyphen before a digit and a comma between digits, so that "5-10" and "1,5" are not numbers.
_TOKEN = re.compile(
    r"(?:(?<![a-z])-(?=\d)|(?<!\w)\.(?=\d))?[^\W_]+(?:(?:'|(?<=\d)[.:/,-](?=\d))[^\W_]+)*|[%+*/×÷^°=()]|(?<!\w)-(?!\w)"
)


class PatternTable(dict[str, tuple[re.Pattern[str], ...]]):
    """Compiles the patterns of each name on first use, since compiling all of them takes about a second.

    `<NAME>` in a pattern expands to that entry of [terms]. Line breaks and indentation are ignored.
    """

    def __init__(self, tables: Mapping[str, Mapping[str, Any]]) -> None:
        self._tables = tables

    def __missing__(self, name: str) -> tuple[re.Pattern[str], ...]:
        entry = self._tables["patterns"][name]
        sources = [entry] if isinstance(entry, str) else entry
        return self.setdefault(name, tuple(re.compile(self._expand_terms(source)) for source in sources))

    def compile_all(self) -> None:
        for name in self._tables["patterns"].keys() - self.keys():
            self.__missing__(name)

    def _expand_terms(self, pattern: str) -> str:
        return re.sub(r"<([A-Z_]+)>", self._replace_term, re.sub(r"\n *|^ {4,}", "", pattern))

    def _replace_term(self, name: re.Match[str]) -> str:
        if definition := self._tables["terms"].get(name[1]):
            return f"(?:{self._expand_terms(definition)})"
        # The name of a table is also a term, which matches any of its keys.
        keys = sorted(self._tables[name[1].lower()], key=len, reverse=True)
        return f"(?:{'|'.join(map(re.escape, keys))})"


@dataclass(frozen=True)
class Grammar:
    code: str
    tables: Mapping[str, Mapping[str, Any]]
    patterns: PatternTable

    def match_pattern(self, name: str, text: str) -> re.Match[str] | None:
        """Return the first full match of `text` among the patterns called `name`."""
        return next((match for pattern in self.patterns[name] if (match := pattern.fullmatch(text))), None)

    def match_slots(self, name: str, text: str) -> Slots | None:
        return extract_slots(self.match_pattern(name, text))

    def has_match(self, name: str, text: str) -> bool:
        return any(pattern.search(text) for pattern in self.patterns[name])

    def remove_matches(self, name: str, text: str) -> str:
        """Remove every match of the patterns called `name`, except for a group named `kept`."""
        for pattern in self.patterns[name]:
            text = " ".join(pattern.sub(r"\g<kept>" if "kept" in pattern.groupindex else "", text).split())
        return text

    def rewrite_text(self, table: str, text: str) -> str:
        """Apply each substitution of `table`, which maps a pattern to its replacement, in order."""
        for pattern, replacement in self.tables[table].items():
            text = re.sub(pattern, replacement, text)
        return text

    def join_words(self, *parts: str) -> str:
        return LANGUAGES[self.code].space.join(part.strip() for part in parts if part.strip())


def extract_slots(match: re.Match[str] | None) -> Slots | None:
    return {name: value for name, value in match.groupdict().items() if value} if match else None


def _build_grammar(code: str, tables: dict[str, dict[str, Any]]) -> Grammar:
    for name, words in tables.pop("sequences", {}).items():
        tables.setdefault(name, {}).update({word: value for value, word in enumerate(words, 1)})
    return Grammar(code, tables, PatternTable(tables))


GRAMMARS = {code: _build_grammar(code, tables) for code, tables in load_locale_directory("intents").items()}


@lru_cache(maxsize=256)  # several parsers normalize the same utterance and the same few names
def normalize_utterance(text: str, language: str = DEFAULT_LANGUAGE) -> tuple[str, Grammar]:
    """Return `text` in lower case, simplified and without punctuation, and the grammar to parse it with.

    A language that has its own script applies to the texts in that script, whatever `language` is.
    """
    text = unicodedata.normalize("NFKC", text.translate(_SYMBOLS)).lower()
    text = " ".join(_TOKEN.findall(_GROUPED_DIGITS.sub(lambda match: match[0].replace(",", ""), text)))
    text = _normalize_han(text)
    by_script = (code for code, other in LANGUAGES.items() if other.script and other.script.search(text))
    grammar = GRAMMARS[next(by_script, DEFAULT_LANGUAGE if LANGUAGES[language].script else language)]
    return grammar.rewrite_text("spellings", text), grammar


def _normalize_han(text: str) -> str:
    return to_simplified(SPACE_BESIDE_HAN.sub("", text)) if HAS_HAN.search(text) else text


def restore_spelling(fragment: str, text: str) -> str:
    """Restore the case and punctuation of a normalized `fragment`, if it can be located in `text`."""
    text = _normalize_han(text)
    offsets = [offset for offset, character in enumerate(text) if character.isalnum()]
    needle = "".join(filter(str.isalnum, fragment))
    start = "".join(text[offset].lower()[0] for offset in offsets).rfind(needle)
    if start < 0 or not needle:
        return fragment
    first, last = offsets[start], offsets[start + len(needle) - 1]
    first -= first > 0 and unicodedata.category(text[first - 1]) == "Sc"  # include a currency sign
    return " ".join(text[first : last + 1].split()) + "%" * fragment.endswith("%")
