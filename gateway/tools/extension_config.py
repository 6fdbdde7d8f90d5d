"""File reading, options and process environment shared by skills, subprocess tools and MCP servers."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from gateway.core.errors import AdminError
from gateway.core.settings.tools import Risk
from gateway.core.settings_fields import Name, Section
from gateway.tools.tool import Tool

MAX_FILE_BYTES = 1 << 20  # about ten times the largest published SKILL.md
MAX_TIMEOUT_SECONDS = 3600
MAX_EXAMPLES = 50  # each is embedded at startup
MAX_DESCRIPTION_CHARS = 1024  # OpenAI's limit
INHERITED_VARIABLES = ("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR")

TimeoutSeconds = Annotated[float, Field(gt=0, le=MAX_TIMEOUT_SECONDS)]


class ToolOptions(Section):
    risk: Risk = "medium"
    read_only: bool = False
    timeout: TimeoutSeconds = 30
    cache_seconds: Annotated[float, Field(ge=0, le=86_400)] = 0
    fallback: Name | None = None
    background: bool = False
    examples: Annotated[tuple[Name, ...], Field(max_length=MAX_EXAMPLES)] = ()

    @model_validator(mode="after")
    def _validate_cache_seconds(self) -> Self:
        if self.cache_seconds and not self.read_only:
            raise ValueError("cache_seconds requires read_only = true")
        return self

    def apply_to(self, tool: Tool) -> Tool:
        """Only explicitly set options override the fields of `tool`."""
        return replace(tool, **self.model_dump(include=self.model_fields_set & set(ToolOptions.model_fields)))


def expand_variables(text: str) -> str:
    """Expand `${NAME}` and `${NAME:-default}`, which keep secrets out of files. Raises ValueError."""

    def get_value(match: re.Match[str]) -> str:
        if (value := os.environ.get(match[1]) or match[2]) is None:
            raise ValueError(f"the variable {match[1]} is not set in the hub's environment")
        return value

    return re.sub(r"\$\{(?:env:)?(\w+)(?::-([^{}]*))?\}", get_value, text)


def build_environment(variables: Mapping[str, str]) -> dict[str, str]:
    """The daemon's environment holds API keys, so only an allowlist is inherited. Raises ValueError."""
    inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
    return inherited | {name: expand_variables(value) for name, value in variables.items()}


def read_text(path: Path) -> str:
    if not path.is_file():  # reading a FIFO would block forever
        raise ValueError("no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError("it is larger than 1 MiB")
    return path.read_text("utf-8-sig")


@contextmanager
def translate_file_errors(source: object, keys: Iterable[str] = ()) -> Iterator[None]:
    """Convert errors in reading or validating `source` to AdminError. `keys` are its valid keys."""
    try:
        yield
    except UnicodeDecodeError:
        raise AdminError(f"{source}: it is not UTF-8 text. Convert it to UTF-8.") from None
    except ValidationError as error:
        details = " ".join(_format_validation_error(detail, list(keys)) for detail in error.errors()[:3])
        raise AdminError(f"{source}: {details}") from None
    except OSError as error:
        raise AdminError(f"{source}: it cannot be read: {error.strerror}.") from None
    except RecursionError:
        raise AdminError(f"{source}: it is nested too deeply.") from None
    except ValueError as error:
        raise AdminError(f"{source}: {error}.") from None


def _format_validation_error(detail: ErrorDetails, keys: list[str]) -> str:
    key = ".".join(map(str, detail["loc"]))
    if detail["type"] == "extra_forbidden":
        similar = difflib.get_close_matches(str(detail["loc"][-1]).lower(), keys, 1)
        hint = f"Did you mean {similar[0]}?" if similar else "See docs/skills.md."
        return f"{key} is not a setting. {hint}"
    if detail["type"] == "missing":
        return f"{key} is missing."
    if detail["type"] == "model_type":
        return f"{key or 'it'} must be a mapping."
    message = detail["msg"].removeprefix("Value error, ").replace("Input should be", "it must be")
    return f"{key}: " * bool(key) + message.replace("a valid tuple", "a list in [brackets]") + "."
