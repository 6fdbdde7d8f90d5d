"""CLI commands for skills, MCP servers and the door PIN. The skill commands need no daemon."""

import getpass
import json
import sys
from pathlib import Path
from typing import Annotated, Any

from gateway.core.declarations import AdminClient, Argument, CommandGroup, declare_command
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.core.terminal import format_record, print_result
from gateway.tools.extension_config import translate_file_errors
from gateway.tools.mcp.config import load_server_configs
from gateway.tools.skills.loader import get_user_skills_directory, load_skill, load_skills
from gateway.tools.skills.skill import Skill, validate_skill_name
from gateway.tools.subprocess_tools.definition import load_subprocess_tool, load_subprocess_tools

MAX_DESCRIPTION_CHARS = 1024  # from the Agent Skills specification

SKILL_GROUP = CommandGroup("skill", "list, check and make skills")
MCP_GROUP = CommandGroup("mcp", "look at the MCP servers")

SKILL_TEMPLATE = """\
---
name: "{name}"
description: {description}
# The tools that it needs, with spaces between. `hearth tools` lists them.
allowed-tools: ""
metadata:
  # Things that people say when they want it, one a line, indented by four spaces.
  examples: |
    {title}
  local-only: "false"
---

Tell the model here, in a few plain sentences, how to do the job.
"""


@declare_command("skill list", "list the skills")
def list_skills(paths: DataPaths, /, *, as_json: bool = False) -> None:
    skills, errors = load_skills(paths)
    print_result([_describe_skill(skill) for skill in skills], as_json, _format_records)
    for error in errors:
        print(error, file=sys.stderr)


@declare_command("skill check", "check the skills, tool cards and mcp.json")
def check_skills(
    paths: DataPaths,
    /,
    path: Annotated[str | None, Argument("check only this skill's folder, or this tool card")] = None,
    *,
    as_json: bool = False,
) -> None:
    skills, tools, servers, errors = _check_path(Path(path).absolute()) if path else _check_all(paths)
    warnings = [warning for skill in skills for warning in _list_spec_violations(skill)]
    if as_json:
        valid = {"skills": [skill.name for skill in skills], "cards": tools, "servers": servers}
        print(json.dumps(valid | {"problems": errors, "notes": warnings}, ensure_ascii=False))
    else:
        counts = f"Skills: {len(skills)}. Tool cards: {len(tools)}. MCP servers: {len(servers)}."
        print(*errors, *warnings, f"{counts} Broken: {len(errors)}.", sep="\n")
    if errors:
        sys.exit(1)


@declare_command("skill new", "start a skill of your own")
def create_skill(
    paths: DataPaths,
    /,
    name: Annotated[str, Argument("in lower case, with hyphens")],
    *,
    description: Annotated[str, Argument("what it does, and when to use it")] = "",
    as_json: bool = False,
) -> None:
    with translate_file_errors(name):
        path = get_user_skills_directory(paths) / validate_skill_name(name) / "SKILL.md"
    if path.exists():
        raise AdminError(f"{path} exists already. Edit it, or choose another name.")
    title = name.replace("-", " ")
    description = json.dumps(" ".join(description.split()) or title, ensure_ascii=False)
    with paths.run_as_owner():
        paths.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(SKILL_TEMPLATE.format(name=name, description=description, title=title), "utf-8")
    next_steps = f"Edit {path}, run `hearth skill check`, and restart the hub."
    print(json.dumps({"name": name, "path": str(path)}) if as_json else next_steps)


@declare_command("mcp list", "show each server's health and tools")
def print_mcp_servers(client: AdminClient, /, *, as_json: bool = False) -> None:
    print_result(client.call_operation("list_mcp_servers"), as_json, _format_records)


@declare_command("door-pin set", "read a new PIN from the terminal or standard input", has_json=False)
def prompt_door_pin(client: AdminClient, /) -> None:
    """The PIN is not an argument, because the shell history would retain it."""
    pin = getpass.getpass("New PIN: ") if sys.stdin.isatty() else sys.stdin.readline()
    client.call_operation("set_door_pin", pin=pin)
    print("A shared device now asks for this PIN before it unlocks or opens a door.")


def _check_all(paths: DataPaths) -> tuple[list[Skill], list[str], list[str], list[str]]:
    (skills, skill_errors), (tools, tool_errors) = load_skills(paths), load_subprocess_tools(paths)
    servers, server_errors = load_server_configs(paths)
    return skills, [tool.name for tool in tools], list(servers), [*skill_errors, *tool_errors, *server_errors]


def _check_path(path: Path) -> tuple[list[Skill], list[str], list[str], list[str]]:
    try:
        if path.suffix == ".toml":
            return [], [load_subprocess_tool(path).name], [], []
        return [load_skill(path.parent if path.name == "SKILL.md" else path)], [], [], []
    except AdminError as error:
        return [], [], [], [str(error)]


def _list_spec_violations(skill: Skill) -> list[str]:
    """These are only warnings, because published skills violate the specification too."""
    violations = {
        "its directory should have the same name": skill.path.parent.name != skill.name,
        "its description is over 1,024 characters": len(skill.description) > MAX_DESCRIPTION_CHARS,
    }
    return [f"The skill {skill.name} loads, but {text}." for text, applies in violations.items() if applies]


def _describe_skill(skill: Skill) -> dict[str, Any]:
    kinds = {"chain": skill.chain, "service": skill.service, "specialist": skill.specialist, "skill": True}
    return {
        "name": skill.name,
        "description": skill.description,
        "kind": next(kind for kind, applies in kinds.items() if applies),
        "tools": list(skill.tools),
        "local_only": skill.local_only,
        "path": str(skill.path),
    }


def _format_records(rows: list[dict[str, Any]]) -> str:
    return "\n\n".join(map(format_record, rows))
