"""Multi-term matching that ignores case, spacing and whether numbers are written or spoken."""

import re
import zoneinfo
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate

from gateway.locales.normalization import HAN
from gateway.privacy.redaction.language_data import STOP_WORDS, build_cue, build_pattern
from gateway.privacy.redaction.text import NormalizedText, Span, Word, tokenize_text

PREFIX_CHARS = 4  # length of the index key
MIN_RESPACED_CHARS = 7  # a shorter term would match across word boundaries: "Isa" in "is a"
MIN_LETTERS, MIN_DIGITS, MIN_LITERAL_CHARS = 2, 3, 3  # shorter terms are not matched
MAX_LITERALS = 256  # terms with symbols, each of which costs a pass over the text
LOCAL_NUMBER_LENGTHS = (7, 8, 10)  # suffixes of a phone number that are used without the area code

_SPOKEN_PUNCTUATION = re.compile(build_cue("dot", "at", "joiners"))
_NOT_NAME = re.compile(build_pattern("non_name_contexts"))
_ZONE_SHAPE = re.compile(r"\b[a-z]{3,10}(?:/[a-z_-]{3,20}){1,2}")
_CHINESE_NAME = re.compile(f"[{HAN}]{{3,4}}")


def _drop_spoken_punctuation(words: Sequence[Word]) -> list[Word]:
    """Make "i dot larsen at" match "i.larsen@"."""
    return [word for word in words if not _SPOKEN_PUNCTUATION.fullmatch(word.key)]


@cache
def _load_time_zones() -> frozenset[str]:
    """Loaded lazily, because listing the time zones opens hundreds of files."""
    return frozenset(map(str.lower, zoneinfo.available_timezones()))


def find_non_name_offsets(normalized: NormalizedText) -> set[int]:
    """Return the offsets at which "will" is a verb, "april" a month, or "sydney" part of a time zone."""
    candidates = _ZONE_SHAPE.finditer(normalized.lower)
    zones = (range(*match.span()) for match in candidates if match[0] in _load_time_zones())
    return {match.start(match.lastindex or 0) for match in _NOT_NAME.finditer(normalized.lower)}.union(*zones)


def get_term_key(value: str) -> str:
    """Return a key that is equal for all spellings of `value`."""
    return "".join(word.key for word in _drop_spoken_punctuation(tokenize_text(NormalizedText(value))))


def get_identifying_parts(kind: str, value: str) -> list[str]:
    """Return the substrings of `value` that are identifying by themselves."""
    normalized = NormalizedText(value)
    if kind == "PERSON":
        if _CHINESE_NAME.fullmatch(normalized.lower):
            return [normalized.lower[-2:]]
        names = re.findall(rf"[{HAN}]+|[^\W\d_{HAN}]+", normalized.lower)
        return [name for name in names if len(name) > 1 and name not in STOP_WORDS]
    if kind == "PHONE":
        digits = "".join(word.key for word in tokenize_text(normalized) if word.is_number)
        return [digits[-length:] for length in LOCAL_NUMBER_LENGTHS if len(digits) > length]
    if kind == "ADDRESS":
        line = re.split("[,\n]", normalized.lower)[0]
        street = [word for word in tokenize_text(NormalizedText(line)) if not word.is_number]
        return [line, line[street[0].start : street[-1].end]] if len(street) > 1 else []
    return []


class TermMatcher:
    """The cost of a search is independent of the number of terms."""

    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}
        self._lengths: dict[str, tuple[int, ...]] = {}  # by prefix, longest first
        self._literals: dict[str, str] = {}
        self._multiword_keys: set[str] = set()  # keys shorter than MIN_RESPACED_CHARS

    def add(self, kind: str, value: str) -> None:
        words = _drop_spoken_punctuation(tokenize_text(NormalizedText(value)))
        key = "".join(word.key for word in words)
        if not key or (key.isascii() and len(key) < (MIN_DIGITS if key.isdigit() else MIN_LETTERS)):
            # "J" or "42" would match everywhere and identifies nobody. "C++" is matched literally.
            literal = NormalizedText(value).lower.strip()
            if len(literal) >= MIN_LITERAL_CHARS and len(self._literals) < MAX_LITERALS:
                self._literals.setdefault(literal, kind)
            return
        self._kinds.setdefault(key, kind)
        if len(key) >= PREFIX_CHARS:
            lengths = {len(key), *self._lengths.get(key[:PREFIX_CHARS], ())}
            self._lengths[key[:PREFIX_CHARS]] = tuple(sorted(lengths, reverse=True))
        if len(key) < MIN_RESPACED_CHARS and len(words) > 1:
            self._multiword_keys.add(key)

    def find_spans(self, normalized: NormalizedText, all_words: Sequence[Word]) -> Iterator[Span]:
        """Yield the longest term that starts at each word. Spans may overlap."""
        for literal, label in self._literals.items():
            if not literal.isalpha():
                for match in re.finditer(re.escape(literal), normalized.lower):
                    yield Span(*match.span(), label)
        if not self._kinds:
            return
        words = _drop_spoken_punctuation(all_words)
        stream = "".join(word.key for word in words)
        offsets = [0, *accumulate(len(word.key) for word in words)]
        index_by_end = {offset: index for index, offset in enumerate(offsets[1:])}
        non_name_offsets = find_non_name_offsets(normalized)
        for first, (word, offset) in enumerate(zip(words, offsets, strict=False)):
            lengths = self._lengths.get(stream[offset : offset + PREFIX_CHARS], ())
            for length in (*lengths, *range(PREFIX_CHARS - 1, 0, -1)):
                last = index_by_end.get(offset + length)
                # ASR drops the apostrophe: "ingrids birthday".
                is_possessive = last is None and length > 2 and stream.startswith("s", offset + length)
                last = index_by_end.get(offset + length + 1) if is_possessive else last
                if last is None:
                    continue
                key = stream[offset : offset + length]
                kind = self._kinds.get(key)
                is_non_name = first == last and word.start in non_name_offsets
                if kind is None or (is_possessive and kind != "PERSON") or is_non_name:
                    continue
                if first == last or self._may_be_spaced(key, last - first + 1):
                    yield Span(word.start, words[last].end - is_possessive, kind)
                    break

    def _may_be_spaced(self, key: str, word_count: int) -> bool:
        is_distinctive = len(key) >= MIN_RESPACED_CHARS or not key.isalpha()
        return is_distinctive or key in self._multiword_keys or word_count == len(key)
