"""Trains a `TextClassifier` with numpy alone. Every random choice is seeded."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gateway.llm.embedding_model import EmbeddingModel
from gateway.llm.text_classifier import BUCKET_COUNT, hash_ngrams
from gateway.locales.normalization import normalize_text

NGRAM_DIMENSIONS = 8  # with BUCKETS, 1 MB of half floats
HIDDEN_UNITS = 256
EPOCHS = 8
BATCH_SIZE = 256
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.02
EMBEDDING_GAIN = 10.0  # scales a unit vector's entries to the range that the optimizer expects
NGRAM_GAIN = 3.0  # compensates for the sparse updates of each n-gram
DROPOUT = 0.2
NGRAM_DROPOUT = 0.6  # fraction of examples without n-grams, so that the embedding works alone too
LABEL_SMOOTHING = 0.03  # some labels are wrong
INTENT_WEIGHT = 0.3  # predicting the intent is an auxiliary task that shapes the hidden layer

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Example:
    text: str
    label: int  # the index of its class
    intent: str  # the label of the auxiliary task, whose outputs are not saved
    weight: float  # of `label` in the loss


class Dataset:
    """The features and labels of `examples`, as arrays."""

    def __init__(self, examples: Sequence[Example], encoder: EmbeddingModel) -> None:
        self.embeddings = encoder.encode([example.text for example in examples])
        self.ngrams = [hash_ngrams(normalize_text(example.text)) for example in examples]
        self.labels = np.array([example.label for example in examples])
        self.class_count = int(self.labels.max()) + 1
        self.intents = np.unique([example.intent for example in examples], return_inverse=True)[1]
        self.weights = np.array([example.weight for example in examples], dtype=np.float32)


def _compute_softmax_error(logits: Floats, labels: NDArray[np.intp]) -> Floats:
    probabilities: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    probabilities[np.arange(len(labels)), labels] -= 1 - LABEL_SMOOTHING
    probabilities -= LABEL_SMOOTHING / probabilities.shape[1]
    return probabilities


def _compute_gradients(
    weights: dict[str, Floats], examples: Dataset, batch: NDArray[np.intp], rng: np.random.Generator
) -> dict[str, Floats]:
    sizes = np.array([len(examples.ngrams[index]) for index in batch])
    buckets = np.concatenate([examples.ngrams[index] for index in batch])
    scale = ((rng.random(len(batch)) > NGRAM_DROPOUT) / np.sqrt(sizes)).astype(np.float32)[:, None]
    scale *= NGRAM_GAIN
    lexical = np.add.reduceat(weights["grams"][buckets], np.cumsum(sizes) - sizes) * scale
    vectors = examples.embeddings[batch] * EMBEDDING_GAIN
    vectors *= (rng.random(vectors.shape, np.float32) > DROPOUT) / np.float32(1 - DROPOUT)
    inputs = np.hstack([vectors, lexical])
    preactivations = inputs @ weights["hidden"] + weights["hidden_bias"]
    mask = ((preactivations > 0) & (rng.random(preactivations.shape, np.float32) > DROPOUT)) / np.float32(
        1 - DROPOUT
    )
    hidden = preactivations * mask
    logits = hidden @ weights["out"] + weights["out_bias"]

    count = examples.class_count
    error = np.empty_like(logits)
    error[:, :count] = (
        _compute_softmax_error(logits[:, :count], examples.labels[batch]) * examples.weights[batch, None]
    )
    error[:, count:] = _compute_softmax_error(logits[:, count:], examples.intents[batch]) * INTENT_WEIGHT
    hidden_error = (error @ weights["out"].T) * mask
    grams = np.zeros_like(weights["grams"])
    np.add.at(
        grams,
        buckets,
        np.repeat(hidden_error @ weights["hidden"][-NGRAM_DIMENSIONS:].T * scale, sizes, axis=0),
    )
    return {
        "grams": grams,
        "hidden": inputs.T @ hidden_error,
        "hidden_bias": hidden_error.sum(axis=0),
        "out": hidden.T @ error,
        "out_bias": error.sum(axis=0),
    }


def _fit_weights(examples: Dataset, seed: int) -> dict[str, Floats]:
    """AdamW with linear learning rate decay."""
    rng = np.random.default_rng(seed)
    outputs = examples.class_count + examples.intents.max() + 1
    weights = {
        "grams": np.zeros((BUCKET_COUNT, NGRAM_DIMENSIONS), np.float32),
        "hidden": rng.standard_normal(
            (EmbeddingModel.DIMENSIONS + NGRAM_DIMENSIONS, HIDDEN_UNITS), np.float32
        )
        * 0.05,
        "hidden_bias": np.zeros(HIDDEN_UNITS, np.float32),
        "out": rng.standard_normal((HIDDEN_UNITS, outputs), np.float32) * 0.05,
        "out_bias": np.zeros(outputs, np.float32),
    }
    moments = {name: (np.zeros_like(value), np.zeros_like(value)) for name, value in weights.items()}
    size = len(examples.labels)
    batches = [
        batch for _ in range(EPOCHS) for batch in np.array_split(rng.permutation(size), size // BATCH_SIZE)
    ]
    for step, batch in enumerate(batches, start=1):
        rate = LEARNING_RATE * (1 - step / len(batches))
        for name, gradient in _compute_gradients(weights, examples, batch, rng).items():
            mean, square = moments[name]
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            weights[name] *= 1 - rate * WEIGHT_DECAY
            weights[name] -= rate / (1 - 0.9**step) * mean / (np.sqrt(square / (1 - 0.999**step)) + 1e-6)
    weights["hidden"][: EmbeddingModel.DIMENSIONS] *= EMBEDDING_GAIN
    weights["grams"] *= NGRAM_GAIN
    class_count = examples.class_count
    return weights | {"out": weights["out"][:, :class_count], "out_bias": weights["out_bias"][:class_count]}


def _merge_networks(networks: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
    """Return one wider network whose logits are the mean of the logits of `networks`."""
    count = len(networks)
    # Each network's hidden units read the shared embedding, and only that network's n-gram columns.
    gram_rows = np.zeros((count * NGRAM_DIMENSIONS, count * HIDDEN_UNITS), np.float32)
    for index, network in enumerate(networks):
        rows = slice(index * NGRAM_DIMENSIONS, (index + 1) * NGRAM_DIMENSIONS)
        gram_rows[rows, index * HIDDEN_UNITS : (index + 1) * HIDDEN_UNITS] = network["hidden"][
            -NGRAM_DIMENSIONS:
        ]
    return {
        "grams": np.hstack([network["grams"] for network in networks]),
        "hidden": np.vstack(
            [np.hstack([network["hidden"][:-NGRAM_DIMENSIONS] for network in networks]), gram_rows]
        ),
        "hidden_bias": np.concatenate([network["hidden_bias"] for network in networks]),
        "out": np.vstack([network["out"] for network in networks]) / count,
        "out_bias": np.mean([network["out_bias"] for network in networks], axis=0),
    }


def save_classifier(
    path: Path, examples: Sequence[Example], encoder: EmbeddingModel, ensemble_size: int = 1
) -> None:
    """Train `ensemble_size` networks on `examples`, and write them to `path` as one float16 network."""
    features = Dataset(examples, encoder)
    weights = _merge_networks([_fit_weights(features, seed) for seed in range(ensemble_size)])
    np.savez_compressed(
        path, allow_pickle=False, **{name: value.astype(np.float16) for name, value in weights.items()}
    )
