"""Corrects the tagger's PERSON probability of Chinese characters: transliterated names, and name edges."""

import re
from collections.abc import Iterator
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from gateway.locales.normalization import HAN, HAS_HAN
from gateway.privacy.redaction.dictionary import CITY, COMMON_WORD, Dictionary
from gateway.privacy.redaction.language_data import STOP_WORDS, build_pattern, get_words
from gateway.privacy.redaction.lexicon import ORDINARY, PLACE, Lexicon
from gateway.privacy.redaction.names import is_whole_value
from gateway.privacy.redaction.tagger import ADJACENT_THRESHOLD, REDACT_THRESHOLD, Tagging, Unit
from gateway.privacy.redaction.text import NormalizedText

MAX_WORD_CHARS = 4  # the lexicon's longest word
MIN_RUN_PROBABILITY = 0.02  # of any one character in a run of transliteration characters
MIN_SLOT_PROBABILITY = 0.002  # of any one character between "给" and "打电话"
MIN_FUNCTION_PROBABILITY = 0.8  # for a function word at the edge of a name
MIN_WORD_PROBABILITY = 0.5  # for a name that is exactly an ordinary word
MIN_PART_CHARS, MAX_PART_CHARS = 2, 8  # on each side of a name's middle dot

_PHONETIC = "".join(sorted(get_words("phonetic_characters")))
_DOTS = "·•・‧"
_PHONETIC_RUN = re.compile(f"[{_PHONETIC}]{{3,16}}")
_DOT = re.compile(f"(?<=[{HAN}]) ?[{_DOTS}] ?(?=[{HAN}])")
_SLOT = re.compile(build_pattern("recipient_slot"))
_HAN_RUN = re.compile(f"[{HAN}]+")
_COMPOUND_SURNAME = re.compile(build_pattern("compound_surnames"))
_FUNCTION_WORDS = STOP_WORDS | get_words("function_words")

type Scores = NDArray[np.float32]  # PERSON probabilities, by offset


def adjust_chinese_probabilities(
    normalized: NormalizedText, tagging: Tagging, dictionary: Dictionary
) -> Tagging:
    text = normalized.lower
    if not HAS_HAN.search(text):
        return tagging
    indices = [index for index, (start, _) in enumerate(tagging.units) if HAS_HAN.match(text, start)]
    offsets = [tagging.units[index][0] for index in indices]
    scores = np.zeros(len(text) + 1, np.float32)  # the extra 0 is the neighbour of both ends
    scores[offsets] = tagging.probabilities[indices, 1]
    names = [*_find_dotted_names(text, scores), *_find_unlisted_names(text, scores, dictionary.lexicon)]
    for start, end in names:
        scores[start:end] = scores[start:end].clip(min=REDACT_THRESHOLD)
    for surname in _COMPOUND_SURNAME.finditer(text):
        if scores[surname.end()] >= REDACT_THRESHOLD:
            scores[surname.start() : surname.end()] = scores[surname.end()]
    for offset in offsets:
        is_inside = min(scores[offset - 1], scores[offset + 1]) > scores[offset] >= REDACT_THRESHOLD
        is_weak_function_word = scores[offset] < MIN_FUNCTION_PROBABILITY and text[offset] in _FUNCTION_WORDS
        if text[offset] == "的" or (is_weak_function_word and not is_inside and text[offset] not in "家于"):
            scores[offset] = 0
    for start, end in list(_find_false_names(normalized, scores, dictionary)):
        scores[start:end] = 0
    probabilities = tagging.probabilities.copy()
    probabilities[indices, 1] = scores[offsets]
    return Tagging(tagging.units, probabilities)


def _find_false_names(normalized: NormalizedText, scores: Scores, dictionary: Dictionary) -> Iterator[Unit]:
    """Yield false positives: a text that is one ordinary word, a city, or a low-scoring ordinary word."""
    text = normalized.lower
    match = _HAN_RUN.search(text)
    if match and dictionary.is_ordinary_word(match[0]) and is_whole_value(normalized, *match.span()):
        yield match.span()
    edges = np.flatnonzero(np.diff(scores >= ADJACENT_THRESHOLD, prepend=False)).tolist()
    for start, end in batched(edges, 2, strict=True):
        [flags] = dictionary.get_flags([text[start:end]])
        if flags & CITY or (flags & COMMON_WORD and scores[start:end].max() < MIN_WORD_PROBABILITY):
            yield start, end


def _find_dotted_names(text: str, scores: Scores) -> Iterator[Unit]:
    """As in "阿依古丽·买买提". A dot also separates titles, so one side must look like a name."""

    def count_name_characters(first: int, step: int) -> int:
        count = 0
        while count < MAX_PART_CHARS and 0 <= (offset := first + count * step) < len(text):
            if text[offset] not in _PHONETIC and scores[offset] < REDACT_THRESHOLD:
                break
            count += 1
        return count

    for dot in _DOT.finditer(text):
        left, right = count_name_characters(dot.start() - 1, -1), count_name_characters(dot.end(), 1)
        if max(left, right) >= MIN_PART_CHARS:
            yield max(0, dot.start() - max(left, MIN_PART_CHARS)), dot.end() + max(right, MIN_PART_CHARS)


def _find_unlisted_names(text: str, scores: Scores, lexicon: Lexicon) -> Iterator[Unit]:
    """Runs of transliteration characters, and a recipient's slot, unless the lexicon's words cover them."""
    candidates = [(match.span(), MIN_RUN_PROBABILITY) for match in _PHONETIC_RUN.finditer(text)]
    candidates += [(match.span(1), MIN_SLOT_PROBABILITY) for match in _SLOT.finditer(text)]
    for (start, end), min_probability in candidates:
        if scores[start:end].max() < min_probability:
            continue
        uncovered = _find_uncovered_offsets(text, start, end, lexicon)
        detected = {offset for offset in range(start, end) if scores[offset] >= REDACT_THRESHOLD}
        name_offsets = sorted(uncovered | detected)
        if len(uncovered) >= MIN_PART_CHARS or (uncovered and len(name_offsets) > 1):
            yield name_offsets[0], name_offsets[-1] + 1


def _find_uncovered_offsets(text: str, start: int, end: int, lexicon: Lexicon) -> set[int]:
    """The offsets in `start:end` that are part of no ordinary word or place name."""
    ranges = [
        range(first, first + length)
        for length in range(2, MAX_WORD_CHARS + 1)
        for first in range(max(0, start - length + 1), min(end, len(text) - length + 1))
    ]
    flags = lexicon.get_flags([text[offsets.start : offsets.stop] for offsets in ranges])
    covered = (offsets for offsets, flag in zip(ranges, flags, strict=True) if flag & (ORDINARY | PLACE))
    return set(range(start, end)).difference(*covered)
