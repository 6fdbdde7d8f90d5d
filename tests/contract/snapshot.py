"""Snapshots of the public contract. `HEARTH_UPDATE_SNAPSHOTS=1 pytest tests/contract` rewrites them."""

import difflib
import json
import os
from collections import defaultdict
from pathlib import Path

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}


def read_snapshot(name):
    return (SNAPSHOT_DIRECTORY / name).read_text("utf-8")


def assert_matches_snapshot(name, actual):
    """`actual` is text, or a value that is compared as JSON with sorted keys."""
    if not isinstance(actual, str):
        actual = json.dumps(actual, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
    if os.environ.get("HEARTH_UPDATE_SNAPSHOTS"):
        (SNAPSHOT_DIRECTORY / name).write_text(actual, "utf-8")
    lines = read_snapshot(name).splitlines(), actual.splitlines()
    diff = "\n".join(difflib.unified_diff(*lines, name, "actual", n=8, lineterm=""))
    assert not diff, diff


def get_shape(*documents):
    """Map the path of each leaf in `documents` to its JSON types. The items of an array share a path."""
    types_by_path = defaultdict(set)

    def visit_node(node, path):
        if isinstance(node, dict) and node:
            for key, value in node.items():
                visit_node(value, f"{path}.{key}")
        elif isinstance(node, list) and node:
            for item in node:
                visit_node(item, f"{path}[]")
        else:
            types_by_path[path].add(JSON_TYPES.get(type(node)) or json.dumps(node))

    for document in documents:
        visit_node(document, "$")
    return {path: " | ".join(sorted(types)) for path, types in types_by_path.items()}


def strip_keywords(node, *keywords):
    """Remove the prose `keywords` from a JSON schema. A property of the same name stays."""
    if isinstance(node, list):
        return [strip_keywords(item, *keywords) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: strip_keywords(value, *keywords)
        for key, value in node.items()
        if not (key in keywords and isinstance(value, str))
    }
