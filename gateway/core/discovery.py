"""Finds the modules that have a conventional name, such as each package's `operations`."""

import importlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from gateway.core.resources import PACKAGE_DIRECTORY


@cache
def find_modules(name: str) -> dict[str, Path]:
    """Maps module name to file, for `NAME.py` and `NAME/*.py` in every package, feature and transport."""
    files = [
        file
        for package in ("*", "*/*")
        for pattern in (f"{name}.py", f"{name}/[!_]*.py")
        for file in PACKAGE_DIRECTORY.glob(f"{package}/{pattern}")
    ]
    return {
        ".".join(file.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts): file
        for file in sorted(files)
        if not file.is_relative_to(PACKAGE_DIRECTORY / "shipped")
    }


def import_definitions(name: str) -> Iterator[Any]:
    """Imports the modules of `find_modules(name)`, and yields the classes and functions that they define."""
    for module_name in find_modules(name):
        values = vars(importlib.import_module(module_name)).values()
        yield from (value for value in values if getattr(value, "__module__", None) == module_name)
