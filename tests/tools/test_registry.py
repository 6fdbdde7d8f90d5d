"""Schema checks in the tool registry."""

from unittest.mock import AsyncMock

import pytest
from jsonschema import Draft202012Validator

from gateway.features.home_assistant.client import HomeAssistantClient
from gateway.llm.types import ToolSpec
from gateway.tools.registry import ToolRegistry
from gateway.tools.tool import Tool
from tests.support.in_process_agent import open_agent

pytestmark = pytest.mark.unit

UNUSED_URL = "http://127.0.0.1:9"
# Every service that adds tools. No request is sent to them.
SERVICES = {
    "weather": {"url": UNUSED_URL, "geocoding_url": UNUSED_URL},
    "search": {"url": UNUSED_URL},
    "pages": {},
    "webhook": {"url": UNUSED_URL},
    "pictures": {"url": UNUSED_URL},
    "home": {"url": UNUSED_URL},
}
SERVICE_TOOL_NAMES = {
    "get_weather",
    "web_search",
    "read_page",
    "send_message",
    "make_picture",
    "home_control",
}


async def test_built_in_tools_have_valid_schemas(tmp_path, monkeypatch):
    """The registry does not check these schemas."""
    monkeypatch.setattr(HomeAssistantClient, "refresh_periodically", AsyncMock())
    async with open_agent(tmp_path, services=SERVICES) as agent:
        specs = [tool.spec for tool in agent.tools.tools.values() if tool.spec.built_in]
    assert {spec.name for spec in specs} > SERVICE_TOOL_NAMES | {"set_timer", "save_note", "tell_time"}
    for spec in specs:
        Draft202012Validator.check_schema(dict(spec.parameters))


@pytest.mark.parametrize(("built_in", "expected"), [(False, []), (True, ["count"])])
def test_schema_is_checked_unless_tool_is_built_in(built_in, expected):
    registry, spec = ToolRegistry(), ToolSpec("count", "Count.", {"type": "unknown"}, built_in=built_in)
    registry.register_tools("test", [Tool(spec, "count", AsyncMock())])
    assert list(registry.tools) == expected
