"""Matches contacts and configured terms. A name that is also an ordinary word needs supporting context."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gateway.privacy.redaction import names
from gateway.privacy.redaction.dictionary import COMMON_WORD, Dictionary
from gateway.privacy.redaction.lexicon import GIVEN, ORDINARY, Lexicon
from gateway.privacy.redaction.tagger import Tagging
from gateway.privacy.redaction.term_matcher import TermMatcher, get_identifying_parts
from gateway.privacy.redaction.text import NormalizedText, Span, Word, split_words

CONTACT_MATCH_THRESHOLD = 0.01  # the minimum PERSON probability for an ordinary word to match a contact
MIN_PHONE_DIGITS = 5  # shorter numbers are short codes, and would match amounts


@dataclass(frozen=True, slots=True)
class KnownValue:
    """A value from a contact (PERSON, PHONE, EMAIL, ADDRESS) or from `privacy.terms` (TERM)."""

    kind: str
    value: str


class KnownValueMatcher:
    def __init__(self, values: Sequence[KnownValue], dictionary: Dictionary) -> None:
        self._unambiguous, self._ambiguous = TermMatcher(), TermMatcher()
        self._dictionary = dictionary
        self._full_names = {NormalizedText(item.value).lower for item in values if item.kind == "PERSON"}
        person_names = set()
        for item in values:
            if item.kind == "PERSON":
                person_names |= {item.value, *get_identifying_parts(item.kind, item.value)}
            elif item.kind != "PHONE" or sum(map(str.isalnum, item.value)) >= MIN_PHONE_DIGITS:
                for value in (item.value, *get_identifying_parts(item.kind, item.value)):
                    self._unambiguous.add(item.kind, value)
        for name in person_names:
            matcher = self._ambiguous if _is_ordinary(name, dictionary.lexicon) else self._unambiguous
            matcher.add("PERSON", name)

    def find_spans(
        self, normalized: NormalizedText, words: Sequence[Word], tagging: Tagging
    ) -> Iterator[Span]:
        yield from self._unambiguous.find_spans(normalized, words)
        for span in self._ambiguous.find_spans(normalized, words):
            if names.is_whole_value(normalized, span.start, span.end):
                if self._is_standalone_name(normalized.lower[span.start : span.end]):
                    yield span
                continue
            unit = max(0, bisect_left(tagging.units, (span.start + 1, 0)) - 1)
            is_phrase = " " in normalized.lower[span.start : span.end]  # rarely an accidental match
            if (
                (is_phrase and not names.follows_article(normalized, span.start))
                or tagging.probabilities[unit, 1] >= CONTACT_MATCH_THRESHOLD
                or names.has_address_verb(normalized, span.start)
                or names.is_capitalised_mid_sentence(normalized, span.start)
            ):
                yield span

    def _is_standalone_name(self, word: str) -> bool:
        """True of "will" from "Will Okafor", but not of "pizza" from "Pizza Place"."""
        if word in self._full_names or not word.isascii():
            return True
        flags = self._dictionary.get_flags([word])[0]
        return flags != COMMON_WORD or bool(self._dictionary.lexicon.get_flags([word])[0] & GIVEN)


def _is_ordinary(name: str, lexicon: Lexicon) -> bool:
    """True of "Will", "Pizza Place" and "高兴"; not of "Ingrid" or "Mark Green"."""
    normalized = NormalizedText(name)
    keys = [word.key for word in split_words(normalized)]
    name_flags, *flags = lexicon.get_flags([normalized.lower, *keys]).tolist()
    if name_flags & ORDINARY or len(normalized.lower) < 2:
        return True
    is_alphabetic = bool(keys) and normalized.lower.isascii()
    return is_alphabetic and all(flag & ORDINARY for flag in flags) and not flags[0] & GIVEN
