"""The service's environment file, which holds the secrets that the settings refer to."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from gateway.core.paths import SERVICE_KEY_FILE, write_private_file

ENVIRONMENT_FILE = SERVICE_KEY_FILE.with_name("environment")


def read_variables(path: Path = ENVIRONMENT_FILE) -> dict[str, str]:
    variables = {}
    for name, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=(.*)$", _read_text(path)):
        variables[name] = value = value.strip()
        if value.startswith(("'", '"')):
            with suppress(ValueError):  # a multi-line value, which only systemd needs in full
                variables[name] = "".join(shlex.split(value))
    return variables


def append_variables(variables: Mapping[str, str], path: Path = ENVIRONMENT_FILE) -> None:
    lines = _read_text(path).splitlines()
    lines += [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    write_private_file(path, "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))


def _read_text(path: Path) -> str:
    return path.read_text("utf-8", "surrogateescape") if path.exists() else ""


@contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Temporarily update `os.environ`, so that ~, PATH and ${NAME} resolve as for another user."""
    original = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(original)
