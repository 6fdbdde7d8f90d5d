"""Decides what an install migrates and exposes.

The daemon and its tools can edit the service's configuration, so each new permission needs confirmation.
"""

import getpass
import json
import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from typing import NoReturn

from gateway.core.errors import AdminError
from gateway.core.paths import SERVICE_CACHE_DIRECTORY, SERVICE_DATA_DIRECTORY, DataPaths
from gateway.core.settings import Settings, load_settings
from gateway.deploy import firewall
from gateway.deploy.environment_file import ENVIRONMENT_FILE, override_environment, read_variables
from gateway.deploy.install import acl
from gateway.deploy.install.migration import is_nonempty_directory
from gateway.deploy.install.required_paths import RequiredPaths, find_referenced_variables
from gateway.deploy.install.sandbox import InstallState, Sandbox, is_hidden
from gateway.store.keys import read_keys

PathNames = Sequence[str]
PermissionPrompt = Callable[[str, str], bool]  # (permission, another way to grant it) -> granted

# By field of RequiredPaths, in increasing privilege. Each level is confirmed separately.
VERBS = {"arguments": "see", "data": "read", "programs": "run the programs in", "writable": "write in"}


@dataclass(frozen=True)
class InvokingUser:
    """The user who ran the installer, with the environment variables that sudo drops."""

    paths: DataPaths
    user_home: Path  # the expansion of ~
    variables: dict[str, str] = field(repr=False)

    @classmethod
    def from_process(cls) -> InvokingUser:
        variables = dict(os.environ)
        if os.geteuid() == 0 and (name := variables.get("SUDO_USER")):
            variables["HOME"] = pwd.getpwnam(name).pw_dir
        with override_environment(variables):
            return cls(DataPaths.for_user(), Path.home(), variables)

    @classmethod
    def from_stdin(cls) -> InvokingUser:
        root, cache, user_home, variables = json.load(sys.stdin)
        return cls(DataPaths(Path(root), Path(cache)), Path(user_home), variables)

    def rerun_as_root(self) -> NoReturn:
        """Pass the variables through a pipe, because sudo logs those that it preserves."""
        if not shutil.which("sudo"):
            raise AdminError("This needs root, and sudo is not installed. Run it as root.")
        payload = json.dumps([self.paths.root, self.paths.cache, self.user_home, self.variables], default=str)
        # -B: root must not write bytecode into the user's checkout.
        command = ["sudo", sys.executable, "-B", "-P", "-m", "gateway", *sys.argv[1:], "--handed-over"]
        sys.exit(subprocess.run(command, input=payload.encode()).returncode)


@dataclass(frozen=True)
class InstallPlan:
    source: DataPaths  # provides the settings: the service's directory if it exists, else the user's
    user_paths: DataPaths
    settings: Settings
    key: Path
    sandbox: Sandbox
    required: RequiredPaths
    secrets: dict[str, str] = field(repr=False)

    @property
    def migrates_data(self) -> bool:
        return self.source.root != SERVICE_DATA_DIRECTORY and is_nonempty_directory(self.source.root)


