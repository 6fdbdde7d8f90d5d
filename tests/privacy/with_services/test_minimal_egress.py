"""Checks that cloud requests contain only what they need, with every service enabled."""

import itertools
import json
import re
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gateway.locales import LANGUAGES
from tests.support.daemon_process import call_operation, get_person_name, wait_until
from tests.support.fake_servers import make_tool_call
from tests.support.fake_services import build_icalendar

pytestmark = pytest.mark.integration

CLOUD_REQUEST = "search the web for the train times tomorrow"
PHRASES = LANGUAGES["en"].phrases
_numbers = itertools.count()


def get_date(days_ahead):
    return datetime.now(ZoneInfo("Europe/Berlin")).date() + timedelta(days_ahead)


def list_turns(cloud):
    """The latest request's messages, without the system prompts."""
    return [item["content"] for item in cloud.requests[-1]["messages"] if item["role"] != "system"]


def get_tool_result(cloud):
    return json.loads(cloud.requests[-1]["messages"][-1]["content"])["message"]


def import_events(hub, device, tmp_path, *events):
    path = tmp_path / "events.ics"
    path.write_text(
        build_icalendar(
            *(
                f"UID:{next(_numbers)}\nSUMMARY:{title}\nLOCATION:{location}\nDTSTART:{day:%Y%m%d}T090000"
                for title, location, day in events
            )
        )
    )
    hub.run("calendar", "import", path, "--person", get_person_name(hub, device))


@pytest.fixture
def shopping_list(hub):
    """The list is shared by the household, so it is cleared after each test."""
    yield
    hub.get_reply(hub.add_device(), "clear the shopping list")


@pytest.mark.parametrize(
    "earlier",
    [
        "my son got arrested yesterday",
        "remember that the back door key is in the bird box",
        "is the front door locked?",
        "I bought a trombone on Saturday",
        "search the web for the price of a trombone",
    ],
)
@pytest.mark.parametrize("resends_history", [False, True])
def test_unrelated_request_includes_no_history(hub, device, fake_cloud, earlier, resends_history):
    reply = hub.get_reply(device, earlier)
    assert hub.get_reply(device, *([earlier, reply] if resends_history else []), CLOUD_REQUEST) == "Done."
    assert list_turns(fake_cloud) == [CLOUD_REQUEST]


@pytest.mark.parametrize("resends_history", [False, True])
def test_follow_up_includes_only_referenced_turns(hub, device, fake_cloud, resends_history):
    fake_cloud.script = [["Light."], ["Heavy."]]
    history = []
    for text in ("I bought a trombone on Saturday", "what's the traffic like in Lisbon", "and tomorrow?"):
        history += [text, hub.get_reply(device, *(history if resends_history else []), text)]
    hub.get_reply(device, *(history if resends_history else []), "and in Porto?")
    assert list_turns(fake_cloud) == [*history[2:], "and in Porto?"]


def test_follow_up_omits_door_state(hub, device, fake_cloud):
    assert hub.get_reply(device, "is the front door locked?") == "Front Door is locked."
    hub.get_reply(device, "and what about yesterday?")
    assert "is locked" not in fake_cloud.received_text


@pytest.mark.parametrize(
    ("note", "question", "expected"),
    [
        ("remember that the spare key is under the blue pot", "Where is the spare key?", "blue pot"),
        ("remember that the bins go out on Wednesday", "when do the bins go out", "Wednesday"),
        ("记住备用钥匙在花盆下面", "备用钥匙在哪里？", "花盆"),
    ],
)
def test_question_about_stored_memory_is_answered_locally(
    hub, device, fake_cloud, fake_ollama, note, question, expected
):
    hub.get_reply(device, note)
    hub.get_reply(device, "what time is it")
    fake_ollama.script = [lambda body: [expected if expected in str(body) else "I don't know."]]
    assert expected in hub.get_reply(device, question)
    assert fake_cloud.requests == []


def test_recalled_memory_is_not_attached_to_a_cloud_request(hub, device, fake_cloud):
    hub.get_reply(device, "remember that the trombone case leaks in the rain")
    hub.get_reply(device, "search the web for a trombone case that keeps out the rain")
    assert len(fake_cloud.requests) == 1 and "leaks" not in fake_cloud.received_text


@pytest.mark.parametrize(
    "text",
    [
        "we can't pay the mortgage this month",
        "my visa runs out next month and I have no papers",
        "my AA meeting is on Tuesday",
        "我这个月还不起房贷了",
    ],
)
def test_sensitive_statement_is_routed_to_local_chat(hub, device, fake_cloud, text):
    assert hub.post_chat(device, text)["hearth"]["route"] == "chat"
    assert call_operation(hub, "trace_turn")["local_only"] and fake_cloud.requests == []


