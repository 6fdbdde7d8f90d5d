import pytest

from tests.support.in_process_agent import open_agent


@pytest.fixture
async def agent(tmp_path):
    async with open_agent(tmp_path) as agent:
        yield agent


@pytest.fixture
def check_dialog(agent):
    """Each turn is the caller, the text and the expected reply."""

    async def check_dialog(*turns):
        for caller, text, expected in turns:
            assert (text, (await agent.run_turn(caller, text)).text) == (text, expected)

    return check_dialog
