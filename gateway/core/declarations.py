"""Decorators that declare admin operations, CLI commands and health checks.

A declared function takes its dependencies before `/` and its arguments after it. The CLI derives a positional
argument from each parameter before `*` and an option from each one after it. Every command imports this
module, so it imports nothing slow.
"""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Protocol

from annotated_types import Interval

from gateway.core.errors import AdminError

MAX_FILE_BYTES = 128 << 20

Json = Any


@dataclass(frozen=True)
class Argument:
    """`Annotated` metadata: what the CLI cannot derive from a parameter's name, type and default."""

    help: str | None = None
    flag: str | None = None  # replaces --parameter-name
    metavar: str | None = None
    convert: Callable[[str], Any] | None = None  # runs in the client process, after parsing
    is_exclusive: bool = False  # exactly one of a command's exclusive arguments is required
    is_in_cli: bool = True


@dataclass(frozen=True)
class CommandGroup:
    name: str
    summary: str


@dataclass(frozen=True)
class CliCommand:
    path: str  # such as "device add"
    summary: str
    position: int = 0  # orders a group's help where it spans modules; ties keep source order
    has_json: bool = True  # adds --json
    format_result: Callable[[Json], str] | None = None  # replaces the default table or record
    get_notice: Callable[..., str | None] | None = None  # (paths, arguments, result) -> text for stderr
    subcommand_help: str | None = None  # for a command that has optional subcommands


@dataclass(frozen=True)
class Operation:
    command: CliCommand | None
    console: bool
    requires_daemon: bool


@dataclass(frozen=True)
class Check:
    subject: str
    position: int
    has_timeout: bool


class AdminClient(Protocol):
    """How a `@declare_command` function calls operations."""

    def call_operation(self, name: str, /, **arguments: Any) -> Json:
        """Runs it in the daemon, or in this process if no daemon is running."""

    def send_request(self, name: str, /, **arguments: Any) -> Any:
        """Returns the daemon's response as a binary file, or None if no daemon is running."""


def declare_operation[F](
    path: str = "", summary: str = "", *, console: bool = False, requires_daemon: bool = False, **options: Any
) -> Callable[[F], F]:
    """Declares an async function in an `operations` module. It takes and returns JSON values.

    `path` makes it a CLI command, with `options` as in `CliCommand`. `console` lets the web console call it.
    """
    return _build_decorator(
        Operation(CliCommand(path, summary, **options) if path else None, console, requires_daemon)
    )


def declare_command[F](path: str, summary: str, **options: Any) -> Callable[[F], F]:
    """Declares a function in a `commands` module, which runs in the client process to prompt or write files.

    Its dependencies may be `DataPaths` and `AdminClient`. A parameter `as_json` receives --json.
    """
    return _build_decorator(CliCommand(path, summary, **options))


def declare_check[F](subject: str, position: int, *, has_timeout: bool = True) -> Callable[[F], F]:
    """Declares an async function in a `checks` module, which returns a list of `CheckResult`."""
    return _build_decorator(Check(subject, position, has_timeout))


def get_declaration(function: object) -> Operation | CliCommand | Check | None:
    return getattr(function, "__declaration__", None)


def read_file_argument(path: str) -> str:
    """Returns the file in base 64. The client reads it, since the daemon may be sandboxed."""
    with Path(path).open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise AdminError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    return base64.b64encode(data).decode()


def drop_none_values(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _build_decorator[F](declaration: Operation | CliCommand | Check) -> Callable[[F], F]:
    def attach_declaration(function: F) -> F:
        vars(function)["__declaration__"] = declaration
        return function

    return attach_declaration


NOT_IN_CLI = Argument(is_in_cli=False)
FileContent = Annotated[str, Argument(convert=read_file_argument)]
AssumeYes = Annotated[bool, Argument("do not ask first")]
PageSize = Annotated[int, Interval(ge=1, le=200)]
PageCursor = Annotated[int, Interval(ge=0, lt=1 << 63)]  # the id of the previous page's last row
PortNumber = Annotated[int, Interval(ge=1, le=65535)]
