"""Replaces one conversation's PII values with placeholders, and restores them in a streamed reply."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from gateway.privacy.redaction.dictionary import DEFAULT_DIRECTORY, GIVEN_NAME, SURNAME, load_dictionary
from gateway.privacy.redaction.language_data import CALENDAR_WORDS, MONTH_NAMES_OF_PEOPLE
from gateway.privacy.redaction.names import has_address_verb
from gateway.privacy.redaction.term_matcher import TermMatcher, get_identifying_parts, get_term_key
from gateway.privacy.redaction.text import KINDS, NormalizedText, Span, merge_spans, tokenize_text

MAX_VALUES = 10_000  # enough for a 100 kB tool result that consists of phone numbers
MAX_TOTAL_CHARS = 500_000
TAGGED_KINDS = ("PERSON", "ADDRESS")  # the kinds that the tagger can mistake an ordinary word for
MAX_RESERVED_NUMBER = 99  # a look-alike up to this number is sent unchanged, and its number is never issued
LITERAL = "TEXT"  # the kind for escaped input that resembled a placeholder
MAX_BUFFERED_CHARS = 48  # exceeds the longest spelling of a placeholder

# The LLM's variant spellings of a placeholder.
_OPEN = ("<", "[", "{", "\\<", "\\[", "&lt;", "%3C", "\\u003c", "＜", "〈", "《", "【")
_CLOSE = (">", "]", "}", "\\>", "\\]", "&gt;", "%3E", "\\u003e", "＞", "〉", "》", "】")
_UNDERSCORE = ("_", "\\_", "\\\\_")
_SEPARATOR = (*_UNDERSCORE, " ", "-", "_ ", " #")
_NUMBER = "[0-9]{1,5}"
_WORD_START = "(?<![a-z0-9])"


def _match_any(forms: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(set(forms), key=lambda form: (-len(form), form))))})"


def _match_prefix(forms: Iterable[str], include_whole: bool = True) -> str:
    return _match_any(form[:length] for form in forms for length in range(1, len(form) + include_whole))


_ALL_KINDS = (*KINDS, LITERAL)
_KIND = _match_any(_ALL_KINDS)
_CAPITALISED = f"(?-i:{_match_any([*_ALL_KINDS, *(kind.title() for kind in _ALL_KINDS)])})"
# Without brackets or an underscore, only the capital distinguishes "Person 1" from ordinary text.
_PLACEHOLDER = re.compile(
    rf"(?:(?!\\[<\[]){_match_any(_OPEN)}|\\[<\[](?=[^>\]]{{1,24}}\\[>\]]))"
    rf" ?({_KIND}){_match_any(_SEPARATOR)}?({_NUMBER}) ?{_match_any(_CLOSE)}"
    rf"|{_WORD_START}({_KIND}){_match_any(_UNDERSCORE)}({_NUMBER})(?![0-9])"
    rf"|{_WORD_START}({_CAPITALISED}) ?({_NUMBER})(?![0-9])",
    re.IGNORECASE | re.ASCII,
)
# Input needs no word boundary, because redacting the text before a look-alike can create one.
_LOOKALIKE = re.compile(_PLACEHOLDER.pattern.replace(_WORD_START, ""), _PLACEHOLDER.flags)


def _parse_placeholder(placeholder: re.Match[str]) -> tuple[str, int]:
    kind, number = (group for group in placeholder.groups() if group)
    return kind.upper(), int(number)


@lru_cache(maxsize=64)
def _compile_partial_pattern(kinds: frozenset[str]) -> re.Pattern[str]:
    """Compile a pattern for a suffix of the text that is a prefix of a placeholder of one of `kinds`."""
    suffix = rf"{_match_prefix(_SEPARATOR)}|{_match_any(_SEPARATOR)}?{_NUMBER}"
    close = rf" ?{_match_prefix(_CLOSE, include_whole=False)}?"
    kind_prefix, kind = _match_prefix(kinds), _match_any(kinds)
    return re.compile(
        rf"(?:{_match_prefix(_OPEN)}|{_match_any(_OPEN)} ?(?:{kind_prefix}|{kind}(?:{suffix}{close}))?"
        rf"|{_WORD_START}(?:{kind_prefix}|{kind}(?:{suffix})))\Z",
        re.IGNORECASE | re.ASCII,
    )


class StreamRestorer:
    """Buffers text only while it is a prefix of a placeholder of an issued kind."""

    def __init__(self, values: Mapping[tuple[str, int], str], kinds: Iterable[str]) -> None:
        self._values, self._kinds = values, kinds
        self._previous_char = " "  # the last character emitted, for the word boundary check
        self._buffer = ""

    def feed(self, chunk: str) -> str:
        text = self._previous_char + self._buffer + chunk
        kinds, start = frozenset(self._kinds), max(1, len(text) - MAX_BUFFERED_CHARS)
        partial = _compile_partial_pattern(kinds).search(text, start) if kinds else None
        return self._release_text(text, partial.start() if partial else len(text))

    def flush(self) -> str:
        text = self._previous_char + self._buffer
        released = self._release_text(text, len(text))
        self._previous_char = " "
        return released

    def _release_text(self, text: str, end: int) -> str:
        parts: list[str] = []
        offset = 1
        for placeholder in _PLACEHOLDER.finditer(text, 1):
            if placeholder.start() >= end:
                break
            value = self._values.get(_parse_placeholder(placeholder), placeholder[0])
            parts += text[offset : placeholder.start()], value
            offset = placeholder.end()
        end = max(end, offset)
        self._previous_char, self._buffer = text[end - 1], text[end:]
        return "".join([*parts, text[offset:end]])


class PlaceholderLimitError(RuntimeError):
    """The map is full. Evicting a value could leak it later, so the request must not be sent."""


class PlaceholderMap:
    """Not thread-safe: a conversation has one turn at a time."""

    def __init__(self) -> None:
        self._values: dict[tuple[str, int], str] = {}
        self._issued: dict[str, str] = {}  # value key -> placeholder
        self._last_numbers: dict[str, int] = {}  # by kind
        self._reserved: set[tuple[str, int]] = set()
        self._terms = TermMatcher()
        self._ordinary_names = TermMatcher()  # redacted again only where the context marks a name
        self._total_chars = 0

    def redact_texts(self, texts: Sequence[str], find_spans: Callable[[str], Sequence[Span]]) -> list[str]:
        """Redact all strings of one request together, so that a value detected in one is redacted in all."""
        normalized_texts = [NormalizedText(text) for text in texts]
        lookalikes = [self._handle_lookalikes(normalized) for normalized in normalized_texts]
        detections = [merge_spans(find_spans(text)) for text in texts]
        for text, spans in zip(texts, detections, strict=True):
            for span in spans:
                self._issue_placeholder(span.kind, text[span.start : span.end])
        return list(map(self._replace_spans, texts, normalized_texts, detections, lookalikes, strict=True))

    def _replace_spans(
        self, text: str, normalized: NormalizedText, detections: list[Span], lookalikes: list[Span]
    ) -> str:
        repeats = map(normalized.to_source_span, self._find_repeats(normalized))
        pii_spans = merge_spans([*detections, *repeats])
        pii_offsets = {offset for span in pii_spans for offset in range(span.start, span.end)}
        parts: list[str] = []
        offset = 0
        for span in merge_spans([*pii_spans, *lookalikes]):
            # A look-alike that overlaps a PII span is merged into that span.
            is_literal = pii_offsets.isdisjoint(range(span.start, span.end))
            kind = span.kind if is_literal or span.kind != LITERAL else "TERM"
            parts += text[offset : span.start], self._issue_placeholder(kind, text[span.start : span.end])
            offset = span.end
        return "".join([*parts, text[offset:]])

    def restore_text(self, text: str) -> str:
        restorer = self.create_restorer()
        return restorer.feed(text) + restorer.flush()

    def create_restorer(self) -> StreamRestorer:
        return StreamRestorer(self._values, self._last_numbers.keys())

    def _find_repeats(self, normalized: NormalizedText) -> Iterator[Span]:
        """The occurrences of values that already have a placeholder."""
        words = tokenize_text(normalized)
        yield from self._terms.find_spans(normalized, words)
        for span in self._ordinary_names.find_spans(normalized, words):
            if _is_used_as_name(normalized, span):
                yield span

    def _handle_lookalikes(self, normalized: NormalizedText) -> list[Span]:
        """Reserve or escape placeholder-like input, so that an LLM's echo of it restores no value."""
        spans = []
        for match in _LOOKALIKE.finditer(normalized.text):
            name = _parse_placeholder(match)
            if name in self._values or name[1] > MAX_RESERVED_NUMBER:
                spans.append(normalized.to_source_span(Span(*match.span(), LITERAL)))
            else:
                self._reserved.add(name)
        return spans

    def _issue_placeholder(self, kind: str, value: str) -> str:
        key = _get_value_key(kind, value)
        if key in self._issued:
            return self._issued[key]
        if len(self._values) >= MAX_VALUES or self._total_chars + len(value) > MAX_TOTAL_CHARS:
            raise PlaceholderLimitError(f"more than {MAX_VALUES} values or {MAX_TOTAL_CHARS} characters")
        kind = kind if kind in (*KINDS, LITERAL) else "TERM"
        number = self._last_numbers.get(kind, 0) + 1
        while (kind, number) in self._reserved:
            number += 1
        self._last_numbers[kind] = number
        self._values[kind, number] = value
        self._total_chars += len(value)
        self._issued[key] = f"<{kind}_{number}>"
        if kind != LITERAL:
            for term in (value, *get_identifying_parts(kind, value)):
                is_ordinary = kind in TAGGED_KINDS and _is_ordinary(term)
                (self._ordinary_names if is_ordinary else self._terms).add(kind, term)
        return self._issued[key]


def _is_ordinary(term: str) -> bool:
    return load_dictionary(DEFAULT_DIRECTORY).is_ordinary_word(NormalizedText(term).lower)


def _is_used_as_name(normalized: NormalizedText, span: Span) -> bool:
    """For an ordinary word that was once a name: true of "ask will" and "Rose left", not of "a rose"."""
    word = normalized.lower[span.start : span.end]
    if has_address_verb(normalized, span.start):
        return word not in CALENDAR_WORDS or word in MONTH_NAMES_OF_PEOPLE
    [flags] = load_dictionary(DEFAULT_DIRECTORY).get_flags([word])
    is_capitalised = normalized.text[span.start].isupper()
    return bool(flags & (GIVEN_NAME | SURNAME)) and is_capitalised and word not in CALENDAR_WORDS


def _get_value_key(kind: str, value: str) -> str:
    """Spellings of a value share a key, except for kinds in which punctuation or case is significant."""
    if kind in (LITERAL, "SECRET"):
        return f"{kind} {value}"
    if kind in ("EMAIL", "IP", "COORDINATES"):
        return f"{kind} {NormalizedText(value).lower}"
    return get_term_key(value) or value
