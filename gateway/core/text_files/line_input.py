"""Line-based input: JSON Lines files, possibly edited by hand, and standard input."""

import sys
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gateway.core.errors import AdminError
from gateway.core.text_files.decoding import DecodingError, decode_text
from gateway.core.text_files.report import ImportReport


def read_json_lines[M: BaseModel](path: Path, model: type[M]) -> tuple[list[tuple[int, M]], ImportReport]:
    """Each valid row with its line number, and a report that names the invalid rows."""
    try:
        text, encoding = decode_text(path.read_bytes())
    except DecodingError as error:
        raise AdminError(f"{path}: {error}.") from None
    rows, report = [], ImportReport(encoding)
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        try:
            if line:
                rows.append((number, model.model_validate_json(line)))
        except ValidationError as error:
            report.skip_entry(number, "a row", _explain_error(error.errors()[0], model))
    return rows, report


def _explain_error(error: ErrorDetails, model: type[BaseModel]) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"unknown key {key[:64]!r}; the keys are {', '.join(model.model_fields)}"
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] in ("json_invalid", "model_type"):
        return f"{message}. Write one JSON object per line"
    return f"{key}: {message}" if key else message


def read_stdin_lines() -> Iterator[str]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            yield line.decode("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise AdminError(f"Line {number} is not UTF-8 text. Save the input as UTF-8.") from None
