"""Score the router on sentences that it was not trained on.

    python -m bench.routing SHARED ENCODER [--tune]

SHARED holds score.py and data/utterances.jsonl: CLINC150 (Larson et al., CC-BY-3.0) and MASSIVE
(Amazon, CC-BY-4.0). ENCODER is the converted embedding model.
"""

import argparse
import runpy
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import mean, median
from typing import Any

from gateway.core.paths import DataPaths
from gateway.llm.embedding_model import VOCABULARY_FILE, EmbeddingModel
from gateway.llm.tokenizer import Tokenizer
from gateway.nlu.routing.router import RouteDecision, Router, RoutingContext
from gateway.nlu.routing.skill_index import SkillHint
from gateway.privacy.sensitivity.classifier import SensitivityClassifier
from gateway.tools.skills.loader import load_skills
from models.routing import corpus
from models.routing.styles import STYLES, apply_style

Row = dict[str, Any]

WEATHER_TURN = RoutingContext("tools", "What's the weather in Lisbon?")
# For each section name in dialog.*.txt: the previous turn, and how to read the property from a decision.
DIALOG_PROPERTIES: dict[str, tuple[RoutingContext | None, Callable[[RouteDecision], bool]]] = {
    "follow_up": (WEATHER_TURN, lambda decision: decision.refers_back),
    "answer": (replace(WEATHER_TURN, asked_question=True), lambda decision: decision.refers_back),
    "statement": (None, lambda decision: decision.route == "chat"),
    "privacy": (None, lambda decision: decision.keep_private),
}


def load_fresh_rows() -> list[Row]:
    """The model-written sentences beside this script."""
    return [
        {
            "text": item.text,
            "lang": item.lang,
            "needs": "chat" if item.kind == "chat" else "action",
            "current": item.kind == "current",
        }
        for file in sorted(Path(__file__).parent.glob("routing.*.txt"))
        for item in corpus.load_synthetic_sentences(file)
    ]


def format_flag_rates(rows: list[Row], flag: str, predictions: list[bool]) -> str:
    """Format the true positive count and the false positive rate of `flag`."""
    positives = [predicted for row, predicted in zip(rows, predictions, strict=True) if row[flag]]
    negatives = [predicted for row, predicted in zip(rows, predictions, strict=True) if not row[flag]]
    return f"{sum(positives)}/{len(positives)}, {mean(negatives):.1%}"


def print_dialog_table(router: Router, encoder: EmbeddingModel) -> None:
    """Print how many sentences of each section of dialog.*.txt have the section's property."""
    print("| Property | Language | True positives | False positives |\n" + "| --- " * 4 + "|")
    for file in sorted(Path(__file__).parent.glob("dialog.*.txt")):
        results: defaultdict[str, list[bool]] = defaultdict(list)
        for item in corpus.load_synthetic_sentences(file):
            previous, has_property = DIALOG_PROPERTIES[item.topic.split()[0]]
            results[item.topic].append(
                has_property(router.route_text(item.text, encoder.encode([item.text])[0], previous))
            )
        for name in DIALOG_PROPERTIES:
            counts = (
                f"{sum(flags)}/{len(flags)}" for flags in (results[f"{name} yes"], results[f"{name} no"])
            )
            print(f"| {name} | {file.suffixes[0][1:]} | {' | '.join(counts)} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("encoder", type=Path)
    parser.add_argument(
        "--tune", action="store_true", help="score the tuning fold, after training with --tune"
    )
    options = parser.parse_args()
    score = runpy.run_path(str(options.shared / "score.py"))["score_routing"]
    encoder, vocabulary = EmbeddingModel(options.encoder), Tokenizer(options.encoder / VOCABULARY_FILE)
    with tempfile.TemporaryDirectory() as empty:
        bundled = load_skills(DataPaths(Path(empty), Path(empty)))[0]
    hints = [SkillHint(skill.name, skill.description, skill.examples) for skill in bundled]
    router = Router(encoder, hints, SensitivityClassifier(encoder))
    encode_seconds: list[float] = []
    route_seconds: list[float] = []

    def route_text(text: str) -> RouteDecision:
        start = time.thread_time()
        embedding = encoder.encode([text])[0]
        encoded = time.thread_time()
        decision = router.route_text(text, embedding, None)
        route_seconds.append(time.thread_time() - encoded)
        encode_seconds.append(encoded - start)
        return decision

    fold = corpus.TUNING_FOLD if options.tune else corpus.TEST_FOLD
    public = corpus.get_held_out_rows(corpus.load_public_rows(options.shared / "data"), fold)
    sets: dict[str, list[Row]] = {
        "public": [row | {"current": row["intent"] in corpus.CURRENT_EVENT_INTENTS} for row in public]
    }
    if not options.tune:
        sets["fresh"] = load_fresh_rows()
        print_dialog_table(router, encoder)
    print("| Set | Style | Chat / action rows | Chat | Action | Current events: recall, false positives |")
    print("| --- " * 6 + "|")
    for name, all_rows in sets.items():
        for lang, styles in STYLES.items():
            rows = [row for row in all_rows if row["lang"] == lang]
            chats = sum(row["needs"] == "chat" for row in rows)
            for style in ("as given", *styles) if name == "public" else styles:
                texts = [row["text"] for row in rows]
                if style != "as given":
                    texts = [apply_style(text, lang, style, vocabulary) for text in texts]
                decisions = [route_text(text) for text in texts]
                chat, action = score(rows, [item.route for item in decisions])
                current = format_flag_rates(rows, "current", [item.current_events for item in decisions])
                print(
                    f"| {name}, {lang} | {style} | {chats} / {len(rows) - chats} "
                    f"| {chat:.1%} | {action:.1%} | {current} |"
                )
    for stage, seconds in (("embedding", encode_seconds), ("routing", route_seconds)):
        print(f"Median CPU time of {stage}: {median(seconds) * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
