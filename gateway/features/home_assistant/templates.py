"""Loads a language's hassil templates: Hearth's own, then those of home-assistant-intents."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import home_assistant_intents
from hassil import IntentData, Intents, parse_sentence, sample_expression
from pydantic import BaseModel

from gateway.core.declarations import Json
from gateway.features.home_assistant.terms import TermType
from gateway.locales.loader import load_locale_file

# intent -> the actions that it may mean, of which the domain and the slots select one; its implied kind
_LIBRARY_INTENTS: dict[str, tuple[tuple[str, ...], str | None]] = {
    "HassTurnOn": (("turn_on", "open", "lock", "press"), None),
    "HassTurnOff": (("turn_off", "close", "unlock"), None),
    "HassGetState": (("ask",), None),
    "HassLightSet": ((), "light"),
    "HassSetPosition": (("set_position",), None),
    "HassFanSetSpeed": (("set_speed",), "fan"),
    "HassClimateGetTemperature": (("ask",), "temperature"),
    "HassClimateSetTemperature": (("set_temperature",), "climate"),
    "HassClimateSetFanMode": (("set_fan_mode",), "climate"),
    "HassVacuumStart": (("start",), "vacuum"),
    "HassVacuumReturnToBase": (("dock",), "vacuum"),
    "HassVacuumCleanArea": (("clean",), "vacuum"),
    "HassLawnMowerStartMowing": (("start",), "lawn_mower"),
    "HassLawnMowerDock": (("dock",), "lawn_mower"),
    "HassMediaPause": (("pause",), "media_player"),
    "HassMediaUnpause": (("resume",), "media_player"),
    "HassMediaNext": (("next",), "media_player"),
    "HassMediaPrevious": (("previous",), "media_player"),
    "HassMediaPlayerMute": (("mute",), "media_player"),
    "HassMediaPlayerUnmute": (("unmute",), "media_player"),
    "HassSetVolume": (("set_volume",), "media_player"),
    "HassSetVolumeRelative": (("increase",), "media_player"),
}
# HassLightSet has one slot combination for each of these suffixes.
_LIGHT_ACTIONS = {
    "brightness": "set_brightness",
    "color": "set_color",
    "temperature": "set_color_temperature",
}
_LIBRARY_QUESTIONS = {"any": "any", "all": "all", "which": "which", "how_many": "count"}  # by response key


@dataclass(frozen=True, slots=True)
class Meaning:
    """What a group of templates means."""

    actions: tuple[str, ...] = ()  # the first that the target supports applies
    kind: str | None = None  # of a target that is only a location
    is_standalone: bool = False  # `kind` also applies if there is no target at all
    is_fragment: bool = False  # it only amends a previous command
    is_doubtful: bool = False
    is_library: bool = False
    arguments: dict[str, Json] = field(default_factory=dict)  # a `kind` here restricts the target


class SentenceData(BaseModel, frozen=True):
    """The file `home_sentences.toml`, whose English version documents the keys."""

    library_language: str
    plural_suffix: str
    skip_words: list[str]
    exclusion_marker: str
    cue: re.Pattern[str]
    imperative: re.Pattern[str]
    statement: re.Pattern[str]
    polite_request: re.Pattern[str]
    correction: re.Pattern[str]
    afterthought: re.Pattern[str]
    repetition: re.Pattern[str]
    non_time: re.Pattern[str]
    reason: re.Pattern[str]
    non_request: re.Pattern[str]
    generic_name: re.Pattern[str]
    duration_prefix: re.Pattern[str]
    duration_suffix: re.Pattern[str]
    paraphrases: dict[re.Pattern[str], str]
    words: dict[TermType, str]
    kinds: dict[str, str]
    zones: dict[str, str]
    rules: dict[str, str]
    lists: dict[str, dict[str, Json]]
    templates: list[dict[str, Any]]

    def iterate_phrases(self) -> Iterator[tuple[str, TermType, Json]]:
        entries: list[tuple[str, TermType, Json]] = [(text, name, "") for name, text in self.words.items()]
        entries += [(text, "kind", kind) for kind, text in self.kinds.items()]
        entries += [(text, "zone", zone) for zone, text in self.zones.items()]
        for template, term_type, value in entries:
            for phrase in sample_expression(parse_sentence(f"({template})").expression):
                yield phrase, term_type, value


def load_templates(code: str) -> tuple[SentenceData, Intents, list[IntentData]]:
    """Return the locale data, the shared rules and lists, and one `IntentData` per template."""
    data = SentenceData.model_validate(load_locale_file("home_sentences")[code])
    library = home_assistant_intents.get_intents(data.library_language) or {}
    rules, lists = library["expansion_rules"], library["lists"]
    for name, rule in data.rules.items():
        rules[name] = f"({rule}|{rules[name]})" if name in rules else f"({rule})"
    for name, values in data.lists.items():
        items = [{"in": f"({text})", "out": value} for text, value in values.items()]
        lists[name] = {"values": items + lists.get(name, {}).get("values", [])}
    shared = Intents.from_dict(
        library | {"intents": {}, "skip_words": library["skip_words"] + data.skip_words}
    )
    return data, shared, [*_iterate_own_templates(data), *_iterate_library_templates(library)]


def _iterate_own_templates(data: SentenceData) -> Iterator[IntentData]:
    for group in data.templates:
        options = {name: value for name, value in group.items() if name not in ("sentences", "actions")}
        metadata = {"meaning": Meaning(tuple(group.get("actions", ())), **options)}
        yield from (IntentData([sentence], metadata=metadata) for sentence in group["sentences"])


def _iterate_library_templates(library: dict[str, Any]) -> Iterator[IntentData]:
    for intent, (actions, kind) in _LIBRARY_INTENTS.items():
        for group in library["intents"].get(intent, {}).get("data", ()):
            combination = group["metadata"]["slot_combination"].split("_")
            light_actions = tuple(_LIGHT_ACTIONS[word] for word in combination if word in _LIGHT_ACTIONS)
            question = _LIBRARY_QUESTIONS.get(group["response"]) if intent == "HassGetState" else None
            arguments = {"question": question} if question else {}
            meaning = Meaning(
                actions or light_actions, kind, is_standalone=True, is_library=True, arguments=arguments
            )
            slots, context = group.get("slots", {}), group.get("requires_context", {})
            context.pop("area", None)  # the resolver supplies the caller's area, or the tool asks for it
            for sentence in group["sentences"]:
                yield IntentData([sentence], slots, requires_context=context, metadata={"meaning": meaning})
