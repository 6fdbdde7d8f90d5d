"""The local step, with the real Ollama and the fallback model."""

import asyncio

import pytest

from gateway.nlu.intent_model import IntentModel
from tests.support.external_processes import TOOL_MODEL, pull_model
from tests.support.fake_models import FakeIntentModel
from tests.support.in_process_agent import open_agent

pytestmark = pytest.mark.system


async def test_constrained_call_is_confirmed_and_executed(tmp_path, ollama_url):
    await asyncio.to_thread(pull_model, ollama_url, TOOL_MODEL)
    overrides, local = {IntentModel: FakeIntentModel()}, {"url": ollama_url, "model": TOOL_MODEL}
    tools = {"confirm_seconds": 300, "background_after": 600}
    async with open_agent(tmp_path, overrides, local=local, tools=tools) as agent:
        caller = await agent.create_caller("Ada")
        prompt = (await agent.run_turn(caller, "My shopping list needs to have butter added")).text
        assert "butter" in prompt and prompt.endswith("Shall I go ahead?")
        assert (await agent.run_turn(caller, "yes")).text == "I added butter to the shopping list."
