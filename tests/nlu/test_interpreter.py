"""Self-corrections, compound requests, follow-ups and undo. The sentences are model-written."""

import time

import pytest
import pytest_asyncio
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.locales.normalization import fold_case
from gateway.nlu.clauses import split_clauses
from gateway.nlu.command import Command, DialogContext, PreviousCommand
from gateway.nlu.corrections import find_corrections
from gateway.nlu.frames import IntentFrame, SlotSpan
from gateway.nlu.grammar import GRAMMARS
from gateway.nlu.interpreter import Interpreter
from gateway.nlu.request_parser import MAX_COMMAND_CHARS
from tests.support.scripted_dialogs import WEDNESDAY, assert_dialog, create_speaker, open_dialog_agent
from tests.support.text_interpreter import CALLER

uses_agent = pytest.mark.asyncio(loop_scope="module")

# Each sentence, and for each of its commands the tool and some of the arguments.
SENTENCES = {
    "timer for five, no wait, seven minutes": [("set_timer", {"seconds": 420})],
    "set a timer for five no wait seven minutes": [("set_timer", {"seconds": 420})],
    "set a pasta timer for ten minutes, sorry, twelve": [("set_timer", {"seconds": 720, "name": "pasta"})],
    "set an alarm for 7 am, no wait, 8": [("set_alarm", {"at": "2030-03-07T08:00:00+00:00"})],
    "remind me at five, no, six to call mum": [("set_reminder", {"at": "2030-03-06T18:00:00+00:00"})],
    "add orange juice, I mean apple juice to the list": [("add_to_list", {"items": ["apple juice"]})],
    "put white bread no brown bread on the list": [("add_to_list", {"items": ["brown bread"]})],
    "set a timer for 5 minutes, actually never mind": [("stop", {})],
    "定一个五分钟，不对，七分钟的计时器": [("set_timer", {"seconds": 420})],
    "提醒我明天下午三点，哦不，四点开会": [("set_reminder", {"at": "2030-03-07T16:00:00+00:00"})],
    "wake me at seven er eight": [("set_alarm", {"at": "2030-03-07T08:00:00+00:00"})],
    "wake me at seven er thirty": [("set_alarm", {"at": "2030-03-07T07:30:00+00:00"})],
    "五点，额，五点半提醒我下楼": [("set_reminder", {"at": "2030-03-06T17:30:00+00:00", "text": "下楼"})],
    "计时五分钟把鸡蛋加到购物清单": [("set_timer", {"seconds": 300}), ("add_to_list", {"items": ["鸡蛋"]})],
    "remind me at six to say sorry to Bob": [("set_reminder", {"text": "say sorry to Bob"})],
    "um can you set a timer for like 3 minutes please": [("set_timer", {"seconds": 180})],
    "so, uh, I need a a timer for, um, twelve minutes": [("set_timer", {"seconds": 720})],
    "set a rice timer for 15 minutes and a chicken timer for 40": [
        ("set_timer", {"seconds": 900, "name": "rice"}),
        ("set_timer", {"seconds": 2400, "name": "chicken"}),
    ],
    "set a timer for 20 minutes and add olive oil to the list": [
        ("set_timer", {"seconds": 1200}),
        ("add_to_list", {"items": ["olive oil"]}),
    ],
    "設一個二十分鐘的計時器，順便把橄欖油加到購物清單": [
        ("set_timer", {"seconds": 1200}),
        ("add_to_list", {"items": ["橄榄油"]}),
    ],
    "remind me at 8 to take my pills and at 9 to go to bed": [
        ("set_reminder", {"text": "take my pills"}),
        ("set_reminder", {"text": "go to bed"}),
    ],
    "remind me at six to feed the cat and turn off the oven": [
        ("set_reminder", {"text": "feed the cat and turn off the oven"})
    ],
    "set a timer for an hour and 20 minutes": [("set_timer", {"seconds": 4800})],
    "set a timer for 10 minutes and call it pasta": [("set_timer", {"seconds": 600, "name": "pasta"})],
    "can you let everybody know that the taxi is here": [("announce", {"text": "the taxi is here"})],
    "actually cancel that": [("undo", {})],
    "put it back": [("undo", {})],
    "shut up": [("stop", {})],
    "闭嘴": [("stop", {})],
    "that stays between you and me": [("keep_private", {})],
    "Timer for 20 seconds, er, 20 minutes.": [("set_timer", {"seconds": 1200})],
    "定个五分钟的计时器，算了还是八分钟吧": [("set_timer", {"seconds": 480})],
    "要是明天不下雨就六点叫我": [],
    "pause the timer a sec": [("change_timer", {"action": "pause"})],
    "好": [],
    "don't set a timer": [],
    "don't cancel my alarm": [],
    "if the match is on, cancel my alarm": [],
    "tell me a story and make it funny": [],
}

