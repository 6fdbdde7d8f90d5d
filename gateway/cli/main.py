"""Entry point of the `hearth` command."""

import importlib
import io
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from inspect import Parameter, signature
from typing import Any

from gateway.cli.admin_client import SocketAdminClient
from gateway.cli.parser import build_parser, get_command, list_arguments
from gateway.core.declarations import Operation, get_declaration
from gateway.core.errors import AdminError, HearthError
from gateway.core.paths import DataPaths
from gateway.core.terminal import print_result


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)
    argv = sys.argv[1:] if argv is None else argv
    options = build_parser(argv[0] if argv else "").parse_args(argv)
    try:
        _run_command(DataPaths.from_environment(), options)
    except (AdminError, HearthError) as error:
        sys.exit(f"hearth: {error}")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # avoids a second error at exit
    except OSError as error:
        sys.exit(f"hearth: {error.filename or 'error'}: {error.strerror or error}")
    except KeyboardInterrupt:
        sys.exit(130)


def extract_arguments(options: Namespace) -> dict[str, Any]:
    """Omits the arguments that were not given, so that the function's defaults apply."""
    return {
        parameter.name: argument.convert(value) if argument.convert else value
        for parameter, _, argument in list_arguments(options.function)
        if (value := getattr(options, parameter.name)) is not None
    }


def _run_command(paths: DataPaths, options: Namespace) -> None:
    declared, arguments, client = options.function, extract_arguments(options), SocketAdminClient(paths)
    if isinstance(get_declaration(declared), Operation) and (command := get_command(declared)):
        result = client.call_operation(declared.__name__, **arguments)
        print_result(result, options.as_json, command.format_result)
        if command.get_notice and (notice := command.get_notice(paths, arguments, result)):
            print(notice, file=sys.stderr)
        return
    function = getattr(importlib.import_module(declared.__module__), declared.__name__)
    parameters = signature(function).parameters
    dependencies = [
        paths if parameter.annotation is DataPaths else client
        for parameter in parameters.values()
        if parameter.kind is Parameter.POSITIONAL_ONLY
    ]
    function(*dependencies, **arguments, **({"as_json": options.as_json} if "as_json" in parameters else {}))
