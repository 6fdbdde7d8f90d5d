"""Spoken calendar dialogs, which start at 2 p.m. on Wednesday 6 March 2030. They are model-written."""

import pytest
import pytest_asyncio

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.features.calendar.repository import EventRepository
from tests.support.fake_services import build_icalendar
from tests.support.scripted_dialogs import assert_dialog, create_speaker, open_dialog_agent

pytestmark = [pytest.mark.integration, pytest.mark.asyncio(loop_scope="module")]

DIALOGS = {
    "move": """
        put haircut in my calendar for Friday at 3 pm => I added haircut on Friday, March 8 at 3 p.m.
        move my haircut to Thursday => I moved haircut to tomorrow at 3 p.m.
        move it to four => tomorrow at 4 p.m.
        no, five => tomorrow at 5 p.m.
        push it back an hour => tomorrow at 6 p.m.
        undo => I moved haircut back to tomorrow at 5 p.m.
        am I free on Thursday afternoon => haircut tomorrow at 5 p.m.
        and Friday? => There's nothing in the calendar on Friday, March 8.
        what's next => haircut
        cancel it => I cancelled haircut tomorrow at 5 p.m.
    """,
    "missing values": """
        add an event to my calendar => What is the event?
        dinner at Luigi's => When should I schedule dinner?
        Friday => When exactly
        half past seven => I added dinner on Friday, March 8 at 7:30 p.m., at Luigi's.
        make it two hours => at 7:30 p.m. until 9:30 p.m.
        move the dinner to eight => Friday, March 8 at 8 p.m. until 10 p.m.
        where is it => at Luigi's
    """,
    "unparsed time keeps the day": """
        put golf in my calendar on Friday after lunch => When exactly should I schedule golf?
        two => I added golf on Friday, March 8 at 2 p.m.
        no, Monday => I added golf on Monday, March 11 at 2 p.m.
        actually it's at the links => golf on Monday, March 11 at 2 p.m., at the links
        what's on Friday => nothing
        move golf to next week => When exactly should I move golf to?
        Friday => I moved golf to Friday, March 15 at 2 p.m.
    """,
    "vague correction keeps the day": """
        put the fair in my calendar for Sunday => on Sunday, March 10, all day
        no, in the afternoon => When exactly
        three => I added fair on Sunday, March 10 at 3 p.m.
        and the quiz at eight => I added quiz on Sunday, March 10 at 8 p.m.
        what's on my calendar
        cancel the second one => I cancelled quiz
    """,
    "relative days": """
        put yoga in my calendar on Friday at six pm
        no the week after => I added yoga on Friday, March 15 at 6 p.m.
        move it to the day after => I moved yoga to Saturday, March 16 at 6 p.m.
        what's on March 15th => nothing
        and the day after? => yoga
    """,
    "added weekday and source time without a day": """
        put swimming in the calendar for Monday at 4
        And Wednesday. => I added swimming on Wednesday, March 13 at 4 p.m.
        put the dentist in my calendar for Friday at 2
        move the dentist from 2 to 4 => I moved dentist to Friday, March 8 at 4 p.m.
        move the dentist to the same time next week => Friday, March 15 at 4 p.m.
        reschedule it
        Monday, same time => I moved dentist to Monday, March 11 at 4 p.m.
    """,
    "new length": """
        schedule a one to one meeting on Friday at 2 => I added one to one meeting on Friday
        make it finish at 4 => at 2 p.m. until 4 p.m.
        extend it by half an hour => at 2 p.m. until 4:30 p.m.
        晚十分钟 => 下午2点10分到下午4点40分
        开一个小时 => 改到3月8日星期五下午2点10分。
    """,
    "short month": """
        add rent to my calendar on March 31st every month
        what's on April 30th => rent
        when's the rent => rent on Tuesday, April 30
    """,
    "corrected target stays in the evening": """
        add lunch to my calendar on Friday at noon
        move it to 7 pm
        no, 7:30 => I moved lunch to Friday, March 8 at 7:30 p.m.
    """,
    "conflicting answer keeps the day": """
        schedule a meeting on Monday morning => When exactly
        3 pm => I added meeting on Monday, March 11 at 3 p.m.
    """,
    "several matches": """
        add team meeting to my calendar tomorrow at 10
        and board meeting at 2 => I added board meeting tomorrow at 2 p.m.
        cancel my meeting => team meeting tomorrow at 10 a.m.; or board meeting at 2 p.m.?
        the one at two => I cancelled board meeting
        undo => I put back board meeting
        move my meeting to Friday => Which one
        the first one => I moved team meeting to Friday, March 8 at 10 a.m.
    """,
    "generic title is a guess": """
        put the vet in my calendar for Monday at 9
        cancel my appointment => Do you mean vet on Monday, March 11 at 9 a.m.?
        yes => I cancelled vet
    """,
    "bulk deletion": """
        add yoga to my calendar every Thursday at 6 pm => repeating every week
        put the vet in my calendar for tomorrow at 9
        clear my calendar for tomorrow => cancel 2 events: vet tomorrow at 9 a.m.; yoga at 6 p.m. Shall
        yes => I cancelled 2 events
        when is my yoga => yoga on Thursday, March 14
        undo => I put back 2 events
        what's on tomorrow => vet tomorrow at 9 a.m.; yoga at 6 p.m.
    """,
    "series with an override": """
        add choir to my calendar every Monday at 7 pm until March 20th => until
        move Monday's choir to Tuesday => Tuesday, March 12 at 7 p.m.
        clear my calendar => choir, with all its repeats
        yes
        what's next => There's nothing in the calendar coming up.
        undo
        what's on this month => choir on Tuesday, March 12 at 7 p.m.; choir on Monday, March 18 at 7 p.m.
        undo => I moved choir back to Monday, March 11
        what's on March 25th => nothing
    """,
    "reminders of the day": """
        remind me tomorrow at 9 am to water the plants
        what's on tomorrow => Reminders: water the plants at 9 a.m.
    """,
    "answer from memory": """
        remember that my wedding anniversary is on the 4th of May
        when is my wedding anniversary => 4th of May
    """,
    "mandarin": """
        安排一个会议 => 会议是什么时候？
        明天上午十点 => 已添加：明天上午10点，会议。
        推遲半個小時 => 已把会议改到明天上午10点30分。
        我明天有什么安排 => 日历上有：明天上午10点30分，会议。
        把它取消 => 已取消
        撤销 => 已恢复
        改成四点 => 已把会议改到明天下午4点。
        清空我的日历 => 要继续吗？
    """,
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def agent(tmp_path_factory):
    async with open_dialog_agent(tmp_path_factory.mktemp("calendar")) as agent:
        yield agent


@pytest.mark.parametrize("name", DIALOGS)
async def test_dialog_needs_no_llm(agent, name):
    await assert_dialog(agent, DIALOGS[name])
    assert agent.llm.requests == []


async def import_event(agent, owner, properties):
    repository = await agent.resolve_instance(EventRepository)
    await repository.import_file(build_icalendar(properties).encode(), DataLabels(owner))


async def test_undo_keeps_event_that_changed_again(agent):
    caller = await create_speaker(agent)
    await import_event(agent, caller.owner_id, "UID:s\nSUMMARY:Scan\nDTSTART:20300308T090000")
    await assert_dialog(agent, "move the scan to Monday => I moved Scan", caller)
    await import_event(agent, caller.owner_id, "UID:s\nSUMMARY:Scan\nDTSTART:20300312T110000")
    await agent.run_turn(caller, "undo")
    await assert_dialog(agent, "when is my scan => Tuesday, March 12 at 11 a.m.", caller)


async def test_bulk_deletion_by_child_keeps_household_event(agent):
    await import_event(agent, HOUSEHOLD, "UID:f\nSUMMARY:Fair\nDTSTART:20320605T100000")
    script = """
        put football in my calendar for June 5th 2032 at 2 pm
        clear my calendar for June 5th 2032 => cancel football
        yes => I left 1 event that you can't change.
        what's on June 5th 2032 => Fair
    """
    await assert_dialog(agent, script, await create_speaker(agent, "child"))
