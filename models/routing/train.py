"""Train the route classifier with numpy, in a few minutes on one core.

    python -m models.routing.train DATA ENCODER [--tune]

DATA holds utterances.jsonl: CLINC150 (Larson et al., CC-BY-3.0) and MASSIVE (Amazon, CC-BY-4.0). ENCODER is
the converted embedding model. Every random choice is seeded.
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

from gateway.llm.embedding_model import VOCABULARY_FILE, EmbeddingModel
from gateway.llm.tokenizer import Tokenizer
from gateway.nlu.routing.classifier import CLASSES
from models.routing import corpus
from models.routing.corpus import Sentence
from models.routing.styles import STYLES, apply_style, choose_style
from models.sensitivity.corpus import load_written_texts
from models.training import Example, save_classifier

DIRECTORY = Path(__file__).parent
CLASSIFIER_FILE = DIRECTORY.parent / "heads/router.npz"

CHAT_WEIGHT = {"en": 2.0, "zh": 5.0}  # public actions outnumber chat 4 to 1 in English, 17 to 1 in Mandarin
SYNTHETIC_WEIGHT = 2.0  # synthetic sentences are few, but represent much of a household's speech
AMBIGUOUS_WEIGHT = 0.4  # for rows whose route the source does not determine
PREFIX_PROBABILITY = 0.3
# Prefixes that do not affect the route of a request.
PREFIXES = {
    "en": ["Hey Hearth, ", "Um, ", "Okay, ", "And ", "Thanks. ", "Keep this private: ", "Just between us, ",
           "Don't send this to the cloud. ", "Don't ask the cloud, "],
    "zh": ["你好，", "嗯，", "那个，", "谢谢，", "请保密，", "不要发到云端，", "别告诉别人，"],
}  # fmt: skip


def build_examples(data_directory: Path, vocabulary: Tokenizer, excluded_folds: set[int]) -> list[Example]:
    rows = [row for row in corpus.load_public_rows(data_directory) if row["fold"] not in excluded_folds]
    synthetic = [
        item
        for file in sorted(DIRECTORY.glob("sentences.*"))
        for item in corpus.load_synthetic_sentences(file)
    ]
    rng = random.Random(0)
    synthetic += [
        replace(item, text=rng.choice(PREFIXES[item.lang]) + item.text)
        for item in synthetic
        if rng.random() < PREFIX_PROBABILITY
    ]
    synthetic += [replace(item, kind="chat") for item in load_written_texts() if item.kind == "statement"]
    return [
        Example(
            apply_style(item.text, item.lang, style, vocabulary, item.names),
            CLASSES.index(item.kind or "chat"),
            item.topic,
            _get_weight(item),
        )
        for item in (*corpus.convert_public_rows(rows), *synthetic)
        for style in _get_styles(item)
    ]


def _get_styles(sentence: Sentence) -> tuple[str, ...]:
    """All styles for chat, the minority class; `bare` and one other for the rest."""
    if sentence.kind == "chat":
        return STYLES[sentence.lang]
    return ("bare", choose_style(sentence.text, sentence.lang))


def _get_weight(sentence: Sentence) -> float:
    if sentence.kind is None:
        return 0.0
    if sentence.is_synthetic:
        return SYNTHETIC_WEIGHT
    if not sentence.has_source_label:
        return AMBIGUOUS_WEIGHT
    return CHAT_WEIGHT[sentence.lang] if sentence.kind == "chat" else 1.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("encoder", type=Path)
    parser.add_argument("--tune", action="store_true", help="leave out the tuning fold too")
    options = parser.parse_args()
    excluded_folds = {corpus.TEST_FOLD, corpus.TUNING_FOLD} if options.tune else {corpus.TEST_FOLD}
    vocabulary = Tokenizer(options.encoder / VOCABULARY_FILE)
    save_classifier(
        CLASSIFIER_FILE,
        build_examples(options.data, vocabulary, excluded_folds),
        EmbeddingModel(options.encoder),
    )


if __name__ == "__main__":
    main()
