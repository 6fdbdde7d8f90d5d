"""Train the trigram language models with which transcripts are rescored.

    python -m models.rescoring.train DATA

DATA holds utterances.jsonl: CLINC150 (Larson et al., CC-BY-3.0) and MASSIVE (Amazon, CC-BY-4.0). Its test
fold is left out. The other sentences are sampled from the model-written templates of `models/intents` and of
this directory. Every random choice is seeded.
"""

import argparse
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gateway.core.resources import LANGUAGE_CODES
from gateway.locales.loader import load_locale_file
from gateway.nlu.frame_guard import is_creation_tool
from gateway.rescoring.language_model import END, NUMBER, START, UNKNOWN, compute_ngram_key, get_weights_file
from gateway.rescoring.pronunciation import phonemize_words
from gateway.rescoring.words import find_words, is_number
from models.intents.corpus import DIRECTORY as INTENT_DIRECTORY
from models.intents.corpus import build_filler_rules
from models.intents.templates import sample_sentences
from models.routing.corpus import TEST_FOLD, load_public_rows

DIRECTORY = Path(__file__).parent
ORDER = 3
DISCOUNT = 0.8
MIN_COUNT = 2  # of a word, and of a trigram
MIN_PHRASE_COUNT = 25  # a word sequence this frequent can replace a span as a whole
MAX_TERM_WORDS = 4
# The kind of term that can fill each slot, of the templates and of MASSIVE.
TERM_KINDS = {
    "person": "person", "relation": "person", "room": "room", "house_place": "room", "device": "device",
    "device_type": "device", "item": "item", "list": "list", "list_name": "list", "text": "label",
}  # fmt: skip
# Excludes the class tokens, and the letters of a spelled abbreviation such as "p m".
_PHRASE_WORD = re.compile(r"(?![b-hj-z]$)[^<]+")

type Ngram = tuple[str, ...]
type Slot = tuple[str, int, int]  # a name and character offsets
type Sentence = tuple[str, list[Slot]]


def iterate_sentences(rows: Sequence[dict[str, Any]], language: str) -> Iterator[Sentence]:
    for row in rows:
        if row["lang"] == language:
            starts = [(slot, row["text"].find(slot["value"])) for slot in row["slots"]]
            slots = [
                (slot["type"], start, start + len(slot["value"])) for slot, start in starts if start >= 0
            ]
            yield row["text"], slots
    groceries = load_locale_file("groceries")[language]["phrases"]
    products = "|".join(entry for kind in ("head", "ingredient", "product") for entry in groceries[kind])
    rules = build_filler_rules(rows, language) | {"product": products}
    for sentence in sample_sentences([INTENT_DIRECTORY / language, DIRECTORY / language], rules):
        # The household's items and labels occur where a sentence refers to one, not where it creates one.
        new_slots = ("item", "text") if any(map(is_creation_tool, sentence.classes)) else ()
        slots = [(slot.name, slot.start, slot.end) for slot in sentence.slots if slot.name not in new_slots]
        yield sentence.text, slots


def tokenize_sentence(sentence: Sentence, language: str) -> set[Ngram]:
    """Return the sentence as words, and also with the token of its kind in place of each short slot."""
    text, slots = sentence
    words = find_words(text)
    plain = [NUMBER if is_number(word.text, language) else word.text for word in words]
    classed = list(plain)
    for name, start, end in sorted(slots, key=lambda slot: -slot[1]):
        indices = [index for index, word in enumerate(words) if start <= word.start < end]
        if name in TERM_KINDS and 0 < len(indices) <= MAX_TERM_WORDS:
            classed[indices[0] : indices[-1] + 1] = [f"<{TERM_KINDS[name]}>"]
    return {tuple(plain), tuple(classed)}


def count_ngrams(sentences: Iterable[Ngram]) -> Counter[Ngram]:
    padded = ((START, START, *sentence, END) for sentence in sentences)
    return Counter(
        tokens[end - size : end]
        for tokens in padded
        for end in range(ORDER, len(tokens) + 1)
        for size in range(1, ORDER + 1)
    )


