"""Recall and latency of tool selection, with 50 tools.

    python -m bench.tool_selection DATA [--tune]

DATA holds utterances.jsonl: CLINC150 (Larson et al., CC-BY-3.0) and MASSIVE (Amazon, CC-BY-4.0).
The tools in selection_tools.jsonl, their examples, and the intents that each serves are model-written.
Rows are split in two by a hash of their text. The classifier and the constants are fitted on one half
(--tune). "Unknown intent" removes the expected tool's intents from the classifier, to simulate a novel tool.
"""

import argparse
import time
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.report import print_result, read_rows
from gateway.core import model_catalogue
from gateway.core.paths import DataPaths
from gateway.llm.embedding_model import EmbeddingModel
from gateway.llm.types import ToolSpec
from gateway.tools.selection import ToolSelector, load_intent_classifier
from gateway.tools.tool import Tool

ROWS_PER_LANGUAGE = 3000
FOLDS = 5
TARGET_RECALL, TARGET_MS = 0.97, 5


def load_tools():
    """Return the tools, and the name of the expected tool for each intent."""
    tools, tool_by_intent = [], {}
    for item in read_rows(Path(__file__).with_name("selection_tools.jsonl")):
        properties = {key: {"type": "string", "description": text} for key, text in item["arguments"].items()}
        spec = ToolSpec(item["name"], item["description"], {"type": "object", "properties": properties})
        tools.append(Tool(spec, item["name"], None, examples=tuple(item["examples"])))
        tool_by_intent |= dict.fromkeys(item["intents"], item["name"])
    return tools, tool_by_intent


def load_requests(data_directory, tools, tool_by_intent, language, tune):
    seen = {example.lower() for tool in tools for example in tool.examples}
    rows = {
        zlib.crc32(row["text"].encode()): (row["text"], tool_by_intent[row["intent"]])
        for row in read_rows(data_directory / "utterances.jsonl")
        if row["lang"] == language and row["intent"] in tool_by_intent and row["text"].lower() not in seen
    }
    return [rows[key] for key in sorted(rows) if key % 2 == tune][:ROWS_PER_LANGUAGE]


def exclude_intents(intents):
    classifier = load_intent_classifier()
    mask = ~np.isin(classifier.names, list(intents))
    fields = ("names", "weights", "biases", "typical", "term_weights")
    return replace(classifier, **{key: getattr(classifier, key)[mask] for key in fields})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args()
    encoder = EmbeddingModel(model_catalogue.locate_embedding_model(DataPaths.for_user()))
    tools, tool_by_intent = load_tools()
    names = {tool.name for tool in tools}
    fold = {tool.name: index % FOLDS for index, tool in enumerate(tools)}
    classifiers = [
        exclude_intents({item for item in tool_by_intent if fold[tool_by_intent[item]] == index})
        for index in range(FOLDS)
    ]
    selectors = {}
    for label, variant in (
        ("examples", tools),
        ("no examples", [replace(tool, examples=()) for tool in tools]),
    ):
        selectors[label] = [ToolSelector(encoder, variant)] * FOLDS
        selectors[f"{label}, unknown intent"] = [
            ToolSelector(encoder, variant, classifier) for classifier in classifiers
        ]
    times = []
    for language in ("en", "zh"):
        rows = load_requests(options.data, tools, tool_by_intent, language, options.tune)
        # not timed: a turn reuses the router's embedding
        embeddings = encoder.encode([text for text, _ in rows])
        for label, by_fold in selectors.items():
            hits = []
            for (text, name), embedding in zip(rows, embeddings, strict=True):
                start_time = time.perf_counter()
                hits.append(name in by_fold[fold[name]].rank_tools(text, embedding, names))
                times.append((time.perf_counter() - start_time) * 1000)
            recall = np.mean(hits)
            print_result(
                f"Recall@8: {language}, {label}", f"{recall:.1%} (n={len(rows)})", recall >= TARGET_RECALL
            )
    median, p99 = np.percentile(times, [50, 99])
    print_result("Selection latency", f"median {median:.2f} ms, p99 {p99:.2f} ms", p99 < TARGET_MS)
    start_time = time.perf_counter()
    ToolSelector(encoder, tools)
    print_result("Index build time", f"{(time.perf_counter() - start_time) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
