"""Formats entity names, actions, states and the answers to questions about states."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo

from gateway.core.declarations import Json
from gateway.features.home_assistant.actions import STEP_SIGNS, get_level
from gateway.features.home_assistant.entities import Entity
from gateway.features.home_assistant.language_data import HomeLanguageData
from gateway.features.home_assistant.names import get_name_key
from gateway.features.home_assistant.thermostat import get_setpoints
from gateway.tools.tool import Arguments

MAX_NAMES = 4  # for more entities, the reply gives only the count
MAX_REPORTED_STATES = 12  # per reply

_INACTIVE_STATES = {"off", "closed", "locked", "docked", "standby"}
_ACTIVE_STATES = {"on", "open", "unlocked"}  # a question about one of these accepts any state but the above
_MISSING_STATES = {"unavailable", "unknown"}


def format_names(
    entities: Sequence[Entity], language: HomeLanguageData, *, with_area: bool = False, limit: int = MAX_NAMES
) -> str:
    if len(entities) > limit:
        return language.format_text("many", count=len(entities))
    name_counts = Counter(entity.name for entity in entities)
    return language.format_text("and").join(
        language.format_text("in_area", name=entity.name, area=entity.area.name)
        if (with_area or name_counts[entity.name] > 1)
        and entity.area
        and get_name_key(entity.area.name) not in get_name_key(entity.name)
        else entity.name
        for entity in entities
    )


def format_action(
    templates: Mapping[str, str],
    arguments: Arguments,
    names: str,
    language: HomeLanguageData,
    domain: str = "",
) -> str:
    """`templates` is `language.planned` or `language.completed`. `domain` gives a step its unit."""
    action, number = arguments["action"], _format_number(arguments.get("value", 0))
    word = arguments.get("color") or arguments.get("mode") or ""
    step = ""
    if action in STEP_SIGNS and arguments.get("value"):
        step = language.format_text("step_degrees" if domain == "climate" else "step_percent", value=number)
    word = language.states.get(f"mode.{word}", word)
    location = arguments.get("area") or arguments.get("floor")
    return templates[action].format(what=names, value=number, word=word, step=step, location=location)


def format_state(entity: Entity, state_object: Json, language: HomeLanguageData) -> str:
    raw, attributes = str(state_object["state"]), state_object["attributes"]
    state = language.states.get(f"{attributes.get('device_class')}.{raw}") or _format_state_name(
        raw, entity, language
    )
    if (unit := attributes.get("unit_of_measurement")) and raw not in _MISSING_STATES:
        state = _format_number(raw) + language.units.get(unit, f" {unit}")
    if entity.domain == "climate":
        if (current := attributes.get("current_temperature")) is not None:
            state = language.format_text("climate", state=state, current=_format_number(current))
        if setpoints := [_format_number(value) for value in get_setpoints(state_object).values()]:
            template = "climate_range" if len(setpoints) > 1 else "climate_target"
            state = language.format_text(template, state=state, low=setpoints[0], high=setpoints[-1])
    elif raw in _ACTIVE_STATES and (level := get_level(state_object)) and level < 100:
        state = language.format_text("level", state=state, level=_format_number(level))
    return language.format_text("is", what=entity.name, state=state)


def localize_timestamp(state_object: Json, zone: tzinfo) -> Json:
    """Convert a timestamp sensor's state, which Home Assistant reports in UTC, to the household's time."""
    if state_object["attributes"].get("device_class") != "timestamp":
        return state_object
    try:
        moment = datetime.fromisoformat(str(state_object["state"])).astimezone(zone)
    except ValueError, OverflowError:  # such as "unknown"
        return state_object
    return state_object | {"state": f"{moment:%Y-%m-%d %H:%M}"}


def has_state(state_object: Json, expected: str) -> bool:
    raw = str(state_object["state"])
    if expected in _ACTIVE_STATES:
        return raw not in _INACTIVE_STATES | _MISSING_STATES
    return (
        raw in _INACTIVE_STATES
        if expected in _INACTIVE_STATES
        else get_name_key(raw) == get_name_key(expected)
    )


def format_report(states: Mapping[Entity, Json], language: HomeLanguageData, total_count: int) -> str:
    """Report the first states. `total_count` includes entities whose state was not read."""
    sentences = [format_state(*pair, language) for pair in list(states.items())[:MAX_REPORTED_STATES]]
    if total_count > len(sentences):
        sentences.append(language.format_text("more", count=total_count - len(sentences)))
    return language.join_sentences(*sentences)


def format_answer(
    states: Mapping[Entity, Json], question: str, expected: str, language: HomeLanguageData
) -> str:
    """Answer whether any or all of the entities are in the state `expected`, which are, or how many."""
    matching = [entity for entity, state in states.items() if has_state(state, expected)]
    word = _format_state_name(expected, next(iter(states)), language)
    if question == "all":
        others = {entity: state for entity, state in states.items() if not has_state(state, expected)}
        if not others:
            return language.format_text("all", state=word)
        return language.join_sentences(
            language.format_text("no"), format_report(others, language, len(others))
        )
    if not matching:
        answer = language.format_text("none", state=word)
    elif question == "count":
        template = "count" if len(matching) > 1 else "count_one"
        answer = language.format_text(template, count=len(matching), total=len(states), state=word)
    else:
        names = format_names(matching[:MAX_REPORTED_STATES], language, limit=MAX_REPORTED_STATES)
        answer = language.format_text("is" if len(matching) == 1 else "are", what=names, state=word)
        if len(matching) > MAX_REPORTED_STATES:
            more = language.format_text("more", count=len(matching) - MAX_REPORTED_STATES)
            answer = language.join_sentences(answer, more)
    missing = [entity for entity, state in states.items() if state["state"] == "unavailable"]
    return language.join_sentences(
        language.format_text("yes" if matching else "no") if question == "any" else "",
        answer,
        language.format_text("unavailable", what=format_names(missing, language)) if missing else "",
    )


def _format_state_name(state: str, entity: Entity, language: HomeLanguageData) -> str:
    is_zone = entity.domain == "person" and state not in language.states and state not in _MISSING_STATES
    return language.format_text("in_zone", zone=state) if is_zone else language.states.get(state, state)


def _format_number(number: Json) -> str:
    try:
        return f"{round(float(number), 2):.12g}"
    except ValueError:
        return str(number)
