"""Measures redaction with no contacts loaded: the rates of PII redacted and of other words kept.

    python -m bench.redaction SHARED ENCODER [--presidio PYTHON] [--transcripts FILE] [--timing]

SHARED holds score.py and data/. PYTHON has presidio-analyzer and spaCy's en_core_web_lg.
"""

import argparse
import json
import random
import re
import runpy
import subprocess
import time
from collections.abc import Callable
from difflib import SequenceMatcher, get_close_matches
from itertools import cycle, islice
from pathlib import Path
from statistics import StatisticsError, median, quantiles

import numpy as np

from bench.audio_clips import synthesize_clips
from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.llm.embedding_model import EmbeddingModel
from gateway.locales import extract_content_words
from gateway.privacy.redaction.detector import PiiDetector
from gateway.privacy.redaction.placeholders import PlaceholderMap
from gateway.speech.asr import AsrHints
from gateway.speech.asr.whisper import WhisperEngine
from models.redaction.split import read_jsonl, split_dataset
from tests.support.audio_samples import ensure_model, make_silence

BENCH_DIRECTORY = Path(__file__).parent
LOCAL_ROWS = read_jsonl(BENCH_DIRECTORY / "redaction_sentences.jsonl")
SPEECH = read_jsonl(BENCH_DIRECTORY / "redaction_speech.jsonl")
UNSEEN_NAMES = (BENCH_DIRECTORY / "redaction_names.txt").read_text().split()
NAME_DRAWS = 3  # copies of each row, each with other names


def build_row_sets(shared: Path, part: str, cache_path: Path | None) -> dict[str, list[dict]]:
    rows = split_dataset(shared / "data")[part]
    written = [row for row in rows if row["set"] == "written"]
    spoken = [row for row in rows if row["set"] == "spoken" and row["lang"] == "en"]
    speech = [row for row in SPEECH if row["part"] == part]
    return {
        "written": written,
        "written, lower-cased": [row | {"text": row["text"].lower()} for row in written],
        "spoken, English": spoken,
        "spoken, English, unseen names": replace_names(spoken * NAME_DRAWS),
        "spoken, Mandarin": [row for row in rows if row["set"] == "spoken" and row["lang"] == "zh"],
        "transcribed speech": transcribe_rows(speech, cache_path),
    } | (build_local_sets(cache_path) if part == "test" else {})


