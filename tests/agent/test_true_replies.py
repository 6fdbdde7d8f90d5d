"""No route speaks a claim that no tool backs, and a refusal names its cause."""

import re

import pytest

from gateway.locales import LANGUAGES
from gateway.memory.conversation_store import ConversationStore
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.tool import ToolResult
from tests.agent.helpers import wait_for_announcement
from tests.support.fake_servers import make_tool_call

pytestmark = [pytest.mark.integration, pytest.mark.asyncio(loop_scope="module")]

EN, PHRASES = LANGUAGES["en"].phrases, FORMATTERS["en"].phrases
UNUSUAL_CLAIM = "That one's in the bag."  # no pattern matches it


@pytest.mark.parametrize(
    ("text", "language", "key"),
    [
        ("call mum", "en", "missing_calls"),
        ("order a large pizza", "en", "missing_purchases"),
        ("turn off the kitchen light", "en", "missing_home"),
        ("descale the boiler", "en", "no_tool"),
        ("幫我打電話給媽媽", "zh", "missing_calls"),
        ("把客厅的灯关了", "zh", "missing_home"),
    ],
)
async def test_action_without_call_is_refused_with_cause(
    agent, caller, fake_ollama, fake_cloud, text, language, key
):
    fake_ollama.script, fake_cloud.script = [[UNUSUAL_CLAIM]], [[UNUSUAL_CLAIM]]
    reply = await agent.run_turn(caller, text)
    assert (reply.text, reply.terminal_event.code) == (FORMATTERS[language].phrases[key], "cannot_do")


@pytest.mark.parametrize("reply", ["Which restaurant do you mean?", "I can't descale a boiler."])
async def test_question_or_refusal_of_llm_is_spoken(agent, caller, fake_cloud, reply):
    fake_cloud.script = [[reply]]
    assert (await agent.run_turn(caller, "Ask the cloud to descale the boiler")).text == reply


async def test_refusal_cannot_carry_claim(agent, caller, fake_cloud):
    fake_cloud.script = [["I can't reach the boiler, but that one's in the bag."]]
    assert (await agent.run_turn(caller, "Ask the cloud to descale the boiler")).text == PHRASES["no_tool"]


async def test_answer_to_question_about_action_is_checked_as_action(agent, caller, fake_cloud):
    fake_cloud.script = [["Which pizza would you like?"], [UNUSUAL_CLAIM]]
    await agent.run_turn(caller, "Ask the cloud to order a pizza")
    assert (await agent.run_turn(caller, "the pepperoni")).text == PHRASES["missing_purchases"]


async def test_assent_to_missed_correction_is_not_spoken(agent, caller, fake_ollama, fake_cloud):
    agent.register_tool("beep", risk="low")
    fake_cloud.script = [[make_tool_call("beep", {})]]
    await agent.run_turn(caller, "Ask the cloud to do the job")
    fake_ollama.script, fake_cloud.script = [["All right."]], [["All right."]]
    assert "did nothing" in (await agent.run_turn(caller, "oops, too long")).text


async def test_built_in_message_replaces_words_of_llm(agent, caller, fake_cloud):
    call = make_tool_call("set_timer", {"seconds": 300})
    fake_cloud.script = [["I'll order it.", call], ["Timer set for ten minutes, and the pizza is sorted."]]
    reply = await agent.run_turn(caller, "Ask the cloud to set a timer and order a pizza")
    assert reply.text.startswith("Timer set for 5 minutes.") and not re.search("ten|pizza|order", reply.text)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "I used beep."),
        ({"read_only": True}, EN["nothing_changed"]),
        ({"risk": "medium"}, "I'm about to use beep. Shall I go ahead?"),
        ({"owner": "another"}, PHRASES["denied_other_person"]),
    ],
)
async def test_other_unconfirmed_or_denied_call_backs_no_claim(agent, caller, fake_cloud, options, expected):
    agent.register_tool("beep", **{"risk": "low"} | options)
    fake_cloud.script = [["Done! ", make_tool_call("beep", {})], [UNUSUAL_CLAIM]]
    assert (await agent.run_turn(caller, "Ask the cloud to turn off the light")).text == expected


async def test_failed_call_backs_no_claim(agent, caller, fake_cloud):
    agent.register_tool("lamp", lambda _: 1 / 0, risk="low")
    fake_cloud.script = [[make_tool_call("lamp", {})], [UNUSUAL_CLAIM]]
    reply = await agent.run_turn(caller, "Ask the cloud to turn off the lamp")
    assert reply.text == LANGUAGES["en"].failures["tool_failed"]


async def test_background_job_announces_no_claim(agent, caller, fake_cloud):
    async def find_nothing(_):
        return ToolResult("ok", "No rows.")

    agent.register_tool("survey", find_nothing, risk="low", read_only=True, background=True)
    fake_cloud.script = [[make_tool_call("survey", {})], [0.2, UNUSUAL_CLAIM]]
    await agent.run_turn(caller, "Ask the cloud to book a table")
    await wait_for_announcement(agent, caller)
    assert (await agent.run_turn(caller, "Tell me a joke")).text == f"{EN['nothing_changed']} All right."


async def test_chat_stops_at_claim_and_stores_what_was_spoken(agent, caller, fake_ollama):
    fake_ollama.script = [["Good", " luck!", " I", "'ll", " remind", " you.", " It rings at six."]]
    reply = await agent.run_turn(caller, "I'm nervous about my driving test")
    assert reply.text == f"Good luck! {EN['claim_withheld']}"
    history = await (await agent.resolve_instance(ConversationStore)).get_recent_turns(caller)
    assert history[-1].reply == reply.text


async def test_story_may_describe_actions(agent, caller, fake_ollama):
    fake_ollama.script = [[story := "I turned off the lights. The ghost sighed."]]
    assert (await agent.run_turn(caller, "Tell me a ghost story")).text == story


async def test_question_causes_no_write(agent, caller, fake_cloud):
    fake_cloud.script = [[make_tool_call("set_timer", {"seconds": 60})], [UNUSUAL_CLAIM]]
    assert (await agent.run_turn(caller, "Ask the cloud why the egg is still runny")).text == EN[
        "question_only"
    ]
    agent.register_tool("switch", risk="low")
    fake_cloud.script = [[make_tool_call("switch", {"text": "off"})]]
    assert (await agent.run_turn(caller, "why is the light still on")).text.endswith("Shall I go ahead?")
    assert agent.executed_calls == []
    fake_cloud.script = [[make_tool_call("switch", {"text": "light off"})]]
    assert (await agent.run_turn(caller, "can you turn off the light?")).text == "Done."


async def test_reasoning_with_no_opening_tag_is_not_spoken(agent, caller, fake_ollama, fake_cloud):
    output = ["France has ", "one capital.", "</think>", "Paris."]
    fake_cloud.script, fake_ollama.script = [output], [output, output, ["Paris."]]
    assert (await agent.run_turn(caller, "Ask the cloud what the capital of France is")).text == "Paris."
    # The first streamed reply reveals that the model reasons, so the next ones are buffered.
    replies = [(await agent.run_turn(caller, "What is the capital of France?")).text for _ in range(3)]
    assert replies[1:] == ["Paris.", "Paris."]


async def test_denial_names_role(agent):
    guest = await agent.create_caller("visitor", "guest")
    assert (await agent.run_turn(guest, "add milk to the shopping list")).text == PHRASES["denied_guest"]
