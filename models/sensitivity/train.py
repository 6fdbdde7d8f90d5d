"""Train the sensitivity classifier, on one core and with numpy alone.

    python -m models.sensitivity.train DATA ENCODER

DATA holds utterances.jsonl: CLINC150 (Larson et al., CC-BY-3.0) and MASSIVE (Amazon, CC-BY-4.0), whose
test and tuning folds are left out. ENCODER is the converted embedding model. Every random choice is seeded.
"""

import argparse
import random
from pathlib import Path

from gateway.llm.embedding_model import VOCABULARY_FILE, EmbeddingModel
from gateway.llm.tokenizer import Tokenizer
from gateway.privacy.sensitivity.classifier import TOPICS, WEIGHTS_FILE
from models.routing.corpus import TEST_FOLD, TUNING_FOLD, Sentence, load_public_rows
from models.routing.styles import STYLES, apply_style, choose_style
from models.sensitivity import corpus
from models.training import Example, save_classifier

CLASSES = (corpus.ORDINARY, *TOPICS)
ENSEMBLE_SIZE = 3  # one network's errors on unfamiliar text depend heavily on its seed
SENSITIVE_WEIGHT = 1.5  # a false negative costs more than a false positive
EMPTY_TEMPLATE_REPEATS = 5  # or the classifier learns that a template's own words are sensitive
PUBLIC_WEIGHT = 0.5  # public rows are many, and a few are sensitive without a lexicon match


def create_example(sentence: Sentence, text: str) -> Example:
    """Return `text`, which is one rendering of `sentence`, with the label of `sentence`."""
    label = corpus.get_label(sentence)
    weight = (
        PUBLIC_WEIGHT if not sentence.is_synthetic else 1.0 if label == corpus.ORDINARY else SENSITIVE_WEIGHT
    )
    return Example(text, CLASSES.index(label), sentence.topic, weight)


def build_examples(data_directory: Path, vocabulary: Tokenizer) -> list[Example]:
    rows = [row for row in load_public_rows(data_directory) if row["fold"] not in (TEST_FOLD, TUNING_FOLD)]
    examples = []
    for index, sentence in enumerate([*corpus.select_ordinary_texts(rows), *corpus.load_routing_texts()]):
        style = (
            "bare" if index % 2 or sentence.kind == "fragment" else choose_style(sentence.text, sentence.lang)
        )
        examples.append(
            create_example(
                sentence, apply_style(sentence.text, sentence.lang, style, vocabulary, sentence.names)
            )
        )
    examples += EMPTY_TEMPLATE_REPEATS * [
        create_example(sentence, apply_style(sentence.text, sentence.lang, style, vocabulary))
        for sentence in corpus.list_empty_templates()
        for style in STYLES[sentence.lang]
    ]
    for sentence in [*corpus.load_written_texts(), *corpus.load_written_texts(name="results")]:
        texts = [sentence.text] + [
            apply_style(
                variant.text,
                sentence.lang,
                random.Random(variant.text).choice(STYLES[sentence.lang]),
                vocabulary,
            )
            for variant in (sentence, *corpus.embed_in_template(sentence))
        ]
        examples += [create_example(sentence, text) for text in texts]
    return examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("encoder", type=Path)
    options = parser.parse_args()
    examples = build_examples(options.data, Tokenizer(options.encoder / VOCABULARY_FILE))
    save_classifier(WEIGHTS_FILE, examples, EmbeddingModel(options.encoder), ENSEMBLE_SIZE)


if __name__ == "__main__":
    main()
