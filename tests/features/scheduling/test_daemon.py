"""Timers and reminders, end to end."""

import json
from datetime import date

import pytest

from bench.reminders import run_trial
from tests.support.daemon_process import get_person_name
from tests.support.fake_servers import make_tool_call
from tests.support.voice_clients import WebSocketClient


@pytest.mark.integration
def test_timer_is_clarified_set_and_fired_without_llm(hub, device, fake_ollama, fake_cloud):
    with WebSocketClient(hub, device).disable_pacing() as socket:
        assert (
            socket.run_text_turn("set a tea timer for two")
            .reply.strip()
            .endswith("seconds, minutes or hours?")
        )
        answer = socket.run_text_turn("seconds")
        assert (answer.reply.strip(), answer.last_message["route"]) == (
            "Tea timer set for 2 seconds.",
            "command",
        )
        fired = socket.receive_response()
        [announcement] = fired.get_messages("announce")
        assert (announcement["text"], bool(fired.packets)) == ("The tea timer is done.", True)
        assert socket.run_text_turn("stop the timer").reply.strip() == "Okay, it's off."
    assert not fake_cloud.requests


@pytest.mark.integration
def test_llm_calls_timer_tool_when_parser_does_not_match(hub, device, fake_cloud):
    fake_cloud.script = [
        [make_tool_call("set_timer", {"seconds": 420, "name": "eggs"})],
        ["Seven minutes it is."],
    ]
    reply = hub.get_reply(device, "Ask the cloud to get a timer going for the eggs, six or seven minutes")
    assert reply.startswith("Eggs timer set for 7 minutes.")
    assert "set_timer" in [tool["function"]["name"] for tool in fake_cloud.requests[0]["tools"]]
    assert hub.get_reply(device, "cancel the timer") == "I cancelled the eggs timer."


@pytest.mark.system
def test_explain_prints_parsed_commands(create_hub):
    hub = create_hub(timezone="Europe/Berlin")
    lines = "timer for half an hour\nwake me at seven\ndon't set a timer\n"
    process = hub.run("explain", "--json", "--now", "2027-03-27T22:00:00+01:00", input=lines)
    assert [json.loads(line)["command"] for line in process.stdout.splitlines()] == [
        {"tool": "set_timer", "arguments": {"seconds": 1800}},
        {"tool": "set_alarm", "arguments": {"at": "2027-03-28T07:00:00+02:00"}},
        None,
    ]


@pytest.mark.integration
def test_reply_warns_when_device_cannot_receive_announcements(hub, device):
    assert "the next time you speak to me" in hub.get_reply(device, "remind me in an hour to stretch")


@pytest.mark.system
def test_acknowledged_reminders_survive_sigkill_with_ollama_down(create_hub):
    result = run_trial(create_hub(), count=8, kills=1, seed=1)
    assert len(result.acknowledged) >= 8 and not result.lost


@pytest.mark.system
def test_cli_lists_adds_and_removes_entries_by_person(hub, device):
    person = get_person_name(hub, device)
    hub.get_reply(device, "put 7 minutes on for the pasta")
    at = f"{date.today().year + 1}-06-01T09:00"
    hub.run("reminders", "add", "water the fern", "--at", at, "--repeat", "FREQ=DAILY", "--person", person)
    timer, reminder = hub.run_json("reminders", "list", "--person", person)
    assert (timer["kind"], timer["text"], timer["seconds"]) == ("timer", "pasta", 420)
    assert (reminder["at"][:16], reminder["repeat"], reminder["person"]) == (at, "FREQ=DAILY", person)
    for entry in (timer, reminder):
        hub.run("reminders", "remove", entry["id"], "--person", person)
    assert hub.run_json("reminders", "list", "--person", person) == []
    assert hub.run("reminders", "remove", timer["id"], check=False).returncode
