"""Skill loading, and the `hearth skill` commands."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import HearthError
from gateway.core.paths import DataPaths
from gateway.tools.skills.loader import load_skills, read_body
from gateway.tools.skills.skill import parse_skill

FRONT_MATTER = "name: chess\ndescription: Play chess.\n"


def write_skill(root, front_matter, name="chess", body="Move well."):
    path = root / "skills" / name / "SKILL.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"---\n{front_matter}\n---\n{body}\n")
    return path


def load_skills_by_name(root):
    skills, problems = load_skills(DataPaths(root, root))
    return {skill.name: skill for skill in skills}, problems


@pytest.mark.unit
def test_bundled_skills_load(tmp_path):
    skills, problems = load_skills_by_name(tmp_path)
    assert not problems and skills["notes"].tools == ("save_note", "search_notes", "delete_note")
    assert all(read_body(skill) and skill.path.parent.name == name for name, skill in skills.items())


@pytest.mark.unit
def test_skill_options_are_read_from_metadata(tmp_path):
    metadata = (
        'examples: |\n    pawn to e4\n\n    下棋\n  local-only: "true"\n  specialist: yes\n  model: local'
    )
    write_skill(tmp_path, f"{FRONT_MATTER}allowed-tools: board_* move\nmetadata:\n  {metadata}")
    write_skill(
        tmp_path, "name: no\ndescription: x\nmetadata:\n  chain: chess, notes\n  reviewer: notes", "no"
    )
    service = "url: http://127.0.0.1:9/\n  api-key-env: KEY\n  model: big"
    write_skill(tmp_path, f"name: far\ndescription: x\nmetadata:\n  {service}", "far")
    skills, problems = load_skills_by_name(tmp_path)
    chess, remote = skills["chess"], skills["far"].service
    assert (chess.examples, chess.tools, problems) == (("pawn to e4", "下棋"), ("board_*", "move"), [])
    assert chess.local_only and chess.specialist and chess.model == "local"
    assert (skills["no"].chain, skills["no"].reviewer) == (("chess", "notes"), "notes")
    assert (remote.url, remote.api_key_env, remote.model) == ("http://127.0.0.1:9/v1", "KEY", "big")


@pytest.mark.unit
def test_third_party_skill_loads_and_home_page_url_is_not_a_service(tmp_path):
    front_matter = (
        "name: chess\ndescription: >\n  Play\n  --- chess.\nlicense: MIT\nmodel: big\n"
        "allowed-tools: Bash(git add:*), Read\nmetadata:\n  url: https://example.org\n  other: {a: [1]}"
    )
    path = write_skill(tmp_path, front_matter, "chess-main", body="One\n---\nTwo")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    skill = load_skills_by_name(tmp_path)[0]["chess"]
    assert (skill.description, skill.tools) == ("Play --- chess.", ("Bash(git add:*)", "Read"))
    assert (skill.service, skill.model, read_body(skill)) == (None, None, "One\n---\nTwo")


@pytest.mark.unit
def test_non_breaking_spaces_count_as_indentation(tmp_path):
    write_skill(tmp_path, FRONT_MATTER + "metadata:\n\u00a0\u00a0local-only: true")
    assert load_skills_by_name(tmp_path)[0]["chess"].local_only


@pytest.mark.unit
def test_user_skill_overrides_bundled_skill_and_body_is_read_lazily(tmp_path):
    front_matter = "name: notes\ndescription: Mine."
    path = write_skill(tmp_path, front_matter, "notes")
    skill = load_skills_by_name(tmp_path)[0]["notes"]
    write_skill(tmp_path, front_matter, "notes", body="Later words.")
    assert (skill.description, read_body(skill)) == ("Mine.", "Later words.")
    path.unlink()
    with pytest.raises(HearthError, match="notes can no longer be read"):
        read_body(skill)


@pytest.mark.unit
@pytest.mark.parametrize(
    ("front_matter", "expected"),
    [
        ("name: chess", "description is missing"),
        ("name: Chess Game\ndescription: x", "lower-case"),
        ("name: chess\ndescription: Use when: bored", "line 3 is not valid YAML"),
        ("just words", "must be a mapping"),
        (FRONT_MATTER + "name: other", "duplicate key name"),
        (FRONT_MATTER + "local-only: true", "belongs under metadata"),
        (FRONT_MATTER + "allowed_tools: a", "write allowed-tools"),
        (FRONT_MATTER + "metadata:\n  local_only: true", "write local-only"),
        (FRONT_MATTER + "metadata:\n  local-only: perhaps", "boolean"),
        (FRONT_MATTER + "metadata:\n  chain: nobody", "nobody, which is not installed"),
        (FRONT_MATTER + "metadata:\n  chain: chess", "a chain itself"),
        (FRONT_MATTER + "metadata:\n  reviewer: notes", "requires a chain"),
        (FRONT_MATTER + "metadata:\n  url: nas\n  specialist: true", "whole URL"),
        (FRONT_MATTER + "metadata:\n  url: http://nas\n  api-key-env: sk-123", "not the secret"),
        (
            FRONT_MATTER + "metadata:\n  url: http://nas\n  api-key-env: K\n  local-only: true",
            "cannot also be local",
        ),
        pytest.param(FRONT_MATTER + "#" * (1 << 20), "larger than 1 MiB", id="large"),
    ],
)
def test_invalid_skill_is_reported_and_skipped(tmp_path, front_matter, expected):
    write_skill(tmp_path, front_matter)
    skills, (problem,) = load_skills_by_name(tmp_path)
    assert "chess" not in skills and "notes" in skills
    assert "skill chess is skipped" in problem and expected in problem


@pytest.mark.integration  # the YAML scanner takes seconds on this input
def test_deeply_nested_skill_is_reported_and_skipped(tmp_path):
    write_skill(tmp_path, FRONT_MATTER + "a: " + "[" * 2000)
    skills, (problem,) = load_skills_by_name(tmp_path)
    assert "chess" not in skills and "notes" in skills
    assert "skill chess is skipped" in problem and "nested too deeply" in problem


@pytest.mark.unit
@given(st.lists(st.sampled_from([*"\n :-[]{}&*!|>?'\"\0a", "metadata", "chain", "examples", "\n  "])))
def test_any_front_matter_is_parsed_or_raises_value_error(fragments):
    with suppress(ValueError):
        assert parse_skill(f"---\n{FRONT_MATTER}{''.join(fragments)}\n---\n", Path()).name == "chess"


@pytest.mark.system
def test_skill_commands_work_without_daemon(create_hub):
    hub = create_hub()
    hub.run("skill", "new", "plant-care", "--description", 'Water: the "ferns"')
    listed = {skill["name"]: skill for skill in hub.run_json("skill", "list")}
    assert listed["plant-care"]["description"] == 'Water: the "ferns"'
    assert "Broken: 0" in hub.run("skill", "check", listed["plant-care"]["path"]).stdout
    assert "exists already" in hub.run("skill", "new", "plant-care", check=False).stderr
    assert "lower-case" in hub.run("skill", "new", "../up", check=False).stderr

    write_skill(hub.data_directory, "name: chess")
    (hub.data_directory / "tools").mkdir()
    (hub.data_directory / "tools" / "card.toml").write_text("")
    (hub.data_directory / "mcp.json").write_text("{")
    checked = hub.run("skill", "check", "--json", check=False)
    assert checked.returncode == 1 and len(json.loads(checked.stdout)["problems"]) == 3
