"""The paths and variables that the installer exposes to the service."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.deploy import environment_file
from gateway.deploy.install import acl, plan
from gateway.deploy.install.required_paths import RequiredPaths, find_referenced_variables
from gateway.deploy.install.sandbox import InstallState, Sandbox
from tests.support import external_processes

NOBODY_UID = 65534


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/.local/bin:{tmp_path}/.nvm/v22/bin:{tmp_path}/unused:/usr/bin")
    (tmp_path / "hub").mkdir()
    return tmp_path


def write_executable(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def build_sandbox(user_home, **settings):
    required = RequiredPaths(DataPaths(user_home / "hub", user_home / "cache")).collect_from(
        Settings.model_validate(settings)
    )
    return Sandbox.from_paths(
        required, InstallState(user_home=user_home, search_path=required.search_path), [8321]
    )


@pytest.mark.unit
def test_reinstall_prompts_for_new_and_retargeted_paths(user_home):
    def collect_paths(*directories):
        settings = Settings.model_validate({"memory": {"folders": directories}})
        return RequiredPaths(DataPaths(user_home / "hub", user_home / "cache")).collect_from(settings)

    (
        write_executable(user_home / "Notes/a.md"),
        write_executable(user_home / "Diary/a.md"),
        write_executable(user_home / "Taxes/a.md"),
    )
    (user_home / "Shelf").symlink_to(user_home / "Notes")
    state, prompts = (
        InstallState(
            user_home=user_home,
            rights=plan.list_permissions(collect_paths("~/Notes", "~/Shelf")),
        ),
        [],
    )
    (user_home / "Shelf").unlink(), (user_home / "Shelf").symlink_to(user_home / "Taxes")
    (user_home / "hub/planted").symlink_to(user_home / "Diary")
    required = collect_paths("~/Notes", "~/Shelf")
    assert plan.filter_permitted(required, state, lambda permission, _: prompts.append(permission)).data == {
        user_home / "Notes"
    }
    assert prompts == [f"read {user_home}/Diary", f"read {user_home}/Taxes"]
    assert plan.filter_permitted(required, state, lambda *_: True).data == required.data


@pytest.mark.unit
def test_mcp_server_mounts_only_installation_interpreter_and_arguments(user_home):
    write_executable(user_home / ".nvm/v22/bin/node")
    (user_home / ".local/bin").mkdir(parents=True)
    (user_home / ".local/bin/notes").symlink_to(
        write_executable(user_home / ".local/share/notes/bin/notes", "#!/usr/bin/env node")
    )
    (
        write_executable(user_home / ".ssh/key"),
        write_executable(user_home / "Notes/a.md"),
        write_executable(user_home / "code/server.js"),
    )
    entry = {"command": "notes", "args": [f"--root={user_home}/Notes", f"{user_home}/code/server.js"]}
    write_executable(user_home / "hub/mcp.json", json.dumps({"mcpServers": {"notes": entry}}))
    write_executable(user_home / "hub/tools/sly", f"#!{user_home}/.ssh/key")
    (user_home / ".ssh/key").chmod(0o600)
    write_executable(user_home / "hub/tools/sly.toml", 'description = "No program."\ncommand = ["./sly"]')
    sandbox = build_sandbox(user_home)
    expected = [".local/bin", ".local/lib", ".local/share/notes", ".nvm/v22", "Notes", "code"]
    assert [str(path.relative_to(user_home)) for path in sandbox.readable] == expected
    assert sandbox.state.search_path == (user_home / ".local/bin", user_home / ".nvm/v22/bin")


@pytest.mark.unit
def test_mounting_user_home_excludes_dotfiles(user_home):
    write_executable(user_home / ".ssh/key"), write_executable(user_home / "Papers/a.md")
    sandbox = build_sandbox(user_home, memory={"folders": ["~"]})
    assert sandbox.readable == [user_home / "Papers", user_home / "hub"]


@pytest.mark.unit
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"memory": {"folders": ["../Papers"]}}, "which will move"),
        ({"memory": {"folders": ["~/a\nExecStart=/bin/true"]}}, "Rename it"),
        ({"backup": {"folder": "~"}}, "may not write in all of"),
    ],
)
def test_unusable_path_is_rejected(user_home, settings, cause):
    with pytest.raises(AdminError, match=cause):
        build_sandbox(user_home, **settings).render_drop_in()


@pytest.mark.unit
def test_system_hidden_and_foreign_directories_are_not_grantable(tmp_path):
    assert not any(map(acl.is_grantable, map(Path, ("/", "/etc/ssh", "/var/lib/x", "/home/anna/.ssh"))))
    assert all(map(acl.is_grantable, map(Path, ("/home/anna/Papers", "/mnt/usb/backups", "/data/manuals"))))
    write_executable(tmp_path / "work/script")
    assert acl.is_grantable_for_backups(tmp_path / "new") and not acl.is_grantable_for_backups(
        tmp_path / "work"
    )


@pytest.mark.system
def test_read_acl_covers_new_files_for_one_user_only(tmp_path):
    external_processes.require_or_skip(os.geteuid() == 0, "root, to be another user")
    directory = tmp_path / "papers"
    for name in ("old.md", ".hidden"):
        write_executable(directory / name).chmod(0o600)
    directory.chmod(0o700)
    acl.grant_read(directory, NOBODY_UID)
    (directory / "new.md").touch()

    def has_access(uid, permission, name):
        as_user = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        return subprocess.run([*as_user, "test", permission, name], cwd=directory).returncode == 0

    assert has_access(NOBODY_UID, "-r", "old.md") and has_access(NOBODY_UID, "-r", "new.md")
    assert not (
        has_access(NOBODY_UID, "-w", "old.md")
        or has_access(NOBODY_UID, "-r", ".hidden")
        or has_access(4242, "-r", "new.md")
    )


@pytest.mark.unit
def test_only_referenced_variables_are_collected(user_home):
    write_executable(
        user_home / "hub/mcp.json",
        '{"headers": {"Authorization": "Bearer ${LIBRARY_TOKEN}", "x": "${HOME}"}}',
    )
    settings = Settings.model_validate({"cloud": {"fallback": [{"api_key_env": "SPARE"}]}})
    referenced = find_referenced_variables(DataPaths(user_home / "hub", user_home), settings)
    assert referenced == {"LIBRARY_TOKEN", "OPENAI_API_KEY", "SPARE", "HEARTH_MQTT_PASSWORD"}


@pytest.mark.integration
@given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"])))
def test_secret_round_trips_through_environment_file(tmp_path_factory, secret):
    (path := tmp_path_factory.mktemp("etc") / "environment").write_text("# the owner's\nOLD=a#b")
    environment_file.append_variables({"NEW": secret}, path)
    assert environment_file.read_variables(path) == {"OLD": "a#b", "NEW": secret}
