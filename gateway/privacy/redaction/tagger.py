"""Tags unknown names and street addresses, with a small BiLSTM over the embedding model's states.

Training uses the same functions for the input features.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gateway.core.onnx_session import open_onnx_session
from gateway.llm.embedding_model import EmbeddingModel
from gateway.locales.normalization import HAS_HAN
from gateway.privacy.redaction.lexicon import FLAG_BITS, ORDINARY, PLACE, PROPER, Lexicon, hash_words
from gateway.privacy.redaction.term_matcher import find_non_name_offsets
from gateway.privacy.redaction.text import LETTER, NormalizedText, Span

TAGGER_FILE = "tagger.onnx"

REDACT_THRESHOLD = 0.1  # low, because a false negative costs more than a false positive
ADJACENT_THRESHOLD = 0.05  # for a unit next to a redacted one, since a partial name is still a leak
WINDOW_UNITS = 80  # about the encoder's maximum input length
CONTEXT_UNITS = 8  # on each side of the units that a window labels
MAX_ADDRESS_GAP_UNITS = 3  # units below the threshold that one address may contain
MAX_WORD_CHARS = 48  # a longer word is data, and is expensive to encode

_INSIDE_NAME = re.compile(r"[ '-]?| ?[·•・‧] ?|\. ?")
_HANDLE_DIGITS = re.compile(r"(?<=[a-z]{3})\d{1,4}(?![\d:])")  # "quietfox88"

LABELS = ("", "PERSON", "ADDRESS")
SPELLING_ROWS = 1 << 14
CHINESE_WORD_LENGTHS = (2, 3, 4)
# Columns of the trait matrix. Training masks the first two groups at random, to mimic ASR and rare names.
CASE_COLUMNS, NAME_LIST_COLUMNS, TRAIT_COUNT = slice(0, 2), slice(2, 4), 44
_NGRAM_COLUMNS = {ORDINARY: 23, PLACE: 30, PROPER: 37}

Unit = tuple[int, int]

_UNIT = re.compile(rf"[0-9]+|{LETTER}+|\S|\n")


def split_units(normalized: NormalizedText) -> list[Unit]:
    """Split into the tagger's units: words, numbers, Chinese characters, symbols and line breaks."""
    return [match.span() for match in _UNIT.finditer(normalized.lower)]


def compute_states(
    encoder: EmbeddingModel, normalized: NormalizedText, window: Sequence[Unit]
) -> NDArray[np.float32]:
    """Return each unit's mean hidden state. The encoder's input is lower-cased, so case has no effect."""
    first, last = window[0][0], window[-1][1]
    text = normalized.text[first:last].lower()
    if len(text) != last - first:  # lower-casing changed the offsets
        text = normalized.lower[first:last]
    token_states, spans = encoder.encode_tokens(text)
    token_spans, unit_spans = np.array(spans, dtype=int).reshape(-1, 2) + first, np.array(window)
    overlap = (unit_spans[:, :1] < token_spans[:, 1]) & (unit_spans[:, 1:] > token_spans[:, 0])
    weights = overlap.astype(np.float32) / overlap.sum(axis=1, keepdims=True, dtype=np.float32).clip(min=1)
    # Avoids a matrix product, which would start BLAS threads that compete for the daemon's few cores.
    means = np.zeros((len(window), EmbeddingModel.DIMENSIONS), np.float32)
    rows, columns = np.nonzero(overlap)
    if len(rows):
        unit_indices, starts = np.unique(rows, return_index=True)
        means[unit_indices] = np.add.reduceat(token_states[columns] * weights[rows, columns, None], starts)
    return means


def hash_spellings(normalized: NormalizedText, window: Sequence[Unit]) -> NDArray[np.int64]:
    """Return five embedding indices per unit: for the unit, its prefix and three suffixes."""
    keys: list[str] = []
    for start, end in window:
        word = normalized.lower[start:end]
        if word.isdigit():
            word = "0" * min(len(word), 12)
        keys += word, f"{word[:3]}<", f">{word[-2:]}", f">>{word[-3:]}", f">>>{word[-5:]}"
    return (hash_words(keys) % SPELLING_ROWS).astype(np.int64).reshape(len(window), -1)


