"""The settings, the tools, the SQL schema and the boot loader."""

import ast
import re
from contextlib import closing
from pathlib import Path

import pytest

from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.store.database import decrypt_database
from tests.contract.snapshot import assert_matches_snapshot, strip_keywords
from tests.support.daemon_process import CACHE_DIRECTORY, get_free_port
from tests.support.data_directories import open_store
from tests.support.in_process_agent import open_agent

FIRMWARE_DIRECTORY = Path(__file__).parents[2] / "firmware"


def inline_references(node, definitions):
    """Expand each `$ref`, since the name of a definition is only that of a Python class."""
    if isinstance(node, list):
        return [inline_references(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        siblings = {key: value for key, value in node.items() if key != "$ref"}
        return inline_references(definitions[node["$ref"].rpartition("/")[2]] | siblings, definitions)
    return {key: inline_references(value, definitions) for key, value in node.items()}


@pytest.mark.unit
def test_settings_schema_is_unchanged():
    schema = Settings.model_json_schema()
    definitions = schema.pop("$defs")
    schema = strip_keywords(inline_references(schema, definitions), "title", "description")
    del schema["properties"]["asr"]["default"]["engine"]  # it depends on the CPU architecture
    assert_matches_snapshot("settings.json", schema)


@pytest.mark.integration
async def test_tool_specs_are_unchanged(tmp_path, fake_ollama, monkeypatch):
    monkeypatch.setenv("HEARTH_HOME_ASSISTANT_TOKEN", "token")
    port = get_free_port()
    url = f"http://127.0.0.1:{port}"
    services = {name: {"url": url} for name in ("home", "search", "webhook", "pictures")} | {
        "weather": {"url": url, "geocoding_url": url},
        "pages": {},
        "mail": {"host": "127.0.0.1", "port": port, "sender": "hearth@example.org"},
    }
    async with open_agent(tmp_path, local={"url": fake_ollama.url}, services=services) as agent:
        tools = agent.tools.tools.values()
        specs = {
            tool.name: {
                "description": tool.spec.description,
                "parameters": tool.spec.parameters,
                "skill": tool.skill,
                "risk": tool.risk,
            }
            for tool in tools
        }
    assert_matches_snapshot("tools.json", specs)


@pytest.mark.unit
def test_sql_schema_is_unchanged(tmp_path):
    paths = DataPaths(tmp_path, CACHE_DIRECTORY)
    with open_store(paths):
        pass
    with closing(decrypt_database(paths.store_file, tmp_path / "store.key")[0]) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        rows = db.execute("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY tbl_name, name")
        statements = [" ".join(re.sub(r"--.*", "", sql).split()) for (sql,) in rows]
    assert_matches_snapshot("schema.sql", ";\n".join([f"PRAGMA user_version = {version}", *statements, ""]))


@pytest.mark.parametrize("module", ["main", "slots"])
@pytest.mark.unit
def test_boot_loader_is_the_released_one(module):
    """No update replaces these files. While they are equal, tests/firmware boots on the released loader."""
    tree = ast.parse((FIRMWARE_DIRECTORY / f"{module}.py").read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    assert_matches_snapshot(f"boot_loader_{module}.txt", ast.unparse(tree) + "\n")
