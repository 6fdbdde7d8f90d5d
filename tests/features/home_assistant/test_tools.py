"""Tests the daemon against a fake Home Assistant server."""

import re

import pytest

from gateway.features.home_assistant.client import HomeAssistantClient
from gateway.features.home_assistant.entities import EntityCache
from gateway.features.home_assistant.settings import HomeAssistantSettings
from gateway.privacy.service_http_client import ServiceError
from tests.support.daemon_process import call_operation, wait_until
from tests.support.fake_services import TOKEN

pytestmark = pytest.mark.integration

KITCHEN = {"entity_id": ["light.ceiling", "light.counter"]}


def test_commands_target_exposed_entities_in_room_without_llm(
    hub, device, fake_services, fake_cloud, fake_ollama
):
    assert hub.get_reply(device, "turn off the lights") == "Turned off Ceiling, Counter Strip."
    assert hub.get_reply(device, "is the kitchen light on?") == "Ceiling is on. Counter Strip is off."
    assert hub.get_reply(device, "how warm is the kitchen") == "Probe is 21.5 degrees."
    assert "not responding" in hub.get_reply(device, "turn on the shed light")
    assert "from 7 to 35" in hub.get_reply(device, "set the thermostat to 70 degrees")
    assert fake_services.service_calls == [("light/turn_off", KITCHEN)]
    assert fake_cloud.requests == fake_ollama.requests == []


def test_mandarin_device_without_room_is_asked_for_area(hub, fake_services):
    device = hub.add_device("--language", "zh")
    assert hub.get_reply(device, "开灯") == "你指的是哪个房间？"
    assert hub.get_reply(device, "厨房的") == "已打开Ceiling、Counter Strip。"
    assert hub.get_reply(device, "把空調調到二十四度") == "已把Main调到24度。"
    assert fake_services.service_calls == [
        ("light/turn_on", KITCHEN),
        ("climate/set_temperature", {"entity_id": ["climate.main"], "temperature": 24}),
    ]


def test_unlock_requires_confirmation(hub, device, fake_services):
    assert (
        hub.get_reply(device, "unlock the front door") == "I'm about to unlock Front Door. Shall I go ahead?"
    )
    hub.get_reply(device, "no")
    hub.get_reply(device, "unlock the front door")
    assert fake_services.service_calls == []
    assert hub.get_reply(device, "yes") == "Unlocking Front Door."
    assert fake_services.service_calls == [("lock/unlock", {"entity_id": ["lock.front"]})]


def test_child_controls_lights_but_not_doors(hub, child_device, fake_services):
    for text in ("unlock the front door", "open the garage", "turn on the side gate", "activate welcome"):
        assert "go ahead" not in hub.get_reply(child_device, text)
    hub.get_reply(child_device, "turn on the lights")
    assert fake_services.service_calls == [("light/turn_on", KITCHEN)]


def test_home_control_rejects_doors_and_unexposed_entities(device, fake_services, call_tool):
    for action, name in [
        ("open", "Car Port"),
        ("open", "cover.group"),
        ("turn_on", "Welcome"),
        ("turn_on", "Shelly"),
    ]:
        assert "a lock or a door" in call_tool(device, "home_control", action=action, name=name)
    assert "can't find" in call_tool(device, "home_control", action="turn_on", name="light.hidden")
    call_tool(device, "home_control", action="turn_on", kind="switch", everywhere=True)
    assert fake_services.service_calls == [("switch/turn_on", {"entity_id": ["switch.kettle"]})]


def test_scheduled_action_is_authorized_at_execution_time(hub, fake_services):
    device = hub.add_device("--person", "Lee", "--room", "kitchen")
    assert "unlock Front Door " in hub.get_reply(device, "unlock the front door in five seconds")
    assert hub.get_reply(device, "yes").startswith("I'll unlock Front Door ")
    assert hub.get_reply(device, "turn off the lights in six seconds").startswith("I'll turn off Ceiling")
    assert fake_services.service_calls == []
    hub.run("person", "set", "Lee", "--role", "child")
    hub.advance_time(6)
    assert wait_until(lambda: fake_services.service_calls) == [("light/turn_off", KITCHEN)]