def compute_traits(
    lexicon: Lexicon, normalized: NormalizedText, window: Sequence[Unit]
) -> NDArray[np.float32]:
    """Return each unit's shape features, and the lexicon flags of the unit and of its n-grams."""
    cased = [normalized.text[start:end] for start, end in window]
    folded = [normalized.lower[start:end] for start, end in window]
    flags = lexicon.get_flags(folded)
    traits = np.zeros((len(window), TRAIT_COUNT), np.float32)
    traits[:, CASE_COLUMNS] = [(word[0].isupper(), len(word) > 1 and word.isupper()) for word in cased]
    traits[:, 2:7] = flags[:, None] >> np.arange(FLAG_BITS) & 1
    traits[np.arange(len(window)), 7 + (flags >> FLAG_BITS)] = 1
    attached = (normalized.text[start - 1 : start].strip() != "" for start, _ in window)
    traits[:, 15:21] = [
        (word.isdigit(), word.isalpha(), word.isascii(), bool(HAS_HAN.match(word)), len(word) == 1, joined)
        for word, joined in zip(cased, attached, strict=True)
    ]
    traits[:-1, 21] = traits[1:, 22] = lexicon.get_flags(_join_ngrams(folded, 2, " ")) & PLACE > 0
    for length in CHINESE_WORD_LENGTHS if traits[:, 18].any() else ():
        ngram_flags = lexicon.get_flags(_join_ngrams(folded, length, ""))
        for index in np.flatnonzero(ngram_flags * traits[: len(ngram_flags), 18]):
            # Seven columns per word class: start, end and middle for short and for long words, and frequency.
            columns = (first for flag, first in _NGRAM_COLUMNS.items() if ngram_flags[index] & flag)
            if first_column := next(columns, None):
                column = first_column + 3 * (length > 2)
                traits[index, column] = traits[index + length - 1, column + 1] = 1
                traits[index + 1 : index + length - 1, column + 2] = 1
                frequencies = traits[index : index + length, first_column + 6]
                np.maximum(frequencies, (ngram_flags[index] >> FLAG_BITS) / 4, out=frequencies)
    return traits


def _join_ngrams(words: Sequence[str], length: int, separator: str) -> list[str]:
    return [separator.join(words[index : index + length]) for index in range(len(words) - length + 1)]


@dataclass(frozen=True)
class Tagging:
    units: Sequence[Unit]
    probabilities: NDArray[np.float32]  # shape: (units, LABELS)


class Tagger:
    def __init__(self, encoder: EmbeddingModel, directory: Path, lexicon: Lexicon) -> None:
        self._session = open_onnx_session(directory / TAGGER_FILE)
        self._encoder, self._lexicon = encoder, lexicon

    def tag_text(self, normalized: NormalizedText) -> Tagging:
        units = split_units(normalized)
        probabilities = np.zeros((len(units), len(LABELS)), np.float32)
        for first, start, end, last in _split_windows(units):
            window = units[first:last]
            if any(map(str.isalpha, normalized.lower[window[0][0] : window[-1][1]])):
                inputs = {
                    "states": compute_states(self._encoder, normalized, window)[None],
                    "spellings": hash_spellings(normalized, window)[None],
                    "traits": compute_traits(self._lexicon, normalized, window)[None],
                }
                probabilities[start:end] = self._session.run(None, inputs)[0][0, start - first : end - first]
        return Tagging(units, probabilities)


def _split_windows(units: Sequence[Unit]) -> Iterator[tuple[int, int, int, int]]:
    """Yield (context start, label start, label end, context end) unit indices, skipping overlong words."""
    overlong = [index for index, (start, end) in enumerate(units) if end - start > MAX_WORD_CHARS]
    for low, high in zip([0, *(index + 1 for index in overlong)], [*overlong, len(units)], strict=True):
        start = low
        while start < high:
            first = max(low, start - CONTEXT_UNITS)
            last = min(high, first + WINDOW_UNITS)
            end = last if last == high else last - CONTEXT_UNITS
            yield first, start, end, last
            start = end


def extract_spans(normalized: NormalizedText, tagging: Tagging) -> Iterator[Span]:
    text = normalized.lower
    pii_probabilities = tagging.probabilities[:, 1:].sum(axis=1)
    non_name_offsets = find_non_name_offsets(normalized)
    group: list[int] = []
    for index in np.flatnonzero(pii_probabilities >= ADJACENT_THRESHOLD).tolist():
        start, (_, person, address) = tagging.units[index][0], tagging.probabilities[index]
        if not text[start].isalnum() or (start in non_name_offsets and person > address):
            continue
        if group and not _continues_span(text, tagging, group[-1], index):
            yield from _build_span(text, tagging, group)
            group = []
        group.append(index)
    if group:
        yield from _build_span(text, tagging, group)


def _continues_span(text: str, tagging: Tagging, previous: int, index: int) -> bool:
    gap = text[tagging.units[previous][1] : tagging.units[index][0]]
    if all(tagging.probabilities[unit, 2] > tagging.probabilities[unit, 1] for unit in (previous, index)):
        # A span must not include the quotes between two JSON strings.
        is_punctuation = '"' not in gap and not any(map(str.isalnum, gap))
        return is_punctuation and index - previous <= MAX_ADDRESS_GAP_UNITS + 1
    is_initial = tagging.units[previous][1] - tagging.units[previous][0] == 1
    return bool(_INSIDE_NAME.fullmatch(gap)) and (is_initial or "." not in gap)


def _build_span(text: str, tagging: Tagging, group: Sequence[int]) -> Iterator[Span]:
    probabilities = tagging.probabilities[group, 1:]
    if probabilities.sum(axis=1).max() >= REDACT_THRESHOLD:
        kind = LABELS[1 + int(probabilities.sum(axis=0).argmax())]
        start, end = tagging.units[group[0]][0], tagging.units[group[-1]][1]
        if kind == "PERSON":
            # The training data includes the possessive in a name, but tools need the name alone.
            end = start + len(text[start:end].removesuffix("'s"))
            if end - start == 1 and text[start].isascii():  # "gate B12"
                return
            if digits := _HANDLE_DIGITS.match(text, end):
                end = digits.end()
        yield Span(start, end, kind)
