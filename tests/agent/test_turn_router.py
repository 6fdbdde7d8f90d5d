"""The routing stage, and which responders may run on a partial transcript."""

import asyncio

import pytest

from gateway.agent.agent import Agent
from gateway.agent.turn_context import TurnContext
from gateway.agent.turn_router import TurnRouter
from tests.support.in_process_agent import open_agent

pytestmark = pytest.mark.unit

CHAT_REQUEST = "My brother lives in Cardiff."


@pytest.fixture
async def agent(tmp_path):
    async with open_agent(tmp_path) as agent:
        yield agent


async def start_speculative_reply(agent, text):
    """Returns the turn, and a task that collects its reply."""
    turn = TurnContext("t1", await agent.create_caller("Ada"), text)
    routing = await (await agent.resolve_instance(TurnRouter)).route_turn(turn)
    chunks = (await agent.resolve_instance(Agent)).generate_reply(turn, routing)

    async def collect_reply():
        return "".join([chunk async for chunk in chunks])

    return turn, asyncio.create_task(collect_reply())


async def test_chat_is_generated_before_transcript_is_final(agent):
    turn, reply = await start_speculative_reply(agent, CHAT_REQUEST)
    assert (turn.plan.route, await reply) == ("chat", "All right.")


@pytest.mark.parametrize(
    ("text", "route"),
    [("Add tea to the shopping list", "command"), (f"{CHAT_REQUEST} Keep this private.", "chat")],
)
async def test_turn_with_side_effects_waits_for_final_transcript(agent, text, route):
    turn, reply = await start_speculative_reply(agent, text)
    await asyncio.sleep(60)
    assert turn.plan.route == route and not reply.done()
    turn.side_effects_allowed.set()
    assert await reply


async def test_tools_request_reaches_no_llm_before_transcript_is_final(agent):
    turn, reply = await start_speculative_reply(agent, "Ask the cloud to do the job")
    await asyncio.sleep(60)
    assert (turn.plan.route, reply.done(), agent.llm.requests) == ("tools", False, [])
    reply.cancel()
    await asyncio.wait([reply])
