"""Parsing of mcp.json as other programs write it."""

import json

import pytest

from gateway.core.paths import DataPaths
from gateway.tools.mcp.config import load_server_configs

pytestmark = pytest.mark.unit


def read_servers(directory, content):
    (directory / "mcp.json").write_text(json.dumps(content))
    return load_server_configs(DataPaths(directory, directory))


@pytest.mark.parametrize(("timeout", "expected"), [(45, 45), (3600, 3600), (5000, 5), (10**9, 3600)])
def test_mcp_timeouts_in_milliseconds_are_converted(tmp_path, timeout, expected):
    entries, problems = read_servers(tmp_path, {"mcpServers": {"a": {"command": "x", "timeout": timeout}}})
    assert (entries["a"].timeout, problems) == (expected, [])


def test_top_level_mcp_aliases_are_accepted_and_unknown_keys_reported(tmp_path):
    content = {"mcpServers": {"a": {"command": "x"}}, "servers": {"b": {"command": "x"}}, "inputs": []}
    assert list(read_servers(tmp_path, content)[0]) == ["a", "b"]
    entries, problems = read_servers(tmp_path, content | {"risk": "high"})
    assert not entries and "'risk'" in problems[0]
