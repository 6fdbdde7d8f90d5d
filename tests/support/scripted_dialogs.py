"""Runs dialogs through an agent with the real NLU models, a fake LLM and a fixed date."""

from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime
from itertools import count

from gateway.core.clock import Clock
from gateway.llm.ollama_client import OllamaModel
from gateway.locales.normalization import HAS_HAN
from tests.support.fake_models import FakeLlm
from tests.support.in_process_agent import open_agent

WEDNESDAY = datetime.fromisoformat("2030-03-06T14:00+00:00")
_person_numbers = count()


class _ShiftedClock(Clock):
    def __init__(self):
        self._offset_seconds = WEDNESDAY.timestamp() - super().get_time()

    def get_time(self):
        return super().get_time() + self._offset_seconds


@asynccontextmanager
async def open_dialog_agent(directory):
    overrides = {OllamaModel: FakeLlm(), Clock: _ShiftedClock()}
    async with open_agent(directory, overrides, timezone="Europe/London") as agent:
        yield agent


async def create_speaker(agent, role="member"):
    return await agent.create_caller(f"speaker {next(_person_numbers)}", role)


async def assert_dialog(agent, script, caller=None):
    """Each line of `script` is a request, optionally followed by " => " and text that its reply must have."""
    caller = caller or await create_speaker(agent)
    for line in script.strip().splitlines():
        text, _, expected = line.strip().partition(" => ")
        result = await agent.run_turn(replace(caller, language="zh" if HAS_HAN.search(text) else "en"), text)
        assert expected in result.text, (text, result.text)