DIALOGS = {
    "correction replaces the write": """
        set a timer for 5 minutes
        no, make it ten => Timer set for 10 minutes.
        cancel all timers => I cancelled the timer for 10 minutes.
    """,
    "correction in Mandarin": """
        定个五分钟的计时器
        不对，改成十分钟 => 10分钟
        算了 => 已取消10分钟的计时器
        计时器还剩多久 => 没有
    """,
    "retraction": """
        set a timer for 5 minutes
        and another one for the garlic bread, eight minutes => Garlic bread timer set for 8 minutes.
        forget it => I cancelled the garlic bread timer.
        undo => I cancelled the timer for 5 minutes.
        undo => There is nothing to undo.
    """,
    "retraction after chat reverts nothing": """
        set a timer for 5 minutes
        who wrote Hamlet
        never mind => Okay.
        how long is left on the timer => minutes
    """,
    "restatement": """
        wake me at seven
        no, I said set an alarm for eight
        what alarms do I have => You have the alarm tomorrow at 8 a.m.
    """,
    "correction after a complaint": """
        set a timer for 20 minutes
        That's too long, 7. => Timer set for 7 minutes.
        actually don't => I cancelled the timer for 7 minutes.
    """,
    "proposal with a marker": """
        wake me at seven
        Bit early, go with 7:30. => 7:30 a.m.
        how about 7:15 instead => 7:15 a.m.
        what alarms do I have => You have the alarm tomorrow at 7:15 a.m.
    """,
    "proposal in Mandarin": """
        明天早上八点叫我
        有点晚，七点半吧 => 7点30分
        以后每个工作日都这样 => 每个工作日
        七点十分也定一个 => 7点10分
    """,
    "proposal without a marker is confirmed": """
        set a timer for ten minutes
        hmm the packet says twelve => Shall I go ahead?
        yes => Timer set for 12 minutes.
        the box says nine => Shall I go ahead?
        no
        cancel all timers => I cancelled the timer for 12 minutes.
    """,
    "answer after a lead-in": """
        set a timer => How long
        oh I don't know, maybe ten minutes => Timer set for 10 minutes.
    """,
    "rejected word of a label is replaced": """
        set an egg timer for 5 minutes
        no, not eggs, rice => Rice timer set for 5 minutes.
        明天下午三点提醒我给妈妈打电话
        不是妈妈是爸爸 => 给爸爸打电话
    """,
    "regret and redo": """
        wake me at seven
        undo => I cancelled
        no, put it back => Alarm set
        cancel my alarm
        No, keep it! => I restored the alarm
    """,
    "retracted request leaves the previous write": """
        wake me at seven
        set a timer for 5 minutes, never mind => Okay.
        what alarms do I have => 7 a.m.
    """,
    "named tool is confirmed or asks": """
        stick a quarter of an hour on the timer => 15 minutes
        remind me twenty minutes after the match ends to ring steve => When should I remind you
    """,
    "day of an unknown event is asked for": """
        Put the leaving do in my calendar for 7 p.m. the day Tom gets back. => When exactly
    """,
    "undo covers a compound request": """
        set a timer for 3 minutes and wake me at seven
        undo => alarm
        what timers do I have => You have no timers.
    """,
    "each missing value is asked for": """
        set a timer and set an alarm => How long
        five minutes => What time
        seven am => Alarm set to ring tomorrow at 7 a.m.
    """,
    "unparsed clause is reported": """
        set a timer for 5 minutes and play some jazz => please ask for it separately: play some jazz.
    """,
    "question survives a read": """
        remind me to call mum => When
        what time is it
        at six => today at 6 p.m.: call mum
    """,
    "write can be corrected after a read": """
        set a timer for 8 minutes
        what's the time
        make it ten => Timer set for 10 minutes.
        cancel all timers => I cancelled the timer for 10 minutes.
    """,
    "pronoun refers to an earlier clause": """
        set a timer for 20 minutes and add capers to the list
        pause it => paused
    """,
    "referent survives thanks": """
        set a timer for 5 minutes
        thanks
        pause it => paused
    """,
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def agent(tmp_path_factory):
    async with open_dialog_agent(tmp_path_factory.mktemp("interpreter")) as agent:
        yield agent


async def parse_commands(agent, text, previous=None):
    interpreter, context = await agent.resolve_instance(Interpreter), DialogContext(previous=previous)
    return interpreter.interpret_text(text, WEDNESDAY.timestamp(), CALLER, context).commands


@pytest.mark.integration
@uses_agent
@pytest.mark.parametrize("text", SENTENCES)
async def test_sentence_yields_its_commands_in_order(agent, text):
    commands = await parse_commands(agent, text)
    assert [command.tool for command in commands] == [tool for tool, _ in SENTENCES[text]]
    for command, (_, arguments) in zip(commands, SENTENCES[text], strict=True):
        assert arguments.items() <= command.arguments.items() and not command.is_doubtful


@pytest.mark.integration
@uses_agent
@pytest.mark.parametrize("name", DIALOGS)
async def test_dialog_has_expected_replies(agent, name):
    await assert_dialog(agent, DIALOGS[name])


@pytest.mark.integration
@uses_agent
@pytest.mark.parametrize(
    "remark",
    [
        "last time it took twenty minutes",
        "I'll be back in five",
        "great, dinner's at seven",
        "let's say five minutes per side",
        "上次煮了二十分钟",
        "那个会要开两个小时",
    ],
)
async def test_remark_does_not_amend_previous_write(agent, remark):
    previous = PreviousCommand(Command("set_timer", {"seconds": 600}), has_written=True)
    assert not await parse_commands(agent, remark, previous)


@pytest.mark.integration
@uses_agent
async def test_reported_action_is_not_a_command(agent):
    for report in ("I cancelled the timer", "He added milk to the shopping list", "他把牛奶加到购物清单了"):
        assert not await parse_commands(agent, report)
    assert await parse_commands(agent, "get milk added to the shopping list")


@pytest.mark.integration
@uses_agent
async def test_fragment_after_chat_is_not_added_to_list(agent):
    caller = await create_speaker(agent)
    await assert_dialog(agent, "add tape to the packing list\nwho wrote Hamlet\nand Macbeth?", caller)
    assert (await agent.run_turn(caller, "what's on the packing list")).text == "The packing list has tape."


@pytest.mark.integration
@uses_agent
@pytest.mark.parametrize("text", ["look up the train times tomorrow", "play some jazz tomorrow"])
async def test_other_request_with_a_time_does_not_amend_previous_write(agent, text):
    caller = await create_speaker(agent)
    await assert_dialog(agent, "remind me at five to stir the soup", caller)
    assert "soup" not in (await agent.run_turn(caller, text)).text


@pytest.mark.integration
@uses_agent
async def test_adult_cannot_undo_write_of_other_adult(agent):
    await assert_dialog(agent, "add saffron to the shopping list => I added saffron")
    await assert_dialog(agent, "undo => There is nothing to undo.")


@pytest.mark.integration
@uses_agent
async def test_undo_does_not_restore_forgotten_content(agent):
    script = """
        add a trombone to the gift list
        clear the gift list
        forget about the trombone
        yes
        undo
        what's on the gift list
    """
    caller = await create_speaker(agent)
    replies = [(await agent.run_turn(caller, line.strip())).text for line in script.strip().splitlines()]
    assert "trombone" in replies[1] and "trombone" not in " ".join(replies[-2:])


@pytest.mark.integration
@uses_agent
@pytest.mark.parametrize("phrase", ["set a timer for 5, no wait, ", "add milk and ", "不对，定个闹钟，"])
async def test_repetitive_sentence_is_parsed_in_bounded_time(agent, phrase):
    start_seconds = time.thread_time()
    await parse_commands(agent, (phrase * MAX_COMMAND_CHARS)[:MAX_COMMAND_CHARS])
    assert time.thread_time() - start_seconds < 5  # an exponential search would take hours


@pytest.mark.unit
@pytest.mark.parametrize("code", GRAMMARS)
def test_every_pattern_compiles(code):
    GRAMMARS[code].patterns.compile_all()
    assert GRAMMARS[code].patterns.keys() == GRAMMARS[code].tables["patterns"].keys()


@pytest.mark.unit
def test_slot_is_aligned_with_normalized_text():
    text, normalized = "Please, add Ben & Jerry’s to it.", "add ben jerry's to it"
    [slot] = IntentFrame("add_to_list", slots=(SlotSpan("item", 12, 25),)).align_slots(text, normalized).slots
    assert normalized[slot.start : slot.end] == "ben jerry's"


WORDS = [
    "set a timer",
    "add",
    "and",
    "then",
    "no wait",
    "sorry",
    "5",
    "İ",
    ",",
    ".",
    "然後",
    "不對",
    "把",
    "，",
]


@pytest.mark.unit
@settings(derandomize=True, max_examples=60)
@given(st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join), st.sampled_from(sorted(GRAMMARS)))
def test_clauses_and_corrections_are_ordered_ranges_of_text(text, code):
    folded = fold_case(text)
    offsets = [offset for part in split_clauses(folded, GRAMMARS[code]) for offset in (part.start, part.stop)]
    assert offsets == sorted(offsets) and (offsets[0], offsets[-1]) == (0, len(text))
    for correction in find_corrections(folded, GRAMMARS[code]):
        assert (
            (correction.replaced_start or 0) <= correction.marker_start < correction.repair_start <= len(text)
        )
