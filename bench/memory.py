"""Memory benchmarks: recall, import speed, search time at scale, and a long conversation.

    python -m bench.memory DATA_DIRECTORY [--sizes 1000 100000 1000000] [--turns 5000] [--only NAME]

Recall is on LoCoMo (Maharana et al., CC-BY-NC-4.0), through the command line. The ranking's weights were
chosen with the first two conversations; later ones are held out.

The large stores are synthetic, since embedding a million sentences takes an hour: words are drawn from a
Zipf distribution, and embeddings are random. All belong to one person, which is the slowest case. They are
written by the production code to an encrypted store, and searched by a new process.
"""

import argparse
import asyncio
import json
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.report import format_latency, get_resident_mib, missed_targets, print_result
from gateway.core import model_catalogue
from gateway.core.data_labels import DataLabels
from gateway.core.paths import DataPaths
from gateway.llm.embedding_model import EmbeddingModel
from gateway.memory.memory_store import MemoryStore
from gateway.memory.records import Memory, Passage
from gateway.memory.repository import insert_passage
from gateway.store.database import Store
from tests.support.daemon_process import DaemonProcess
from tests.support.fake_servers import FakeOllama

TUNING_CONVERSATION_COUNT = 2
VOCABULARY_SIZE, MEMORY_WORDS, QUERY_WORDS, QUERY_COUNT = 30_000, 12, 5, 200
BATCH_SIZE = 5000


def measure_recall(data_directory, directory):
    recalls, turns, seconds = [], 0, 0
    for line in (data_directory / "memory.jsonl").read_text().splitlines():
        conversation = json.loads(line)
        hub = DaemonProcess(directory / conversation["conversation"], fork=False)
        file = directory / "turns.jsonl"
        file.write_text("\n".join(map(json.dumps, conversation["turns"])))
        start_time = time.perf_counter()
        hub.run("memory", "import", file)
        turns, seconds = turns + len(conversation["turns"]), seconds + time.perf_counter() - start_time
        queries = "\n".join(" ".join(question["question"].split()) for question in conversation["questions"])
        lines = hub.run("memory", "search", "--json", "-k", 10, input=queries).stdout.splitlines()
        retrieved = [{match["id"] for match in json.loads(line)["matches"]} for line in lines]
        expected = [set(question["evidence"]) for question in conversation["questions"]]
        recalls.append(
            [len(ids & actual) / len(ids) for ids, actual in zip(expected, retrieved, strict=True)]
        )
    for name, part in (("all", recalls), ("held out", recalls[TUNING_CONVERSATION_COUNT:])):
        joined = np.concatenate(part)
        print_result(f"Recall@10, {name}", f"{joined.mean():.1%} (n={len(joined)})", joined.mean() >= 0.72)
    rate = turns / seconds
    print_result(
        "Import of each conversation, start-up included", f"{rate:.0f} turns per second", rate >= 300
    )
    conversations = map(json.loads, (data_directory / "memory.jsonl").read_text().splitlines())
    lines = [
        turn | {"id": index}
        for index, turn in enumerate(turn for conversation in conversations for turn in conversation["turns"])
    ]
    file.write_text("\n".join(map(json.dumps, lines)))
    hub, start_time = DaemonProcess(directory / "all", fork=False), time.perf_counter()
    hub.run("memory", "import", file)
    rate = len(lines) / (time.perf_counter() - start_time)
    print_result(
        f"Import of {len(lines):,} turns, start-up included", f"{rate:.0f} turns per second", rate >= 300
    )


def generate_memories(random, count, words):
    weights = 1 / (np.arange(VOCABULARY_SIZE) + 20)  # a Zipf distribution, less the stop words
    drawn = random.choice(VOCABULARY_SIZE, (count, words), p=weights / weights.sum())
    embeddings = random.standard_normal((count, EmbeddingModel.DIMENSIONS), dtype=np.float32)
    texts = [" ".join(f"w{number}" for number in row) for row in drawn.tolist()]
    return texts, embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


async def grow_store(directory, start, size):
    store, random = Store(directory / "large.db", directory / "key"), np.random.default_rng(size)
    for first in range(start, size, BATCH_SIZE):

        def write(db, first=first):
            texts, embeddings = generate_memories(random, min(BATCH_SIZE, size - first), MEMORY_WORDS)
            for index, (text, embedding) in enumerate(zip(texts, embeddings, strict=True), first):
                memory = Memory(f"m{index:07}", "said", text, 1.6e9 + index * 100, DataLabels("p"))
                insert_passage(db, Passage(memory, 0, text, embedding, text), 1)

        await store.run_transaction(write)
    store.close()


def measure_search(directory):
    async def time_queries():
        encoder = EmbeddingModel(model_catalogue.locate_embedding_model(DataPaths.for_user()))
        texts = generate_memories(np.random.default_rng(0), QUERY_COUNT, QUERY_WORDS)[0]
        encoder.encode(texts[:5])
        before, times = get_resident_mib("self"), []
        memories = MemoryStore(Store(directory / "large.db", directory / "key"), encoder)
        for text in texts:
            start_time = time.perf_counter()
            await memories.search_relevant("p", text, await memories.embed_text(text), 3)
            times.append((time.perf_counter() - start_time) * 1000)
        return times, get_resident_mib("self") - before

    return asyncio.run(time_queries())


def measure_scale(sizes, directory):
    for start, size in zip([0, *sizes], sizes, strict=False):
        asyncio.run(grow_store(directory, start, size))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            times, growth_mib = pool.apply(measure_search, [directory])
        met = np.median(times) < 25 and growth_mib < 50 if size <= 100_000 else None
        print_result(
            f"Embed and search at {size:,} memories", f"{format_latency(times)}, +{growth_mib:.0f} MiB", met
        )


def measure_long_conversation(turns, directory):
    """Uses a fake LLM, so that only the hub's time counts. Every second turn states a fact."""
    model = FakeOllama()
    hub = DaemonProcess(directory / "conversation", fork=False, local={"url": model.url}).start()
    try:
        devices = [
            hub.add_device("--person", "speaker", name=f"watch {index}") for index in range(turns // 50 + 1)
        ]
        sizes, times = [], []
        for index in range(turns):
            text = (
                f"Why does my cousin keep {index} hens?"
                if index % 2
                else f"My cousin keeps {index + 1} hens."
            )
            model.reset().script.append(["That is a sentence of ordinary length, much like any other one."])
            start_time = time.perf_counter()
            hub.get_reply(devices[index // 50], text)  # rotates devices to stay under the rate limit
            times.append((time.perf_counter() - start_time) * 1000)
            sizes.append(len("".join(model.prompt).encode()) if model.requests else 0)
    finally:
        hub.stop()
        model.close()
    for name, part in (("20 to 70", slice(20, 70)), (f"{turns - 50} to {turns}", slice(-50, None))):
        size = f"prompt {np.mean(sizes[part]):.0f} bytes on average, {max(sizes[part])} at most"
        print_result(f"Turns {name}", f"{format_latency(times[part])}, {size}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--turns", type=int, default=5000)
    parser.add_argument("--only", choices=("recall", "scale", "conversation"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if options.only in (None, "recall"):
            measure_recall(options.data, Path(directory))
        if options.only in (None, "scale"):
            measure_scale(sorted(options.sizes), Path(directory))
        if options.only in (None, "conversation"):
            measure_long_conversation(options.turns, Path(directory))
    sys.exit(bool(missed_targets))
