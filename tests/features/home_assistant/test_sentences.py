"""Tests the commands of sentences and follow-ups in a large home. The caller is in the kitchen."""

import random
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from gateway.features.home_assistant.entities import (
    TARGET_ARGUMENTS,
    EntityCache,
    EntityQuery,
    ResolutionError,
)
from gateway.features.home_assistant.intents import HomeAssistantMatcher
from gateway.features.home_assistant.registry import build_resolver
from gateway.features.home_assistant.settings import HomeAssistantSettings
from gateway.nlu.command import PreviousCommand
from tests.support.large_home import LARGE_HOME
from tests.support.text_interpreter import TemplateInterpreter

CACHE = EntityCache()
CACHE.resolver = build_resolver(*LARGE_HOME, ())
PARSER = TemplateInterpreter(HomeAssistantMatcher(HomeAssistantSettings(), CACHE), timezone="UTC")
NOW = datetime(2030, 1, 31, 20, tzinfo=UTC)
IN_AN_HOUR = "2030-01-31T21:00:00+00:00"

# Each row is "sentence => commands", and "||" precedes a follow-up.
LOCATIONS = """
turn off the lights upstairs => turn_off bedroom second study desk
turn on the second floor lights => turn_on bedroom second study desk
switch off the kitchen and hall lights => turn_off kitchen cafe hall
turn on the kitchen, hall and study lights => turn_on kitchen cafe hall study desk
turn off the lights in the hall and the study => turn_off hall study desk
turn off the lights and the fan in the bedroom => turn_off bedroom second bedroom
turn off the hall light and the TV => turn_off hall tv
turn off the hall and study lights and the TV => turn_off hall study desk tv
turn on the reading lamp in the study => turn_on study
turn on the reading lamp => turn_on which_one
turn off all the lights except the bedroom => turn_off kitchen cafe hall study desk
turn all the lights off apart from the hall and the study => turn_off kitchen cafe bedroom second
turn off the lights except upstairs => turn_off kitchen cafe hall
turn off every light but the cafe lamp => turn_off kitchen hall bedroom second study desk
turn off all the lights except the nursery => turn_off which_exclusion
turn off everything in the bedroom => turn_off bedroom second bedroom tv ?
close the curtains => close curtain
open the kitchen shades => open blind curtain
关掉二楼的灯 => turn_off bedroom second study desk
把厨房和走廊的灯关了 => turn_off kitchen cafe hall
除了卧室，把所有的灯都关了 => turn_off kitchen cafe hall study desk
把除了臥室以外的燈都關掉 => turn_off kitchen cafe hall study desk
关掉所有的灯，除了书房 => turn_off kitchen cafe hall bedroom second
除了卧室其他灯都关掉 => turn_off kitchen cafe hall study desk
关掉所有灯除了婴儿房 => turn_off which_exclusion
"""
NAMES = """
turn on the café lamp => turn_on cafe
turn on the cafe lamp => turn_on cafe
turn on Tom and Jerry's radio => turn_on radio
Turn on Tom & Jerry's radio. => turn_on radio
turn off the A/C => turn_off bedroom
turn off the AC => turn_off bedroom
Turn off the A.C. => turn_off bedroom
turn on the 2nd lamp => turn_on second
turn on the second lamp => turn_on second
turn on 台灯 => turn_on desk
打开Café Lamp => turn_on cafe
"""
VALUES = f"""
set the bedroom fan to 60% => set_speed bedroom 60
put the fan on high => set_speed bedroom 100
set the fan to 3 => set_speed bedroom 3 ?
turn the fan down => decrease bedroom
set the lights to warm white => set_color_temperature kitchen cafe 2700
set the ceiling colour temperature to 3500 kelvin => set_color_temperature kitchen 3500
make the lights warmer => set_color_temperature kitchen cafe 2700
open the blinds halfway => set_position blind 50
close the curtains half way => set_position curtain 50
set the garden tap to twenty five percent => set_position garden 25
turn off the garden tap => close garden
turn the hall thermostat up two degrees => increase hall 2
lower the temperature in the bedroom by half a degree => decrease bedroom 0.5
up two degrees => increase which_one 2
set the nest to twenty one and a half => set_temperature hall 21.5
set the bedroom to 21 => set_temperature bedroom 21 ?
set the AC to heat => set_mode bedroom heat
change the lights from white to red => set_color kitchen cafe red
set the thermostat in the hall => set_temperature hall
brighter => brighten kitchen cafe
make the study a bit dimmer => dim study desk
dim the lights by 10% => dim kitchen cafe 10
turn the lights up => brighten kitchen cafe
light up the hall => turn_on hall
vacuum the study => clean rover
send Rover home => dock rover
pause the TV => pause tv
turn on the fan for 20 minutes => turn_on bedroom 1200
in an hour turn off the hall light => turn_off hall {IN_AN_HOUR}
turn on the fan at 9 pm for half an hour => turn_on bedroom 1800 {IN_AN_HOUR}
风扇调到百分之六十 => set_speed bedroom 60
把風扇開到最大 => set_speed bedroom 100
把灯调成暖光 => set_color_temperature kitchen cafe 2700
窗帘开一半 => set_position curtain 50
卧室空调调高两度 => increase bedroom 2
把卧室的温度调低一点 => decrease bedroom
卧室空调调到二十四度半 => set_temperature bedroom 24.5
卧室空调调成制热 => set_mode bedroom heat
降低亮度 => dim kitchen cafe
亮一点 => brighten kitchen cafe
台灯调暗一点 => dim desk
风扇开二十分钟 => turn_on bedroom 1200
把台灯打开半个小时 => turn_on desk 1800
一小时后关掉风扇 => turn_off bedroom {IN_AN_HOUR}
晚上九点把台灯关了 => turn_off desk {IN_AN_HOUR}
"""
FREE_WORDINGS = """
Lights, please. => turn_on kitchen cafe
can we have the cafe lamp on? => turn_on cafe
I want the light in the hall to be switched off => turn_off hall
I don't need the lights => turn_off kitchen cafe
it's too dark in here, turn on the lights => turn_on kitchen cafe
turn off the hall light, I'm going to bed => turn_off hall
it's getting dark in the study => brighten study desk ?
the lights are too bright => dim kitchen cafe ?
I'd like the lights to be pink => set_color kitchen cafe pink
give me a bit more light => brighten kitchen cafe
我要睡觉了，把灯关了 => turn_off kitchen cafe
太暗了开个灯 => turn_on kitchen cafe
书房有点暗 => brighten study desk ?
cut the hall lights off => turn_off hall
shut the bedroom lights => turn_off bedroom second
把灯调暗两成 => dim kitchen cafe 20
灯光调到五成 => set_brightness kitchen cafe 50
"""
QUESTIONS = """
which lights are on => ask kitchen cafe hall bedroom second study desk which on
how many lights are on downstairs => ask kitchen cafe hall count on
are all the doors locked => ask front back all locked
is the front door open => ask front open
is anyone home => ask jane any home
hall light still on => ask hall on
lights on? => ask kitchen cafe on
哪些灯还开着 => ask kitchen cafe hall bedroom second study desk which on
书房有灯没关吗 => ask study desk any on
前门锁了吗 => ask front locked
台灯关了 => ask desk off
"""
DOORS = """
open the front door => door unlock front
unlock the door => door unlock not_found
unlock all the doors => door unlock not_found
lock the doors => door lock front back
open the garage halfway => door set_position garage 50
open the barrier => door open barrier
press the intercom => door press intercom
arrive => door turn_on arrive
turn on the hall light and the side gate => turn_on hall; door turn_on gate
close the garage || open it => door open garage
turn on the fan || and the side gate => door turn_on gate
is the front door locked || unlock it => door unlock front
把车库门开到一半 => door set_position garage 50
"""
FOLLOW_UPS = f"""
turn on the hall light || turn it off => turn_off hall
turn on the study lights || a bit dimmer => dim study desk
turn on the study lights || set them to 50% => set_brightness study desk 50
turn on the fan || set it to 50% => set_speed bedroom 50
turn on the AC || up two degrees => increase bedroom 2
turn on the AC || make it warmer => increase bedroom
turn on the ceiling || make it warmer => set_color_temperature kitchen 2700
turn on the fan || turn it off in an hour => turn_off bedroom {IN_AN_HOUR}
turn on the fan || is it on => ask bedroom on
turn on the fan || turn off the lights => turn_off kitchen cafe
turn on the ceiling || no, the hall light => undo; turn_on hall
turn on the bedroom reading lamp || no, the study one => undo; turn_on study
turn off the lights || and the bedroom => turn_off bedroom second
turn off the hall light || and the study too => turn_off study desk
turn off the bedroom lights || and the fan => turn_off bedroom
set the AC to 21 || no, make it 19 => undo; set_temperature bedroom 19
turn the AC up two degrees || no, make it 19 => undo; set_temperature bedroom 19
turn the AC up two degrees || no, three => undo; increase bedroom 3
set the lights to 30% || and the study to 60% => set_brightness study desk 60
make the ceiling red || no, blue => undo; set_color kitchen blue
turn off all the lights || except the bedroom => undo; turn_off kitchen cafe hall study desk
open the garden tap || turn it off => close garden
dim the ceiling || a bit more => dim kitchen
turn on the fan || no, in an hour => undo; turn_on bedroom {IN_AN_HOUR}
is the hall light on || and the study? => ask study desk on
turn on the hall light, no wait, the ceiling => turn_on kitchen
Turn off the ceiling. No, wait, turn it on => turn_on kitchen
turn on the ceiling and dim it to 20% => turn_on kitchen; set_brightness kitchen 20
打开台灯 || 把它关了 => turn_off desk
打开台灯 || 再暗一点 => dim desk
打开台灯 || 调到百分之五十 => set_brightness desk 50
打开台灯 || 关掉 => turn_off desk
打开厨房的灯 || 不对，是走廊的灯 => undo; turn_on hall
关掉厨房的灯 || 还有卧室 => turn_off bedroom second
关掉厨房的灯 || 卧室的也关了 => turn_off bedroom second
卧室空调调到二十一度 || 不对，改成十九度 => undo; set_temperature bedroom 19
"""
NON_COMMANDS = [
    "why is the light still on",
    "why did you turn off the lights",
    "should the heating be on",
    "turn the lights on and the fan off",
    "turn off the lights after lunch",
    "turn it off",
    "set it to 50%",
    "the café lamp",
    "turn on the lights when it's dark",
    "it's too dark in the garden shed, turn on the lights",
    "it's getting dark",
    "good night",
    "天黑了再开灯",
    "lamp 3",
    "turn on the light, not the bedroom one",
    "next",
    "switch off",
    "turn off the garage",
    "just the fan",
    "I want the TV",
    "全都" * 60,
    "movies",
    "pause",
    "who is the president",
    "what is light",
    "open everything",
    "灯为什么还开着",
    "我把灯关了",
    "台灯",
    "窗帘拉开一点",
    "继续",
]


