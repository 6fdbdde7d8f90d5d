"""Score the commands of held-out public rows, as `hearth explain` parses them, and measure the cost of NLU.

    python -m bench.intents SHARED [--tune] [--style STYLE] [--show-errors]

SHARED holds score.py and data/utterances.jsonl: CLINC150 (Larson et al., CC-BY-3.0) and MASSIVE
(Amazon, CC-BY-4.0).
"""

import argparse
import asyncio
import os
import runpy
import time
from datetime import datetime
from pathlib import Path
from statistics import mean, median, quantiles

from bench.report import get_resident_mib, missed_targets, print_result
from gateway.agent.dialog import DialogState
from gateway.agent.route_planner import RoutePlanner
from gateway.app.bootstrap import create_container
from gateway.app.malloc_tuning import freeze_heap
from gateway.core.model_catalogue import locate_embedding_model
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.fleet.device_registry import Caller, Device
from gateway.llm.embedding_model import VOCABULARY_FILE, EmbeddingModel
from gateway.llm.tokenizer import Tokenizer
from gateway.nlu.command import DialogContext
from gateway.nlu.interpreter import Interpreter
from models.routing import corpus
from models.routing.styles import STYLES, apply_style

NOW = datetime.fromisoformat("2027-01-08T10:00:00+00:00").timestamp()
CALLER = Caller(Device("terminal", "terminal"), None, "en")
MIN_CORRECT = {"en": 0.85, "zh": 0.8}
MAX_WRONG = {"en": 0.01, "zh": 0.02}
MAX_FALSE_WRITES = 0.003
MAX_CPU_MS = 10
MAX_MEMORY_MIB = 15
COST_STRIDE = 10  # the cost is measured on every tenth row


async def load_planner(texts):
    """Also reports the cost of interpreting `texts`, beyond the encoding that routing needs anyway."""
    async with create_container(DataPaths.for_user(), Settings()) as container:
        encoder = await container.resolve_instance(EmbeddingModel)
        encodings = [encoder.encode_text(text) for text in texts]
        freeze_heap()  # releases freed memory, whose reuse would hide the growth
        baseline_mib = get_resident_mib(os.getpid())
        interpreter = await container.resolve_instance(Interpreter)
        for _ in range(2):  # the first pass compiles the patterns
            cpu_ms = [measure_cpu_ms(interpreter, *pair) for pair in zip(texts, encodings, strict=True)]
        added_mib = get_resident_mib(os.getpid()) - baseline_mib
        planner = await container.resolve_instance(RoutePlanner)
    median_ms, p95_ms = median(cpu_ms), quantiles(cpu_ms, n=20)[-1]
    print_result("CPU time of NLU", f"median {median_ms:.1f} ms, p95 {p95_ms:.1f} ms", median_ms < MAX_CPU_MS)
    print_result("Resident memory of NLU", f"{added_mib:.1f} MiB", added_mib < MAX_MEMORY_MIB)
    planner.index_tools([])
    return planner


def measure_cpu_ms(interpreter, text, encoding):
    start_time = time.thread_time()
    interpreter.interpret_text(text, NOW, CALLER, DialogContext(), encoding)
    return (time.thread_time() - start_time) * 1000


def report_scores(score, lang, rows):
    def report_rate(measure, rate, met=None):
        print_result(f"{lang}: {measure}", f"{rate:.2%}", met)

    correct, wrong, false_writes = score["score_intents"](rows, [row["plan"].command_tool for row in rows])
    supported = [row for row in rows if row["intent"] in score["EXPECTED_TOOLS"]]
    report_rate(f"correct, of {len(supported)} supported rows", correct, correct >= MIN_CORRECT[lang])
    report_rate("wrong", wrong, wrong <= MAX_WRONG[lang])
    report_rate(
        f"false writes, of {len(rows) - len(supported)} rows", false_writes, false_writes <= MAX_FALSE_WRITES
    )
    writes = [
        row["plan"].commands[0] for row in supported if row["plan"].command_tool in score["WRITE_TOOLS"]
    ]
    report_rate(f"doubtful, of {len(writes)} writes", mean(command.is_doubtful for command in writes))
    chat = [row for row in rows if row["needs"] == "chat"]
    report_rate(f"commands, of {len(chat)} chat rows", mean(bool(row["plan"].commands) for row in chat))
    chat_recall, action_recall = score["score_routing"](rows, [row["plan"].route for row in rows])
    report_rate("score_routing, chat", chat_recall)
    report_rate("score_routing, action", action_recall)


def print_errors(score, rows):
    for row in rows:
        plan = row["plan"]
        if plan.command_tool not in score["EXPECTED_TOOLS"].get(row["intent"], {None}):
            print(row["intent"], plan.command_tool, ",".join(plan.candidate_tools), row["text"], sep="\t")


def load_rows(options):
    fold = corpus.TUNING_FOLD if options.tune else corpus.TEST_FOLD
    rows = corpus.get_unseen_rows(corpus.load_public_rows(options.shared / "data"), fold)
    if not options.style:
        return rows
    vocabulary = Tokenizer(locate_embedding_model(DataPaths.for_user()) / VOCABULARY_FILE)
    return [
        row | {"text": apply_style(row["text"], row["lang"], options.style, vocabulary)}
        for row in rows
        if options.style in STYLES[row["lang"]]
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument(
        "--tune", action="store_true", help="score the tuning fold, after training with --tune"
    )
    parser.add_argument("--style", choices=STYLES["zh"], help="imitate this style of ASR output")
    parser.add_argument("--show-errors", action="store_true", help="print each row with an unexpected result")
    options = parser.parse_args()
    score = runpy.run_path(str(options.shared / "score.py"))
    rows = load_rows(options)
    planner = asyncio.run(load_planner([row["text"] for row in rows[::COST_STRIDE]]))
    for row in rows:
        row["plan"] = planner.plan_route(row["text"], NOW, DialogState(), CALLER)
    for lang in sorted({row["lang"] for row in rows}):
        report_scores(score, lang, [row for row in rows if row["lang"] == lang])
    if options.show_errors:
        print_errors(score, rows)
    raise SystemExit(bool(missed_targets))


if __name__ == "__main__":
    main()
