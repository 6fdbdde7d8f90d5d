"""The local step, in which a small LLM chooses one call under a JSON schema."""

import json

import pytest
import pytest_asyncio

from gateway.llm.ollama_client import FALLBACK_CHAT_MODEL
from gateway.nlu.intent_model import IntentModel
from gateway.tools.response_formatter import FORMATTERS
from tests.support import fake_servers
from tests.support.fake_models import FakeIntentModel
from tests.support.in_process_agent import open_agent

pytestmark = [pytest.mark.integration, pytest.mark.asyncio(loop_scope="module")]

PHRASES = FORMATTERS["en"].phrases
REQUEST = "Put eggs and butter down as things to buy"
DECLINED = ['{"name": "none"}']


@pytest.fixture(scope="module")
def server():
    server = fake_servers.FakeOllama(name=FALLBACK_CHAT_MODEL)
    server.model_info = {"capabilities": ["tools"]}
    yield server
    server.close()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def agent(tmp_path_factory, server, _fake_servers, encoder):
    """Only the owner may use the cloud. With no intent model, only the templates settle a request."""
    async with open_agent(
        tmp_path_factory.mktemp("fallback"),
        {IntentModel: FakeIntentModel()},
        local={"url": server.url, "model": FALLBACK_CHAT_MODEL},
        cloud={"url": _fake_servers[1].url},
        roles={"member": {"cloud": False}},
        tools={"confirm_seconds": 300},
    ) as agent:
        yield agent


def script_call(server, name, arguments):
    server.reset().script = [[json.dumps({"name": name, "arguments": arguments})], ["I added it."]]


async def test_read_is_chosen_under_schema_and_reported_verbatim(agent, server, caller):
    script_call(server, "read_list", {"list": "to-do"})
    assert (
        await agent.run_turn(caller, "Which chores are left on my list?")
    ).text == "The to-do list is empty."
    [request] = server.requests
    names = [choice["properties"]["name"]["const"] for choice in request["format"]["anyOf"]]
    assert len(names) <= 4 and names[-1] == "none" and "add_to_list" not in names


@pytest.mark.parametrize(("answer", "item"), [("yes", "eggs"), ("no", "butter")])
async def test_write_requires_confirmation(agent, server, caller, answer, item):
    script_call(server, "add_to_list", {"list": "shopping", "items": [item, "caviar"]})
    prompt = (await agent.run_turn(caller, REQUEST)).text
    assert prompt.endswith("Shall I go ahead?") and "caviar" not in prompt
    assert "I added it" not in (await agent.run_turn(caller, answer)).text
    assert (item in (await agent.run_turn(caller, "Read my shopping list")).text) == (answer == "yes")


async def test_current_events_are_refused_without_matching_tool(agent, server, caller):
    script_call(server, "announce", {"text": "The news today"})
    reply = await agent.run_turn(caller, "What's the news today?")
    assert reply.text == PHRASES["missing_web-search"] and server.requests == []


async def test_misrouted_chat_is_answered_as_chat(agent, server, caller):
    server.reset().script = [lambda body: DECLINED if "format" in body else ["That sounds annoying."]] * 2
    reply = await agent.run_turn(caller, "I set the alarm yesterday and it didn't ring")
    assert (reply.text, reply.terminal_event.route) == ("That sounds annoying.", "chat")


async def test_cloud_gets_only_declined_and_multi_step_requests(agent, server, fake_cloud):
    owner = await agent.create_caller("owner", "owner")
    script_call(server, "add_to_list", {"list": "shopping", "items": ["eggs"]})
    await agent.run_turn(owner, REQUEST)
    assert (len(server.requests), len(fake_cloud.requests)) == (1, 0)
    server.reset().script = [DECLINED]
    await agent.run_turn(owner, REQUEST)
    assert (len(server.requests), len(fake_cloud.requests)) == (1, 1)
    await agent.run_turn(owner, "Find a lasagne recipe and put its ingredients down as things to buy")
    assert (len(server.requests), len(fake_cloud.requests)) == (1, 2)