def test_imported_health_events_are_reported_locally(hub, device, fake_cloud, tmp_path):
    day = get_date(1)
    import_events(
        hub, device, tmp_path, ("Chemotherapy round 2", "Oncology", day), ("HIV test", "Room 4", day)
    )
    fake_cloud.script = [[make_tool_call("calendar_events", {"start": day.isoformat()})]]
    reply = hub.get_reply(device, "ask the cloud what I should wear tomorrow, going by my calendar")
    assert "Chemotherapy round 2" in reply and "HIV test" in reply and fake_cloud.requests
    hub.get_reply(device, "ask the cloud to say more about that")
    assert not re.search(r"chemo|oncology|\bhiv\b", fake_cloud.received_text)


@pytest.mark.parametrize(
    ("request_text", "tool", "arguments", "secret"),
    [
        ("remind me on Friday to see the divorce lawyer", "list_reminders", {}, "lawyer"),
        ("remind me on Friday to collect the trombone", "list_reminders", {}, "trombone"),
        ("add a trombone to the shopping list", "read_list", {"list": "shopping"}, "trombone"),
        ("set a trombone timer for ten minutes", "list_timers", {}, "trombone"),
    ],
)
def test_privacy_request_covers_rows_created_by_turn(
    hub, device, fake_cloud, call_tool, shopping_list, request_text, tool, arguments, secret
):
    hub.get_reply(device, request_text)
    assert hub.get_reply(device, "keep this private") == PHRASES["kept_private"]
    hub.get_reply(device, "what time is it")
    assert secret in call_tool(device, tool, **arguments).lower()
    assert len(fake_cloud.requests) == 1 and secret not in fake_cloud.received_text


def test_privacy_request_covers_two_turn_command(hub, device, fake_cloud, call_tool):
    assert hub.get_reply(device, "remind me to collect the trombone").endswith("?")
    assert "trombone" in hub.get_reply(device, "tomorrow at nine")
    hub.get_reply(device, "don't send that to the cloud")
    hub.get_reply(device, "what time is it")
    assert "trombone" in call_tool(device, "list_reminders") and "trombone" not in fake_cloud.received_text


def test_privacy_request_reports_already_sent_turn(hub, device):
    hub.get_reply(device, "search the web for the price of a trombone")
    assert hub.get_reply(device, "keep this private") == PHRASES["kept_private_late"]


def test_privacy_request_applies_while_reminder_is_due(hub, device, fake_cloud):
    hub.get_reply(device, "remind me in one second to stir the soup")
    owner = get_person_name(hub, device)
    wait_until(lambda: owner not in [item["person"] for item in call_operation(hub, "list_reminders")])
    assert hub.get_reply(device, "Keep this private").startswith("Reminder")
    assert hub.post_chat(device, CLOUD_REQUEST)["hearth"]["error"]["code"] == "kept_private"
    assert fake_cloud.requests == []
    assert hub.get_reply(device, "search the web for the price of a trombone") == "Done."


@pytest.mark.parametrize("text", ["請保密", "這件事別告訴別人", "that's confidential"])
def test_privacy_request_covers_adjacent_turns(hub, device, fake_cloud, text):
    hub.get_reply(device, "I bought a trombone on Saturday")
    hub.get_reply(device, text)
    hub.get_reply(device, "stop")
    assert hub.post_chat(device, "ask the cloud what that costs")["hearth"]["error"]["code"] == "kept_private"
    assert fake_cloud.requests == []


@pytest.mark.parametrize("answer", ["確定", "沒問題"])
def test_confirmation_accepts_traditional_characters(hub, device, fake_services, answer):
    hub.get_reply(device, "unlock the front door")
    hub.get_reply(device, answer)
    assert fake_services.service_calls == [("lock/unlock", {"entity_id": ["lock.front"]})]


@pytest.mark.parametrize(
    ("request_text", "tool", "arguments"),
    [
        ("add a trombone to the shopping list", "read_list", {"list": "shopping"}),
        ("remind {adult} tomorrow at nine to buy a trombone", "list_reminders", {}),
    ],
)
@pytest.mark.parametrize("is_child_yet", [True, False])
def test_content_from_child_is_not_sent_to_cloud(
    hub, fake_cloud, call_tool, shopping_list, request_text, tool, arguments, is_child_yet
):
    """A row that was stored before its author was marked as a child has no label."""
    adult_name, child_name = (f"{role} {'abcdefghijklmnopqrstuvwxyz'[next(_numbers) % 26]}x" for role in "MK")
    adult, child = hub.add_device("--person", adult_name), hub.add_device("--person", child_name)
    call_operation(hub, "update_person", name=child_name, role="child" if is_child_yet else "member")
    assert "trombone" in hub.get_reply(child, request_text.format(adult=adult_name))
    call_operation(hub, "update_person", name=child_name, role="child")
    assert "trombone" in call_tool(adult, tool, **arguments)
    assert len(fake_cloud.requests) == 1 and "trombone" not in fake_cloud.received_text


