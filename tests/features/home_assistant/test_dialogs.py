"""Tests dialogs with an in-process agent, against a fake Home Assistant that has a large home."""

import pytest

from gateway.features.home_assistant import client
from gateway.features.home_assistant.settings import HomeAssistantSettings
from gateway.features.scheduling.repository import ScheduleRepository
from gateway.fleet.device_registry import Device
from gateway.llm.ollama_client import OllamaModel
from tests.support.fake_models import FakeLlm
from tests.support.fake_services import DEFAULT_HOME, TOKEN
from tests.support.in_process_agent import open_agent
from tests.support.large_home import LARGE_HOME

pytestmark = pytest.mark.integration


class Household:
    def __init__(self, agent, services, schedule):
        self.agent, self.services, self.schedule = agent, services, schedule

    async def create_caller(self, role="member", language="en", room="Kitchen"):
        name = f"person {len(self.agent.devices.devices)}"
        person = await self.agent.devices.people.add_person(name, role)
        device = Device("", name, person=person.id, room=room, language=language)
        return self.agent.devices.get_caller(await self.agent.devices.add_device(device))

    async def run_dialog(self, text, **caller_options):
        """The turns of a new caller are separated by "||". Returns the replies and the last calls."""
        caller, replies = await self.create_caller(**caller_options), []
        for turn in text.split(" || "):
            self.services.requests.clear()
            replies.append((await self.agent.run_turn(caller, turn)).text)
        calls = [
            " ".join([path, *data["entity_id"], *(f"{key}={data[key]}" for key in list(data)[1:])])
            for path, data in self.services.service_calls
        ]
        return replies, "; ".join(calls)

    async def check_table(self, table):
        """Each row is "dialog => last reply => last turn's calls"."""
        mismatches = []
        for row in table.strip().splitlines():
            dialog = row.partition(" => ")[0]
            replies, calls = await self.run_dialog(dialog, language="en" if dialog.isascii() else "zh")
            if (actual := f"{dialog} => {replies[-1]} => {calls}".strip()) != row:
                mismatches.append(actual)
        assert not mismatches, "\n".join(mismatches)


@pytest.fixture
async def household(tmp_path, fake_services, monkeypatch):
    monkeypatch.setenv(HomeAssistantSettings().token_env, TOKEN)
    fake_services.home = LARGE_HOME
    services = {"home": {"url": fake_services.url}}
    async with open_agent(tmp_path, {OllamaModel: FakeLlm()}, services=services) as agent:
        household = Household(agent, fake_services, await agent.resolve_instance(ScheduleRepository))
        await household.run_dialog("are the lights on")  # waits for the entities
        yield household
    fake_services.home = DEFAULT_HOME


async def test_actions_call_services_and_questions_only_read(household, monkeypatch):
    monkeypatch.setattr(client, "MAX_STATE_REQUESTS", 4)
    await household.check_table("""
turn the AC up two degrees => Turned up A/C by 2 degrees. A/C is now set to 22 degrees. => climate/set_temperature climate.bedroom temperature=22
set the AC fan to high => Set the fan of A/C to high. => climate/set_fan_mode climate.bedroom fan_mode=High
set the AC to dry => A/C couldn't do that. =>
set the fan to 60% => Set Breeze to 60 percent. => fan/set_percentage fan.bedroom percentage=60
open the garden tap halfway => Moving Garden Tap to 50 percent open. => valve/set_valve_position valve.garden position=50
vacuum the study => Sending Rover to clean Study. => vacuum/clean_area vacuum.rover cleaning_area_id=['Study']
dim the lights downstairs => Dimmed Café Lamp, Ceiling. Hall Light couldn't do that. => light/turn_on light.cafe light.kitchen brightness_step_pct=-25
which lights are on => Ceiling, Hall Light, Reading Lamp are on. =>
how many lights are on upstairs => 1 of 4 is on. =>
are all the doors locked => No. Back Door is unlocked. =>
is the front door open => Front Door is closed. =>
are any study doors open => Back Door is unlocked. =>
is the ceiling on? => Ceiling is on, at 40 percent. =>
where is Jane => Jane is at home. =>
哪些灯还开着 => Ceiling、Hall Light、Reading Lamp现在开着。 =>
which lights are on downstairs || turn them off => Turned off Hall Light, Ceiling. => light/turn_off light.hall light.kitchen
turn on the reading lamp || the one in the study => Turned on Reading Lamp. => light/turn_on light.study
set the AC || nineteen => Set A/C to 19 degrees. => climate/set_temperature climate.bedroom temperature=19
turn off all the lights except the nursery => Which room or device should I leave out? =>
turn off all the lights except the nursery || upstairs => Turned off Café Lamp, Hall Light, Ceiling. => light/turn_off light.cafe light.hall light.kitchen
turn off everything in the study || yes => Turned off 台灯, Reading Lamp, Tom & Jerry's Radio. => light/turn_off light.desk light.study; switch/turn_off switch.radio
""")  # noqa: E501


async def test_undo_restores_previous_states_but_never_a_door_or_scene(household):
    await household.check_table("""
make the lights blue || undo => I put Café Lamp, Ceiling back as before. => light/turn_off light.cafe; light/turn_on light.kitchen brightness=102 color_temp_kelvin=3000
close the blinds || undo => I put Roller back as before. => cover/set_cover_position cover.blind position=70
turn off the nest || undo => I put Nest back as before. => climate/set_hvac_mode climate.hall hvac_mode=heat
关掉风扇 || 撤销 => 已把Breeze恢复原样。 => fan/turn_on fan.bedroom percentage=40
turn on the cafe lamp || no, the hall light => Turned on Hall Light. => light/turn_off light.cafe; light/turn_on light.hall
close the garage || undo => I can't undo that for Car Port. =>
activate movie || undo => I can't undo that for Movie. =>
close the garage for ten minutes => I can't reverse that later, so I left it. Ask me without the duration. =>
lock the back door for ten minutes => I can't reverse that later, so I left it. Ask me without the duration. =>
turn off the fan in an hour || undo => Okay, I won't do that. =>
turn on the cafe lamp for an hour || undo => I put Café Lamp back as before. => light/turn_off light.cafe
""")  # noqa: E501
    await household.run_dialog("unlock the front door in an hour || yes || undo")
    assert household.schedule.list_entry_ids() == set()
    assert (await household.run_dialog("lock the back door || undo"))[1] == ""


async def test_doors_need_an_adult_and_a_confirmation(household):
    replies, calls = await household.run_dialog("unlock the door || the back one || yes")
    assert replies[0] == "Which one do you mean: Front Door in Hall, Back Door in Study?"
    assert replies[1].startswith("I'm about to unlock Back Door") and calls == "lock/unlock lock.back"
    for text in [
        "open the garage halfway",
        "open the barrier",
        "press the intercom",
        "arrive",
        "open the back door",
    ]:
        for role in ("member", "child"):
            replies, calls = await household.run_dialog(text, role=role)
            assert calls == "" and ("go ahead" in replies[0]) == (role == "member"), replies
    _, calls = await household.run_dialog("turn on everything || yes")
    assert "switch.radio" in calls and "gate" not in calls
    _, calls = await household.run_dialog("open all the valves")
    assert calls == "valve/open_valve valve.garden"
