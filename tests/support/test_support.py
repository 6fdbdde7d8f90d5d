"""Tests of the fakes and of virtual time, on which the other tiers rely."""

import asyncio
import time

import numpy as np
import pytest

from gateway.pipeline.events import TurnCompleted
from gateway.speech.codecs import PacketDecoder, PacketEncoder
from tests.support import virtual_time
from tests.support.fake_speech import demodulate_text, modulate_text
from tests.support.in_process_agent import open_agent

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(("codec", "rate"), [("opus", 24000), ("pcm16", 8000)])
def test_modulated_text_survives_codec(codec, rate):
    text = "It's 12:45. 今天天气怎么样"
    encoder, decoder = PacketEncoder(codec, 22050, rate), PacketDecoder(codec, rate)
    packets = [*encoder.encode(np.pad(modulate_text(text, 22050), 300)), *encoder.encode(None)]
    assert demodulate_text(np.concatenate([decoder.decode(packet) for packet, _ in packets])) == text


async def test_virtual_time_skips_sleeps_and_waits_for_threads(clock):
    start_time = clock.get_time()
    await asyncio.wait_for(asyncio.to_thread(time.sleep, 0.02), 0.001)
    await asyncio.sleep(86_400)
    assert clock.get_time() - start_time == pytest.approx(86_400)


async def test_leaked_task_is_reported():
    task = asyncio.create_task(asyncio.Event().wait())
    with pytest.raises(AssertionError, match="leaked tasks"):
        await virtual_time.assert_no_leaked_tasks()
    task.cancel()


async def test_agent_runs_on_fakes_alone(tmp_path):
    async with open_agent(tmp_path) as agent:
        agent.llm.script = [["Slow ", 30, "reply."]]
        result = await agent.run_turn(await agent.create_caller("Ada"), "Tell me a joke")
    assert result.text == "Slow reply."
    assert isinstance(result.terminal_event, TurnCompleted)
