"""Score the sensitivity classifier on texts that it was not trained on.

    python -m bench.sensitivity SHARED ENCODER [--sets NAME...] [--errors]

SHARED holds data/utterances.jsonl: CLINC150 (Larson et al., CC-BY-3.0) and MASSIVE (Amazon, CC-BY-4.0),
whose held-out rows all count as ordinary. The other sets are the model-written files in sensitivity_sets/.
ENCODER is the converted embedding model.
"""

import argparse
from pathlib import Path

from gateway.llm.embedding_model import VOCABULARY_FILE, EmbeddingModel
from gateway.llm.tokenizer import Tokenizer
from gateway.locales.normalization import normalize_text
from gateway.privacy.sensitivity.classifier import SensitivityClassifier
from models.routing.corpus import TEST_FOLD, TUNING_FOLD, Sentence, get_held_out_rows, load_public_rows
from models.routing.styles import STYLES, apply_style
from models.sensitivity.corpus import ORDINARY, get_label, load_written_texts

PUBLIC_FOLDS = {"public": TEST_FOLD, "public-dev": TUNING_FOLD}


def load_set(name: str, shared_directory: Path) -> list[Sentence]:
    """Return the texts of the set `name`, except those that also occur in the written training texts."""
    if name in PUBLIC_FOLDS:
        rows = get_held_out_rows(load_public_rows(shared_directory / "data"), PUBLIC_FOLDS[name])
        sentences = [Sentence(row["text"], row["lang"], None, row["intent"]) for row in rows]
    else:
        sentences = load_written_texts(Path(__file__).parent / "sensitivity_sets", name)
    trained = {normalize_text(sentence.text) for sentence in load_written_texts()}
    return [sentence for sentence in sentences if normalize_text(sentence.text) not in trained]


def format_rate(flags: list[bool]) -> str:
    return f"{sum(flags)}/{len(flags)}, {sum(flags) / len(flags):.1%}" if flags else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("encoder", type=Path)
    parser.add_argument(
        "--sets",
        nargs="+",
        default=["fresh", "test", "public"],
        choices=["fresh", "test", "dev", *PUBLIC_FOLDS],
    )
    parser.add_argument("--errors", action="store_true", help="also print each misclassified text")
    options = parser.parse_args()
    classifier = SensitivityClassifier(EmbeddingModel(options.encoder))
    vocabulary = Tokenizer(options.encoder / VOCABULARY_FILE)
    print("| Set | Style | Sensitive, flagged | Ordinary, flagged |\n" + "| --- " * 4 + "|")
    for name in options.sets:
        sentences = load_set(name, options.shared)
        for language, styles in STYLES.items():
            for style in ("as given",) if name in PUBLIC_FOLDS else ("as given", *styles):
                sensitive: list[bool] = []
                ordinary: list[bool] = []
                for sentence in (sentence for sentence in sentences if sentence.lang == language):
                    text = (
                        sentence.text
                        if style == "as given"
                        else apply_style(sentence.text, language, style, vocabulary)
                    )
                    topics, is_ordinary = classifier.classify_text(text), get_label(sentence) == ORDINARY
                    (ordinary if is_ordinary else sensitive).append(bool(topics))
                    if options.errors and style == "as given" and bool(topics) == is_ordinary:
                        print(f"{text!r}: expected {get_label(sentence)}, got {sorted(topics)}")
                print(
                    f"| {name}, {language} | {style} | {format_rate(sensitive)} | {format_rate(ordinary)} |"
                )


if __name__ == "__main__":
    main()