def test_rejected_service_call_is_reported(hub, device, fake_services):
    fake_services.failing_paths.add("/api/services/switch/turn_on")
    assert hub.get_reply(device, "turn on the kettle") == "Home Assistant couldn't do that."


async def test_expose_setting_overrides_assist_and_bad_token_is_reported(fake_services, monkeypatch):
    cache = EntityCache()
    client = HomeAssistantClient(
        HomeAssistantSettings(url=fake_services.url, token_env="HA", expose=("light.lamp_*",)), cache
    )
    monkeypatch.setenv("HA", "wrong")
    with pytest.raises(ServiceError, match="token in HA was rejected"):
        await client.refresh_entities()
    monkeypatch.setenv("HA", TOKEN)
    await client.refresh_entities()
    assert [entity.id for entity in cache.resolver.entities] == ["light.lamp_1", "light.lamp_2"]


UNLOCK = ("lock/unlock", {"entity_id": ["lock.front"]})


@pytest.fixture
def door_pin(hub):
    hub.run("door-pin", "set", input="4821\n")
    yield
    call_operation(hub, "clear_door_pin")


@pytest.mark.parametrize("text", ["unlock the front door", "open the garage", "turn on the side gate"])
def test_shared_device_cannot_open_door_without_pin(hub, fake_services, text):
    shared = hub.add_device()
    assert "own device" in hub.get_reply(shared, text)
    hub.get_reply(shared, "yes")
    assert fake_services.service_calls == []


def test_llm_cannot_open_door_from_shared_device(hub, fake_services, call_tool):
    assert "own device" in call_tool(hub.add_device(), "door_control", action="unlock", name="Front Door")
    assert fake_services.service_calls == []


def test_locking_needs_no_confirmation(hub, device, fake_services):
    assert hub.get_reply(hub.add_device(), "lock the front door") == hub.get_reply(
        device, "lock the front door"
    )
    assert fake_services.service_calls == [("lock/lock", {"entity_id": ["lock.front"]})] * 2


def test_pin_opens_door_from_shared_device_and_is_not_stored(
    hub, fake_services, fake_ollama, fake_cloud, door_pin
):
    shared = hub.add_device()
    for answer in ("yes", "4822"):
        assert (
            hub.get_reply(shared, "unlock the front door")
            == "I'm about to unlock Front Door. What is the PIN?"
        )
        assert "I left it" in hub.get_reply(shared, answer)
    assert fake_services.service_calls == []
    hub.get_reply(shared, "unlock the front door")
    assert hub.get_reply(shared, "It's four eight two one.") == "Unlocking Front Door."
    assert fake_services.service_calls == [UNLOCK]
    assert call_operation(hub, "trace_turn")["said"] == "[PIN]"
    hub.get_reply(shared, "Why is the sky blue?")
    assert not re.search("4822|eight two one", str(fake_ollama.requests)) and fake_cloud.requests == []


def test_wrong_pins_lock_out_every_shared_device(hub, device, fake_services, door_pin):
    for pin in ("1111", "2222", "3333", "4821"):
        shared = hub.add_device()
        hub.get_reply(shared, "unlock the front door")
        reply = hub.get_reply(shared, pin)
    assert "too many wrong PINs" in reply and fake_services.service_calls == []
    hub.get_reply(device, "unlock the front door")
    hub.get_reply(device, "yes")
    assert fake_services.service_calls == [UNLOCK]


def test_pin_in_client_history_is_not_sent_to_cloud(hub, fake_services, fake_cloud, door_pin):
    shared, history = hub.add_device(), []
    for text in ("unlock the front door", "4821"):
        history += [text, hub.get_reply(shared, *history, text)]
    hub.get_reply(shared, *history, "ask the cloud")
    assert fake_services.service_calls == [UNLOCK] and "4821" not in fake_cloud.received_text


def test_temporary_action_is_reversed_when_due(hub, device, fake_services):
    reply = hub.get_reply(device, "turn on the kettle for 20 minutes")
    assert reply.startswith("Turned on Kettle. I'll turn off Kettle ")
    hub.advance_time(20 * 60)
    wait_until(lambda: len(fake_services.service_calls) == 2)
    assert [path for path, _ in fake_services.service_calls] == ["switch/turn_on", "switch/turn_off"]
