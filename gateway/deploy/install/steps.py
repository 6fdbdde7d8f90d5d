"""Install and uninstall as lists of steps, which a dry run prints and a real run executes."""

import os
import pwd
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gateway.core import lan
from gateway.core.errors import AdminError
from gateway.core.paths import (
    SERVICE_CACHE_DIRECTORY,
    SERVICE_DATA_DIRECTORY,
    SERVICE_KEY_FILE,
    SERVICE_PREFIX,
    SERVICE_STATE_FILE,
    chown_tree,
)
from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.deploy import firewall
from gateway.deploy.environment_file import ENVIRONMENT_FILE, append_variables
from gateway.deploy.install import acl, migration, runtime_copy
from gateway.deploy.install.plan import InstallPlan
from gateway.deploy.install.sandbox import UNINSTALLED_FILE, USER_HOME, expand_user_home, is_hidden

USER = "hearth"
HUB_UNIT, FIREWALL_UNIT = "hearth.service", "hearth-firewall.service"
UNITS = (HUB_UNIT, "hearth-firewall.path", FIREWALL_UNIT)
UNIT_DIRECTORY = Path("/etc/systemd/system")
DROP_IN = UNIT_DIRECTORY / "hearth.service.d/install.conf"
COMMAND_LINK = Path("/usr/local/bin/hearth")
BACKUP_DIRECTORY = Path("/var/backups/hearth")
STAGING_DIRECTORY = SERVICE_PREFIX.with_suffix(".new")


@dataclass(frozen=True)
class Step:
    summary: str
    action: Callable[[], object] = lambda: None
    file_content: str = ""  # printed by a dry run


def plan_install_steps(plan: InstallPlan) -> Iterator[Step]:
    copies_runtime = Path(sys.prefix) != SERVICE_PREFIX
    account = f'u {USER} - "Hearth voice hub" {SERVICE_DATA_DIRECTORY}'
    add_user = partial(_run_command, "systemd-sysusers", "--inline", account)
    yield Step(f"Add the user {USER}, unless it exists", add_user)
    if copies_runtime:
        python = f", and {runtime_copy.get_interpreter()}," if runtime_copy.is_interpreter_private() else ""
        summary = f"Copy Hearth with its dependencies{python} to {STAGING_DIRECTORY}"
        yield Step(summary, partial(runtime_copy.build_runtime, STAGING_DIRECTORY))
    if (UNIT_DIRECTORY / HUB_UNIT).exists():
        yield _create_command_step("systemctl", "stop", HUB_UNIT)
    if copies_runtime:
        yield Step(f"Move it to {SERVICE_PREFIX}, and link {COMMAND_LINK} to it", _activate_runtime)
    yield from _plan_data_steps(plan)
    yield from _plan_acl_steps(plan)
    for unit in UNITS:
        yield _create_write_step(UNIT_DIRECTORY / unit, (RESOURCE_DIRECTORY / "systemd" / unit).read_text())
    yield _create_write_step(DROP_IN, plan.sandbox.render_drop_in())
    yield _create_write_step(SERVICE_STATE_FILE, plan.sandbox.state.model_dump_json(indent=2) + "\n")
    yield _create_command_step("systemctl", "daemon-reload")
    yield _create_command_step("systemctl", "--quiet", "enable", HUB_UNIT, FIREWALL_UNIT)
    rules = firewall.render_ruleset(plan.settings, lan.list_interfaces())
    yield Step(f"Load the nftables table inet {firewall.TABLE}", partial(_start_unit, FIREWALL_UNIT), rules)
    summary = "Start the hub. A first start may download: journalctl -fu hearth"
    yield Step(summary, partial(_start_unit, HUB_UNIT))


def _plan_data_steps(plan: InstallPlan) -> Iterator[Step]:
    source, key = plan.source, plan.key
    yield Step(f"Create {SERVICE_KEY_FILE.parent} and {SERVICE_CACHE_DIRECTORY}", _create_directories)
    if plan.migrates_data or not os.path.lexists(SERVICE_KEY_FILE):
        verb = f"Copy {key} to" if key.exists() else "Generate"
        verb = f"Link {key} as" if migration.is_external_key(key, source) else verb
        yield Step(f"{verb} the store key {SERVICE_KEY_FILE}", partial(migration.install_key, key, source))
        if key.exists() and key.resolve().is_relative_to(SERVICE_DATA_DIRECTORY):
            yield Step(f"Remove {key} from the data directory", key.unlink)
    if plan.migrates_data:
        summary = f"Copy the store, CA, pairings and settings from {source.root} to {SERVICE_DATA_DIRECTORY}"
        yield Step(summary, partial(migration.copy_data_directory, source, key))
        summary = f"Once the copy is verified, delete the store, its key and its backups in {source.root}"
        yield Step(summary, partial(migration.remove_stale_copies, source, key, plan.settings.backup.folder))
    if artifacts := migration.list_missing_artifacts(plan.user_paths):
        summary = f"Copy the models and executables from {plan.user_paths.cache} to {SERVICE_CACHE_DIRECTORY}"
        yield Step(summary, partial(migration.copy_artifacts, plan.user_paths, artifacts))
    if plan.secrets:
        summary = f"Write {', '.join(sorted(plan.secrets))} to {ENVIRONMENT_FILE}, readable only by root"
        yield Step(summary, partial(append_variables, plan.secrets))
    summary = f"Make {USER} own {SERVICE_DATA_DIRECTORY}, {SERVICE_CACHE_DIRECTORY} and {BACKUP_DIRECTORY}"
    yield Step(summary, partial(_chown_directories, plan.sandbox.mount_points))


