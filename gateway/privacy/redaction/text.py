"""The text model that the PII detectors share: normalized text, its words, and spans of it."""

import html
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from gateway.locales.normalization import HAN, HAS_HAN, to_simplified
from gateway.privacy.redaction.language_data import get_numbers

KINDS = (
    "PERSON", "PHONE", "EMAIL", "ADDRESS", "POSTCODE", "CARD", "IBAN",
    "ID", "IP", "COORDINATES", "SECRET", "NUMBER", "TERM",
)  # fmt: skip

LETTER = rf"[^\W\d_{HAN}]"
CHARACTER_CACHE_SIZE = 8192  # exceeds the number of common Chinese characters

_PUNCTUATION = {"’": "'", "‘": "'", "“": '"', "”": '"', "–": "-", "‑": "-", "‐": "-", "−": "-", "\r": " "}
_ESCAPE = re.compile(
    r"(?P<percent>%[2-7][0-9a-f]|%0[9ad]|%[cd][0-9a-f]%[89ab][0-9a-f]|%e[0-9a-f](?:%[89ab][0-9a-f]){2})"
    r"|(?P<json>(?-i:\\u)[0-9a-f]{4}|(?-i:\\[nrt\"/]))"
    r"|(?P<html>&(?:#\d{2,5}|#x[0-9a-f]{2,4}|[a-z]{2,6});)"
    # Invisible characters, combining accents, and the spaces that Vosk puts between Chinese words.
    rf"|[\u00ad\u0300-\u036f\u200b-\u200f\u2060\ufeff]+|(?<=[{HAN}])[ \u3000]+(?=[{HAN}])",
    re.IGNORECASE,
)

