"""Street addresses: the forms of several countries, and corrections to the tagger's ADDRESS spans."""

import re
from collections.abc import Iterable, Iterator

from gateway.privacy.redaction.dictionary import Dictionary
from gateway.privacy.redaction.language_data import build_cue, build_pattern
from gateway.privacy.redaction.text import NormalizedText, Span

MAX_QUANTITY_WORDS = 3  # "20 percent green"
MAX_NUMBER_CHARS = 48  # of a house number that is written in words

_HOUSE_NUMBER, _NAME_WORD = build_pattern("house_number"), build_pattern("street_name_word")
_AMBIGUOUS_TYPE = build_pattern("ambiguous_street_types")
# German, Dutch, Nordic and Finnish: the type is the end of the name.
_COMPOUND = (
    r"(?:[a-z]{2,20}-){0,2}[a-zßøæ]{3,24}[ -]?"
    r"(?:stra(?:ss|ß)e|str\.|weg|gasse|allee|platz|ufer|straat|laan|gracht|plein|gatan|vagen|veien|vej|katu)"
    r"|[a-zßøæ]{4,24}(?<!bri)(?<!rene)(?:gade|gata|damm|kade|vegen|ntie)"
)
# Romance, Slavic and Malay: the type comes first.
_LEADING_TYPE = (
    r"(?:rue|chemin|quai|impasse|allee|calle|avenida|paseo|carrer|carrera|rua|travessa|praca|viale|piazza|"
    r"corso|vicolo|strada|ulica|ulitsa|ul\.|aleja|jalan)"
)
_PARTICLE = r"(?:(?:de|du|des|la|le|les|del|los|las|da|do|dos|das|di|dei|della|delle) |[ld]'){0,2}"
_FOREIGN_NAME = rf"{_PARTICLE}{_NAME_WORD}(?<!\.)"
_UNIT = build_cue("units")
_TRAILING_NUMBER = rf",? (?:no\.? |nr\.? |number )?{_HOUSE_NUMBER}\b(?![:.]\d| ?{_UNIT})"
_LEADING_NUMBER = rf"(?<![a-z0-9:.]){_HOUSE_NUMBER},? "

_STREET = re.compile(build_pattern("streets"))
_FOREIGN_STREET = re.compile(
    rf"(?:{_LEADING_NUMBER})?(?<![a-z-])(?!the |an? |my |our )(?:{_COMPOUND})(?![a-z])(?:{_TRAILING_NUMBER})?"
    rf"|\b{_LEADING_TYPE} {_FOREIGN_NAME}(?: {_FOREIGN_NAME}){{0,2}}{_TRAILING_NUMBER}"
    rf"|{_LEADING_NUMBER}(?:bis )?(?:{_LEADING_TYPE}|avenue|boulevard) {_FOREIGN_NAME}"
    r"|(?<![\d-])\d{1,2}-\d{1,2}-\d{1,2} [a-z]{3,20}(?=,? [a-z]{3,20}-ku\b)|\b\d{1,2}[ -]chome[ -][\d-]{1,6}"
)
_VIA = re.compile(
    r"\b(?:Via|Plaza|Avenue|Boulevard) (?:d\w{1,4} )?(?:[A-Z]\w{2,20},? ){1,3}\d{1,4}\b(?![:.]\d)"
)
_AMBIGUOUS_STREET = re.compile(
    rf"(?P<cue>\b{build_pattern('street_prepositions')} )?(?P<address>{_LEADING_NUMBER}(?!{_UNIT})"
    rf"(?P<name>(?:{_NAME_WORD} ){{1,2}}?)(?P<type>{_AMBIGUOUS_TYPE}))\b(?! (?:the|my|to|home)\b)"
)
_CUED_STREET = re.compile(
    rf"\b{build_pattern('residence_cues')} ({_LEADING_NUMBER}(?!{_UNIT})(?!{_HOUSE_NUMBER}\b)"
    rf"{_NAME_WORD}(?<!\.)(?: {_NAME_WORD}(?<!\.))?)"
)
_MEASURE = re.compile(rf"\b{build_pattern('measure_words')}s? ")
_QUANTITY = re.compile(rf"{_HOUSE_NUMBER} ?{_UNIT}|\d\d?(?:st|nd|rd|th)\b(?! [a-z])")
_NUMBER_BEFORE = re.compile(rf"{_LEADING_NUMBER}\Z")
_TYPE_AFTER = re.compile(rf" (?:on |and )?(?:{_AMBIGUOUS_TYPE}|street|road|avenue|lane)\b")


def find_streets(normalized: NormalizedText) -> Iterator[Span]:
    text = normalized.lower
    for match in (*_STREET.finditer(text), *_FOREIGN_STREET.finditer(text), *_VIA.finditer(normalized.text)):
        yield Span(*match.span(), "ADDRESS")
    for match in _CUED_STREET.finditer(text):
        if not _MEASURE.search(f"{match[1]} "):
            yield Span(*match.span(1), "ADDRESS")
    for match in _AMBIGUOUS_STREET.finditer(text):
        is_capitalised = all(normalized.text[match.start(group)].isupper() for group in ("type", "name"))
        if (match["cue"] or is_capitalised) and not _MEASURE.search(match["name"]):
            yield Span(*match.span("address"), "ADDRESS")


def complete_addresses(
    normalized: NormalizedText, spans: Iterable[Span], dictionary: Dictionary
) -> Iterator[Span]:
    """Extend each ADDRESS to its house number and street type. Drop a quantity or one ordinary word."""
    text = normalized.lower
    for span in spans:
        if span.kind != "ADDRESS":
            yield span
            continue
        number = _NUMBER_BEFORE.search(text, max(0, span.start - MAX_NUMBER_CHARS), span.start)
        street_type = _TYPE_AFTER.match(text, span.end)
        start = number.start() if number else span.start
        end = street_type.end() if street_type else span.end
        is_quantity = _QUANTITY.match(text, start) and len(text[start:end].split()) <= MAX_QUANTITY_WORDS
        if not is_quantity and not dictionary.is_ordinary_word(text[start:end]):
            yield Span(start, end, "ADDRESS")
