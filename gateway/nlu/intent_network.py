"""The intent model's features and forward pass, shared by inference (numpy) and training (JAX).

The network reads one row per word, where each Chinese character is a word. Dilated convolutions add context,
attention pooling yields the sentence's class, and further convolutions, conditioned on it, tag each word.
"""

import re
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.llm.embedding_model import TextEncoding
from gateway.locales.normalization import HAN, normalize_text

BUCKET_COUNT = 2**16  # feature hashing keeps the training text out of the weights
FEATURES_PER_WORD = 5
STEM_CHARS = 4
ENCODER_DILATIONS = (1, 2, 4)
TAGGER_DILATIONS = (8, 1)

_LETTERS = rf"[^\W_{HAN}]+"
_WORD = re.compile(rf"[{HAN}]|{_LETTERS}(?:(?:['’.:/]|(?<=\d),(?=\d{{3}})){_LETTERS})*")
_DIGITS = re.compile(r"\d+")

type Array = Any  # of numpy or JAX


class NetworkInput(NamedTuple):
    """One or more sentences, with their words concatenated."""

    embeddings: Array  # [sentence, dimension]
    states: Array  # [word, dimension]
    buckets: Array  # [word, feature]
    membership: Array  # [sentence, word]: 1 if the word belongs to the sentence, else 0


class NetworkOutput(NamedTuple):
    sentence_vectors: Array  # [sentence, hidden unit], for auxiliary tasks
    class_logits: Array  # [sentence, class]
    tag_logits: Array  # [word, tag]


def find_word_spans(text: str, encoding: TextEncoding) -> list[tuple[int, int]]:
    """Return the spans of the words that `encoding` covers; it truncates a long text."""
    end = encoding.spans[-1][1] if encoding.spans else 0
    return [match.span() for match in _WORD.finditer(text, 0, end)]


def pool_token_states(word_spans: list[tuple[int, int]], encoding: TextEncoding) -> NDArray[np.float32]:
    """Return, for each word, the mean state of the tokens that overlap it."""
    words, tokens = np.array(word_spans), np.array(encoding.spans)
    overlaps = ((words[:, :1] < tokens[:, 1]) & (words[:, 1:] > tokens[:, 0])).astype(np.float32)
    states: NDArray[np.float32] = overlaps @ encoding.states / overlaps.sum(axis=1, keepdims=True).clip(1)
    return states


def hash_word_features(
    text: str, word_spans: list[tuple[int, int]], encoding: TextEncoding
) -> NDArray[np.int32]:
    """Return each word's buckets: its unigram, stem, bigram, trigram, and the boundary before it."""
    words = ["^", *(_DIGITS.sub("0", normalize_text(text[start:end])) for start, end in word_spans), "$"]
    token_starts = {start for start, _ in encoding.spans}
    buckets, previous_end = [], 0
    for index, (start, end) in enumerate(word_spans):
        previous, word, following = words[index : index + 3]
        features = (
            word,
            f"{word[:STEM_CHARS]}*" if word.isascii() else f"{word}>{following}",
            f"{previous} {word}",
            f"{previous} {word} {following}",
            f"#{bool(text[previous_end:start].strip())} {start in token_starts}",
        )
        buckets.append([zlib.crc32(feature.encode()) % BUCKET_COUNT for feature in features])
        previous_end = end
    return np.array(buckets, np.int32)


def run_network(
    weights: Mapping[str, Array], inputs: NetworkInput, dropout: Callable[[Array], Array] = lambda rows: rows
) -> NetworkOutput:
    xp, membership = inputs.states.__array_namespace__(), inputs.membership
    sentence_ids = membership.argmax(axis=0)

    def apply_layer(name: str, *parts: Array) -> Array:
        return xp.concat(parts, axis=1) @ weights[name] + weights[f"{name}_bias"]

    def shift_rows(rows: Array, offset: int) -> Array:
        """Rows from another sentence, or from beyond either end, become zero."""
        sources = xp.arange(len(rows)) - offset
        is_valid = (sources >= 0) & (sources < len(rows)) & (xp.roll(sentence_ids, offset) == sentence_ids)
        return xp.roll(rows, offset, axis=0) * is_valid[:, None]

    def apply_convolutions(name: str, rows: Array, dilations: tuple[int, ...]) -> Array:
        for index, dilation in enumerate(dilations):
            window = shift_rows(rows, dilation), rows, shift_rows(rows, -dilation)
            rows = rows + dropout(xp.maximum(apply_layer(f"{name}{index}", *window), 0))
        return rows

    ngrams = weights["ngrams"][inputs.buckets].astype(xp.float32)
    words = apply_layer("input", inputs.states, ngrams.reshape(len(ngrams), -1))
    words = apply_convolutions("encoder", dropout(words), ENCODER_DILATIONS)

    # Each channel has its own attention over the words. tanh bounds the exponent.
    attention = xp.exp(4 * xp.tanh(apply_layer("attention", words)))
    pooled = membership @ (attention * words) / (membership @ attention + 1e-6)
    lexical = membership @ ngrams.sum(axis=1) / xp.sqrt(membership.sum(axis=1, keepdims=True) + 1)
    sentences = dropout(xp.maximum(apply_layer("sentence", inputs.embeddings, dropout(pooled), lexical), 0))

    words = words + apply_layer("condition", sentences)[sentence_ids]
    words = apply_convolutions("tagger", words, TAGGER_DILATIONS)
    return NetworkOutput(sentences, apply_layer("classes", sentences), apply_layer("tags", words))
