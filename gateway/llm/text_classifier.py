"""A softmax classifier with one hidden layer, over a text's embedding and its hashed n-grams."""

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gateway.locales.normalization import split_words

BUCKET_COUNT = 2**16  # feature hashing keeps the training text out of the weights
MAX_WORDS = 100  # about the embedding model's input limit


def hash_ngrams(normalized: str) -> NDArray[np.intp]:
    """Return the n-gram buckets of `normalized`. They preserve keywords that an embedding loses."""
    units = ["^", *split_words(normalized)[:MAX_WORDS], "$"]
    ngrams = [" ".join(units[i : i + size]) for size in (1, 2, 3) for i in range(len(units) - size + 1)]
    ngrams += [f"{unit[:4]}*" for unit in units if len(unit) >= 4]  # approximate stems
    return np.array(sorted({zlib.crc32(ngram.encode()) % BUCKET_COUNT for ngram in ngrams}), dtype=np.intp)


class TextClassifier:
    """Loads the weights that `models.training.save_classifier` writes."""

    def __init__(self, file: Path) -> None:
        with np.load(file) as arrays:
            self._ngram_weights = arrays["grams"]
            self._hidden, self._hidden_bias, self._output, self._output_bias = (
                arrays[name].astype(np.float32) for name in ("hidden", "hidden_bias", "out", "out_bias")
            )

    def predict_probabilities(self, normalized: str, embedding: NDArray[np.float32]) -> list[float]:
        """Return one probability per class. `normalized` must be normalized as in training."""
        buckets = hash_ngrams(normalized)
        lexical = self._ngram_weights[buckets].sum(axis=0, dtype=np.float32) / len(buckets) ** 0.5
        hidden = np.maximum(np.concatenate([embedding, lexical]) @ self._hidden + self._hidden_bias, 0)
        logits = hidden @ self._output + self._output_bias
        exponentials = np.exp(logits - logits.max())
        probabilities: list[float] = (exponentials / exponentials.sum()).tolist()
        return probabilities
