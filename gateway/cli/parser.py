"""Derives the argument parser from the declared operations and commands."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import fields
from inspect import Parameter, signature
from typing import Annotated, Any, Literal, get_args, get_origin

from gateway.cli.declaration_loader import load_declarations
from gateway.core.declarations import (
    Argument,
    CliCommand,
    CommandGroup,
    Operation,
    drop_none_values,
    get_declaration,
)
from gateway.core.discovery import find_modules

# The order of `hearth --help`. Other commands follow.
HELP_ORDER = (
    "serve", "setup", "doctor", "install", "uninstall", "firewall", "bundle", "ask", "explain", "trace",
    "approval", "tools", "eval", "pair", "device", "person", "contacts", "ledger", "firmware", "esphome",
    "wyoming", "skill", "mcp", "calendar", "notes", "pictures", "door-pin", "memory", "console", "restart",
    "backup", "key", "metrics",
)  # fmt: skip
IMPLICIT_PARAMETERS = ("as_json", "visible_owners")  # set by --json, and by the console


def get_command(function: object) -> CliCommand | None:
    declaration = get_declaration(function)
    command = declaration.command if isinstance(declaration, Operation) else declaration
    return command if isinstance(command, CliCommand) else None


def build_parser(only: str = "") -> argparse.ArgumentParser:
    """`only` names the one top-level command to build, which is faster. An unknown name builds all."""
    summaries: dict[str, str] = {}
    entries: list[tuple[CliCommand, Any]] = []
    for module, path in (find_modules("operations") | find_modules("commands")).items():
        if f'"{only}' in (source := path.read_text("utf-8")):
            for value in load_declarations(module, path, source):
                if isinstance(value, CommandGroup):
                    summaries[value.name] = value.summary
                elif (command := get_command(value)) and only in ("", command.path.split()[0]):
                    entries.append((command, value))
    if only and not entries:
        return build_parser()

    parser = argparse.ArgumentParser("hearth", description="A private voice hub for a household.")
    groups = {"": parser.add_subparsers(required=True, metavar="COMMAND")}
    for command, function in sorted(entries, key=lambda entry: _get_sort_key(entry[0])):
        group, _, name = command.path.rpartition(" ")
        if group not in groups:
            group_parser = groups[""].add_parser(group, help=summaries[group])
            groups[group] = group_parser.add_subparsers(required=True, metavar="ACTION")
        subparser = groups[group].add_parser(name, help=command.summary, description=command.summary)
        _add_arguments(subparser, command, function)
        if command.subcommand_help:
            groups[name] = subparser.add_subparsers(metavar="ACTION", help=command.subcommand_help)
    return parser


def list_arguments(function: Callable[..., Any]) -> Iterator[tuple[Parameter, list[Any], Argument]]:
    """Yields each CLI parameter with the types in its annotation and its merged `Argument` metadata."""
    for parameter in signature(function).parameters.values():
        if parameter.kind is not Parameter.POSITIONAL_ONLY and parameter.name not in IMPLICIT_PARAMETERS:
            members = list(_flatten_annotation(eval(parameter.annotation, function.__globals__)))
            overrides = {
                field.name: getattr(member, field.name)
                for member in members
                for field in fields(Argument)
                if isinstance(member, Argument) and getattr(member, field.name) != field.default
            }
            if (argument := Argument(**overrides)).is_in_cli:
                yield parameter, members, argument


def _flatten_annotation(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) in (Annotated, get_origin(int | None)):
        for member in get_args(annotation):
            yield from _flatten_annotation(member)
    else:
        yield annotation


def _get_sort_key(command: CliCommand) -> tuple[int, str, bool, int]:
    name, _, action = command.path.partition(" ")
    return (*HELP_ORDER, name).index(name), name, bool(action), command.position


def _add_arguments(parser: argparse.ArgumentParser, command: CliCommand, function: Any) -> None:
    parser.set_defaults(function=function, as_json=False)
    if command.has_json:
        parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
    exclusive_group = None
    for parameter, types, argument in list_arguments(function):
        options = _derive_options(types) | drop_none_values(help=argument.help, metavar=argument.metavar)
        if parameter.kind is Parameter.KEYWORD_ONLY:
            name = argument.flag or f"--{parameter.name.replace('_', '-')}"
            options |= {"dest": parameter.name, "default": None}
            if not options.keys() & {"metavar", "choices", "action"}:
                options["metavar"] = name.lstrip("-").replace("-", "_").upper()
        else:
            name = parameter.name
            options |= {} if parameter.default is Parameter.empty else {"nargs": "?"}
        if argument.is_exclusive:
            exclusive_group = exclusive_group or parser.add_mutually_exclusive_group(required=True)
            exclusive_group.add_argument(name, **options)
        else:
            parser.add_argument(name, **options)


def _derive_options(types: list[Any]) -> dict[str, Any]:
    value_type = types[0]
    if value_type is bool:
        return {"action": argparse.BooleanOptionalAction if type(None) in types else "store_true"}
    if get_origin(value_type) is Literal:
        return {"choices": get_args(value_type)}
    if item_types := get_args(value_type):
        return {"action": "append"} | _derive_options(list(_flatten_annotation(item_types[0])))
    return {"type": value_type} if value_type in (int, float) else {}
