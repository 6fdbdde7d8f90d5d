"""Edits the text of `hearth.toml`, preserving comments and order."""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from gateway.core.declarations import Json
from gateway.core.errors import AdminError


def edit_toml(text: str, changes: Mapping[str, Json]) -> str:
    """`changes` has dotted keys. None removes a setting or section, and {} ensures that a section exists."""
    line_ending = "\r\n" if "\r\n" in text else "\n"
    text = re.sub(r"\r\n?", "\n", text)
    for key, value in changes.items():
        expected = tomllib.loads(text)
        _set_value(expected, key.split("."), value)
        try:
            text = _edit_key(text, key.split("."), value)
            is_exact = _prune_empty_tables(tomllib.loads(text), key) == _prune_empty_tables(expected, key)
        except TOMLKitError, ValueError:
            is_exact = False
        if not is_exact:  # tomlkit mishandles some tables that are split across the file
            section = key.rpartition(".")[0] or key
            raise AdminError(
                f"{key} cannot be changed as hearth.toml is laid out. Gather it under [{section}]."
            )
    return text.replace("\n", line_ending)


def _edit_key(text: str, path: list[str], value: Json) -> str:
    document = tomlkit.parse(text)
    _set_value(document, path, value)
    if value is not None:
        return document.as_string()
    # Removed lines are commented out, which also preserves the user's comments among them.
    edited_text = document.as_string()
    remaining_lines, output_lines = iter(edited_text.split("\n")), []
    expected = next(remaining_lines, None)
    for line in text.split("\n"):
        if line == expected:
            expected = next(remaining_lines, None)
        elif line.strip():
            line = line if line.lstrip().startswith("#") else f"# {line}"
        output_lines.append(line)
    return (
        "\n".join(output_lines) if not expected else edited_text
    )  # else a line was rewritten, as in an inline table


def _set_value(table: Any, path: list[str], value: Json) -> None:
    name, *rest = path
    if value is None and not rest:
        table.pop(name, None)
    elif not rest and value != {}:
        table[name] = value
    elif name in table or value is not None:
        if name not in table:
            table[name] = _create_table(table, is_super_table=bool(rest[1:]) or bool(rest and value == {}))
        if rest:
            _set_value(table[name], rest, value)


def _create_table(parent: Any, *, is_super_table: bool) -> Any:
    if type(parent) is dict:
        return {}
    return tomlkit.inline_table() if isinstance(parent, InlineTable) else tomlkit.table(is_super_table)


def _prune_empty_tables(table: dict[str, Json], key: str) -> dict[str, Json]:
    """Drops the empty parent tables of `key`, which TOML omits once their last child is removed."""
    first, _, rest = key.partition(".")
    if not rest or not isinstance(table.get(first), dict):
        return table
    inner = _prune_empty_tables(table[first], rest)
    return {name: value for name, value in table.items() if name != first} | ({first: inner} if inner else {})
