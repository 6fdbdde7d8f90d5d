"""Train the intent classifier for tool selection, in about two minutes.

    python -m models.selection.train DATA

DATA holds utterances.jsonl: CLINC150 (Larson et al., CC-BY-3.0) and MASSIVE (Amazon, CC-BY-4.0). Their
intents are the classes. The classifier adds LDA over embeddings to naive Bayes over terms. It is trained on
the half of the rows that bench/tool_selection.py does not report on, and on no tools.
"""

import argparse
import json
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gateway.core import model_catalogue
from gateway.core.paths import DataPaths
from gateway.llm.embedding_model import DIMENSIONS, EmbeddingModel
from gateway.tools.selection import extract_terms

CLASSIFIER_FILE = Path(__file__).parent.parent / "heads/selection.npz"
MAX_ROWS_PER_INTENT = 200  # per language
SHRINKAGE = 0.3  # of the covariance toward a scaled identity matrix
MIN_TERM_COUNT = 3
BACKGROUND_RATE = 0.01  # the assumed rate of any term in any intent
TERM_WEIGHT = 1.5


def normalize_vectors(vectors: NDArray[np.floating]) -> NDArray[np.floating]:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    rows = map(json.loads, (parser.parse_args().data / "utterances.jsonl").read_text("utf-8").splitlines())
    texts = defaultdict(lambda: defaultdict(list))
    for row in sorted(rows, key=lambda row: zlib.crc32(row["text"].encode())):
        if zlib.crc32(row["text"].encode()) % 2 and row["intent"] != "oos":
            texts[row["intent"]][row["lang"]].append(row["text"])

    encoder = EmbeddingModel(model_catalogue.locate_embedding_model(DataPaths.for_user()))
    names = sorted(texts)
    utterances = [
        [text for group in texts[name].values() for text in group[:MAX_ROWS_PER_INTENT]] for name in names
    ]
    term_counts = [Counter(term for text in group for term in extract_terms(text)) for group in utterances]
    terms = sorted(term for term, count in sum(term_counts, Counter()).items() if count >= MIN_TERM_COUNT)
    rates = np.array(
        [
            [counts[term] / len(group) for term in terms]
            for counts, group in zip(term_counts, utterances, strict=True)
        ]
    )
    groups = [encoder.encode(group) for group in utterances]
    means = np.stack([group.mean(axis=0) for group in groups])
    residuals = np.concatenate([group - mean for group, mean in zip(groups, means, strict=True)])
    covariance = residuals.T @ residuals / len(residuals)
    covariance += SHRINKAGE * np.trace(covariance) / DIMENSIONS * np.eye(DIMENSIONS)
    weights = np.linalg.solve(covariance, means.T).T
    # Intent names resemble tool names, so adding them moves each prototype toward the right tool.
    prototypes = normalize_vectors(
        normalize_vectors(means) + encoder.encode([name.replace("_", " ") for name in names])
    )
    np.savez_compressed(
        CLASSIFIER_FILE,
        names=names,
        terms=terms,
        term_weights=(TERM_WEIGHT * np.log1p(rates / BACKGROUND_RATE)).astype(np.float16),
        weights=weights.astype(np.float16),
        biases=(-0.5 * (means * weights).sum(axis=1)).astype(np.float32),
        typical=prototypes.astype(np.float16),
    )
    print(f"{len(names)} intents from {len(residuals)} rows")


if __name__ == "__main__":
    main()
