"""Selection among 50 tools, with the real embedding model."""

from dataclasses import replace

import pytest

from bench.tool_selection import load_tools
from gateway.llm.types import ToolSpec
from gateway.tools.selection import MAX_SELECTED_TOOLS, ToolSelector
from gateway.tools.tool import Tool

pytestmark = pytest.mark.integration

# Intents absent from the training data, with only the metadata that an MCP server provides.
UNSEEN_TOOLS = [
    Tool(ToolSpec("garden_openValve", "Run the sprinklers.\n\nArgs:\n  zone: an id", {}), "garden", None),
    Tool(ToolSpec("printer_status", "", {"properties": {"ink": True, "paperTray": {}}}), "printer", None),
]
TOOLS = [replace(tool, examples=()) for tool in load_tools()[0]] + UNSEEN_TOOLS
NAMES = {tool.name for tool in TOOLS}


def select_tools(encoder, text, tools=TOOLS, candidates=NAMES):
    return ToolSelector(encoder, tools).rank_tools(text, encoder.encode([text])[0], candidates)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("do I need an umbrella this afternoon", "get_weather"),
        ("play yellow submarine", "play_music"),
        ("后天早上六点叫醒我", "set_alarm"),
        ("water the lawn for ten minutes", "garden_openValve"),
        ("给花园浇水", "garden_openValve"),
        ("打印机还有墨吗", "printer_status"),
    ],
)
def test_expected_tool_is_selected(encoder, text, name):
    selected = select_tools(encoder, text)
    assert name in selected and len(selected) == MAX_SELECTED_TOOLS


def test_tool_is_selected_by_its_examples(encoder):
    tools = [*TOOLS[:-2], replace(UNSEEN_TOOLS[0], examples=("play the thirsty song",))]
    assert "garden_openValve" in select_tools(encoder, "play the thirsty song please", tools)


def test_only_candidate_tools_are_selected(encoder):
    assert select_tools(encoder, "will it rain", candidates={"pay_bill", "not_installed"}) == ["pay_bill"]
    assert select_tools(encoder, "will it rain", tools=[]) == []


def test_rebuild_reuses_cached_embeddings(encoder, monkeypatch):
    ToolSelector(encoder, TOOLS[:5])
    encoded, encode = [], encoder.encode
    monkeypatch.setattr(encoder, "encode", lambda texts: encoded.extend(texts) or encode(texts))
    ToolSelector(encoder, TOOLS[:5])
    assert encoded == []
