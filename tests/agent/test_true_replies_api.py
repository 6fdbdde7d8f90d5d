"""Claims and reasoning do not reach a client of the OpenAI-compatible API."""

import pytest

from gateway.tools.response_formatter import FORMATTERS

pytestmark = pytest.mark.system


def test_reply_has_no_claim_reasoning_or_call(hub, device, fake_ollama, fake_cloud):
    fake_ollama.script, fake_cloud.script = [["Calling mum."]], [["Calling mum."]]
    assert hub.get_reply(device, "Call mum") == FORMATTERS["en"].phrases["missing_calls"]
    output = ["France has ", "one capital.", 0.05, "</think>", "Paris. ", "set_timer(seconds=5)"]
    fake_ollama.script = [output, ["Rome."]]
    assert hub.get_reply(device, "What is the capital of France?") == "Paris."
    assert hub.get_reply(device, "What is the capital of Italy?") == "Rome."
