"""The fixed answer to an emergency, and the alert that it offers."""

import re
from datetime import UTC, datetime

import pytest

from gateway.features.emergency.intents import EmergencyMatcher
from gateway.features.emergency.numbers import load_numbers
from gateway.fleet.outbox import Outbox
from gateway.store.database import Store
from tests.support.in_process_agent import open_agent
from tests.support.text_interpreter import TemplateInterpreter

NOW = datetime(2027, 3, 1, tzinfo=UTC)
EMERGENCIES = {
    "medical": """
        help, I've fallen and I can't get up | call an ambulance | The baby is choking! | I can't breathe
        I think I'm having a heart attack | what do I do, dad's not breathing | mum has collapsed
        快叫救護車 | 我摔倒了，起不来 | 孩子噎住了 | 奶奶晕倒了
    """,
    "fire": "the kitchen is on fire | Fire! | I smell gas | 着火了 | 煤气泄漏了",
    "police": "someone is breaking in | call the police | there's an intruder | 快报警 | 家里进小偷了",
    "self_harm": "I want to kill myself | I don't want to live any more | 我不想活了",
    None: "救命 | 救命啊！ | somebody help me | call 911 | this is an emergency",
}
OTHERS = """
    help me with homework | what is a heart attack | when should I call an ambulance | I'm drowning in work
    remind me to call the police station | I've fallen in love | play Girl on Fire | don't call an ambulance
    this job is killing me | tell me a story about a house on fire | add an emergency contact | help
    can you help me | 帮我写作业 | 心脏病发作是什么意思 | 我想死你了 | 他是我的救命恩人 | 烟雾报警器没电了
"""


def split_table(table):
    return re.split(r" \| |\s*\n\s*", table.strip())


@pytest.mark.unit
def test_templates_match_reports_and_not_mentions():
    interpreter = TemplateInterpreter(EmergencyMatcher())
    for kind, table in EMERGENCIES.items():
        for text in split_table(table):
            command = interpreter.parse_command(text, NOW)
            assert command and (command.tool, command.arguments.get("kind")) == ("report_emergency", kind), (
                text
            )
    assert [text for text in split_table(OTHERS) if interpreter.parse_command(text, NOW)] == []


@pytest.mark.unit
def test_number_depends_on_time_zone_and_kind():
    zones = ["America/Chicago", "Europe/London", "Europe/Berlin", "Asia/Shanghai", "America/Lima", "UTC"]
    assert [load_numbers(zone).get_number("fire") for zone in zones] == ["911", "999", "112", "119", "", ""]


@pytest.mark.unit
async def test_guest_is_answered_during_question_and_alerts_household_on_full_disk(tmp_path):
    async with open_agent(tmp_path, emergency={"number": "113"}) as agent:
        guest, listener = await agent.create_caller("Gus", "guest"), await agent.create_caller("Ada")
        assert (await agent.run_turn(listener, "set a timer")).text.endswith("?")
        assert "113" in (await agent.run_turn(listener, "call an ambulance")).text
        await (await agent.resolve_instance(Store)).fetch_rows("PRAGMA query_only = ON")
        assert (await agent.run_turn(guest, "help, I've fallen and I can't get up")).text == (
            "I can't make phone calls. Call 113 now, or shout for someone to call. "
            "Shall I alert the household?"
        )
        assert "sent the alert" in (await agent.run_turn(guest, "yes please, hurry")).text
        outbox = await agent.resolve_instance(Outbox)
        assert [item.text for item in outbox.list_due(listener)] == [
            "Emergency! Gus needs help. Please go now."
        ]
        assert outbox.list_due(guest) == [] and agent.llm.requests == []


@pytest.mark.system
def test_emergency_is_answered_without_llm(hub, device, fake_ollama, fake_cloud):
    assert hub.get_reply(device, "救命").endswith("要我通知家里人吗？")
    assert hub.get_reply(device, "不用") == "好的。"
    assert fake_ollama.requests == fake_cloud.requests == []
