"""Compiles a language's rules into one pattern, which matches one token at a time. The first rule wins.

In a pattern, `{name}` is a macro, or the keys of a table. Every repetition must be bounded, which keeps
the time linear. `\\b` cannot report that it needs more text, so the right edge of a word is `{end}`.
"""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import regex

from gateway.speech.tts.normalizer.tts_locale import TTS_LOCALES, Rule
from gateway.speech.tts.streaming_pattern import StreamingPattern

_MACRO = re.compile(r"(?<!\\[pP])\{([a-z_]+)\}")
_INDENTATION = re.compile(r"(?:^|\n) {4}")  # of a pattern that spans lines
_PLAIN_TOKEN = r"\p{Latin}{1,40}|(?s:.)"
_COMPLETE_TOKENS = "，。！？；、"  # no rule looks past these, so a chunk can end at one without delay
_NOTATION = tomllib.loads(Path(__file__).with_name("notation.toml").read_text("utf-8"))


class TokenMatch(NamedTuple):
    text: str
    template: str | None  # None if no rule matched
    passage_language: str | None
    get_group: Callable[[str], str | None]


class RuleSet:
    def __init__(self, language_code: str) -> None:
        locale = TTS_LOCALES[language_code]
        rules = {name: Rule(**rule) for name, rule in _NOTATION["rules"].items()} | locale.rules
        self._templates = {f"rule_{name}": rule.say for name, rule in rules.items()}
        tables = {"units": chain(*locale.units.values()), "currencies": chain(*locale.currencies.values())}
        macros = _NOTATION["macros"] | locale.macros
        macros |= {name: _join_literals(keys) for name, keys in (tables | locale.tables).items()}
        # These two are long and used often. As subroutines they are compiled once.
        subroutines = "".join(f"(?P<{name}>{macros[name]})" for name in tables)
        macros |= {name: f"(?&{name})" for name in tables}
        alternatives = [
            load_passage_pattern(language_code).pattern,
            *(_build_pattern(name, rule, macros) for name, rule in rules.items()),
            _PLAIN_TOKEN,
        ]
        source = f"(?(DEFINE){subroutines})(?:{'|'.join(alternatives)})"
        self._token = StreamingPattern(source)

    def needs_more_text(self, text: str, index: int) -> bool:
        """Return whether appending to `text` could change the token at `index`."""
        return text[index] not in _COMPLETE_TOKENS and self._token.needs_more_text(text, index)

    def match_token(self, text: str, index: int) -> TokenMatch:
        match = self._token.match_at(text, index)
        assert match
        name = match.lastgroup or ""
        return TokenMatch(
            match[0], self._templates.get(name), name if name in TTS_LOCALES else None, match.group
        )


@cache
def load_rule_set(language_code: str) -> RuleSet:
    """Blocking on first use."""
    return RuleSet(language_code)


@cache
def load_passage_pattern(language_code: str) -> regex.Pattern[str]:
    """Matches a passage in any other language, in a group that is named by that language's code."""
    passages = (
        f"(?P<{code}>{_expand_macros(locale.passage, locale.macros)})"
        for code, locale in TTS_LOCALES.items()
        if code != language_code
    )
    return regex.compile("|".join(passages))


def _build_pattern(name: str, rule: Rule, macros: Mapping[str, str]) -> str:
    parts = [
        ("?<=", rule.preceded_by),
        ("?<!", rule.not_preceded_by),
        (f"?P<rule_{name}>", rule.match),
        ("?=", rule.followed_by),
        ("?!", rule.not_followed_by),
    ]
    return "".join(f"({kind}{_expand_macros(pattern, macros)})" for kind, pattern in parts if pattern)


def _expand_macros(pattern: str, macros: Mapping[str, str]) -> str:
    pattern = _INDENTATION.sub("", pattern)
    return _MACRO.sub(lambda match: f"(?:{_expand_macros(macros[match[1]], macros)})", pattern)


def _join_literals(literals: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(literals, key=len, reverse=True)))
