"""Scores the home sentences in the tests of OHF-Voice/intents (CC BY 4.0), and measures the matcher's cost.

    python -m bench.home CHECKOUT [--show-failures]
    python -m bench.home --cost

Each sentence is one turn of an in-process agent with the real NLU, against a fake Home Assistant. A write is
right if exactly the expected entities get the expected service and data. A question is right if exactly the
expected entities are read, for the expected state and quantifier, and nothing is written.
"""

import argparse
import asyncio
import gc
import os
import statistics
import tempfile
import time
import zlib
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import yaml

from bench.report import get_resident_mib, print_result
from gateway.agent.dialog import DialogStore
from gateway.features.home_assistant.client import HomeAssistantClient
from gateway.features.home_assistant.entities import EntityCache
from gateway.features.home_assistant.intents import HomeAssistantMatcher, get_recognizer
from gateway.features.home_assistant.registry import build_resolver
from gateway.features.home_assistant.settings import HomeAssistantSettings
from gateway.fleet.device_registry import Device
from gateway.llm.ollama_client import OllamaModel
from gateway.nlu.frames import IntentFrame
from gateway.nlu.intents import Utterance
from tests.support.fake_models import FakeLlm
from tests.support.fake_services import CLIMATE, TOKEN, FakeServices, build_home
from tests.support.in_process_agent import open_agent
from tests.support.text_interpreter import CALLER

LANGUAGES = {"en": "en", "zh-CN": "zh"}
TARGET_ACCURACY = 0.95
# The domain of an intent whose slots name none.
DEVICE_INTENTS = {
    "HassTurnOn": None,
    "HassTurnOff": None,
    "HassGetState": None,
    "HassSetPosition": "cover",
    "HassLightSet": "light",
    "HassFanSetSpeed": "fan",
    "HassClimateGetTemperature": "climate",
    "HassClimateSetTemperature": "climate",
    "HassClimateSetFanMode": "climate",
    "HassVacuumStart": "vacuum",
    "HassVacuumReturnToBase": "vacuum",
    "HassVacuumCleanArea": "vacuum",
    "HassLawnMowerStartMowing": "lawn_mower",
    "HassLawnMowerDock": "lawn_mower",
}
MEDIA_SERVICES = {
    "HassMediaPause": "media_pause",
    "HassMediaUnpause": "media_play",
    "HassMediaNext": "media_next_track",
    "HassMediaPrevious": "media_previous_track",
    "HassMediaPlayerMute": "volume_mute",
    "HassMediaPlayerUnmute": "volume_mute",
    "HassSetVolume": "volume_set",
    "HassSetVolumeRelative": "volume_set",
}
HOME_INTENTS = DEVICE_INTENTS | dict.fromkeys(MEDIA_SERVICES, "media_player")
POWER_SERVICES = {
    "cover": ("open_cover", "close_cover"),
    "valve": ("open_valve", "close_valve"),
    "lock": ("lock", "unlock"),
    "button": ("press", None),
    "input_button": ("press", None),
}
FIXED_SERVICES = {
    "HassVacuumStart": "start",
    "HassVacuumReturnToBase": "return_to_base",
    "HassLawnMowerStartMowing": "start_mowing",
    "HassLawnMowerDock": "dock",
}
LIGHT_FIELDS = {"brightness": "brightness_pct", "color": "color_name", "temperature": "color_temp_kelvin"}
INITIAL_VOLUME = 50
ATTRIBUTES = {"climate": CLIMATE | {"min_temp": 5, "max_temp": 95}, "media_player": {"volume_level": 0.5}}
STATE_SYNONYMS = {"open": "on", "closed": "off"}
QUANTIFIERS = {"any": "any", "all": "all", "which": "which", "how_many": "count"}
# Rooms that no sentence names. The second one holds entities that no command should touch.
CALLER_ROOM, OTHER_ROOM = "Zone Alpha", "Zone Beta"

