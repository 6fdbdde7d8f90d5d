"""The tool loop, with a scripted cloud LLM that misbehaves."""

import asyncio
import json

import pytest

from gateway.core.settings.tools import ToolSettings
from gateway.locales import LANGUAGES
from gateway.tools.tool import ToolResult
from tests.agent.helpers import wait_for_announcement
from tests.support.fake_servers import make_tool_call

pytestmark = [pytest.mark.integration, pytest.mark.asyncio(loop_scope="module")]

EN = LANGUAGES["en"]
CLOUD_REQUEST = "Ask the cloud to do the job"


def get_tool_results(cloud):
    return [
        json.loads(message["content"])
        for message in cloud.requests[-1]["messages"]
        if message["role"] == "tool"
    ]


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (make_tool_call("teleport", {}), "no such tool"),
        (make_tool_call("look", '{"text": "a'), "not a JSON object"),
        (make_tool_call("look", {"text": 5}), "is not of type 'string'"),
        (make_tool_call("look", {"other": "x"}), "Additional properties"),
        (make_tool_call("look", '{"text": ' + "[" * 99 + "]" * 99 + "}"), "not a JSON object"),
    ],
)
async def test_invalid_call_is_not_executed_and_llm_gets_diagnosis(agent, caller, fake_cloud, step, cause):
    agent.register_tool("look", risk="low")
    fake_cloud.script = [[step], [make_tool_call("look", {"text": "ok"})], ["Found it."]]
    assert (await agent.run_turn(caller, CLOUD_REQUEST)).text == "Found it."
    assert agent.executed_calls == [("look", {"text": "ok"})]
    assert [list(result) for result in get_tool_results(fake_cloud)] == [
        ["status", "message", "diagnosis"]
    ] * 2
    assert cause in get_tool_results(fake_cloud)[0]["diagnosis"]


@pytest.mark.parametrize("size", [1, 3, 99])
@pytest.mark.parametrize("text", ['{"name": "look"}', '[\n{"name": "look", "arguments": {}}\n]</tool_call>'])
async def test_inline_call_is_neither_executed_nor_spoken(agent, caller, fake_cloud, text, size):
    agent.register_tool("look", risk="low")
    fake_cloud.script = [[text[offset : offset + size] for offset in range(0, len(text), size)]]
    reply = await agent.run_turn(caller, CLOUD_REQUEST)
    assert (reply.terminal_event.code, agent.executed_calls) == ("empty_reply", [])
    assert "look" not in reply.text


async def test_reply_with_call_like_prefix_is_not_filtered(agent, caller, fake_cloud):
    fake_cloud.script = [[" ", "[", "Note", "] It is ", "done."]]
    assert (await agent.run_turn(caller, CLOUD_REQUEST)).text == "Note It is done."


async def test_repeated_call_ends_loop_with_question(agent, caller, fake_cloud):
    agent.register_tool("look", risk="low")
    fake_cloud.script = [[make_tool_call("look", {"text": "a"})]] * 9
    reply = await agent.run_turn(caller, CLOUD_REQUEST)
    assert reply.text == EN.phrases["repeated_call"] and reply.terminal_event.listen
    assert len(agent.executed_calls) == 1


async def test_loop_stops_at_step_limit(agent, caller, fake_cloud):
    agent.register_tool("look", risk="low")
    fake_cloud.script = [[make_tool_call("look", {"text": "a" * step})] for step in range(30)]
    assert (await agent.run_turn(caller, CLOUD_REQUEST)).terminal_event.code == "too_many_steps"
    assert len(agent.executed_calls) == 8


