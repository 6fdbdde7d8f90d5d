"""Retrieval of memories into the local LLM's prompt."""

from itertools import pairwise

import pytest

from tests.support import fake_servers

pytestmark = pytest.mark.integration

CLIENT_HISTORY = ("Hello.", "Hello!")  # so that only retrieval can supply a fact


def test_facts_are_retrieved_across_languages_only_when_relevant(hub, device, fake_ollama):
    hub.get_reply(device, "My sister lives in Leeds.")
    hub.get_reply(device, "我最喜欢的水果是芒果。")
    for question, fact in [
        ("Why does my sister live there?", "Leeds"),
        ("我姐姐为什么住在那个城市？", "Leeds"),
        ("Why is that my favourite fruit?", "芒果"),
    ]:
        hub.get_reply(device, *CLIENT_HISTORY, question)
        assert fact in fake_ollama.prompt[-1]
        assert fact not in fake_ollama.requests[-1]["messages"][0]["content"]
    hub.get_reply(device, *CLIENT_HISTORY, "Why is the sky blue?")
    assert fake_ollama.prompt[-1] == "Why is the sky blue?"


def test_memory_is_retrieved_only_on_devices_of_its_owner(hub, fake_ollama, fake_cloud):
    hub.run("person", "add", "visitor", "--role", "guest")
    watch, phone = (hub.add_device("--person", "cyclist") for _ in range(2))
    other, shared, guest = (
        hub.add_device("--person", "walker"),
        hub.add_device(),
        hub.add_device("--person", "visitor"),
    )
    fake_cloud.script = [
        [fake_servers.make_tool_call("save_note", {"text": "My bicycle is painted vermilion"})]
    ]
    hub.get_reply(watch, "Save a note that my bicycle is painted vermilion")
    hub.get_reply(guest, "My bicycle is painted turquoise.")
    for device in (phone, other, shared, guest):
        hub.get_reply(device, *CLIENT_HISTORY, "What colour is my bicycle?")
        assert ("vermilion" in str(fake_ollama.prompt)) == (device is phone)
        assert "turquoise" not in str(fake_ollama.prompt)


def test_prompt_is_bounded_and_its_prefix_rarely_changes(hub, device, fake_ollama):
    prompts = []
    for number in range(60):
        fake_ollama.script = [[f"Answer {number} is a sentence of ordinary length, much like any other one."]]
        hub.get_reply(device, f"Why is riddle number {number} funny?")
        prompts.append(fake_ollama.prompt)
    assert max(len("".join(prompt)) for prompt in prompts) < 2600
    assert sum(later[: len(earlier)] != earlier for earlier, later in pairwise(prompts)) <= 4
