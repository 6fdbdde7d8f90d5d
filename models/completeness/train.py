"""Train the completeness model, and print its accuracy on the held-out fold.

    pip install -r models/completeness/requirements.txt
    python -m models.completeness.train DATA ENCODER

DATA holds utterances.jsonl: CLINC150 (Larson et al., CC-BY-3.0) and MASSIVE (Amazon, CC-BY-4.0). ENCODER is
the converted embedding model. Each sentence is a complete example, and each prefix an incomplete one.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from gateway.llm.embedding_model import VOCABULARY_FILE
from gateway.llm.tokenizer import Tokenizer
from gateway.nlu.completeness_model import (
    BUCKET_COUNT,
    WEIGHTS_FILE,
    Completeness,
    CompletenessModel,
    hash_features,
    hash_word,
    split_transcript,
)
from gateway.nlu.frame_guard import is_read_tool
from gateway.nlu.speech_acts import classify_speech_act
from models.intents.corpus import build_examples
from models.routing.corpus import TEST_FOLD, get_unseen_rows, load_public_rows
from models.sensitivity.corpus import load_written_texts

INCOMPLETE, QUESTION, OTHER = range(len(Completeness._fields))
PAUSE_PROBABILITY = 0.15  # at a word boundary within a sentence; the weight of a prefix
COUNT_EXPONENT = 0.6
WRITTEN_WEIGHT = 4  # of this directory's sentences, which are few but frequent in speech
MIN_FREQUENT_COUNT = 120
L2_PENALTY = 1.0
SMALL_TALK_INTENTS = {"general_greet", "greeting", "goodbye", "thank_you"}
ASR_HOMOPHONES = {"to": ("2", "two", "too"), "for": ("4", "four")}  # at the end of a transcript
HOMOPHONE_COUNT = 0.1
HESITATIONS = {"en": ("um", "uh", "er", "and", "but"), "zh": ("嗯", "呃", "那个", "然后", "还有")}
HESITATION_STRIDE = 7

type Words = tuple[str, ...]


def list_sentences(rows: Sequence[dict[str, Any]], vocabulary: Tokenizer) -> dict[Words, int]:
    """Return the class of each distinct training sentence."""
    sentences = {sentence.text: _label_by_syntax(sentence.text) for sentence in load_written_texts()}
    for example in build_examples(rows, vocabulary):
        is_question = example.intent in SMALL_TALK_INTENTS or all(map(is_read_tool, example.classes))
        sentences[example.text] = QUESTION if is_question else _label_by_syntax(example.text)
    return {words: label for text, label in sentences.items() if (words := tuple(split_transcript(text)))}


def _label_by_syntax(text: str) -> int:
    return QUESTION if classify_speech_act(text) in ("question", "content", "fiction") else OTHER


def generate_prefixes(sentences: Iterable[Words]) -> Iterator[tuple[Words, float]]:
    """Yield each incomplete example with its count."""
    for index, words in enumerate(sentences):
        for length in range(1, len(words)):
            yield words[:length], 1
            for homophone in ASR_HOMOPHONES.get(words[length - 1], ()):
                yield (*words[: length - 1], homophone), HOMOPHONE_COUNT
        if index % HESITATION_STRIDE == 0:  # the corpora are written, so they lack hesitations
            hesitations = HESITATIONS["en" if words[-1].isascii() else "zh"]
            hesitation = split_transcript(hesitations[index % len(hesitations)])
            yield (*words[: len(words) - index % 3], *hesitation), HESITATION_STRIDE


def build_example_weights(
    rows: Sequence[dict[str, Any]], sentences: dict[Words, int]
) -> dict[tuple[Words, int], float]:
    """Return the weight of each pair of words and class."""
    prefix_counts: defaultdict[Words, float] = defaultdict(float)
    for words, count in generate_prefixes(sentences):
        prefix_counts[words] += count
    # The corpora list "what time is it" once, beside hundreds of its extensions, although it is said more
    # often than they are. So a prefix's count is damped, and a sentence's weight rises with it.
    weights = {
        (words, INCOMPLETE): PAUSE_PROBABILITY * count**COUNT_EXPONENT
        for words, count in prefix_counts.items()
    }
    for row in rows:  # the answer to a tool's question is often one slot value
        values = (tuple(split_transcript(slot["value"])) for slot in row["slots"])
        weights |= {(words, OTHER): 1 for words in values if words and words not in sentences}
    for words, label in sentences.items():
        weights[words, label] = max(1, weights.get((words, INCOMPLETE), 0))
    for sentence in load_written_texts(Path(__file__).parent):
        words, label = tuple(split_transcript(sentence.text)), Completeness._fields.index(sentence.kind)
        weights[words, label] = WRITTEN_WEIGHT * max(1, weights.get((words, INCOMPLETE), 0))
    return weights


def fit_model(weights: dict[tuple[Words, int], float]) -> dict[str, Any]:
    """Return the arrays that `CompletenessModel` reads."""
    counts = Counter(word for words, label in weights if label != INCOMPLETE for word in words)
    frequent_hashes = {hash_word(word) for word, count in counts.items() if count >= MIN_FREQUENT_COUNT}
    buckets = [np.array(hash_features(words, frequent_hashes), np.int32) for words, _ in weights]
    offsets = np.cumsum([0, *map(len, buckets)], dtype=np.int32)
    features = csr_array(
        (np.ones(offsets[-1], np.float32), np.concatenate(buckets), offsets), (len(buckets), BUCKET_COUNT)
    )
    model = LogisticRegression(alpha=L2_PENALTY, max_iter=120)
    model.fit(features, [label for _, label in weights], list(weights.values()))
    return {
        "weights": model.coef_.T.astype(np.float16),
        "bias": model.intercept_.astype(np.float32),
        "frequent_hashes": np.array(sorted(frequent_hashes), np.uint32),
    }


def print_accuracy(rows: Sequence[dict[str, Any]]) -> None:
    model = CompletenessModel()
    for lang in sorted({row["lang"] for row in rows}):
        sentences = [split_transcript(row["text"]) for row in rows if row["lang"] == lang]
        prefixes = [words[:length] for words in sentences for length in range(1, len(words))]
        for name, examples in (("sentences", sentences), ("prefixes", prefixes)):
            scores = np.array([model.predict_completeness(" ".join(words)).incomplete for words in examples])
            print(f"{lang}: {np.mean(scores < 0.5):.1%} of {len(scores)} {name} are classified as complete")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("encoder", type=Path)
    options = parser.parse_args()
    rows = load_public_rows(options.data)
    training_rows = [row for row in rows if row["fold"] != TEST_FOLD]
    sentences = list_sentences(training_rows, Tokenizer(options.encoder / VOCABULARY_FILE))
    weights = build_example_weights(training_rows, sentences)
    np.savez_compressed(WEIGHTS_FILE, allow_pickle=False, **fit_model(weights))
    print_accuracy(get_unseen_rows(rows, TEST_FOLD))


if __name__ == "__main__":
    main()
