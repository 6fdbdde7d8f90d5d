"""Terminal input and output for CLI commands."""

import json
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any

from gateway.core.declarations import Json
from gateway.core.errors import AdminError


def confirm_deletion(assume_yes: bool, warning: str) -> None:
    """Raises AdminError unless `--yes` was given or the user agrees at a terminal."""
    if assume_yes:
        return
    if not sys.stdin.isatty():
        raise AdminError(f"{warning} Add --yes to go ahead.")
    print(warning, "Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise AdminError("Nothing was deleted.")


def print_result(result: Json, as_json: bool, format_result: Callable[[Json], str] | None = None) -> None:
    """Prints a dict as a record and a list as a table, unless `format_result` is given."""
    if as_json:
        print(json.dumps(result, ensure_ascii=False))
    elif result == []:
        print("None.")
    else:
        print((format_result or (format_record if isinstance(result, dict) else format_table))(result))


def _format_value(key: str, value: Any) -> str:
    if key in ("at", "seen") and isinstance(value, int | float):
        return datetime.fromtimestamp(value).astimezone().isoformat(" ", "seconds")
    if key == "battery" and value is not None:
        return f"{value}%"
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = ", ".join(map(str, value)) if isinstance(value, list) else "-" if value is None else str(value)
    # Text from a device or a file may contain terminal escape sequences.
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def format_record(fields: dict[str, Any]) -> str:
    width = max(map(len, fields))
    lines = []
    for key, value in fields.items():
        for item in (value or [None]) if key == "warnings" else [value]:  # one warning per line
            lines.append(f"{key:{width}}  {_format_value(key, item)}")
    return "\n".join(lines)


def format_table(rows: list[dict[str, Any]]) -> str:
    cells = [list(rows[0]), *([_format_value(*field) for field in row.items()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)