def _plan_acl_steps(plan: InstallPlan) -> Iterator[Step]:
    state = plan.sandbox.state
    programs = (path for path in plan.required.programs if is_hidden(path.resolve()))
    requested = {*filter(acl.is_grantable, plan.required.data), *programs, *state.readable}
    for path in sorted(expand_user_home({path.resolve() for path in requested}, state.user_home)):
        if acl.needs_read_grant(path):
            yield Step(f"Let {USER} read {path}, by an ACL", partial(_apply_acl, acl.grant_read, path))
    for path in plan.sandbox.writable:
        if path not in state.writable and not acl.is_grantable_for_backups(path):
            yield Step(f"Set no ACL on {path}. If {USER} cannot write there, add --writable {path}")
        else:
            grant = partial(acl.grant_write, recursive=path in state.writable)
            yield Step(f"Let {USER} write in {path}", partial(_apply_acl, grant, path.resolve(), create=True))


def plan_uninstall_steps() -> Iterator[Step]:
    if present := [unit for unit in UNITS if (UNIT_DIRECTORY / unit).exists()]:
        yield _create_command_step("systemctl", "--quiet", "disable", "--now", *present)
    if firewall.find_nft():
        yield Step(f"Delete the nftables table inet {firewall.TABLE}", firewall.remove_table)
    links = [COMMAND_LINK] if COMMAND_LINK.resolve() == SERVICE_PREFIX / "bin/hearth" else []
    for path in (*(UNIT_DIRECTORY / unit for unit in UNITS), DROP_IN, firewall.LOADED_RULES_FILE, *links):
        if os.path.lexists(path):
            yield Step(f"Remove {path}", path.unlink)
    yield _create_command_step("systemctl", "daemon-reload")
    if SERVICE_STATE_FILE.exists():
        summary = f"Rename {SERVICE_STATE_FILE} to {UNINSTALLED_FILE}"
        yield Step(summary, partial(SERVICE_STATE_FILE.replace, UNINSTALLED_FILE))
    if SERVICE_PREFIX.exists():
        yield Step(f"Remove {SERVICE_PREFIX}", partial(shutil.rmtree, SERVICE_PREFIX))


def _run_command(*command: str) -> str:
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise AdminError(f"`{shlex.join(command)}` failed: {result.stderr.strip()}")
    return result.stdout


def _create_command_step(*command: str) -> Step:
    return Step(f"Run {shlex.join(command)}", partial(_run_command, *command))


def _create_write_step(path: Path, text: str) -> Step:
    def write_file() -> None:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, "utf-8")

    return Step(f"Write {path}", write_file, text)


def _start_unit(unit: str) -> None:
    try:
        _run_command("systemctl", "start", unit)
    except AdminError:
        journal = _run_command("journalctl", "--unit", unit, "--lines", "12", "--output", "cat")
        raise AdminError(f"{unit} did not start:\n{journal}Fix that, and install again.") from None


def _activate_runtime() -> None:
    shutil.rmtree(SERVICE_PREFIX, ignore_errors=True)
    STAGING_DIRECTORY.rename(SERVICE_PREFIX)
    COMMAND_LINK.parent.mkdir(exist_ok=True)
    COMMAND_LINK.unlink(missing_ok=True)
    COMMAND_LINK.symlink_to(SERVICE_PREFIX / "bin/hearth")


def _create_directories() -> None:
    SERVICE_KEY_FILE.parent.mkdir(exist_ok=True)
    SERVICE_KEY_FILE.parent.chmod(0o755)  # all users' commands stat the install state; secrets are 0600
    if ENVIRONMENT_FILE.exists():
        ENVIRONMENT_FILE.chmod(0o600)
    SERVICE_CACHE_DIRECTORY.mkdir(0o700, exist_ok=True)


def _chown_directories(mount_points: list[Path]) -> None:
    account = pwd.getpwnam(USER)
    for mount_point in mount_points:
        if mount_point.resolve() != USER_HOME.resolve() / mount_point.relative_to(USER_HOME):
            raise AdminError(f"{mount_point} resolves outside {USER_HOME}. Remove that symlink, and retry.")
    for directory in (SERVICE_DATA_DIRECTORY, BACKUP_DIRECTORY, *mount_points):
        directory.mkdir(0o700, parents=True, exist_ok=True)
    for directory in (SERVICE_DATA_DIRECTORY, SERVICE_CACHE_DIRECTORY, USER_HOME, BACKUP_DIRECTORY):
        chown_tree(directory, account.pw_uid, account.pw_gid)


def _apply_acl(grant: Callable[[Path, int], None], path: Path, *, create: bool = False) -> None:
    account = pwd.getpwnam(USER)
    if path.resolve() != path:  # the daemon was still running when the steps were planned
        raise AdminError(f"{path} became a symlink during the install. Inspect it, and install again.")
    try:
        # Do not create parents: a missing parent usually means an unmounted drive.
        with suppress(FileExistsError):
            if create:
                path.mkdir(0o700)
                os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)
        grant(path, account.pw_uid)
    except OSError as error:
        print(f"  That failed: {error.strerror}. Mount it, accessible to {USER}, and install again.")
