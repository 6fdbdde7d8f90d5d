"""The systemd drop-in that exposes only the configured paths to the sandboxed daemon."""

import grp
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from gateway.core.errors import AdminError
from gateway.core.paths import SERVICE_CACHE_DIRECTORY, SERVICE_STATE_FILE
from gateway.deploy.install.required_paths import SYSTEM_PATH, RequiredPaths

# The unit mounts these as empty directories.
HIDDEN_DIRECTORIES = tuple(map(Path, ("/home", "/root", "/run/user", "/tmp", "/var/tmp")))
# Mounted over ~, so that ~/Documents still resolves and npx and uvx have a writable home. It is outside the
# cache, where the daemon could replace it with a symlink.
USER_HOME = SERVICE_CACHE_DIRECTORY.with_name("hearth-user")
UNINSTALLED_FILE = SERVICE_STATE_FILE.with_name("uninstalled.json")  # holds the state after an uninstall
FIRST_UNPRIVILEGED_PORT = 1024


def is_hidden(path: Path) -> bool:
    return any(path.is_relative_to(directory) for directory in HIDDEN_DIRECTORIES)


class InstallState(BaseModel, frozen=True):
    """Persists between installs. Commands detect the service by the existence of its file."""

    user_home: Path
    search_path: tuple[Path, ...] = ()  # entries of the user's PATH that hold a tool's executable
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    rights: tuple[str, ...] = ()  # permissions that were requested and granted

    @classmethod
    def load(cls) -> InstallState | None:
        for path in filter(Path.exists, (SERVICE_STATE_FILE, UNINSTALLED_FILE)):
            try:
                return cls.model_validate_json(path.read_bytes())
            except ValidationError:
                raise AdminError(f"{path} is corrupt. Delete it, and install again.") from None
        return None


@dataclass(frozen=True)
class Sandbox:
    state: InstallState
    readable: list[Path]
    writable: list[Path]
    devices: list[Path]
    binds_privileged_ports: bool

    @classmethod
    def from_paths(cls, required: RequiredPaths, state: InstallState, ports: Iterable[int]) -> Sandbox:
        requested = {*required.data, *required.programs, *required.arguments, *state.readable}
        readable = expand_user_home({*requested, *(path.resolve() for path in requested)}, state.user_home)
        devices = {path for path in state.writable if path.is_relative_to("/dev")}
        writable = {*required.writable, *state.writable} - devices
        for path in writable:
            if state.user_home.is_relative_to(path):
                raise AdminError(f"The hub may not write in all of {path}. Name a subdirectory.")
        outermost = [
            path
            for path in readable
            if is_hidden(path) and path not in writable and not {*readable, *writable} & set(path.parents)
        ]
        is_privileged = min(ports) < FIRST_UNPRIVILEGED_PORT
        return cls(state, sorted(outermost), sorted(writable), sorted(devices), is_privileged)

    @property
    def mount_points(self) -> list[Path]:
        """Parent directories of the mounts under ~. If systemd created them, they would not be writable."""
        user_home = self.state.user_home
        mounts = [path for path in (*self.readable, *self.writable) if path.is_relative_to(user_home)]
        return [USER_HOME, *(USER_HOME / path.relative_to(user_home).parent for path in mounts)]

    def render_drop_in(self) -> str:
        user_home = self.state.user_home
        search_path = ":".join(map(str, (*self.state.search_path, *SYSTEM_PATH)))
        lines = [
            "# Written by `hearth install`. Put your own changes in another file in this directory.",
            "[Service]",
            f"Environment={_quote_value(f'HOME={user_home}')} {_quote_value(f'PATH={search_path}')}",
            f"BindPaths={USER_HOME}:{_quote_value(str(user_home))}",
            # The dash prefix makes a missing path non-fatal.
            *(f"BindReadOnlyPaths={_quote_value(f'-{path}')}" for path in self.readable),
        ]
        for path in self.writable:
            lines.append(f"{'BindPaths' if is_hidden(path) else 'ReadWritePaths'}={_quote_value(f'-{path}')}")
        for path in self.devices:
            lines += [f"BindPaths={_quote_value(f'-{path}')}", f"DeviceAllow={_quote_value(str(path))} rw"]
            if group := path.stat().st_gid:
                lines.append(f"SupplementaryGroups={grp.getgrgid(group).gr_name}")
        if self.binds_privileged_ports:
            lines.append("CapabilityBoundingSet=CAP_NET_BIND_SERVICE")
            lines.append("AmbientCapabilities=CAP_NET_BIND_SERVICE")
        return "\n".join(lines) + "\n"


def expand_user_home(paths: Iterable[Path], user_home: Path) -> set[Path]:
    """Replace `user_home` with its entries, except the dotfiles, which hold credentials."""
    others = {path for path in paths if not user_home.is_relative_to(path) and path not in HIDDEN_DIRECTORIES}
    return others | set(user_home.glob("[!.]*")) if user_home in paths else others


def _quote_value(text: str) -> str:
    if not text.isprintable():
        raise AdminError(f"The path {text.lstrip('-')!r} has an unprintable character. Rename it.")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