def describe_command(command):
    if command.tool == "undo":
        return "undo"
    try:
        entities = CACHE.resolver.find_entities(EntityQuery.from_arguments(command.arguments), "kitchen")
        targets = [entity.id.partition(".")[2] for entity in entities]
    except ResolutionError as error:
        targets = [error.reason]
    values = [
        str(value) for name, value in command.arguments.items() if name not in ("action", *TARGET_ARGUMENTS)
    ]
    words = [command.arguments.get("action", "ask"), *targets, *values]
    return " ".join(["door"] * (command.tool == "door_control") + words + ["?"] * command.is_doubtful)


def describe_dialog(text):
    """Return the commands of the last turn."""
    commands = ()
    for turn in text.split(" || "):
        previous = PreviousCommand(commands[-1], {}, commands[-1].tool != "home_state") if commands else None
        commands = PARSER.parse_commands(turn, NOW, previous=previous)
    return "; ".join(map(describe_command, commands))


@pytest.mark.unit
@pytest.mark.parametrize(
    "table",
    [LOCATIONS, NAMES, VALUES, FREE_WORDINGS, QUESTIONS, DOORS, FOLLOW_UPS],
    ids=["locations", "names", "values", "free_wordings", "questions", "doors", "follow_ups"],
)
def test_sentences_parse_to_expected_commands(table):
    expected = dict(row.split(" => ") for row in table.strip().splitlines())
    assert {text: describe_dialog(text) for text in expected} == expected