def replace_names(rows: list[dict]) -> list[dict]:
    """Replace each word of each PERSON span with one of UNSEEN_NAMES. Titles and "and" stay."""
    generator = random.Random(0)

    def draw_name(word: re.Match[str]) -> str:
        return (
            word[0]
            if word[0] in ("mr", "mrs", "ms", "dr", "doctor", "and")
            else generator.choice(UNSEEN_NAMES)
        )

    replaced = []
    for row in rows:
        text, spans = row["text"], []
        names = {
            span["value"]: re.sub(r"[a-z]{2,}", draw_name, span["value"])
            for span in row["spans"]
            if span["type"] == "PERSON"
        }
        for value in sorted(names, key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", names[value], text)
        for span in row["spans"]:
            value = names.get(span["value"], span["value"])
            spans.append(span | {"value": value} if value in text else span)
        replaced.append(row | {"text": text, "spans": spans})
    return replaced


def build_local_sets(cache_path: Path | None) -> dict[str, list[dict]]:
    def normalize_text(text: str) -> str:
        return text.lower().translate(str.maketrans("", "", ",.?"))

    return {
        "own, English": [row for row in LOCAL_ROWS if row["lang"] == "en"],
        "own, no case or punctuation": [
            {
                "text": normalize_text(row["text"]),
                "lang": "en",
                "spans": [span | {"value": normalize_text(span["value"])} for span in row["spans"]],
            }
            for row in LOCAL_ROWS
            if row["sayable"]
        ],
        "own, transcribed": transcribe_rows([row for row in LOCAL_ROWS if row["sayable"]], cache_path),
        "own, Mandarin": [row for row in LOCAL_ROWS if row["lang"] == "zh"],
    }


def transcribe_rows(rows: list[dict], cache_path: Path | None) -> list[dict]:
    """Synthesize each row with Piper and transcribe it with the hub's Whisper, unless it is cached."""
    transcripts = json.loads(cache_path.read_text()) if cache_path and cache_path.exists() else {}
    if texts := [row["text"] for row in rows if row["text"] not in transcripts]:
        whisper = WhisperEngine(ensure_model("whisper", "whisper-base"))
        for text, samples in zip(texts, synthesize_clips(texts), strict=True):
            stream = whisper.open_stream("en", AsrHints())
            stream.feed(np.concatenate([samples, make_silence(0.1)]))
            transcripts[text] = stream.decode_speech().text
        if cache_path:
            cache_path.write_text(json.dumps(transcripts))
    return [align_transcript(row, transcripts[row["text"]]) for row in rows]


def align_transcript(row: dict, text: str) -> dict:
    """Label the transcript `text`: each span of `row` becomes the words that ASR wrote for it."""
    source_words, written = (list(re.finditer(r"\w+", sentence.lower())) for sentence in (row["text"], text))
    matcher = SequenceMatcher(None, [word[0] for word in source_words], [word[0] for word in written], False)
    sources = {}  # for each transcript word, the source words that it may align with
    for change, first, last, start, end in matcher.get_opcodes():
        for step, index in enumerate(range(start, end)):
            origins = source_words[first + step :][:1] if change == "equal" else source_words[first:last]
            # Within a misrecognized run, align each word with the most similar source word.
            similar = get_close_matches(written[index][0], [word[0] for word in origins], 1)
            if similar or extract_content_words(written[index][0]):
                sources[index] = [word for word in origins if not similar or word[0] in similar]
    spans = []
    for span in row["spans"]:
        low = row["text"].index(span["value"])
        span_range = range(low, low + len(span["value"]))
        if words := [
            written[index] for index in sources if any(word.start() in span_range for word in sources[index])
        ]:
            spans.append(span | {"value": text[words[0].start() : words[-1].end()]})
    return {"text": text, "lang": "en", "spans": spans}


def score_pii_type(score: dict, rows: list[dict], outputs: list[str], pii_type: str) -> float | None:
    """The redaction rate for `pii_type`, ignoring the spans of the other types."""
    others = score["PII_TYPES"] - {pii_type}
    relabelled = [
        row | {"spans": [span | {"type": ""} if span["type"] in others else span for span in row["spans"]]}
        for row in rows
    ]
    try:
        return score["score_redaction"](relabelled, outputs)[0]
    except StatisticsError:
        return None


def print_report(
    shared: Path, part: str, redact_text: Callable[[str], str], presidio: Path | None, cache_path: Path | None
) -> None:
    score = runpy.run_path(str(shared / "score.py"))
    print("| Set | Spans | Hearth | Presidio |\n| --- | --- | --- | --- |")
    for name, rows in build_row_sets(shared, part, cache_path).items():
        texts = [row["text"] for row in rows]
        systems = [[redact_text(text) for text in texts]]
        if presidio and rows[0]["lang"] == "en":
            command = [presidio, "-I", BENCH_DIRECTORY / "redaction_presidio.py"]
            process = subprocess.run(
                command, input=json.dumps(texts), stdout=subprocess.PIPE, text=True, check=True
            )
            systems.append(json.loads(process.stdout))
        types = [span["type"] for row in rows for span in row["spans"] if span["type"] in score["PII_TYPES"]]
        cells = ["{:.1%} / {:.1%}".format(*score["score_redaction"](rows, outputs)) for outputs in systems]
        print(f"| **{name}**: redacted / preserved | {len(types)} | {' | '.join([*cells, ''][:2])} |")
        for pii_type in sorted(set(types)):
            rates = [score_pii_type(score, rows, outputs, pii_type) for outputs in systems]
            cells = ["" if rate is None else f"{rate:.1%}" for rate in rates]
            print(f"| {pii_type} | {types.count(pii_type)} | {' | '.join([*cells, ''][:2])} |")


def print_timing(redact_text: Callable[[str], str]) -> None:
    def measure_ms(text: str) -> float:
        start = time.process_time()
        redact_text(text)
        return (time.process_time() - start) * 1000

    sentences = [row["text"] for row in LOCAL_ROWS]
    times = [measure_ms(text) for text in sentences * 3]
    print(f"one sentence, CPU: median {median(times):.1f} ms, p95 {quantiles(times, n=20)[-1]:.1f} ms")
    for size in (10_000, 100_000):
        # Numbered, so that no two windows of the text are identical.
        lines = (f"{index}. {text}" for index, text in enumerate(islice(cycle(sentences), size)))
        text = "\n".join(lines).encode()[:size].decode(errors="ignore")
        print(f"{size // 1000} kB: {measure_ms(text):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure redaction.")
    parser.add_argument("shared", type=Path)
    parser.add_argument("encoder", type=Path)
    parser.add_argument("--presidio", type=Path, metavar="PYTHON")
    parser.add_argument("--transcripts", type=Path, metavar="FILE", help="a JSON cache of ASR results")
    parser.add_argument("--timing", action="store_true")
    parser.add_argument("--heads", type=Path, default=RESOURCE_DIRECTORY / "models/heads")
    parser.add_argument("--part", choices=("test", "dev"), default="test", help="dev: the rows to tune on")
    arguments = parser.parse_args()
    detector = PiiDetector(EmbeddingModel(arguments.encoder), arguments.heads)

    def redact_text(text: str) -> str:
        return PlaceholderMap().redact_texts([text], detector.find_spans)[0]

    if arguments.timing:
        print_timing(redact_text)
    else:
        print_report(arguments.shared, arguments.part, redact_text, arguments.presidio, arguments.transcripts)


if __name__ == "__main__":
    main()
