import pytest

from gateway.pipeline.session import SessionFactory
from tests.support.in_process_agent import open_agent
from tests.support.recording_channel import RecordingChannel


@pytest.fixture
async def agent(tmp_path):
    async with open_agent(tmp_path) as agent:
        yield agent


@pytest.fixture
async def caller(agent):
    return await agent.create_caller("Anna")


@pytest.fixture
def channel():
    return RecordingChannel()


@pytest.fixture
async def session(agent, caller, channel):
    factory = await agent.resolve_instance(SessionFactory)
    yield (session := factory.create_session(lambda: caller, channel, "websocket"))
    await session.close()
