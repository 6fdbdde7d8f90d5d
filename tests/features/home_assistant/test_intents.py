"""Tests which sentences parse as Home Assistant commands, and which entities they resolve to."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.features.home_assistant.entities import EntityCache, EntityQuery
from gateway.features.home_assistant.intents import HomeAssistantMatcher
from gateway.features.home_assistant.language_data import load_language_data
from gateway.features.home_assistant.registry import build_resolver
from gateway.features.home_assistant.settings import HomeAssistantSettings
from gateway.fleet.device_registry import Caller, Device
from tests.support.fake_services import DEFAULT_HOME
from tests.support.text_interpreter import TemplateInterpreter

pytestmark = pytest.mark.unit

RESOLVER = build_resolver(*DEFAULT_HOME, ["switch.shelly"])
CACHE = EntityCache()
CACHE.resolver = RESOLVER
PARSER = TemplateInterpreter(HomeAssistantMatcher(HomeAssistantSettings(), CACHE), timezone="UTC")
NOW = datetime(2030, 1, 31, 20, tzinfo=UTC)
CALLER = Caller(Device("d", "d", room="kitchen"), None, "en")


def describe_command(text):
    if not (command := PARSER.parse_command(text, NOW)):
        return None
    arguments = {"action": "ask"} | command.arguments
    extras = [str(arguments.pop(name)) for name in ("value", "color", "at") if name in arguments]
    object_ids = [
        entity.id.partition(".")[2]
        for entity in RESOLVER.find_entities(EntityQuery.from_arguments(arguments), "kitchen")
    ]
    return " ".join(["door"] * (command.tool == "door_control") + [arguments["action"], *object_ids, *extras])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Turn off the lights.", "turn_off ceiling counter"),
        ("lights out", "turn_off ceiling counter"),
        ("Could you switch the living room lights on, please?", "turn_on lamp_1 lamp_2"),
        ("turn the lights off in the living room", "turn_off lamp_1 lamp_2"),
        ("turn off all the lights", "turn_off ceiling counter lamp_1 lamp_2 shed"),
        ("turn off all the lights in the kitchen", "turn_off ceiling counter"),
        ("turn off all the lights in here", "turn_off ceiling counter"),
        ("turn on lamp two", "turn_on lamp_2"),
        ("TURN ON THE KETTLE", "turn_on kettle"),
        ("dim the lights to twenty-five percent", "set_brightness ceiling counter 25"),
        ("make lamp 1 blue", "set_color lamp_1 blue"),
        ("set the thermostat to 21.5°", "set_temperature main 21.5"),
        ("close the living room blinds", "close blind"),
        ("activate the movie scene", "turn_on movie"),
        ("turn off the lights in an hour", "turn_off ceiling counter 2030-01-31T21:00:00+00:00"),
        ("is the kitchen light on?", "ask ceiling counter"),
        ("what's the temperature in the kitchen", "ask warmth"),
        ("how warm is it in here", "ask warmth"),
        ("is the front door locked", "ask front"),
        ("unlock the front door", "door unlock front"),
        ("lock the door", "door lock front"),
        ("open the garage", "door open garage"),
        ("close the garage", "close garage"),
        ("open every shutter", "door open group"),
        ("turn on the side gate", "door turn_on relay"),
        ("turn on shelly", "door turn_on shelly"),
        ("activate welcome", "door turn_on welcome"),
        ("run arrive", "door turn_on arrive"),
        ("关灯", "turn_off ceiling counter"),
        ("請 打開 客廳 的 燈", "turn_on lamp_1 lamp_2"),
        ("把所有的灯都关了", "turn_off ceiling counter lamp_1 lamp_2 shed"),
        ("把客厅的灯调到百分之三十", "set_brightness lamp_1 lamp_2 30"),
        ("空调调到二十四度", "set_temperature main 24"),
        ("拉上客厅的窗帘", "close blind"),
        ("一个小时后关灯", "turn_off ceiling counter 2030-01-31T21:00:00+00:00"),
        ("厨房的灯开着吗？", "ask ceiling counter"),
        ("灯关了吗", "ask ceiling counter"),
        ("厨房多少度", "ask warmth"),
        ("打开前门", "door unlock front"),
    ],
)
def test_sentence_resolves_to_action_and_entities(text, expected):
    assert describe_command(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "don't turn off the lights",
        "how do I turn off the lights",
        "kitchen lights on?",
        "why is the light on",
        "turn on lamp 3",
        "turn on lamp 12",
        "turn on the study light",
        "turn on the attic lights",
        "turn off the lights when I leave",
        "are the lights on",
        "set the thermostat to -5 degrees",
        "set the thermostat to twenty twenty",
        "turn on the lights for a while",
        "what's the temperature in Lisbon",
        "turn off the lights every day at nine",
        "i left the lights on",
        "别关灯",
        "不要把灯关了",
        "灯关了",
        "怎么开灯",
        "要开灯吗",
        "北京多少度",
    ],
)
def test_ambiguous_sentence_is_not_a_control_command(text):
    assert describe_command(text) in (None, "ask ceiling counter")


@given(
    st.sampled_from(["don't ", "never ", "should i ", "who will ", "别", "不要"]),
    st.sampled_from(
        ["turn on the lights", "unlock the front door", "lights off", "开灯", "把灯关了", "客厅的灯打开"]
    ),
)
def test_negation_or_question_is_not_a_command(prefix, command):
    assert describe_command(command) and describe_command(prefix + command) is None


@given(
    st.lists(
        st.sampled_from(
            [
                "turn",
                "on",
                "open",
                "all",
                "the",
                "door",
                "garage",
                "switches",
                "side gate",
                "welcome",
                "打开",
                "门",
            ]
        )
        | st.text(max_size=3),
        max_size=5,
    )
)
def test_home_control_command_never_targets_door(words):
    command = PARSER.parse_command(" ".join(words), NOW)
    if command and command.tool == "home_control" and "name" in command.arguments:
        assert not any(
            entity.is_door
            for entity in RESOLVER.find_entities(EntityQuery.from_arguments(command.arguments), "kitchen")
        )


def test_temperature_question_without_area_is_not_a_command():
    assert describe_command("what's the temperature") is describe_command("温度是多少") is None


def test_each_language_has_every_phrase():
    english, *others = load_language_data().values()
    for table in ("planned", "completed", "templates"):
        assert all(getattr(other, table).keys() == getattr(english, table).keys() for other in others)
