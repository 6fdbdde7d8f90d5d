"""Train the intent classifier and slot tagger.

    pip install -r models/intents/requirements.txt
    python -m models.intents.train DATA ENCODER [--tune] [--cache FILE]

DATA holds utterances.jsonl: CLINC150 (Larson et al., CC-BY-3.0) and MASSIVE (Amazon, CC-BY-4.0). ENCODER is
the converted embedding model. Every random choice is seeded.
"""

import argparse
import logging
from pathlib import Path

import numpy as np

from gateway.llm.embedding_model import VOCABULARY_FILE, EmbeddingModel
from gateway.llm.tokenizer import Tokenizer
from gateway.nlu.intent_model import WEIGHTS_FILE
from models.intents.corpus import build_examples
from models.intents.dataset import encode_example
from models.intents.encoding_cache import encode_texts
from models.intents.optimization import fit_weights
from models.routing.corpus import TEST_FOLD, TUNING_FOLD, load_public_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("encoder", type=Path)
    parser.add_argument("--tune", action="store_true", help="leave out the tuning fold too")
    parser.add_argument("--cache", type=Path, help="a file that keeps the encodings between runs")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")

    excluded_folds = {TEST_FOLD, TUNING_FOLD} if options.tune else {TEST_FOLD}
    rows = [row for row in load_public_rows(options.data) if row["fold"] not in excluded_folds]
    examples = build_examples(rows, Tokenizer(options.encoder / VOCABULARY_FILE))
    intents = sorted({row["intent"] for row in rows})
    logging.info("Encoding %d examples", len(examples))
    encodings = encode_texts((item.text for item in examples), EmbeddingModel(options.encoder), options.cache)
    encoded = [encode_example(*pair, intents) for pair in zip(examples, encodings, strict=True)]
    logging.info("Training")
    np.savez_compressed(WEIGHTS_FILE, allow_pickle=False, **fit_weights(encoded))


if __name__ == "__main__":
    main()