COST_SENTENCES = {
    "chat": [
        "why is the sky blue",
        "tell me a story about a dragon who lives in a cave",
        "the lights at the concert last night were amazing",
        "what should I cook for dinner on Saturday",
        "天空为什么是蓝色的",
        "给我讲一个关于恐龙的故事",
    ],
    "command": [
        "turn off the lights",
        "turn on the room 3 lights",
        "set device 12 to 40 percent",
        "which lights are on",
        "turn off all the lights except room 3",
        "turn off the lights in an hour",
        "关灯",
        "把所有的灯都关了",
        "把灯调到百分之三十",
    ],
}


@dataclass
class Case:
    """One group of test sentences, in a home that has the entities which they refer to."""

    intent: str
    combination: str
    slots: dict
    entities: dict
    area_floors: dict
    room: str
    expected_ids: set


def build_case(intent, combination, fixture, slots):
    """Most fixtures only list names, so this adds the missing entities, and distractors for them."""
    area_floors = {area["name"]: area.get("floor") for area in fixture.get("areas", ())}
    room = next((area["name"] for area in fixture.get("areas", ()) if area.get("context_area")), CALLER_ROOM)
    area_floors = {room: None, OTHER_ROOM: None} | area_floors
    if (floor := slots.get("floor")) and floor not in area_floors.values():
        area_floors["Zone Gamma"] = floor
    if "area" in slots:
        area_floors.setdefault(slots["area"], None)
    is_house_wide = combination == "domain_all" or (
        intent == "HassGetState" and not {"area", "floor"} & {*slots}
    )
    floor_areas = [area for area in area_floors if floor and area_floors[area] == floor]
    areas = floor_areas or [slots.get("area", room)]
    entities = {}
    for index, item in enumerate(fixture.get("entities", ())):
        attributes = ATTRIBUTES.get(item["domain"], {}) | item.get("attributes", {})
        entity = (item["name"], item.get("area", areas[0]), str(item.get("state", "on")), attributes)
        entities[f"{item['domain']}.fixture_{index}"] = entity
    if "name" in slots:
        expected_ids = {id for id, entity in entities.items() if entity[0] == slots["name"]}
        return Case(intent, combination, slots, entities, area_floors, room, expected_ids)
    domain, device_class = slots.get("domain") or HOME_INTENTS[intent] or "cover", slots.get("device_class")

    def list_ids(selected_areas):
        return {
            id
            for id, (_, area, _, attributes) in entities.items()
            if id.startswith(f"{domain}.") and area in selected_areas
            if device_class in (None, attributes.get("device_class"))
        }

    attributes = ATTRIBUTES.get(domain, {}) | ({"device_class": device_class} if device_class else {})
    for index, area in enumerate({areas[0]: None, OTHER_ROOM: None}):
        if not list_ids([area]):
            entities[f"{domain}.added_{index}"] = (f"Unit {'XY'[index]}", area, "on", attributes)
    return Case(
        intent,
        combination,
        slots,
        entities,
        area_floors,
        room,
        list_ids(area_floors if is_house_wide else areas),
    )


def get_expected_service(case, domain):
    """Return the service and its data, as Home Assistant's own intent handlers would call them."""
    intent, slots = case.intent, case.slots
    match intent:
        case "HassTurnOn" | "HassTurnOff":
            return POWER_SERVICES.get(domain, ("turn_on", "turn_off"))[intent == "HassTurnOff"], {}
        case "HassLightSet":
            return "turn_on", {field: slots[slot] for slot, field in LIGHT_FIELDS.items() if slot in slots}
        case "HassSetPosition":
            return f"set_{domain}_position", {"position": slots["position"]}
        case "HassFanSetSpeed":
            return "set_percentage", {"percentage": slots["percentage"]}
        case "HassClimateSetTemperature":
            return "set_temperature", {"temperature": slots["temperature"]}
        case "HassClimateSetFanMode":
            return "set_fan_mode", {"fan_mode": slots["fan_mode"]}
        case "HassVacuumCleanArea":
            return "clean_area", {"cleaning_area_id": [slots.get("area", case.room)]}
        case "HassMediaPlayerMute" | "HassMediaPlayerUnmute":
            return "volume_mute", {"is_volume_muted": intent == "HassMediaPlayerMute"}
        case "HassSetVolume":
            return "volume_set", {"volume_level": slots["volume_level"] / 100}
        case "HassSetVolumeRelative" if isinstance(step := slots["volume_step"], str):
            return f"volume_{step}", {}
        case "HassSetVolumeRelative":
            return "volume_set", {
                "volume_level": min(max(INITIAL_VOLUME + slots["volume_step"], 0), 100) / 100
            }
    return (FIXED_SERVICES | MEDIA_SERVICES)[intent], {}


