"""Reads locale data: `CODE/NAME.toml` or the directory `CODE/NAME` in this package, for each language."""

import tomllib
from pathlib import Path
from typing import Any

from gateway.core.resources import LANGUAGE_CODES, LOCALE_DIRECTORY


def load_locale_file(name: str) -> dict[str, dict[str, Any]]:
    """Maps each language code to its parsed `name`.toml."""
    return {code: _parse_file(LOCALE_DIRECTORY / code / f"{name}.toml") for code in LANGUAGE_CODES}


def load_locale_directory(name: str) -> dict[str, dict[str, Any]]:
    """Maps each language code to the merged tables of the files in its directory `name`."""
    return {code: _merge_files(LOCALE_DIRECTORY / code / name) for code in LANGUAGE_CODES}


def _merge_files(directory: Path) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for path in sorted(directory.glob("*.toml")):
        for name, table in _parse_file(path).items():
            if name not in merged:
                merged[name] = table
            elif duplicates := merged[name].keys() & table.keys():
                raise ValueError(f"{path}: another file defines {sorted(duplicates)} in [{name}]")
            else:
                merged[name] |= table
    return merged


def _parse_file(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text("utf-8"))
