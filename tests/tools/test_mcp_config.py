"""Parsing `mcp.json`, and naming MCP tools."""

import json

import pytest

from gateway.core.paths import DataPaths
from gateway.tools.mcp.config import load_server_configs
from gateway.tools.mcp.server_supervisor import build_tool_name

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({}, 'one of "command" and "url"'),
        ({"url": "nas.local/mcp"}, "absolute URL"),
        ({"url": "http://nas.local/sse", "type": "sse"}, "streamable HTTP"),
        ({"command": "x", "args": "--fast"}, "a list"),
        ({"command": "x", "Risk": "high"}, "Did you mean risk?"),
        ({"command": "x", "env": {"KEY": "${NEVER_SET_ANYWHERE}"}}, "NEVER_SET_ANYWHERE is not set"),
        ({"command": "x", "tools": {"a": {"cache_seconds": 5}}}, "requires read_only"),
        ({"url": "http://nas.local/mcp", "headers": {"Key": "a\u00a0b"}}, "printable ASCII"),
        ("x", "must be a mapping"),
    ],
)
def test_invalid_entry_is_reported_and_others_load(tmp_path, entry, expected):
    servers = {"bad": entry, "good": {"command": "x", "args": ["--port", 80], "autoApprove": ["all"]}}
    (tmp_path / "mcp.json").write_text("\ufeff" + json.dumps({"mcpServers": servers}))
    configs, (problem,) = load_server_configs(DataPaths(tmp_path, tmp_path))
    assert list(configs) == ["good"] and configs["good"].args == ("--port", "80")
    assert "server bad is skipped" in problem and expected in problem


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"mcpServers": {},}', "line 1"),
        ('{"time": {"command": "x"}}', "must have the form"),
        ('{"mcpServers": {"a": {}, "a": {}}}', "duplicate key"),
        pytest.param("[" * 100_000, "nested", id="deep"),
    ],
)
def test_invalid_config_file_is_reported(tmp_path, text, expected):
    (tmp_path / "mcp.json").write_text(text)
    configs, (problem,) = load_server_configs(DataPaths(tmp_path, tmp_path))
    assert not configs and expected in problem


def test_tool_names_are_sanitized_and_unique():
    names = {build_tool_name("my files", tool) for tool in ("a.b", "读", "写", "x" * 80, "x" * 81)}
    assert len(names) == 5 and "my_files_a_b" in names
    assert all(len(name) <= 64 and name.isascii() for name in names)
