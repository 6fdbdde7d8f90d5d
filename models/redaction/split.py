"""Splits pii.jsonl by template into train, dev and test sets."""

import json
from collections import defaultdict
from pathlib import Path
from zlib import crc32


def read_jsonl(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def extract_template(text: str, spans: list[dict]) -> str:
    for span in sorted(spans, key=lambda span: -len(span["value"])):
        text = text.replace(span["value"], "{" + span["type"] + "}")
    return text


def split_dataset(data_directory: Path) -> dict[str, list[dict]]:
    """Rows with the same template, ignoring case, go to the same set."""
    groups = defaultdict(list)
    for row in read_jsonl(data_directory / "pii.jsonl"):
        groups[extract_template(row["text"], row["spans"]).lower()].append(row)
    splits: dict[str, list[dict]] = {"train": [], "dev": [], "test": []}
    for rows in groups.values():
        buckets = {crc32(extract_template(row["text"], row["spans"]).encode()) % 3 for row in rows}
        split_name = (
            "test" if buckets == {0} else "dev" if 1 in buckets or rows[0]["set"] == "written" else "train"
        )
        splits[split_name] += rows
    return splits
