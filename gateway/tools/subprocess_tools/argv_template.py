"""Renders a program's argv from a template and a call's arguments. No I/O.

A template is a list of words. A nested list is an optional group, omitted if any of its arguments is missing.
"""

import json
import re
from collections.abc import Collection, Sequence
from pathlib import PurePath

from gateway.core.declarations import Json
from gateway.tools.tool import Arguments

ArgvTemplate = Sequence[str | Sequence[str]]

OPTION_PREFIXES = ("-", "@")  # many programs read further options from @FILE

_PLACEHOLDER = re.compile(r"\{\{([\w-]+)\}\}|\{([^\W\d][\w-]*)\}")
_INTERPRETER = re.compile(r"(ba|da|z|k|a|fi|c|tc)?sh|python[\d.]*|perl|ruby|node")


def list_placeholders(word: str) -> list[str]:
    return [name for _, name in _PLACEHOLDER.findall(word) if name]


def flatten_template(command: ArgvTemplate) -> list[str]:
    return [word for element in command for word in ([element] if isinstance(element, str) else element)]


def validate_template(command: ArgvTemplate, declared: Collection[str], required: Collection[str]) -> None:
    """`required` names the arguments that are present in every call. Raises ValueError."""
    if not isinstance(command[0], str) or list_placeholders(command[0]):
        raise ValueError("command[0] is the program, and must not contain a placeholder")
    words, interpreted = flatten_template(command), False
    for previous, word in zip(["", *words], words, strict=False):
        interpreted |= bool(_INTERPRETER.fullmatch(PurePath(previous).name))
        if word in ("|", "&&", "||", ">", ">>"):
            raise ValueError(f"there is no shell to read {word}. Put the pipeline in a script, and run that")
        for name in list_placeholders(word):
            if name not in declared:
                raise ValueError(f"{{{name}}} is not a parameter. For a literal, write {{{{{name}}}}}")
            if word.startswith("-") and "=" not in word.partition("{")[0]:
                raise ValueError(f'in "{word}" an argument could become an option. Write --option={{{name}}}')
            if interpreted and re.fullmatch(r"-[a-z]*[ce]|--eval", previous):
                raise ValueError(f"{{{name}}} would be run as code. Pass it as a separate argument")
            if name not in required and word in command:
                # Omitting only this word would shift the next one into its position.
                hint = f'Require it, give a default, or write ["--option", "{word}"]'
                raise ValueError(f"{{{name}}} is optional. {hint}")


def render_argv(command: ArgvTemplate, arguments: Arguments) -> list[str]:
    """Raises ValueError if an argument could be parsed as an option."""
    argv: list[str] = []
    options_ended = False
    for element in command:
        words = [element] if isinstance(element, str) else list(element)
        if not isinstance(element, str):
            values = [arguments.get(name) for word in words for name in list_placeholders(word)]
            if any(value is None or value is False or value == [] for value in values):
                continue
            words = [word for word in words if _get_raw_value(word, arguments) is not True]  # a flag
        for word in words:
            value = _get_raw_value(word, arguments)
            is_list = isinstance(value, list)
            rendered = list(map(_format_value, value)) if is_list else [render_text(word, arguments)]
            allows_prefix = options_ended or word.startswith(OPTION_PREFIXES)
            for text in rendered:
                if "\0" in text:
                    raise ValueError("An argument holds a NUL character")
                if text.startswith(OPTION_PREFIXES) and not allows_prefix:
                    name = list_placeholders(word)[0]
                    raise ValueError(f"{name} begins with {text[0]}, like an option of the program")
            argv += rendered
            options_ended |= word == "--"
    return argv


def render_text(template: str, arguments: Arguments) -> str:
    return _PLACEHOLDER.sub(
        lambda match: f"{{{match[1]}}}" if match[1] else _format_value(arguments.get(match[2])), template
    )


def _get_raw_value(word: str, arguments: Arguments) -> Json:
    """The argument's value if `word` is exactly one placeholder, else None."""
    match = _PLACEHOLDER.fullmatch(word)
    return arguments.get(match[2]) if match and match[2] else None


def _format_value(value: Json) -> str:
    if isinstance(value, float) and value.is_integer():  # JSON Schema accepts 3.0 as an integer
        value = int(value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