async def test_at_most_five_calls_run_concurrently(agent, caller, fake_cloud):
    running, peak, all_started = set(), [], asyncio.Event()

    async def run_slowly(arguments):
        running.add(arguments["text"])
        if len(running) == 5:
            all_started.set()
        await all_started.wait()
        await asyncio.sleep(0.15)
        peak.append(len(running))
        running.remove(arguments["text"])
        return ToolResult("ok", arguments["text"])

    agent.register_tool("slow", run_slowly, risk="low")
    fake_cloud.script = [[make_tool_call("slow", {"text": str(n)}, n) for n in range(8)]]
    await agent.run_turn(caller, CLOUD_REQUEST)
    assert max(peak) == 5
    assert [result["message"] for result in get_tool_results(fake_cloud)] == list("01234567")


@pytest.mark.parametrize(
    ("read_only", "expected_calls"), [(True, ["stuck", "stuck", "spare"]), (False, ["stuck"])]
)
async def test_only_read_only_tool_is_retried_or_falls_back(
    agent, caller, fake_cloud, read_only, expected_calls
):
    agent.register_tool(
        "stuck", lambda _: asyncio.sleep(60), risk="low", timeout=0.05, read_only=read_only, fallback="spare"
    )
    agent.register_tool("spare", risk="low")
    fake_cloud.script = [[make_tool_call("stuck", {})]]
    await agent.run_turn(caller, CLOUD_REQUEST)
    assert [name for name, _ in agent.executed_calls] == expected_calls
    assert read_only or "may have happened" in get_tool_results(fake_cloud)[0]["diagnosis"]


async def test_tool_exception_is_reported_and_large_result_is_truncated(agent, caller, fake_cloud):
    async def return_huge_result(_):
        return ToolResult("ok", "word " * 100_000)

    agent.register_tool("huge", return_huge_result, risk="low")
    agent.register_tool("crash", lambda _: 1 / 0, risk="low")
    fake_cloud.script = [[make_tool_call("huge", {}), make_tool_call("crash", {}, 1)]]
    await agent.run_turn(caller, CLOUD_REQUEST)
    truncated, crashed = get_tool_results(fake_cloud)
    assert len(truncated["message"]) < 12_100 and truncated["message"].endswith("cut off.]")
    assert crashed["status"] == "error" and crashed["diagnosis"]


async def test_read_only_result_is_cached_per_person(agent, caller, fake_cloud):
    agent.register_tool("cached", risk="low", read_only=True, cache_seconds=60)
    for speaker in (caller, caller, await agent.create_caller("another")):
        fake_cloud.script = [[make_tool_call("cached", {})]]
        await agent.run_turn(speaker, CLOUD_REQUEST)
    assert len(agent.executed_calls) == 2


async def test_tool_selection_applies_to_newly_registered_tools(agent, caller, fake_cloud):
    for number in range(30):
        agent.register_tool(f"filler_{number}", description=f"Count the goats in field {number}.")
    agent.register_tool("kettle", description="Switch on the kettle to boil water.")
    await agent.run_turn(caller, "Ask the cloud to boil the kettle")
    offered = [tool["function"]["name"] for tool in fake_cloud.requests[0]["tools"]]
    assert "kettle" in offered and len(offered) <= 16


@pytest.mark.parametrize("is_background_tool", [True, False])
async def test_long_request_is_detached_and_announced_in_next_turn(
    agent, caller, fake_cloud, monkeypatch, is_background_tool
):
    if not is_background_tool:
        monkeypatch.setitem(vars(await agent.resolve_instance(ToolSettings)), "background_after", 0.5)
    finish = asyncio.Event()

    async def run_research(_):
        await finish.wait()
        return ToolResult("ok", "Found.")

    agent.register_tool("research", run_research, risk="low", background=is_background_tool)
    fake_cloud.script = [[make_tool_call("research", {})], ["The answer is blue."]]
    assert (await agent.run_turn(caller, CLOUD_REQUEST)).text == EN.phrases["in_background"]
    assert (await agent.run_turn(caller, "Tell me a joke")).text == "All right."
    finish.set()
    await wait_for_announcement(agent, caller)
    assert (await agent.run_turn(caller, "Tell me a joke")).text == "The answer is blue. All right."
    assert (await agent.run_turn(caller, "Tell me a joke")).text == "All right."
