"""Checks the requests that the daemon sends to a fake cloud LLM."""

import json
import re

import pytest

from gateway.locales import LANGUAGES
from tests.support import fake_servers
from tests.support.fake_servers import make_tool_call
from tests.support.voice_clients import WebSocketClient

WEATHER = "What's the weather in Lisbon tomorrow?"


@pytest.mark.integration
def test_pii_is_sent_as_placeholders_and_restored_in_tools_and_replies(hub, device, fake_cloud):
    fake_cloud.script = [
        [make_tool_call("save_note", {"text": "<PERSON_1> is on <PHONE_1>"})],
        ["Done."],
        [make_tool_call("search_notes", {"query": "<PERSON_1>"})],
        ["Saved for <PER", "SON_1> and [Phone 1]. <PERSON_9>"],
    ]
    note = "ingrid larsen is on five five five oh one four two double seven"
    hub.get_reply(device, f"ask the cloud to save a note that {note}")
    reply = hub.get_reply(device, "ask the cloud to search my notes for ingrid larsen")
    assert reply == "Saved for ingrid larsen and five five five oh one four two double seven. person"
    assert not re.search("ingrid|larsen|five five", fake_cloud.received_text)
    assert "<PERSON_1> is on <PHONE_1>" in fake_cloud.requests[-1]["messages"][-1]["content"]
    assert fake_cloud.headers[0]["Authorization"] == "Bearer sk-test-key"


@pytest.mark.integration
def test_egress_log_records_exact_request_bytes(hub, device, fake_cloud):
    fake_cloud.script = [["Sunny.", {"choices": [], "usage": {"total_tokens": 321}}]]
    turn = hub.post_chat(device, WEATHER)["id"].removeprefix("chatcmpl-")
    (record,) = hub.run_json("ledger", "-n", "1")
    assert (record["sent"].encode(), record["turn"], record["tokens"]) == (
        fake_cloud.raw_bodies[0],
        turn,
        321,
    )
    assert (
        record["url"] == f"{fake_cloud.url}/v1/chat/completions"
        and record["why"]
        and record["outcome"] == "HTTP 200"
    )
    assert "Lisbon" in hub.run("ledger").stdout and "sk-test-key" not in json.dumps(record)


@pytest.mark.integration
def test_chat_is_local_unless_cloud_is_requested(hub, device, fake_cloud):
    assert hub.post_chat(device, "Why is the sky blue?")["hearth"]["route"] == "chat"
    assert fake_cloud.requests == []
    assert hub.get_reply(device, "Ask the cloud why the sea is salty") == "Done."


@pytest.mark.integration
def test_follow_up_keeps_tools_route(hub, device, fake_cloud):
    hub.get_reply(device, "What's the weather in Lisbon?")
    assert hub.post_chat(device, "and tomorrow?")["hearth"]["route"] == "tools"


PRIVATE_TEXTS = [
    "Keep this private: I am planning a surprise with a trombone.",
    "My doctor says the rash from the trombone is eczema.",
    "Keep this private and save a note that the trombone is in the shed",
    "这件事请保密：我买了一个 trombone",
]


@pytest.mark.integration
@pytest.mark.parametrize("secret", PRIVATE_TEXTS)
@pytest.mark.parametrize("resent", ["not", "as it was", "changed"])
def test_local_only_turn_and_derived_data_are_not_sent_to_cloud(
    hub, device, fake_ollama, fake_cloud, secret, resent
):
    fake_ollama.script = [
        lambda body: ["Good luck with the sousaphone." if "trombone" in str(body) else "Fine."]
    ] * 2
    first = hub.get_reply(device, secret)
    second = hub.get_reply(device, "Why is the sky blue?")
    history = {
        "not": [],
        "as it was": [secret, first, "Why is the sky blue?", second],
        "changed": [secret.upper(), first[:-3], "Why is the sky blue?", f"{second} Anything else?"],
    }[resent]
    assert hub.get_reply(device, *history, "Search the web for the price of a new bicycle") == "Done."
    assert len(fake_cloud.requests) == 1 and not re.search("trombone|sousaphone", fake_cloud.received_text)


@pytest.mark.integration
def test_standalone_privacy_request_covers_adjacent_turns(hub, device, fake_cloud):
    hub.get_reply(device, "I have hidden a trombone in the shed.")
    hub.get_reply(device, "Keep this private.")
    assert hub.get_reply(device, "Save a note that the sousaphone is in the loft") == "I saved that note."
    hub.get_reply(device, "Search the web for a shed to keep instruments in")
    assert len(fake_cloud.requests) == 1 and not re.search("trombone|sousaphone", fake_cloud.received_text)


@pytest.mark.integration
def test_local_only_note_in_cloud_turn_is_reported_locally(hub, device, fake_cloud):
    hub.get_reply(device, "Save a note that the trombone is in the shed, and keep this private")
    fake_cloud.script = [[make_tool_call("search_notes", {"query": "shed"})]]
    assert "trombone" in hub.get_reply(device, "Hello.", "Hello!", "Ask the cloud to search my notes")
    assert len(fake_cloud.requests) == 1 and "trombone" not in fake_cloud.received_text


