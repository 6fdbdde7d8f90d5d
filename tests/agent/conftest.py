import itertools

import pytest
import pytest_asyncio

from tests.support.in_process_agent import open_agent

TOOL_SETTINGS = {"confirm_seconds": 300, "enable": ["wipe*"], "background_after": 120}
_person_numbers = itertools.count()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def _shared_agent(tmp_path_factory, _fake_servers, encoder):
    ollama, cloud = _fake_servers
    async with open_agent(
        tmp_path_factory.mktemp("agent"),
        local={"url": ollama.url, "model": "smollm2-360m"},
        cloud={"url": cloud.url, "requests_a_minute": 100_000, "daily_tokens": 10**9},
        tools=TOOL_SETTINGS,
        roles={"member": {"deny": ["forbidden*"]}, "child": {"cloud": True, "allow": ["story"]}},
    ) as agent:
        yield agent


@pytest.fixture
def agent(_shared_agent, fake_ollama, fake_cloud):
    _shared_agent.executed_calls.clear()
    return _shared_agent


@pytest_asyncio.fixture(loop_scope="module")
async def caller(agent):
    return await agent.create_caller(f"member {next(_person_numbers)}")
