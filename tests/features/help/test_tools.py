"""Help that reflects what is set up, and what the caller may use."""

import pytest

from gateway.tools.response_formatter import FORMATTERS
from tests.support.in_process_agent import open_agent


@pytest.mark.unit
async def test_help_lists_only_what_caller_can_use(tmp_path):
    async with open_agent(tmp_path) as agent:
        agent.register_tool("pantry_count", skill="pantry")
        member, guest = await agent.create_caller("Ada"), await agent.create_caller("Gus", "guest")
        overview = (await agent.run_turn(member, "What can you do?")).text
        assert "reminders" in overview and "pantry" in overview and "weather" not in overview
        overview = (await agent.run_turn(guest, "what can you do")).text
        assert "the time" in overview and "lists" not in overview and "pantry" not in overview
        assert "闹钟" in (await agent.run_turn(member, "你能做什麼？")).text
        expected = {
            "how do I set a reminder": FORMATTERS["en"].phrases["example_reminders"],
            "怎么设置闹钟": FORMATTERS["zh"].phrases["example_alarms"],
            "how do I turn off the lights": "Home Assistant isn't connected",
        }
        for text, phrase in expected.items():
            assert phrase in (await agent.run_turn(member, text)).text
        assert agent.llm.requests == []


@pytest.mark.integration
def test_examples_of_default_features_are_commands(hub):
    topics = (
        "timers",
        "alarms",
        "reminders",
        "lists",
        "calendar",
        "notes",
        "announcements",
        "arithmetic",
        "memory",
    )
    examples = [
        formatter.phrases[f"example_{topic}"] for formatter in FORMATTERS.values() for topic in topics
    ]
    lines = hub.run("explain", "--json", input="\n".join(examples)).stdout.splitlines()
    assert [
        text for text, line in zip(examples, lines, strict=True) if '"route": "command"' not in line
    ] == []