@pytest.mark.integration
@pytest.mark.parametrize("kind", ["person", "device"])
def test_local_only_person_or_device_sends_no_cloud_request(hub, fake_cloud, kind):
    device = hub.add_device("--person", f"local {kind}")
    hub.run(kind, "set", device.id if kind == "device" else f"local {kind}", "--local-only")
    assert hub.post_chat(device, WEATHER)["hearth"]["error"]["code"] == "kept_private"
    assert fake_cloud.requests == []


@pytest.mark.integration
def test_contacts_and_terms_are_redacted_as_explain_reports(hub, device, fake_cloud, tmp_path):
    (tmp_path / "cards.vcf").write_text("BEGIN:VCARD\nVERSION:3.0\nFN:Quartz Lantern\nEND:VCARD\n")
    report = hub.run_json("contacts", "import", tmp_path / "cards.vcf")
    assert (report["read"], report["known"]) == (1, 1)
    text = "search the web for quartz lantern and project juniper"
    hub.get_reply(device, text)
    explained = json.loads(hub.run("explain", "--json", input=text).stdout)
    hub.run("contacts", "clear")
    assert (
        explained["outbound"]
        == fake_cloud.requests[0]["messages"][-1]["content"]
        == "search the web for <PERSON_1> and <TERM_1>"
    )
    assert (explained["route"], explained["command"]) == ("tools", None)


@pytest.mark.system
def test_explain_runs_without_daemon_and_creates_no_file(create_hub):
    hub = create_hub()
    lines = hub.run(
        "explain", "--json", input="\ufeffwhat time is it\r\n\r\ntell me a joke\r\n"
    ).stdout.splitlines()
    assert [json.loads(line)["route"] for line in lines] == ["command", "chat", "chat"]
    assert [path.name for path in hub.data_directory.iterdir()] == ["hearth.toml"]


@pytest.mark.integration
@pytest.mark.parametrize(
    "failure",
    [
        fake_servers.HttpStatus(500),
        fake_servers.HttpStatus(307, {"Location": "/elsewhere"}),
        [b"data: {oops\n\n"],
    ],
)
def test_cloud_failure_falls_back_locally_or_is_reported(hub, device, fake_ollama, fake_cloud, failure):
    fake_cloud.script = [failure] * 20
    assert hub.get_reply(device, "Save a note that the bins go out on Tuesday") == "I saved that note."
    response = hub.post_chat(device, "What's in the news today?")
    assert response["choices"][0]["message"]["content"] == LANGUAGES["en"].failures["cloud_unavailable"]
    assert fake_ollama.requests == []


@pytest.mark.integration
def test_exhausted_budget_and_local_only_skill_use_local_llm(create_hub, fake_cloud):
    model = fake_servers.FakeOllama()
    model.model_info = {"capabilities": ["tools"]}
    settings = {
        "cloud": {"url": fake_cloud.url, "daily_tokens": 1000},
        "privacy": {"local_only_skills": ["notes"]},
    }
    hub = create_hub(local={"url": model.url}, **settings).start()
    device = hub.add_device()
    tool_call = {"function": {"name": "save_note", "arguments": {"text": "bins on Tuesday"}}}
    model.script = [
        [{"message": {"role": "assistant", "tool_calls": [tool_call]}}],
        ["Noted."],
        ["It will rain."],
    ]
    assert hub.get_reply(device, "Put in my notes that the bins go out on Tuesday") == "I saved that note."
    assert fake_cloud.requests == []
    fake_cloud.script = [["Sunny.", {"choices": [], "usage": {"total_tokens": 1000}}]]
    assert hub.get_reply(device, WEATHER) == "Sunny."
    response = hub.post_chat(device, WEATHER)
    model.close()
    assert "budget" in response["hearth"]["error"]["message"] and "rain" not in str(response)
    assert len(fake_cloud.requests) == 1


@pytest.mark.integration
def test_privacy_request_applies_after_cancelled_playback(hub, device, fake_cloud):
    with WebSocketClient(hub, device) as client:
        client.send("text", text="Keep this private.", turn="first")
        client.receive_response(until=("packet",))
        client.send("cancel")
        client.receive_response()
        assert client.run_text_turn(WEATHER).last_message["code"] == "kept_private"
    assert fake_cloud.requests == []


@pytest.mark.integration
def test_privacy_request_and_local_only_skill_apply_after_restart(create_hub, fake_ollama, fake_cloud):
    hub = create_hub(
        local={"url": fake_ollama.url},
        cloud={"url": fake_cloud.url},
        privacy={"local_only_skills": ["Web search"]},
    )
    device = hub.start().add_device("--person", "Ada")
    hub.get_reply(device, "Keep this private.")
    hub.stop()
    hub.start()
    for text in (WEATHER, "Search the web for the price of a new bicycle"):
        assert hub.post_chat(device, text)["hearth"]["error"]["code"] == "kept_private"
    assert fake_cloud.requests == []
    assert hub.get_reply(device, WEATHER) == "Done."


@pytest.mark.system
def test_unknown_local_only_skill_fails_startup_and_lists_valid_names(create_hub, fake_ollama):
    hub = create_hub(local={"url": fake_ollama.url}, privacy={"local_only_skills": ["banking"]})
    process = hub.run("serve", check=False)
    assert process.returncode and re.search(
        "local_only_skills.*'banking'.*Valid names.*web-search", process.stderr
    )