def is_write_correct(case, services):
    actual = {
        entity_id: (path.partition("/")[2], {key: value for key, value in data.items() if key != "entity_id"})
        for path, data in services.service_calls
        for entity_id in data["entity_id"]
    }
    return actual == {id: get_expected_service(case, id.partition(".")[0]) for id in case.expected_ids}


def is_answer_correct(case, services, arguments):
    read_ids = {request.path.rpartition("/")[2] for request in services.get_requests("/api/states/")}
    actual, expected = (
        STATE_SYNONYMS.get(item.get("state"), item.get("state")) for item in (arguments, case.slots)
    )
    has_quantifier = case.slots.get("question") in (None, arguments.get("question"))
    return (
        not services.service_calls and read_ids == case.expected_ids and actual == expected and has_quantifier
    )


def recognize_question(sentence, fixture, library):
    """The tests omit a question's domain and quantifier, so those are taken from plain hassil's result."""
    from hassil import TextSlotList, recognize_best

    names = {key: [item["name"] for item in fixture.get(f"{key}s", ())] for key in ("name", "area", "floor")}
    result = recognize_best(sentence, library, {key: TextSlotList.from_strings(names[key]) for key in names})
    return {"domain": result.entities["domain"].value, "question": QUANTIFIERS[result.response]}


def load_cases(checkout, language):
    """Yield each group's intent, case and sentences. The case is None if the intent is left out."""
    import home_assistant_intents
    from hassil import Intents, filter_intents

    library = Intents.from_dict(home_assistant_intents.get_intents(language))
    library = filter_intents(library, intent_names=["HassGetState"])
    for path in sorted((checkout / "tests" / language).glob("Hass*/*.yaml")):
        fixture, intent = yaml.load(path.read_text("utf-8"), yaml.CSafeLoader), path.parent.name
        for group in fixture["tests"]:
            slots, sentences = group.get("slots", {}), group["sentences"]
            if intent == "HassGetState" and "name" not in slots:
                slots = slots | recognize_question(sentences[0], fixture, library)
            yield (
                intent,
                build_case(intent, path.stem, fixture, slots) if intent in HOME_INTENTS else None,
                sentences,
            )


async def score_language(checkout, language, agent, services, client, show_failures):
    dialogs, person = (
        await agent.resolve_instance(DialogStore),
        await agent.devices.people.add_person(language, "member"),
    )
    totals, correct, left_out, wrong_write_count = Counter(), Counter(), Counter(), 0
    for intent, case, sentences in load_cases(checkout, language):
        if not case:
            left_out[intent] += len(sentences)
            continue
        services.home = build_home(case.entities, case.area_floors)
        await client.refresh_entities()
        device = Device(
            "", f"speaker {totals.total()}", person=person.id, room=case.room, language=LANGUAGES[language]
        )
        caller = agent.devices.get_caller(await agent.devices.add_device(device))
        for sentence in sentences:
            services.requests.clear()
            dialogs.delete_states([person.id])
            reply = (await agent.run_turn(caller, sentence)).text
            state = dialogs.get_state(caller)
            if state.confirmation and state.confirmation.request.pending_calls[0].name == "door_control":
                reply = (await agent.run_turn(caller, "yes")).text
            if intent in ("HassGetState", "HassClimateGetTemperature"):
                turn = state.get_recent_turn(time.time())
                arguments = turn.command.command.arguments if turn and turn.command else {}
                is_correct = is_answer_correct(case, services, arguments)
            else:
                is_correct = is_write_correct(case, services)
            half = "held-out" if zlib.crc32(sentence.encode()) % 2 else "development"
            key = ("media" if intent in MEDIA_SERVICES else "devices", half)
            totals[key] += 1
            correct[key] += is_correct
            wrong_write_count += bool(not is_correct and services.service_calls)
            if show_failures and not is_correct and half == "development":
                print(f"{intent}/{case.combination}: {sentence} {case.slots} -> {reply}")
    scopes = {f"{group}, {half} half": [(group, half)] for group, half in sorted(totals)} | {
        "all": list(totals)
    }
    for name, keys in scopes.items():
        correct_count, total = (sum(counts[key] for key in keys) for counts in (correct, totals))
        is_met = correct_count / total >= TARGET_ACCURACY if name == "all" else None
        print_result(f"{language}: {name}", f"{correct_count}/{total} = {correct_count / total:.1%}", is_met)
    print_result(f"{language}: failures that wrote something", wrong_write_count)
    print(
        f"{language}: left out {left_out.total()} sentences:",
        ", ".join(f"{k} {n}" for k, n in left_out.items()),
    )