@pytest.mark.unit
def test_other_sentences_are_not_commands():
    assert {text: commands for text in NON_COMMANDS if (commands := describe_dialog(text))} == {}


@pytest.mark.unit
def test_random_word_sequences_never_select_only_doors_for_home_control():
    generator, command_count = random.Random(1), 0
    verbs = ["turn on", "open", "start", "activate", "turn off", "raise", "打开", "解锁"]
    words = [
        "the",
        "all",
        "and",
        "except",
        "hall",
        "garage",
        "side gate",
        "barrier",
        "arrive",
        "lights",
        "门",
    ]
    for _ in range(150):
        text = " ".join([generator.choice(verbs), *generator.choices(words, k=generator.randint(1, 3))])
        for command in PARSER.parse_commands(text, NOW):
            command_count += 1
            if command.tool == "home_control" and "which" not in describe_command(command):
                query = EntityQuery.from_arguments(command.arguments)
                entities = CACHE.resolver.find_entities(query, "kitchen")
                assert not all(entity.needs_door_control(query.action) for entity in entities), text
    assert command_count > 10


@pytest.mark.integration
def test_hassil_loads_on_demand_and_opens_no_socket():
    script = """
import sys
from gateway.features.home_assistant import component, intents
assert "hassil" not in sys.modules
events = []
sys.addaudithook(lambda event, _: event.startswith(("socket.", "subprocess.")) and events.append(event))
for code, text in [("en", "turn on the lights"), ("zh", "开灯")]:
    assert intents.get_recognizer(code).recognize_text(text, component.EntityCache.resolver)
assert not events, events
"""
    subprocess.run([sys.executable, "-c", script], check=True)
