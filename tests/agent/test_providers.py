"""The cloud client: provider quirks, rate limits and failover."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.agent.cloud.stream_parser import CompletionStreamParser
from gateway.core.errors import HearthError
from tests.support import fake_servers
from tests.support.in_process_agent import open_agent

CLOUD_REQUEST = "Ask the cloud to do the job"


def parse_calls(*fragments, finish="tool_calls"):
    parser = CompletionStreamParser()
    chunks = [{"choices": [{"delta": {"tool_calls": [fragment]}}]} for fragment in fragments]
    for chunk in [*chunks, {"choices": [{"delta": {}, "finish_reason": finish}]}]:
        parser.feed(b": keep-alive")
        parser.feed(b"data: " + json.dumps(chunk).encode() + b"\r")
    return [(call.id, call.name, call.arguments) for call in parser.get_tool_calls()]


@pytest.mark.unit
def test_call_fragments_are_joined_by_index_ignoring_empty_values():
    assert parse_calls(
        {"index": 0, "id": "a", "function": {"name": "one", "arguments": '{"x"'}},
        {"index": 1, "id": "b", "function": {"name": "two", "arguments": ""}},
        {"index": 0, "id": "", "function": {"name": "", "arguments": ": 1}"}},
    ) == [("a", "one", {"x": 1}), ("b", "two", {})]


@pytest.mark.unit
def test_calls_without_index_are_separated():
    fragments = [{"function": {"name": name, "arguments": "{}"}} for name in ("one", "two")]
    assert [name for _, name, _ in parse_calls(*fragments, finish="stop")] == ["one", "two"]


KEYS = [
    "choices",
    "delta",
    "content",
    "tool_calls",
    "function",
    "name",
    "arguments",
    "index",
    "id",
    "usage",
    "total_tokens",
    "reasoning_content",
]
json_values = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
)


@pytest.mark.unit
@given(st.lists(json_values | json_values.map(lambda delta: {"choices": [{"delta": delta}]}), max_size=4))
def test_any_stream_is_parsed_or_raises_cloud_unavailable(chunks):
    parser = CompletionStreamParser()
    try:
        assert all(isinstance(parser.feed(b"data: " + json.dumps(chunk).encode()), str) for chunk in chunks)
        parser.get_tool_calls()
    except HearthError as error:
        assert error.code == "cloud_unavailable"


@pytest.fixture
def fallback_cloud():
    yield (server := fake_servers.FakeCloud())
    server.close()


@pytest.mark.integration
async def test_reasoning_and_signatures_are_echoed_but_not_spoken(tmp_path, fake_ollama, fake_cloud, encoder):
    async with open_agent(tmp_path, local={"url": fake_ollama.url}, cloud={"url": fake_cloud.url}) as agent:
        agent.register_tool("look", risk="low")
        step = fake_servers.make_tool_call("look", {})
        step["tool_calls"][0]["extra_content"] = signature = {
            "google": {"thought_signature": "c2lnbmF0dXJl0123456789"}
        }
        fake_cloud.script = [[{"reasoning_content": "let me look"}, step]]
        assert (await agent.run_turn(await agent.create_caller("one"), CLOUD_REQUEST)).text == "Done."
    echoed = fake_cloud.requests[1]["messages"][-2]
    assert (echoed["reasoning_content"], echoed["tool_calls"][0]["extra_content"]) == (
        "let me look",
        signature,
    )


@pytest.mark.integration
async def test_client_honors_retry_after_and_fails_over_in_order(
    tmp_path, fake_ollama, fake_cloud, fallback_cloud, encoder, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "first-key")
    providers = {
        "url": fake_cloud.url,
        "timeout": 3,
        "fallback": [{"url": fallback_cloud.url, "requests_a_minute": 3}],
    }
    async with open_agent(tmp_path, local={"url": fake_ollama.url}, cloud=providers) as agent:
        caller, request_times = await agent.create_caller("one"), []
        fake_cloud.script = [
            lambda _, reply=reply: request_times.append(time.monotonic()) or reply
            for reply in (fake_servers.HttpStatus(429, {"Retry-After": "1"}), ["First."])
        ]
        assert (await agent.run_turn(caller, CLOUD_REQUEST)).text == "First."
        assert request_times[1] - request_times[0] >= 1
        fake_cloud.script = [
            [b": keep-alive\n\n", 0.1] * 600,
            fake_servers.HttpStatus(429, {"Retry-After": "600"}),
        ]
        assert [(await agent.run_turn(caller, CLOUD_REQUEST)).text for _ in range(3)] == ["Done."] * 3
        assert (
            await agent.run_turn(caller, CLOUD_REQUEST)
        ).terminal_event.code == "cloud_unavailable"  # the fallback is rate-limited
    assert (len(fake_cloud.requests), len(fallback_cloud.requests)) == (4, 3)
    assert "Authorization" not in fallback_cloud.headers[0]
