"""Loads each language's `redaction.toml`. All languages apply to every text, since users mix them.

    [words]     whitespace-separated word lists
    [cues]      lists of regular expressions, matched as whole words if the language `uses_spaces`
    [patterns]  lists of regular expressions, matched as written

An expression is matched against `NormalizedText.lower`. In it, "~" is an optional space, "_" or "-", and
"{name}" is any entry of that list in [words] or [patterns], or of `numbers`. A language may omit any list.
"""

import re
from collections.abc import Iterable
from typing import Any

from gateway.locales.loader import load_locale_file

_LOCALES = load_locale_file("redaction").values()


def get_words(name: str) -> frozenset[str]:
    return frozenset(word for locale in _LOCALES for word in locale["words"].get(name, "").split())


def get_numbers(name: str, *, unspaced_only: bool = False) -> dict[str, int]:
    locales = (locale for locale in _LOCALES if not (unspaced_only and locale["uses_spaces"]))
    return {word: value for locale in locales for word, value in locale.get(name, ())}


def build_cue(*names: str) -> str:
    """Return an expression that matches any entry of the lists `names` in [cues], in any language."""
    alternatives = []
    for locale in _LOCALES:
        if entries := [entry for name in names for entry in locale["cues"].get(name, ())]:
            cue = _expand_entries(entries, locale)
            alternatives.append(rf"(?<![a-z]){cue}(?![a-z])" if locale["uses_spaces"] else cue)
    return _join_alternatives(alternatives)


def build_pattern(name: str) -> str:
    """Return an expression that matches any entry of the list `name` in [patterns], in any language."""
    locales = (locale for locale in _LOCALES if name in locale["patterns"])
    return _join_alternatives(_expand_entries(locale["patterns"][name], locale) for locale in locales)


def _expand_entries(entries: Iterable[str], locale: dict[str, Any]) -> str:
    def expand_reference(match: re.Match[str]) -> str:
        lists = locale["patterns"] | {"numbers": dict(locale["numbers"])}
        return _expand_entries(lists.get(match[1]) or locale["words"][match[1]].split(), locale)

    return re.sub(r"\{([a-z_]+)\}", expand_reference, _join_alternatives(entries)).replace("~", "[ _-]?")


def _join_alternatives(alternatives: Iterable[str]) -> str:
    return f"(?:{'|'.join(alternatives) or '(?!)'})"


STOP_WORDS = get_words("stop_words")
CALENDAR_WORDS = get_words("calendar_words")
MONTH_NAMES_OF_PEOPLE = get_words("month_names_of_people")
