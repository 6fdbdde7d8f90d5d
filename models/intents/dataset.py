"""Converts examples to arrays, and packs them into batches of one fixed shape, which JAX compiles once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.llm.embedding_model import TextEncoding
from gateway.nlu.intent_classes import CLASSES
from gateway.nlu.intent_network import NetworkInput, find_word_spans, hash_word_features, pool_token_states
from gateway.nlu.slot_tags import TAGS
from models.intents.corpus import Example

BATCH_SENTENCES = 128  # the last one owns the padding words
BATCH_WORDS = 1152


@dataclass(frozen=True, slots=True)
class EncodedExample:
    """In a mask, every true entry is a correct label, so an all-true row adds nothing to the loss."""

    embedding: NDArray[np.float32]
    states: NDArray[np.float16]
    buckets: NDArray[np.int32]
    class_mask: NDArray[np.bool]
    intent_mask: NDArray[np.bool]
    tag_mask: NDArray[np.bool]


class Batch(NamedTuple):
    inputs: NetworkInput
    class_masks: NDArray[np.bool]
    intent_masks: NDArray[np.bool]
    tag_masks: NDArray[np.bool]


def encode_example(example: Example, encoding: TextEncoding, intents: Sequence[str]) -> EncodedExample:
    word_spans = find_word_spans(example.text, encoding)
    tag_mask = np.ones((len(word_spans), len(TAGS)), bool)
    if example.tags:
        tag_indices = [0, *accumulate(character.isalnum() for character in example.text)]
        tag_mask[:] = [[tag in example.tags[tag_indices[start]] for tag in TAGS] for start, _ in word_spans]
    return EncodedExample(
        encoding.embedding,
        pool_token_states(word_spans, encoding).astype(np.float16),
        hash_word_features(example.text, word_spans, encoding),
        np.array([name in example.classes for name in CLASSES]),
        np.array([example.intent in (intent, "") for intent in intents]),
        tag_mask,
    )


def group_examples(examples: Sequence[EncodedExample]) -> Iterator[list[EncodedExample]]:
    """Split `examples` into consecutive groups that each fit in a batch."""
    group: list[EncodedExample] = []
    word_count = 0
    for example in examples:
        if len(group) == BATCH_SENTENCES - 1 or word_count + len(example.states) > BATCH_WORDS:
            yield group
            group, word_count = [], 0
        group.append(example)
        word_count += len(example.states)
    yield group


def pack_batch(group: Sequence[EncodedExample]) -> Batch:
    sentence_ids = np.repeat(np.arange(len(group)), [len(example.states) for example in group])
    sentence_ids = _pad_rows(sentence_ids, BATCH_WORDS, BATCH_SENTENCES - 1)
    inputs = NetworkInput(
        _pad_rows(np.stack([example.embedding for example in group]), BATCH_SENTENCES, 0),
        _pad_rows(np.concatenate([example.states for example in group]), BATCH_WORDS, 0),
        _pad_rows(np.concatenate([example.buckets for example in group]), BATCH_WORDS, 0),
        (np.arange(BATCH_SENTENCES)[:, None] == sentence_ids).astype(np.float32),
    )
    return Batch(
        inputs,
        _pad_rows(np.stack([example.class_mask for example in group]), BATCH_SENTENCES, True),
        _pad_rows(np.stack([example.intent_mask for example in group]), BATCH_SENTENCES, True),
        _pad_rows(np.concatenate([example.tag_mask for example in group]), BATCH_WORDS, True),
    )


def _pad_rows[T: np.generic](rows: NDArray[T], row_count: int, value: int) -> NDArray[T]:
    return np.concatenate([rows, np.full((row_count - len(rows), *rows.shape[1:]), value, rows.dtype)])
