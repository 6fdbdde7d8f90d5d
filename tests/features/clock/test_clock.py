"""Questions about times and dates, from the sentence to the reply."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

import pytest

from gateway.core.clock import Clock
from gateway.core.data_labels import DataLabels
from gateway.core.resources import LOCALE_DIRECTORY
from gateway.core.settings import Settings
from gateway.features.clock.intents import ClockMatcher
from gateway.features.clock.tools import ClockTools
from gateway.nlu.command import Command
from gateway.nlu.frames import IntentFrame
from gateway.nlu.intents import Utterance
from gateway.nlu.time_zones import TABLE_FILE_NAME
from gateway.tools.tool import ToolContext
from tests.support.text_interpreter import CALLER

NOW = datetime(2027, 1, 13, 10, 5, tzinfo=ZoneInfo("Europe/London"))  # a Wednesday
MATCHER = ClockMatcher()


class FixedClock(Clock):
    def get_time(self):
        return NOW.timestamp()


def create_utterance(text, tool=None):
    empty = Utterance("", "", None, NOW, CALLER, None, IntentFrame(None))
    return empty.replace_text(text).with_frame(IntentFrame(tool))


async def run_commands(commands, language="en"):
    tools = ClockTools(Settings(timezone="Europe/London"), FixedClock())
    context = ToolContext("turn", replace(CALLER, language=language), DataLabels(CALLER.owner_id))
    commands = [commands] if isinstance(commands, Command) else commands or []
    results = [await getattr(tools, command.tool)(command.arguments, context) for command in commands]
    return " ".join(result.message for result in results)


async def get_reply(text, tool=None):
    """Uses the templates, or the frame of `tool`."""
    utterance = create_utterance(text, tool)
    commands = MATCHER.resolve_frame(utterance) if tool else MATCHER.match_request(utterance)
    return await run_commands(commands, utterance.grammar.code)


@pytest.mark.unit
async def test_time_question_is_answered():
    expected = {
        "what's the current time": "It's 10:05 a.m.",
        "what time is it in New York": "It's 5:05 a.m. in New York.",
        "What's the time in São Paulo?": "It's 7:05 a.m. in São Paulo.",
        "time in Portland, Maine": "It's 5:05 a.m. in Portland, Maine.",
        "what time is it in australia": "It's 9:05 p.m. in Australia, going by Sydney time.",
        "what time is it in Hawaii and Tokyo": "It's 12:05 a.m. in Hawaii. It's 7:05 p.m. in Tokyo.",
        "what time is it in UTC+8": "It's 6:05 p.m. UTC + 8 time.",
        "what's 3 pm in Tokyo": "When it's 3 p.m. here, it's 12 a.m. on Thursday in Tokyo.",
        "what is 3 pm Tokyo time": "When it's 3 p.m. in Tokyo, it's 6 a.m. here.",
        "what time is it in Paris when it's 4 pm in Denver": (
            "When it's 4 p.m. in Denver, it's 12 a.m. on Thursday in Paris."
        ),
        "what's the time difference between here and India": (
            "It's 3:35 p.m. in India, which is 5 hours 30 minutes later than here."
        ),
        "what time will it be in 3 hours": "That's today at 1:05 p.m.",
        "how long until 5 pm": "That's in 6 hours 55 minutes, today at 5 p.m.",
        "how long until 9 am": "That's in 22 hours 55 minutes, tomorrow at 9 a.m.",
        "how long since 9 am": "That was 1 hour 5 minutes ago, today at 9 a.m.",
        "hours until Friday": "That's in 1 day 13 hours 55 minutes, on Friday, January 15 at 12 a.m.",
        "东京三小时后是几点": "这里下午1点05分，是东京晚上10点05分。",
        "紐約現在幾點": "纽约现在是早上5点05分。",
        "北京和纽约时差多少": "北京比纽约快13小时，现在是晚上6点05分。",
        "东京下午三点是几点": "东京下午3点，是这里早上6点。",
    }
    assert {text: await get_reply(text) for text in expected} == expected


@pytest.mark.unit
async def test_date_question_is_answered():
    expected = {
        "how many days until Christmas": "It's 346 days until Saturday, December 25, 2027.",
        "how many days since Christmas": "It's 19 days since Friday, December 25, 2026.",
        "how many weeks until March 4": "It's 7 weeks and 1 day until Thursday, March 4, 2027.",
        "how many days are left this month": "It's 18 days until Sunday, January 31, 2027.",
        "how many days between March 3 and June 1": (
            "It's 90 days from Wednesday, March 3, 2027 to Tuesday, June 1, 2027."
        ),
        "days until Halloween": "It's 291 days until Sunday, October 31, 2027.",
        "when is Easter": "That's Sunday, March 28, 2027.",
        "what day is the 14th": "That's Thursday, January 14, 2027.",
        "what's the date in 4 days": "That's Sunday, January 17, 2027.",
        "what day was July 4 1976": "That was Sunday, July 4, 1976.",
        "what year is it": "It's Wednesday, January 13, 2027.",
        "is today Monday": "It's Wednesday, January 13, 2027.",
        "what week is it": "Wednesday, January 13, 2027 is in week 2.",
        "今天农历几号": "今天是农历马年腊月初六。",
        "农历八月十五是几号": "那天是2027年9月15日，星期三。",
        "离春节还有几天": "还有24天，那天是2027年2月6日，星期六。",
        "昨天星期几": "那天是2027年1月12日，星期二。",
    }
    assert {text: await get_reply(text) for text in expected} == expected


@pytest.mark.unit
async def test_unknown_place_is_reported_instead_of_the_local_time():
    for text in ("what time is it in Narnia", "any idea of the current Narnia time", "纳尼亚现在几点"):
        reply = await get_reply(text, "tell_time")
        assert reply.startswith(("I don't know the time zone of Narnia.", "我不知道纳尼亚")), text


@pytest.mark.unit
async def test_question_about_an_event_is_not_answered_with_the_present():
    texts = [
        "what time does the match start", "what day is the concert", "how many days until my birthday",
        "when is Diwali", "how long until it's done", "set the time zone to GMT",
        "会议几点", "我的生日是哪天",
    ]  # fmt: skip
    for tool in (None, *MATCHER.tools):
        assert [text for text in texts if await get_reply(text, tool)] == []


@pytest.mark.unit
async def test_frame_is_resolved_despite_other_words():
    assert (
        await get_reply("any idea how late it is over in Lisbon", "tell_time") == "It's 10:05 a.m. in Lisbon."
    )
    assert await get_reply("is the 23rd a Sunday", "tell_date") == "That's Saturday, January 23, 2027."


@pytest.mark.unit
def test_follow_up_replaces_the_place_or_the_date():
    def amend_command(text, command):
        return MATCHER.amend_command(create_utterance(text), command, "addition")

    assert amend_command("in Tokyo?", Command("tell_time", {"place": "Paris"})) == Command(
        "tell_time", {"place": "Tokyo"}
    )
    assert amend_command("明天呢", Command("tell_date")) == Command("tell_date", {"date": "2027-01-14"})
    countdown = Command("tell_date", {"date": "2027-12-25", "report": "days"})
    assert amend_command("Easter", countdown).arguments == {"date": "2027-03-28", "report": "days"}
    assert amend_command("bread", Command("tell_time")) is None


@pytest.mark.unit
async def test_arguments_from_an_llm_are_checked():
    assert await run_commands(Command("tell_time", {"place": "Asia/Tokyo"})) == "It's 7:05 p.m. in Tokyo."
    for command in (Command("tell_time", {"at": "25:00"}), Command("tell_date", {"date": "2027-02-30"})):
        assert await run_commands(command) == "There is no such date or time."
    assert "1900" in await run_commands(Command("tell_date", {"date": "2200-01-01", "report": "lunar"}))


@pytest.mark.unit
def test_place_tables_name_only_existing_zones():
    tables = [path.read_text("utf-8") for path in LOCALE_DIRECTORY.glob(f"*/{TABLE_FILE_NAME}")]
    zones = {line.split("\t")[1] for table in tables for line in table.splitlines()[1:]}
    assert zones
    assert zones <= available_timezones()


@pytest.mark.system
def test_hub_tells_the_time_in_another_zone(hub, device):
    assert hub.get_reply(device, "What time is it in Tokyo?").endswith(" in Tokyo.")
