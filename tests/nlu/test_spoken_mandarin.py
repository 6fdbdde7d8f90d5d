"""Mandarin as ASR writes it has the same commands as its typed form. The sentences are model-written."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.features.arithmetic.intents import ArithmeticMatcher
from gateway.features.home_assistant.entities import EntityCache
from gateway.features.home_assistant.intents import HomeAssistantMatcher
from gateway.features.home_assistant.registry import build_resolver
from gateway.features.home_assistant.settings import HomeAssistantSettings
from gateway.nlu.command import Command
from gateway.nlu.grammar import GRAMMARS
from gateway.nlu.numbers import find_durations
from tests.features.scheduling.matchers import MATCHERS
from tests.support.large_home import LARGE_HOME
from tests.support.text_interpreter import TemplateInterpreter

pytestmark = pytest.mark.unit

CACHE = EntityCache()
CACHE.resolver = build_resolver(*LARGE_HOME, ())
PARSER = TemplateInterpreter(
    *MATCHERS, ArithmeticMatcher(), HomeAssistantMatcher(HomeAssistantSettings(), CACHE), timezone="UTC"
)
NOW = datetime(2030, 1, 31, 10, tzinfo=UTC)

# Each typed sentence, and transcripts of it.
TRANSCRIPTS = {
    "定一个五分钟的计时器": ["定1个5分钟的计时器", "定一個 5 分鐘的計時器。", "定一个,5分钟。的计时器."],
    "计时二十分钟": ["计时2十分钟", "计时20min"],
    "计时两分三十秒": ["计时2分30", "计时两分三十"],
    "明天早上七点半叫我起床": ["明天早上7.30叫我起床", "明天早上7:30,叫我起床!", "明天早上7點半鐘叫我起床"],
    "定个六点二十的闹钟": ["定个6.20的闹钟", "定个6点20分的闹钟"],
    "明天七点叫我起床": ["明天7:00点叫我起床", "明天7点钟叫我起床"],
    "星期五早上八点一刻叫我起床": [
        "星期5早上8点1刻叫我起床",
        "周五早上8.1刻叫我起床",
        "禮拜5早上8:15叫我起床",
    ],
    "晚上八点零五分提醒我吃药": ["晚上8点零5分提醒我吃药", "晚上8.05提醒我吃药"],
    "下午两点提醒我看周报的数据": ["下午2点提醒我看周报,的数据", "下午二点提醒我 看周报的数据"],
    "三千五百加一百二等于多少": ["3千5百加1百2等于多少?", "3500加120等於多少"],
    "一万五除以三等于多少": ["1万5除以3等于多少"],
    "把卧室的灯调暗一点": ["把卧室的灯调暗1点", "把卧室的灯 调暗一点"],
    "把卧室的空调调到二十六点五度": [
        "把卧室的空调调到26度5",
        "把卧室的空调调到二十六度五",
        "把卧室的空调调到26.5℃",
    ],
    "把卧室温度设为二十四度": ["设定卧室温度24度", "设置卧室温度为二十四度"],
    "关灯，打开台灯": ["关灯 打开台灯", "關燈,打開檯燈。"],
}


@pytest.mark.parametrize("typed", TRANSCRIPTS)
def test_transcript_has_commands_of_typed_sentence(typed):
    expected = PARSER.parse_commands(typed, NOW)
    assert expected
    for transcript in TRANSCRIPTS[typed]:
        assert PARSER.parse_commands(transcript, NOW) == expected, transcript


@pytest.mark.parametrize(
    ("text", "seconds", "name"),
    [
        ("给汤定二十分钟", 1200, "汤"),
        ("米饭设25分钟", 1500, "米饭"),
        ("帮我给排骨定一个半小时", 5400, "排骨"),
    ],
)
def test_name_with_length_sets_timer(text, seconds, name):
    assert PARSER.parse_command(text, NOW) == Command("set_timer", {"seconds": seconds, "name": name})


@pytest.mark.parametrize("text", ["学校规定二十分钟", "我肯定十分钟", "给空调定两个小时", "会议定三十分钟"])
def test_length_of_another_subject_sets_no_timer(text):
    assert "set_timer" not in [command.tool for command in PARSER.parse_commands(text, NOW)]


def test_digit_with_own_unit_is_not_part_of_weekday_or_clock_time():
    assert PARSER.parse_command("3.14乘以2", NOW).arguments == {"expression": "3.14 * 2"}
    assert "T05:00" in PARSER.parse_command("每周5点叫我起床", NOW).arguments["at"]


@settings(max_examples=40, derandomize=True)
@given(st.lists(st.integers(1, 9), min_size=3, max_size=3))
def test_digits_between_chinese_scales_keep_their_value(digits):
    [duration] = find_durations("{}百{}十{}秒".format(*digits), GRAMMARS["zh"])
    assert duration.seconds == int("".join(map(str, digits)))
