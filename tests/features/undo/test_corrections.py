"""A correction replaces a write only if it succeeds, and can itself be undone."""

import pytest
import pytest_asyncio

from gateway.agent.dialog import DialogStore
from gateway.memory.conversation_store import ConversationStore
from tests.support.scripted_dialogs import assert_dialog, create_speaker, open_dialog_agent

pytestmark = [pytest.mark.integration, pytest.mark.asyncio(loop_scope="module")]

DIALOGS = {
    "undo restores the earlier value": """
        set an alarm for 7 am
        change it to 8 am
        undo => 7 a.m.
        what alarms do I have => You have the alarm tomorrow at 7 a.m.
    """,
    "undo after two corrections": """
        set an alarm for 7 am
        no, 8
        no, 9
        undo
        what alarms do I have => You have the alarm tomorrow at 8 a.m.
    """,
    "failed correction keeps the original": """
        remind me to call mum tomorrow at 5 pm
        no, make it today at 1 am => already passed
        what reminders do I have => You have the reminder tomorrow at 5 p.m.: call mum.
    """,
    "failed correction can be corrected": """
        set a timer for 5 minutes
        no, make it 9000 hours => from one second
        no, make it 9 minutes => Timer set for 9 minutes.
        cancel all timers => I cancelled the timer for 9 minutes.
    """,
    "abandoned correction keeps the original": """
        add dentist to my calendar tomorrow at 3 pm
        no, next week => When
        never mind
        what's on my calendar tomorrow => dentist
    """,
    "answer completes a correction": """
        add dentist to my calendar tomorrow at 3 pm
        no, next week => When
        Tuesday at 4 pm => I added dentist on Tuesday
        what's on my calendar tomorrow => nothing
    """,
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def agent(tmp_path_factory):
    async with open_dialog_agent(tmp_path_factory.mktemp("undo")) as agent:
        yield agent


@pytest.mark.parametrize("name", DIALOGS)
async def test_dialog_leaves_expected_entries(agent, name):
    await assert_dialog(agent, DIALOGS[name])


async def test_correction_reports_a_write_that_it_cannot_revert(agent):
    caller = await create_speaker(agent)
    await assert_dialog(agent, "set an alarm for 7 am", caller)
    await assert_dialog(agent, "remember that the shed is green\nforget that")
    await assert_dialog(agent, "no, make it 8 => couldn't take back the earlier one", caller)


async def test_retraction_leaves_write_of_another_person(agent):
    await assert_dialog(agent, "add sweets to the shopping list", await create_speaker(agent, "child"))
    await assert_dialog(agent, "cancel that => There is nothing to undo.")


async def test_confirmation_prompt_that_quotes_a_note_is_local_only(agent):
    caller = await create_speaker(agent)
    await assert_dialog(
        agent, "note that the surprise is a trip to Rome\ndelete all my notes => Rome", caller
    )
    turns = await (await agent.resolve_instance(ConversationStore)).get_recent_turns(caller)
    assert turns[-1].labels.local_only


async def test_emergency_is_local_only(agent):
    caller = await create_speaker(agent)
    await assert_dialog(agent, "I smell gas => can't make phone calls", caller)
    assert (await agent.resolve_instance(DialogStore)).get_state(caller).previous.local_only
