"""Maps the names of places and time zones to IANA zones. The tables load on first use."""

import re
import sys
import unicodedata
from dataclasses import dataclass
from datetime import tzinfo
from functools import cache
from importlib.resources import files

from gateway.core.resources import LANGUAGE_CODES, LOCALE_DIRECTORY
from gateway.locales.normalization import WORD, normalize_text
from gateway.nlu.grammar import GRAMMARS, Grammar
from gateway.nlu.numbers import parse_integer

TABLE_FILE_NAME = "time_zones.tsv"
MAX_NAME_WORDS = 8  # each Chinese character counts as one
MAX_OFFSET_HOURS = 12


@dataclass(frozen=True, slots=True)
class ZoneName:
    start: int
    end: int
    key: str
    city: str = ""  # the city of the zone, if the place has other zones too


def normalize_place_name(name: str) -> str:
    """Also removes diacritics, which ASR engines spell inconsistently."""
    letters = unicodedata.normalize("NFKD", name)
    return normalize_text("".join(letter for letter in letters if not unicodedata.combining(letter)))


def find_zone_names(text: str, grammar: Grammar) -> list[ZoneName]:
    """Return the longest known names in a normalized `text`. Some are also ordinary words, like "reading"."""
    table, words = _load_zone_table(), list(WORD.finditer(text))
    names: list[ZoneName] = []
    for index, first in enumerate(words):
        if names and first.start() < names[-1].end:
            continue
        if offset := grammar.patterns["zone_offset"][0].match(text, first.start()):
            if (hours := parse_integer(offset["hours"], grammar)) <= MAX_OFFSET_HOURS:
                # The signs of the Etc zones are inverted.
                names.append(ZoneName(*offset.span(), f"Etc/GMT{hours if offset['minus'] else -hours:+}"))
            continue
        for last in reversed(words[index : index + MAX_NAME_WORDS]):
            name = text[first.start() : last.end()]
            if entry := table.get(name) or table.get(_fold_name(name)):
                names.append(ZoneName(first.start(), last.end(), *entry.split("\t")))
                break
    return names


def find_zone_qualifiers(text: str, grammar: Grammar) -> list[ZoneName]:
    """Return the names that say which zone a time is in, with their carrier words: "New York time"."""
    if not grammar.has_match("zone_keyword", text):
        return []
    qualifiers = []
    for name in find_zone_names(text, grammar):
        words = text[name.start : name.end]
        suffix = grammar.patterns["zone_suffix"][0].match(text, name.end)
        is_zone = suffix or grammar.match_pattern("zone_abbreviation", words)
        if is_zone and not grammar.match_pattern("zone_homonym", words):
            prefix = grammar.patterns["zone_prefix"][0].search(text, 0, name.start)
            qualifiers.append(
                ZoneName(
                    prefix.start() if prefix else name.start, suffix.end() if suffix else name.end, name.key
                )
            )
    return qualifiers


def get_zone_country(zone: tzinfo | None) -> str | None:
    """Return the ISO code of the country of `zone`."""
    return _load_zone_countries().get(str(zone))


def _fold_name(name: str) -> str:
    """Like `normalize_place_name`, but cheap unless `name` may have diacritics."""
    return re.sub("['-]", " ", name) if name.isascii() or not name.islower() else normalize_place_name(name)


@cache
def _load_zone_table() -> dict[str, str]:
    """Maps a name in any language to the rest of its line, which is more compact than parsed entries."""
    table: dict[str, str] = {}
    for code in LANGUAGE_CODES:
        _header, *lines = (LOCALE_DIRECTORY / code / TABLE_FILE_NAME).read_text("utf-8").splitlines()
        table |= {name: sys.intern(entry) for name, _, entry in (line.partition("\t") for line in lines)}
    for grammar in GRAMMARS.values():
        for target, aliases in grammar.tables["zone_aliases"].items():
            table |= dict.fromkeys(aliases, target if "/" in target else table[target])
    return table


@cache
def _load_zone_countries() -> dict[str, str]:
    lines = files("tzdata.zoneinfo").joinpath("zone.tab").read_text("utf-8").splitlines()
    return {row[2]: row[0] for row in (line.split("\t") for line in lines if not line.startswith("#"))}
