"""Paths outside the data directory that the settings, subprocess tools and MCP servers refer to."""

import os
import re
import shutil
import stat
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gateway.core.errors import AdminError
from gateway.core.paths import SERVICE_DATA_DIRECTORY, DataPaths
from gateway.core.settings import Settings
from gateway.tools.extension_config import read_text
from gateway.tools.mcp.config import load_server_configs
from gateway.tools.skills.loader import load_skills
from gateway.tools.subprocess_tools.argv_template import flatten_template
from gateway.tools.subprocess_tools.definition import SubprocessToolDefinition
from gateway.transports.mqtt.settings import MqttSettings

SYSTEM_PATH = [Path(prefix, name) for prefix in ("/usr/local", "/usr", "/") for name in ("sbin", "bin")]
SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".php", ".jar")
MAX_SHEBANG_BYTES = 256  # the kernel's limit


@dataclass
class RequiredPaths:
    """Resolves ~ and PATH from `os.environ`, so use it under the invoking user's environment."""

    paths: DataPaths
    data: set[Path] = field(default_factory=set)  # readable, by ACL if necessary
    programs: set[Path] = field(default_factory=set)  # likewise, even inside dot directories
    arguments: set[Path] = field(default_factory=set)  # mounted, without an ACL
    writable: set[Path] = field(default_factory=set)
    search_path: list[Path] = field(default_factory=list)
    _visited: set[Path] = field(default_factory=set)

    def collect_from(self, settings: Settings) -> RequiredPaths:
        ca_file = settings.get_section(MqttSettings).ca_file
        configured = (*settings.asr.list_builtin_models(), *settings.voice.list_builtin_voices(), ca_file)
        for name in (*settings.memory.folders, *filter(None, configured)):
            for path in self._resolve_external(name, self.paths.root):
                self.data |= {path, *path.parent.glob(f"{path.name}.json")}  # a Piper voice's config
        self.writable.update(self._resolve_external(settings.backup.folder, self.paths.root))
        for link in filter(Path.is_symlink, self.paths.root.rglob("*")):
            if not (target := link.resolve()).is_relative_to(self.paths.root.resolve()):
                self.data.add(target)
        for entry in load_server_configs(self.paths)[0].values():
            if entry.command and not entry.disabled:
                directory = self._add_directory(entry.cwd, self.paths.root)
                self._add_command(entry.command, directory, entry.env)
                self._add_arguments([*entry.args, *entry.env.values()], directory)
        tools = self.paths.root / "tools"
        for definition in _load_tool_definitions(tools):
            program, *argv = flatten_template(definition.command)
            self._add_command(program, tools, definition.env)
            directory = self._add_directory(definition.folder, tools)
            self._add_arguments([*argv, *definition.env.values()], directory)
        return self

    def _resolve_external(self, name: str, base: Path) -> list[Path]:
        """Return the path, or nothing if it moves with the data directory."""
        expanded = Path(os.path.expanduser(name))  # noqa: PTH111 (a Path would raise for an unknown user)
        path = Path(os.path.normpath(base / expanded))
        if expanded.is_absolute() or not base.is_relative_to(self.paths.root):
            return [] if path.is_relative_to(SERVICE_DATA_DIRECTORY) else [path]
        if not path.is_relative_to(self.paths.root) and self.paths.root != SERVICE_DATA_DIRECTORY:
            raise AdminError(f"{name} is relative to the data directory, which will move. Use {path}.")
        return [] if path.is_relative_to(self.paths.root) else [path]

    def _add_directory(self, name: str | None, base: Path) -> Path:
        self.arguments.update(self._resolve_external(name or ".", base))
        return base / os.path.expanduser(name or ".")  # noqa: PTH111

    def _add_command(self, program: str, base: Path, env: Mapping[str, str]) -> None:
        if "/" in program:
            self._resolve_external(program, base)
            self._add_program(base / os.path.expanduser(program))  # noqa: PTH111
        else:
            self._add_from_search_path(program, env.get("PATH"))

    def _add_arguments(self, argv: Iterable[str], directory: Path) -> None:
        inherited = {os.environ.get(name) for name in ("HOME", "TMPDIR")}
        for argument in set(argv) - inherited:
            name = os.path.expanduser(argument.rpartition("=")[2].partition("{")[0])  # noqa: PTH111
            is_script = name.endswith(SCRIPT_SUFFIXES)
            # An argument need not be a path, so an invalid one must not raise.
            if not ((is_script or name.startswith("/")) and os.path.exists(directory / name)):  # noqa: PTH110
                continue
            for path in self._resolve_external(name, directory):
                if is_script:  # it may load sibling files
                    self.data.add(path if path.parent == Path.home() else path.parent)
                else:
                    self.arguments.add(path)

    def _add_from_search_path(self, name: str, search_path: str | None = None) -> None:
        if executable := shutil.which(name, path=search_path):
            directory = Path(executable).absolute().parent
            if directory not in (*SYSTEM_PATH, *self.search_path):
                self.search_path.append(directory)
            self._add_program(Path(executable).absolute())

    def _add_program(self, path: Path) -> None:
        """Add the installation directories of `path`, its symlink targets and its interpreter."""
        path = Path(os.path.normpath(path))
        if path in self._visited or not _is_executable(path):
            return
        self._visited.add(path)
        if not path.is_relative_to(self.paths.root):
            self.programs.update(_find_installation(path))
        if path.is_symlink():
            self._add_program(path.parent / path.readlink())
            return
        with path.open("rb") as file:
            first_line = os.fsdecode(file.readline(MAX_SHEBANG_BYTES))
        argv = first_line[2:].split() if first_line.startswith("#!") else []
        if argv and argv[0].startswith("/") and argv[0].isprintable():
            interpreter = Path(argv[0])
            self._add_program(interpreter)
            if _is_executable(interpreter):  # its path is absolute, so it does not move with the data
                self.programs.update(_find_installation(interpreter))
            if interpreter.name == "env":
                self._add_from_search_path(next((name for name in argv[1:] if not name.startswith("-")), ""))