def build_plan(
    user: InvokingUser, readable: PathNames, writable: PathNames, revoked: PathNames, *, dry_run: bool
) -> InstallPlan:
    has_service_data = is_nonempty_directory(SERVICE_DATA_DIRECTORY)
    source = DataPaths(SERVICE_DATA_DIRECTORY, SERVICE_CACHE_DIRECTORY) if has_service_data else user.paths
    settings, stored = load_settings(source.settings_file), read_variables()
    state = InstallState.load() or InstallState(user_home=user.user_home)
    search_path = os.pathsep.join([*map(str, state.search_path), user.variables.get("PATH", os.defpath)])
    with override_environment(user.variables | stored | {"HOME": str(state.user_home), "PATH": search_path}):
        required = RequiredPaths(source).collect_from(settings)
        key = source.get_key_path(settings.store.key_file)
    if source.store_file.exists():
        read_keys(key, source.store_file)
    referenced = find_referenced_variables(source, settings) - stored.keys()
    secrets = {name: user.variables[name] for name in referenced if user.variables.get(name)}
    is_upgrade = source.root == SERVICE_DATA_DIRECTORY
    key_variable = settings.cloud and settings.cloud.api_key_env
    if key_variable in referenced - secrets.keys() and not (is_upgrade or dry_run):
        secrets |= _prompt_for_secret(str(key_variable))
    excluded = set(map(_make_absolute, revoked))
    state = InstallState(
        user_home=state.user_home,
        search_path=tuple(required.search_path),
        readable=tuple(sorted({*state.readable, *map(_require_path, readable)} - excluded)),
        writable=tuple(sorted({*state.writable, *map(_require_path, writable)} - excluded)),
        rights=state.rights,
    )
    if is_upgrade:
        prompt = deny_with_hint if dry_run else prompt_on_terminal
        required = filter_permitted(required, state, prompt)
        alternative = f"put it in {ENVIRONMENT_FILE}"
        secrets = {name: secrets[name] for name in sorted(secrets) if prompt(f"have ${name}", alternative)}
    state = state.model_copy(update={"rights": list_permissions(required)})
    ports = [rule.port for rule in firewall.list_port_rules(settings)]
    sandbox = Sandbox.from_paths(required, state, ports)
    return InstallPlan(source, user.paths, settings, key, sandbox, required, secrets)


def list_permissions(required: RequiredPaths) -> tuple[str, ...]:
    return tuple(sorted({permission for _, _, permission in _iterate_requests(required)}))


def filter_permitted(required: RequiredPaths, state: InstallState, prompt: PermissionPrompt) -> RequiredPaths:
    """Drop the paths that were neither permitted by an earlier install nor confirmed now."""
    permitted = deepcopy(required)
    for kind, path, permission in _iterate_requests(required):
        flag, explicit = ("writable", state.writable) if kind == "writable" else ("readable", state.readable)
        is_granted = permission in state.rights or path in explicit
        if not (is_granted or prompt(permission, f"add --{flag} {quote(str(path))}")):
            getattr(permitted, kind).remove(path)
    return permitted


def _iterate_requests(required: RequiredPaths) -> Iterator[tuple[str, Path, str]]:
    """A permission names the resolved path, so a retargeted symlink needs a new confirmation."""
    paths = required.paths
    for kind, verb in VERBS.items():
        for path in sorted(getattr(required, kind)):
            resolved = path.resolve()
            if kind == "writable":
                is_comparable = paths.is_service and resolved.exists()
                needs_grant = not (is_comparable and resolved.stat().st_uid == paths.root.stat().st_uid)
            else:
                needs_grant = kind == "data" and acl.is_grantable(resolved) and acl.needs_read_grant(resolved)
            if needs_grant or is_hidden(path) or is_hidden(resolved):
                yield kind, path, f"{verb} {resolved}"


def prompt_on_terminal(permission: str, alternative: str) -> bool:
    if not sys.stdout.isatty():
        return deny_with_hint(permission, alternative)
    print(_describe_request(permission, "Allow that? [y/N] "), end="", flush=True)
    with Path("/dev/tty").open() as terminal:  # stdin may be the pipe from before sudo
        return terminal.readline().strip().lower() in ("y", "yes")


def deny_with_hint(permission: str, alternative: str) -> bool:
    print(_describe_request(permission, f"To allow that, install in a terminal, or {alternative}"))
    return False


def _describe_request(permission: str, instruction: str) -> str:
    text = f"The configuration now asks to {permission}. {instruction}"
    return "".join(char if char.isprintable() else "?" for char in text)


def _prompt_for_secret(name: str) -> dict[str, str]:
    """Prompt for the value, since sudo does not pass on the user's variables."""
    if not sys.stdin.isatty():
        return {}
    value = getpass.getpass(f"Cloud API key, ${name} (press Enter if it is set in the console): ").strip()
    return {name: value} if value else {}


def _make_absolute(name: str) -> Path:
    return Path(os.path.abspath(name))  # noqa: PTH100 (it collapses ".." without resolving symlinks)


def _require_path(name: str) -> Path:
    if not (path := _make_absolute(name)).exists():
        raise AdminError(f"{path} does not exist.")
    return path
