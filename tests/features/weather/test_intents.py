"""Parsing of questions about the weather."""

from datetime import UTC, datetime

import pytest

from gateway.core.settings import Settings
from gateway.features.weather.intents import WeatherMatcher
from gateway.features.weather.settings import WeatherSettings
from gateway.nlu.command import Command, PreviousCommand
from gateway.nlu.frames import IntentFrame, SlotSpan
from tests.support.text_interpreter import TemplateInterpreter

pytestmark = pytest.mark.unit

WEDNESDAY = datetime(2027, 3, 10, 13, tzinfo=UTC)
INTERPRETER = TemplateInterpreter(WeatherMatcher(Settings(), None))


def parse_arguments(text, **context):
    command = INTERPRETER.parse_command(text, WEDNESDAY, **context)
    return command and command.arguments


def test_question_gives_place_period_and_topic():
    expected = {
        "do I need an umbrella": {"topic": "rain"},
        "What's the weather in Portland, Maine on Friday?": {"place": "Portland, Maine", "day": "2027-03-12"},
        "will it snow tonight": {"part": "night", "topic": "snow"},
        "give me the 7 day forecast": {"days": 7},
        "weather today and tomorrow": {"days": 2},
        "is it windy at 5 pm tomorrow": {"day": "2027-03-11", "part": "afternoon", "topic": "wind"},
        "what was the weather yesterday": {"day": "2027-03-09"},
        "will it be hot on my birthday": {"day": "unknown", "topic": "temperature"},
        "when is it going to rain": {"days": 7, "topic": "rain"},
        "what's the weather in my area": {},
        "这周天气怎么样": {"days": 5},
        "四川成都明天下午會下雨嗎": {
            "place": "成都，四川",
            "day": "2027-03-11",
            "part": "afternoon",
            "topic": "rain",
        },
        "what's the temperature in the living room": None,
        "when is sunset": None,
    }
    INTERPRETER.model.frames = dict.fromkeys(expected, IntentFrame("get_weather"))
    assert {text: parse_arguments(text) for text in expected} == expected


def test_partly_tagged_place_is_completed():
    text = "costa mesa weather"
    INTERPRETER.model.frames = {text: IntentFrame("get_weather", slots=(SlotSpan("place", 6, 10),))}
    assert parse_arguments(text) == {"place": "costa mesa"}


def test_follow_up_changes_only_what_it_names():
    arguments = {"place": "Oslo", "day": "2027-03-12", "topic": "rain"}
    expected = {
        "and tomorrow?": arguments | {"day": "2027-03-11"},
        "what about Paris": arguments | {"place": "Paris"},
        "what about Little Snoring?": arguments | {"place": "Little Snoring"},
        "and in the evening?": arguments | {"part": "evening"},
        "and the wind?": arguments | {"topic": "wind"},
        "will it snow?": arguments | {"topic": "snow"},
        "and at home today?": {"topic": "rain"},
        "那上海呢": arguments | {"place": "上海"},
        "what about dinner": None,
        "Brilliant.": None,
        "nice": None,
        "and I have a doctor's appointment tomorrow": None,
    }
    previous = PreviousCommand(Command("get_weather", arguments))
    assert {text: parse_arguments(text, previous=previous) for text in expected} == expected


def test_unconfigured_weather_is_left_to_a_configured_cloud():
    with_cloud = Settings(cloud={"url": "http://127.0.0.1:9", "model": "unused"})
    commands = [
        TemplateInterpreter(WeatherMatcher(with_cloud, weather)).parse_command("will it rain", WEDNESDAY)
        for weather in (None, WeatherSettings(enabled=False), WeatherSettings())
    ]
    assert commands == [None, None, Command("get_weather", {"topic": "rain"})]