def _is_executable(path: Path) -> bool:
    return path.is_file() and bool(path.stat().st_mode & stat.S_IXUSR)


def _find_installation(program: Path) -> list[Path]:
    directory, user_home = program.parent, Path.home()
    if directory == user_home:
        return [program]
    if directory.name not in ("bin", "sbin", "shims") or directory.parent == user_home:
        return [directory]
    # ~/.local also holds unrelated data.
    is_local = directory.parent == user_home / ".local"
    return [directory, directory.with_name("lib")] if is_local else [directory.parent]


def _load_tool_definitions(directory: Path) -> Iterator[SubprocessToolDefinition]:
    for path in sorted(directory.glob("[!.]*.toml")):
        with suppress(ValueError, RecursionError):  # the daemon skips it too; `hearth doctor` reports it
            fields = {"name": path.stem} | tomllib.loads(read_text(path))
            yield SubprocessToolDefinition.model_validate(fields)


def find_referenced_variables(paths: DataPaths, settings: Settings) -> set[str]:
    names = set(_find_env_settings(settings.model_dump()))
    names |= {skill.service.api_key_env or "" for skill in load_skills(paths)[0] if skill.service}
    for path in (paths.root / "mcp.json", *(paths.root / "tools").glob("[!.]*.toml")):
        with suppress(ValueError):
            names.update(re.findall(r"\$\{(?:env:)?(\w+)", read_text(path)))
    return names - {"", "HOME", "PATH", "USER", "TMPDIR"}  # the unit sets these


def _find_env_settings(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        yield from (value for key, value in node.items() if key.endswith("_env") and isinstance(value, str))
        node = tuple(node.values())
    for child in node if isinstance(node, tuple) else ():
        yield from _find_env_settings(child)