def test_unlabelled_list_item_is_classified_at_egress(hub, device, fake_cloud, call_tool, shopping_list):
    call_operation(hub, "add_list_item", name="shopping", text="oat milk")
    assert call_tool(device, "read_list", list="shopping") == "The shopping list has oat milk."
    assert len(fake_cloud.requests) == 2
    call_operation(hub, "add_list_item", name="shopping", text="pregnancy test")
    assert (
        "pregnancy test" in call_tool(device, "read_list", list="shopping")
        and "pregnan" not in fake_cloud.received_text
    )


def test_push_notification_omits_sensitive_unlabelled_text(hub, fake_services):
    hub.add_device("--person", "Noor")
    at = datetime.fromtimestamp(time.time() + 5, ZoneInfo("Europe/Berlin")).isoformat()
    call_operation(hub, "add_reminder", text="take the insulin", at=at, person="Noor")
    hub.advance_time(5)
    bodies = wait_until(
        lambda: [body for service, body in fake_services.service_calls if service.startswith("notify")], 120
    )
    assert "insulin" not in str(bodies)


def test_only_the_values_in_a_result_are_redacted(hub, device, fake_cloud, call_tool, tmp_path):
    import_events(hub, device, tmp_path, ("Lunch with Ingrid Larsen", "", datetime(2031, 1, 5)))
    expected = "In the calendar: Lunch with <PERSON_1> on Sunday, January 5, 2031 at 9 a.m."
    assert call_tool(device, "calendar_events", start="2031-01-05") == expected
    for name in ("stew", "bread"):
        assert call_tool(device, "set_timer", name=name, seconds=600).startswith(f"{name.title()} timer set")
    assert "<" not in call_tool(device, "list_timers")
    hub.get_reply(device, "search the web for stew and bread recipes for a Sunday in January")
    assert list_turns(fake_cloud) == ["search the web for stew and bread recipes for a Sunday in January"]


def test_built_in_schemas_and_enum_members_are_never_redacted(hub, device, fake_cloud):
    conversion = {"value": 3, "source": "mile", "target": "kilometre"}
    color = {"action": "set_color", "kind": "light", "color": "purple"}
    fake_cloud.script = [
        [make_tool_call("convert_units", conversion), make_tool_call("home_control", color, 1)]
    ]
    hub.get_reply(device, "ask the cloud to convert the distance, and to change the colour of the lights")
    request = fake_cloud.requests[-1]
    assert {"convert_units", "home_control"} <= {item["function"]["name"] for item in request["tools"]}
    calls = next(item["tool_calls"] for item in request["messages"] if "tool_calls" in item)
    assert [json.loads(item["function"]["arguments"]) for item in calls] == [conversion, color]
    assert not re.search(r"<[A-Z]+_\d+>", json.dumps(request))


def test_verb_before_a_name_is_not_redacted(hub, device, fake_cloud):
    hub.get_reply(device, "ask the cloud to wake Mia up")
    assert list_turns(fake_cloud) == ["ask the cloud to wake <PERSON_1> up"]


@pytest.mark.parametrize("text", ["lunch with the Patels", "I'm going to bed"])
def test_ordinary_sentence_is_not_local_only(hub, device, text):
    assert "error" not in hub.post_chat(device, text)["hearth"]
    assert not call_operation(hub, "trace_turn")["local_only"]


def test_local_only_calendar_request_runs_without_llm(hub, device, fake_cloud, fake_ollama, tmp_path):
    import_events(hub, device, tmp_path, ("Dentist", "", get_date(9)))
    assert re.fullmatch(
        r"I moved Dentist to (today|tomorrow|Tuesday, \w+ \d+) at 9 a\.m\.",
        hub.get_reply(device, "move the dentist appointment to Tuesday"),
    )
    assert "I added" in hub.get_reply(
        device, "put the meeting with the divorce lawyer in my calendar for Friday at 3 pm"
    )
    assert "3 p.m." in hub.get_reply(device, "when is my meeting with the divorce lawyer")
    assert hub.get_reply(device, "cancel my dentist appointment").startswith("I cancelled Dentist")
    assert fake_cloud.requests == fake_ollama.requests == []


def test_sensitive_service_arguments_require_confirmation(device, fake_services, call_tool):
    assert call_tool(device, "web_search", query="chemotherapy side effects").endswith("Shall I go ahead?")
    assert fake_services.get_requests("/search") == []