_WORD = re.compile(rf"[0-9]+|[{HAN}〇]|(?:(?!〇){LETTER})+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_NUMBERS, _HOMOPHONES, _REPEATS = map(get_numbers, ("numbers", "digit_homophones", "repeats"))
# Languages without spaces express forty as "four ten"; in the others, "four ten" is 410.
_TENS = {word for word, value in get_numbers("numbers", unspaced_only=True).items() if value == 10}
_UNSPACED_HOMOPHONES = get_numbers("digit_homophones", unspaced_only=True)
_DIGIT_SEPARATORS = {"", " ", "-", ", ", ","}


@dataclass(frozen=True, slots=True)
class Span:
    """`text[start:end]` is PII of `kind`, which is one of `KINDS`."""

    start: int
    end: int
    kind: str


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Sort and merge overlapping spans. A merged span has the kind of its longest (then first) member."""
    result: list[Span] = []
    max_length = 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        length = span.end - span.start
        if result and span.start < result[-1].end:
            kind = span.kind if length > max_length else result[-1].kind
            result[-1] = Span(result[-1].start, max(result[-1].end, span.end), kind)
            max_length = max(max_length, length)
        elif length > 0:
            result.append(span)
            max_length = length
    return result


@lru_cache(CHARACTER_CACHE_SIZE)
def _normalize_character(character: str) -> str:
    if HAS_HAN.match(character):
        return to_simplified(character)[0]
    if character.isdecimal():
        return str(int(character))
    if "\ud800" <= character <= "\udfff":  # a lone surrogate cannot be encoded for the tokenizer
        return "?"
    narrow = unicodedata.normalize("NFKC", character)
    return _PUNCTUATION.get(character, narrow if len(narrow) == 1 else character)


@lru_cache(CHARACTER_CACHE_SIZE)
def _fold_character(character: str) -> str:
    lower = character.upper().lower() if len(character.upper()) == 1 else character
    return unicodedata.normalize("NFD", lower)[0] if lower < "\u2000" else lower[0]


def _decode_escape(escape: re.Match[str]) -> str:
    if escape["percent"]:
        return unquote(escape[0])
    if escape["json"]:
        return str(json.loads(f'"{escape[0]}"'))
    return html.unescape(escape[0]) if escape["html"] else ""


class NormalizedText:
    """`text` has no escapes, full-width or traditional characters; `lower` also has no case or accents."""

    def __init__(self, source: str) -> None:
        parts: list[str] = []
        starts: list[int] = []
        ends: list[int] = []
        offset = 0
        for escape in _ESCAPE.finditer(source):
            decoded = _decode_escape(escape)
            if len(decoded) > 1:
                continue
            parts += source[offset : escape.start()], decoded
            starts += range(offset, escape.start() + len(decoded))
            ends += range(offset + 1, escape.start() + 1)
            if decoded:
                ends.append(escape.end())
            elif ends and not escape[0].isspace():
                ends[-1] = escape.end()
            offset = escape.end()
        text = "".join(parts) + source[offset:]
        self._starts: Sequence[int] = [*starts, *range(offset, len(source))]
        self._ends: Sequence[int] = [*ends, *range(offset + 1, len(source) + 1)]
        self.text = text if text.isascii() and "\r" not in text else "".join(map(_normalize_character, text))
        self.lower = self.text.lower() if self.text.isascii() else "".join(map(_fold_character, self.text))

    def to_source_span(self, span: Span) -> Span:
        return Span(self._starts[span.start], self._ends[span.end - 1], span.kind)


class Word(NamedTuple):
    key: str  # normalized letters, or ASCII digits for a written or spoken number
    start: int
    end: int

    @property
    def is_number(self) -> bool:
        return "0" <= self.key[0] <= "9"


def split_words(normalized: NormalizedText) -> list[Word]:
    """Split into words, also at camelCase boundaries: "callIngrid" is two words."""
    words = []
    for match in _WORD.finditer(normalized.lower):
        start, end = match.span()
        for boundary in _CAMEL_CASE_BOUNDARY.finditer(normalized.text, start, end):
            words.append(Word(normalized.lower[start : boundary.start()], start, boundary.start()))
            start = boundary.start()
        words.append(Word(normalized.lower[start:end], start, end))
    return words


def tokenize_text(normalized: NormalizedText) -> list[Word]:
    """Split into words. Each spoken number becomes one word of digits: "forty two", "幺三八"."""
    raw_words = split_words(normalized)
    words: list[Word] = []
    index = 0
    while index < len(raw_words):
        word, word_count = raw_words[index], 1
        if word.key in _NUMBERS or word.key in _REPEATS:
            digits, word_count = _parse_number(_get_phrase_keys(normalized, raw_words, index))
            word = Word(digits, word.start, raw_words[index + word_count - 1].end)
        words.append(word)
        index += word_count
    for index, word in enumerate(words):
        if word.key in _HOMOPHONES and _is_among_digits(normalized, words, index):
            words[index] = word._replace(key=str(_HOMOPHONES[word.key]))
    return words


def _get_phrase_keys(normalized: NormalizedText, raw_words: list[Word], index: int) -> list[str]:
    keys = [raw_words[index].key]
    for previous, word in zip(raw_words[index : index + 4], raw_words[index + 1 : index + 5], strict=False):
        if normalized.lower[previous.end : word.start] not in ("", " ", "-"):
            break
        keys.append(word.key)
    return [*keys, "", "", "", ""]


def _parse_number(keys: list[str]) -> tuple[str, int]:
    """Return the digits of the number at the start of `keys`, and the number of words consumed."""
    if keys[0] in _REPEATS:
        digit = str(_NUMBERS.get(keys[1], 0 if _HOMOPHONES.get(keys[1]) == 0 else keys[1]))
        return (digit * _REPEATS[keys[0]], 2) if len(digit) == 1 and digit.isdigit() else (keys[0], 1)
    value, word_count = _parse_below_hundred(keys)
    if 0 < value < 100 and _NUMBERS.get(keys[word_count]) == 100:
        rest, rest_count = _parse_below_hundred(keys[word_count + 1 :])
        # "eight hundred five five five" is dictation, not 805.
        if 10 <= rest < 100 or (0 < rest < 10 and keys[word_count + 2] not in _NUMBERS):
            return str(value * 100 + rest), word_count + 1 + rest_count
        return str(value * 100), word_count + 1
    return str(value), word_count


def _parse_below_hundred(keys: list[str]) -> tuple[int, int]:
    value, word_count = _NUMBERS.get(keys[0], -1), 1
    if 1 < value < 10 and keys[1] in _TENS:
        value, word_count = value * 10, 2
    if (20 <= value < 100 or keys[0] in _TENS) and 0 < _NUMBERS.get(keys[word_count], 0) < 10:
        return value + _NUMBERS[keys[word_count]], word_count + 1
    return value, word_count


def _is_among_digits(normalized: NormalizedText, words: list[Word], index: int) -> bool:
    is_zero = _HOMOPHONES[words[index].key] == 0

    def count_digits(step: int) -> int:
        """Count up to three consecutive single digits in the direction of `step`."""
        count, position = 0, index
        while count < 3 and 0 <= position + step < len(words):
            left, right = words[min(position, position + step)], words[max(position, position + step)]
            position += step
            word = words[position]
            # "twelve oh five" has a zero in it, but "nine thirty to ten fifteen" has no two.
            is_spoken = normalized.lower[word.start].isalpha()
            is_digit = word.is_number and (len(word.key) == 1 or (is_zero and is_spoken))
            is_adjacent = normalized.lower[left.end : right.start] in _DIGIT_SEPARATORS
            if not (is_adjacent and (is_digit or _HOMOPHONES.get(word.key) == 0)):
                break
            count += 1
        return count

    left_count, right_count = count_digits(-1), count_digits(1)
    if is_zero:
        return left_count > 0 or right_count > 1
    # "幺" starts every Chinese mobile number, and ASR often transcribes it as a homophone.
    is_leading = right_count == 3 and _UNSPACED_HOMOPHONES.get(words[index].key) == 1
    return is_leading or (left_count > 0 and right_count > 0 and left_count + right_count > 3)
