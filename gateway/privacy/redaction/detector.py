"""Detects PII by combining known values, pattern rules and the neural tagger."""

from collections.abc import Sequence
from pathlib import Path

from gateway.llm.embedding_model import EmbeddingModel
from gateway.privacy.redaction.chinese_names import adjust_chinese_probabilities
from gateway.privacy.redaction.dictionary import DEFAULT_DIRECTORY, load_dictionary
from gateway.privacy.redaction.identifiers import find_identifiers
from gateway.privacy.redaction.known_values import KnownValue, KnownValueMatcher
from gateway.privacy.redaction.names import adjust_name_probabilities
from gateway.privacy.redaction.numbers import find_numbers, find_trailing_postcodes
from gateway.privacy.redaction.patterns import find_patterns
from gateway.privacy.redaction.streets import complete_addresses, find_streets
from gateway.privacy.redaction.tagger import Tagger, extract_spans
from gateway.privacy.redaction.text import NormalizedText, Span, merge_spans, tokenize_text


class PiiDetector:
    """Blocking and thread-safe: `find_spans` is read-only, and `set_known_values` is atomic."""

    def __init__(self, encoder: EmbeddingModel, model_directory: Path = DEFAULT_DIRECTORY) -> None:
        self._dictionary = load_dictionary(model_directory)
        self._tagger = Tagger(encoder, model_directory, self._dictionary.lexicon)
        self._known_matcher = KnownValueMatcher((), self._dictionary)

    def set_known_values(self, values: Sequence[KnownValue]) -> None:
        self._known_matcher = KnownValueMatcher(values, self._dictionary)

    def find_spans(self, text: str) -> list[Span]:
        """Return sorted, non-overlapping spans, as offsets into `text`."""
        normalized = NormalizedText(text)
        words = tokenize_text(normalized)
        tagging = self._tagger.tag_text(normalized)
        adjusted = adjust_name_probabilities(normalized, tagging, self._dictionary)
        adjusted = adjust_chinese_probabilities(normalized, adjusted, self._dictionary)
        spans = [
            *self._known_matcher.find_spans(normalized, words, tagging),
            *find_patterns(normalized, words),
            *find_numbers(normalized, words),
            *find_identifiers(normalized, words),
            *find_streets(normalized),
            *complete_addresses(normalized, extract_spans(normalized, adjusted), self._dictionary),
        ]
        spans += find_trailing_postcodes(normalized, [span for span in spans if span.kind == "ADDRESS"])
        return merge_spans(map(normalized.to_source_span, spans))