def estimate_model(counts: Counter[Ngram]) -> tuple[dict[Ngram, float], dict[Ngram, float]]:
    """Return the probabilities and back-off weights of interpolated Kneser-Ney smoothing."""
    # Below the highest order, an n-gram counts once for each distinct token that precedes it.
    adjusted = Counter(ngram[1:] for ngram in counts if len(ngram) > 1)
    adjusted.update({ngram: count for ngram, count in counts.items() if len(ngram) == ORDER})
    totals, masses = Counter[Ngram](), dict[Ngram, float]()
    for ngram, count in adjusted.items():
        totals[ngram[:-1]] += count
        if len(ngram) == 1:
            masses[ngram] = count
        elif len(ngram) < ORDER or count >= MIN_COUNT:
            masses[ngram] = count - DISCOUNT
    backoffs = defaultdict[Ngram, float](lambda: 1.0)
    for ngram, mass in masses.items():
        backoffs[ngram[:-1]] -= mass / totals[ngram[:-1]]
    probabilities: dict[Ngram, float] = {}
    for ngram in sorted(masses, key=len):
        lower_order = backoffs[ngram[:-1]] * probabilities[ngram[1:]] if len(ngram) > 1 else 0
        probabilities[ngram] = masses[ngram] / totals[ngram[:-1]] + lower_order
    return probabilities | {(START,): 1, (START, START): 1}, backoffs


def find_spellings(texts: Iterable[str]) -> dict[str, str]:
    """Map each word that is mostly capitalized inside a sentence, such as "monday", to that spelling."""
    spellings = defaultdict[str, Counter[str]](Counter)
    for text in texts:
        for word in find_words(text)[1:] if not text.islower() else ():  # the public rows have no case
            spellings[word.text][text[word.start : word.end]] += 1
    common = {word: counts.most_common(1)[0][0] for word, counts in spellings.items()}
    return {word: spelling for word, spelling in common.items() if spelling.lower() == word}


def train_model(rows: Sequence[dict[str, Any]], language: str) -> None:
    sentences = list(iterate_sentences(rows, language))
    sequences = [tokens for sentence in sentences for tokens in sorted(tokenize_sentence(sentence, language))]
    word_counts = Counter(token for tokens in sequences for token in tokens)
    counts = count_ngrams(
        tuple(token if word_counts[token] >= MIN_COUNT else UNKNOWN for token in tokens)
        for tokens in sequences
    )
    probabilities, backoffs = estimate_model(counts)
    tokens = sorted(ngram[0] for ngram in probabilities if len(ngram) == 1)
    token_ids = {token: token_id for token_id, token in enumerate(tokens, 1)}
    ngrams = {compute_ngram_key([token_ids[token] for token in ngram]): ngram for ngram in probabilities}
    keys, spellings = sorted(ngrams), find_spellings(text for text, _ in sentences)
    phrases = [
        " ".join(spellings.get(word, word) for word in ngram)
        for ngram, count in counts.most_common()
        if (len(ngram) == 1 or count >= MIN_PHRASE_COUNT) and all(map(_PHRASE_WORD.fullmatch, ngram))
    ]
    lines = {"tokens": tokens, "phones": map(" ".join, phonemize_words(tokens, language)), "phrases": phrases}
    arrays: dict[str, Any] = {
        "keys": np.array(keys, np.int64),
        "log_probabilities": np.array([math.log(probabilities[ngrams[key]]) for key in keys], np.float16),
        "backoffs": np.array([math.log(backoffs[ngrams[key]]) for key in keys], np.float16),
        **{name: np.frombuffer("\n".join(values).encode(), np.uint8) for name, values in lines.items()},
    }
    np.savez_compressed(get_weights_file(language), **arrays)
    print(f"{language}: {len(tokens)} tokens, {len(keys)} n-grams, {len(phrases)} phrases")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--language", choices=LANGUAGE_CODES, help="by default, all of them")
    arguments = parser.parse_args()
    rows = [row for row in load_public_rows(arguments.data) if row["fold"] != TEST_FOLD]
    for language in [arguments.language] if arguments.language else LANGUAGE_CODES:
        train_model(rows, language)


if __name__ == "__main__":
    main()
