"""Resolves the name of a place to its time zone."""

from contextlib import suppress
from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from gateway.nlu.grammar import normalize_utterance, restore_spelling
from gateway.nlu.time_zones import find_zone_names, get_zone_country


class UnknownPlaceError(LookupError):
    """Its argument is the name."""


@dataclass(frozen=True, slots=True)
class Place:
    name: str
    zone: ZoneInfo
    city: str = ""  # of `zone`, if the place has other zones too
    is_zone_name: bool = False  # such as "Pacific" or "UTC"


def resolve_place(text: str, language: str) -> Place:
    """`text` is an IANA key, or a name with an optional region: "Portland, Maine". May read files."""
    if "/" in text:
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return Place(text.rpartition("/")[2].replace("_", " "), ZoneInfo(text))
    normalized, grammar = normalize_utterance(text, language)
    if not (names := find_zone_names(normalized, grammar)):
        raise UnknownPlaceError(text)
    region = names[grammar.tables["clock_addresses"]["region_index"]]
    town = names[-1] if region is names[0] else names[0]
    # Several towns share a name, so a region decides, unless it has several zones and may contain the town.
    contains_town = get_zone_country(ZoneInfo(town.key)) == get_zone_country(ZoneInfo(region.key))
    selected = town if region.city and contains_town else region
    words = normalized[names[0].start : names[-1].end]
    name = restore_spelling(words, text)
    if grammar.match_pattern("clock_initialism", words):
        name = words.upper()
    elif name.islower():
        name = name.title()
    is_zone_name = bool(grammar.match_pattern("zone_abbreviation", words))
    return Place(name, ZoneInfo(selected.key), selected.city, is_zone_name)
