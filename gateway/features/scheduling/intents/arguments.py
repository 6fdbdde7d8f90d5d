"""Derives one command from another."""

from collections.abc import Iterable
from dataclasses import replace

from gateway.core.declarations import Json
from gateway.nlu.command import Command, drop_empty_values


def update_command(command: Command, without: Iterable[str] = (), /, **arguments: Json) -> Command:
    """Return `command` without the arguments `without`, and with `arguments`. An empty value removes one."""
    merged = {**command.arguments, **dict.fromkeys(without), **arguments}
    return replace(command, arguments=drop_empty_values(merged))


def add_hints(command: Command, **hints: Json) -> Command:
    return replace(command, hints={**command.hints, **hints})