async def score_checkout(checkout, show_failures):
    os.environ[HomeAssistantSettings().token_env] = TOKEN
    with tempfile.TemporaryDirectory() as directory, closing(FakeServices()) as services:
        section = HomeAssistantSettings(url=services.url)
        overrides, settings = {OllamaModel: FakeLlm()}, {"home": {"url": services.url}}
        async with open_agent(Path(directory), overrides, services=settings) as agent:
            client = HomeAssistantClient(section, await agent.resolve_instance(EntityCache))
            for language in LANGUAGES:
                await score_language(checkout, language, agent, services, client, show_failures)


def measure_cpu_ms(function, *arguments):
    started_at = time.thread_time()
    function(*arguments)
    return (time.thread_time() - started_at) * 1000


def measure_cost():
    cache = EntityCache()
    matcher = HomeAssistantMatcher(HomeAssistantSettings(), cache)
    template = Utterance("", "", None, datetime.now(UTC), CALLER, None, IntentFrame(None))
    utterances = {name: list(map(template.replace_text, texts)) for name, texts in COST_SENTENCES.items()}
    gc.collect()
    baseline_mib = get_resident_mib(os.getpid())
    for code in LANGUAGES.values():
        load_ms = measure_cpu_ms(get_recognizer, code)
        added_mib = get_resident_mib(os.getpid()) - baseline_mib
        print_result(f"loading {code}: CPU time, memory so far", f"{load_ms:.0f} ms, {added_mib:.1f} MiB")
    for entity_count in (300, 3000):
        areas = ["kitchen", *(f"room {index}" for index in range(entity_count // 15))]
        entities = {
            f"{('light', 'switch', 'sensor')[index % 3]}.e{index}": (
                f"device {index}",
                areas[index // 3 % len(areas)],
                "on",
                {},
            )
            for index in range(entity_count)
        }
        home = build_home(entities, dict.fromkeys(areas))
        build_ms = measure_cpu_ms(lambda home=home: setattr(cache, "resolver", build_resolver(*home, ())))
        print_result(f"{entity_count} entities: indexing", f"{build_ms:.0f} ms")
        for name, items in utterances.items():
            assert all(bool(matcher.match_request(item)) == (name == "command") for item in items)
            times = [
                statistics.median(measure_cpu_ms(matcher.match_request, item) for _ in range(9))
                for item in items
            ]
            print_result(
                f"{entity_count} entities: {name}",
                f"median {statistics.median(times):.2f} ms, max {max(times):.2f} ms",
            )
        del home, entities
        print_result(
            f"{entity_count} entities: memory so far",
            f"{get_resident_mib(os.getpid()) - baseline_mib:.1f} MiB",
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("checkout", nargs="?", type=Path, help="a checkout of github.com/OHF-Voice/intents")
    mode.add_argument("--cost", action="store_true", help="measure CPU time and memory")
    parser.add_argument("--show-failures", action="store_true", help="of the development half only")
    arguments = parser.parse_args()
    if arguments.cost:
        measure_cost()
    else:
        asyncio.run(score_checkout(arguments.checkout, arguments.show_failures))


if __name__ == "__main__":
    main()
