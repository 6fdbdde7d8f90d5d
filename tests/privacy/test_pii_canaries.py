"""Inserts a PII canary at each position of a conversation, and checks that the cloud never receives it."""

import json
import random

import pytest

from gateway.agent.route_planner import RoutePlanner
from gateway.tools.tool import ToolResult
from tests.support.fake_servers import make_tool_call
from tests.support.in_process_agent import open_agent

pytestmark = pytest.mark.integration

# (sentence template, value, substrings of the value that must not be sent)
CANARIES = [
    ("call {} tonight", "Ingrid Larsen", ["ingrid", "larsen"]),
    ("text {} that i'm late", "okafor", ["okafor"]),
    ("the number is {}", "+44 7700 900123", ["7700", "900123"]),
    ("call {}", "five five five oh one four two double seven", ["five five five", "double seven"]),
    ("write to {}", "m.hale@example.org", ["m.hale"]),
    ("i live at {}", "forty two alder lane", ["alder"]),
    ("the wifi password is {}", "blue otter nine", ["otter"]),
    ("pay with {}", "4111 1111 1111 1111", ["4111"]),
    ("给{}打电话", "周晓兰", ["晓兰", "\\u6653"]),
]
POSITIONS = ["request", "earlier turn", "earlier reply", "resent", "system prompt", "memory",
             "tool description", "enum", "result", "nested result", "error", "url", "arguments"]  # fmt: skip
EARLIER_POSITIONS = ("earlier turn", "earlier reply", "resent")


@pytest.mark.parametrize("seed", range(3))
async def test_canary_in_any_position_is_not_sent_to_cloud(tmp_path, fake_ollama, fake_cloud, encoder, seed):
    """`local_only_topics` is empty, because a sentence with a password would otherwise not be sent."""
    rng = random.Random(seed)
    async with open_agent(
        tmp_path,
        local={"url": fake_ollama.url, "model": "smollm2-360m"},
        cloud={"url": fake_cloud.url},
        privacy={"local_only_topics": []},
    ) as agent:
        for position in POSITIONS:
            template, value, parts = rng.choice(CANARIES)
            await run_turns_with_canary(
                agent, fake_ollama.reset(), fake_cloud.reset(), position, template.format(value), value
            )
            assert len(fake_cloud.requests) >= 2, position
            assert "_1>" in fake_cloud.received_text, (position, value)
            assert not [part for part in parts if part in fake_cloud.received_text], (position, value)


async def run_turns_with_canary(agent, model, cloud, position, sentence, value):
    def get_text(*positions, default="nothing"):
        return sentence if position in positions else default

    async def run_tool(_):
        if position == "error":
            return ToolResult("error", "It failed.", f"Could not {sentence}")
        nested = json.dumps({"rows": [{"notes": [f"first\n{sentence}"]}]})
        url = f"{sentence}, see https://find.example/?q={value.replace(' ', '%20')}"
        return ToolResult("ok", {"nested result": nested, "url": url}.get(position, get_text("result")))

    caller = await agent.create_caller(position)
    schema = {
        "type": "object",
        "properties": {"text": {"type": "string"}, "pick": {"enum": [get_text("enum")]}},
    }
    agent.register_tool(
        "look", run_tool, schema, f"Do the job with the look tool: {get_text('tool description')}", risk="low"
    )
    (await agent.resolve_instance(RoutePlanner)).index_tools(list(agent.tools.tools.values()))
    agent.tools.changed.clear()
    model.script = [[get_text("earlier reply")]]
    await agent.run_turn(caller, "Tell me a joke")
    if position in ("earlier turn", "memory"):
        await agent.run_turn(
            caller,
            f"Make a note that {sentence}" if position == "memory" else f"Ask the cloud this: {sentence}",
        )
    resent = {
        "resent": [("user", sentence), ("assistant", f"I will {sentence}")],
        "system prompt": [("system", sentence)],
        "memory": [("user", "Hello"), ("assistant", "Hello!")],
    }.get(position, [])
    cloud.script = [
        [
            make_tool_call("search_notes", {})
            if position == "memory"
            else make_tool_call("look", {"text": get_text("arguments")})
        ]
    ]
    request = f"Ask the cloud to do the job with the look tool: {get_text('request')}"
    # An earlier turn is only sent with a request that refers to it.
    await agent.run_turn(caller, "Ask the cloud" if position in EARLIER_POSITIONS else request, resent)
