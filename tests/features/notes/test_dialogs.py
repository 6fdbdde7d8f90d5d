"""Spoken dialogs about notes and remembered facts. They are model-written."""

import pytest
import pytest_asyncio

from gateway.memory.repository import MemoryRepository
from tests.support.scripted_dialogs import assert_dialog, create_speaker, open_dialog_agent

pytestmark = [pytest.mark.integration, pytest.mark.asyncio(loop_scope="module")]

DIALOGS = {
    "dictation": """
        take a note => What should the note say?
        set a timer for the bread next time => I saved that note.
        take a note
        never mind
        read my notes => Your notes say: set a timer for the bread next time
    """,
    "undo restores the corrected note": """
        remember I parked on level 3
        remember I parked on level 5
        no, level 6 => I saved that note.
        where did I park => level 6
        undo => I deleted that note.
        where did I park => level 5
    """,
    "undo restores the superseded note": """
        remember I parked on level 3
        remember I parked on level 5
        undo => I deleted that note.
        where did I park => level 3
    """,
    "deletion": """
        make a note that Ravi owes me £20
        make a note that Ravi's party is in June
        note to self, the gutter is leaking
        delete my last note => I deleted that note.
        what did I note about the gutter => I found no note about that.
        undo => I put that note back.
        delete the note about Ravi => Which note do you mean
        the party one => I deleted that note.
        delete all my notes => delete 2 notes. Shall I go ahead?
        yes
        read my notes => You have no notes.
    """,
    "forgetting is irreversible": """
        remember I parked on level 3
        forget where I parked => Shall I go ahead?
        yes => I deleted 1 memory
        undo
        read my notes => You have no notes.
    """,
    "mandarin": """
        记个笔记 => 要记什么？
        備用鑰匙在花盆下面 => 已经记下了。
        备用钥匙放哪了 => 備用鑰匙在花盆下面
        删掉最后一条笔记 => 已删除那条笔记。
    """,
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def agent(tmp_path_factory):
    async with open_dialog_agent(tmp_path_factory.mktemp("notes")) as agent:
        yield agent


@pytest.mark.parametrize("name", DIALOGS)
async def test_dialog_needs_no_llm(agent, name):
    agent.llm.requests.clear()
    await assert_dialog(agent, DIALOGS[name])
    assert agent.llm.requests == []


async def test_note_is_read_without_resolved_dates(agent):
    caller = await create_speaker(agent)
    await agent.run_turn(caller, "make a note that the bins go out on Monday")
    assert (await agent.run_turn(caller, "read my notes")).text == "Your notes say: the bins go out on Monday"


async def test_note_of_another_person_is_not_deleted(agent):
    author = await create_speaker(agent)
    await agent.run_turn(author, "make a note that the tent is in the loft")
    await assert_dialog(agent, "delete the note about the tent => I found no note about that.")
    await assert_dialog(agent, "read my notes => tent", author)


@pytest.mark.parametrize(
    ("statements", "question"),
    [
        (["We keep the spare key under the blue pot"], "where did we put the spare key"),
        (["Mia's shoe size is 31", "actually Mia's shoe size is 32 now"], "what's Mia's shoe size"),
        (["I drive a Skoda", "I sold the Skoda and bought a Kia"], "what car do I drive"),
        (["I'm allergic to peanuts"], "am I allergic to anything"),
        (["米娅的鞋码是31", "其实米娅的鞋码现在是32"], "米娅的鞋码是多少"),
    ],
)
async def test_question_is_answered_with_the_current_fact(agent, statements, question):
    caller, repository = await create_speaker(agent), await agent.resolve_instance(MemoryRepository)
    await assert_dialog(agent, "\n".join(statements), caller)
    agent.llm.requests.clear()
    await assert_dialog(agent, f"{question} => {statements[-1]}", caller)
    assert agent.llm.requests == []
    assert [memory.text for memory in await repository.list_statements(caller.owner_id, 9)] == statements[-1:]
