"""Converts each reading of a sentence to commands, and selects the best reading."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gateway.core.declarations import Json
from gateway.features.home_assistant.actions import REQUIRED_ARGUMENTS, STEP_SIGNS
from gateway.features.home_assistant.command_router import Candidate, CommandRouter
from gateway.features.home_assistant.entities import TARGET_ARGUMENTS, omit_keys, pin_targets
from gateway.features.home_assistant.target_converter import TargetConverter
from gateway.features.home_assistant.targets import Target
from gateway.nlu.command import Command, drop_empty_values
from gateway.tools.tool import Arguments

if TYPE_CHECKING:  # importing it loads hassil
    from gateway.features.home_assistant.recognizer import Reading

MAX_SPEED_LEVEL = 6  # "set the fan to 3" probably does not mean 3 percent

_RESULTING_STATES = {"turn_on": "on", "turn_off": "off", "open": "open", "close": "closed", "lock": "locked"}

# A reading, the arguments of each of its targets, and the arguments that they share.
type _Option = tuple[Reading, Sequence[Arguments], Arguments]


@dataclass(frozen=True)
class CommandBuilder:
    router: CommandRouter

    def build_request(
        self, readings: Iterable[Reading], referent: Arguments | None, *, is_question: bool
    ) -> list[Candidate]:
        """With `referent`, only a reading that refers to it counts."""
        options: list[_Option] = []
        for reading in filter(None, map(_convert_to_question, readings)) if is_question else readings:
            if reading.meaning.is_fragment:
                continue
            targets = (
                self._list_targets(reading) if referent is None else self._list_referents(reading, referent)
            )
            options += [
                (reading, targets, {"action": action} | reading.arguments) for action in reading.actions
            ]
        return self._select_option(options)

    def build_amendment(self, readings: Iterable[Reading], previous: Arguments) -> list[Candidate]:
        """Return `previous` with the target, the value or the action of a fragment."""
        converter, options = TargetConverter(self.router, previous.get("action", "ask")), list[_Option]()
        for reading in readings:
            if reading.meaning.is_fragment and "pronoun" not in reading.target.term_types:
                targets = converter.convert_target(reading.target, _select_target(previous))
                options += [
                    (reading, targets, values) for values in _iterate_amended_values(reading, previous)
                ]
        return self._select_option(options)

    def _list_targets(self, reading: Reading) -> list[dict[str, Json]]:
        meaning, target = reading.meaning, reading.target
        if not meaning.is_standalone and all("pronoun" in selector for selector in target.selectors):
            return []
        converter = TargetConverter(self.router, reading.actions[0])
        targets = converter.convert_target(target, drop_empty_values({"kind": meaning.kind}))
        if "question" in reading.arguments and "here" not in target.term_types:
            return [item if item.keys() - {"kind"} else item | {"everywhere": True} for item in targets]
        return targets

    def _list_referents(self, reading: Reading, referent: Arguments) -> list[dict[str, Json]]:
        """Empty unless the reading has a pronoun, no target, or a location that implies no kind."""
        meaning, target = reading.meaning, reading.target
        is_pronoun = target.term_types <= {"pronoun", "all"}
        if meaning.is_library or target.term_types & {"name", "kind"}:
            return []
        if "kind" in meaning.arguments and not target.selectors:  # "lock up" has its own target
            return []
        if meaning.kind and (reading.actions == ("ask",) or not is_pronoun):  # "how warm is it"
            return []
        converter = TargetConverter(self.router, reading.actions[0])
        return converter.convert_target(
            Target((), target.exclusions) if is_pronoun else target, _select_target(referent)
        )

    def _select_option(self, options: Iterable[_Option]) -> list[Candidate]:
        ranked = [
            (_rank_candidates(candidates, option[0]), candidates)
            for option in options
            if (candidates := self._build_candidates(*option))
        ]
        return min(ranked, key=lambda item: item[0])[1] if ranked else []

    def _build_candidates(
        self, reading: Reading, targets: Sequence[Arguments], values: Arguments
    ) -> list[Candidate]:
        """Return one command per target, or none unless every target exists."""
        candidates = []
        is_speed_level = values["action"] == "set_speed" and 0 < values.get("value", 0) <= MAX_SPEED_LEVEL
        for target in targets:
            has_other_kind = len({values.get("kind"), target.get("kind")} - {None}) > 1
            candidate = None if has_other_kind else self.router.route_command({**values, **target})
            if not candidate or not self._is_about_home(reading, target, candidate):
                return []
            is_doubtful = reading.meaning.is_doubtful or is_speed_level or target.get("kind") == "device"
            candidates.append(replace(candidate, command=replace(candidate.command, is_doubtful=is_doubtful)))
        return _merge_candidates(candidates)

    def _is_about_home(self, reading: Reading, target: Arguments, candidate: Candidate) -> bool:
        """False for "how warm is it" or "pause", unless a thermostat or a player may be in the room."""
        is_weather = candidate.command.tool == "home_state" and target.get("kind") in (
            "temperature",
            "humidity",
        )
        is_playback = target.get("kind") == "media_player" and not reading.target.selectors
        if (
            not (is_weather or is_playback)
            or target.keys() != {"kind"}
            or "here" in reading.target.term_types
        ):
            return True
        areas = (None, self.router.resolver.get_area(self.router.room))
        return any(
            item.domain in ("climate", "media_player") and item.area in areas for item in candidate.entities
        )


def _select_target(arguments: Arguments) -> dict[str, Json]:
    return {name: arguments[name] for name in TARGET_ARGUMENTS if name in arguments}


def _convert_to_question(reading: Reading) -> Reading | None:
    """Read "lights on?" as a question about the state. Returns None for any other write."""
    if reading.actions == ("ask",):
        return reading
    state = _RESULTING_STATES.get(next(iter(reading.actions), ""))
    if not state or not reading.target.selectors:
        return None
    return replace(reading, actions=("ask",), arguments={"state": state})


def _iterate_amended_values(reading: Reading, previous: Arguments) -> Iterator[dict[str, Json]]:
    """Yield the possible arguments other than the target, most probable first."""
    action = previous.get("action", "ask")
    kept = {"action": action} | omit_keys(previous, *TARGET_ARGUMENTS)
    if not reading.actions:
        yield kept
    elif action != "ask":  # a fragment never turns a question into a write
        actions = sorted(reading.actions, key=lambda item: item != action)
        if action in STEP_SIGNS and "value" in previous and "value" in reading.arguments:
            # After "up two degrees", "19" is a setpoint, and "three", which is out of range, a step.
            actions.insert(1 if actions[0] == "set_temperature" else 0, action)
        for item in actions:
            yield omit_keys(kept, *REQUIRED_ARGUMENTS.values()) | reading.arguments | {"action": item}


def _merge_candidates(candidates: list[Candidate]) -> list[Candidate]:
    """Merge commands that need no question and no door check, so that "them" denotes all their entities."""
    is_mergeable = all(item.entities and item.command.tool != "door_control" for item in candidates)
    if len(candidates) < 2 or not is_mergeable:
        return candidates
    command = candidates[0].command
    if command.arguments.get("action") == "clean":  # each has its own destination
        return candidates
    entities = list(dict.fromkeys(entity for item in candidates for entity in item.entities))
    is_doubtful = any(item.command.is_doubtful for item in candidates)
    return [Candidate(Command(command.tool, pin_targets(command.arguments, entities), is_doubtful), entities)]


def _rank_candidates(candidates: Sequence[Candidate], reading: Reading) -> tuple[int, ...]:
    """The lowest rank wins. Among equals, the first template does."""
    return (
        any("unknown" in selector for selector in reading.target.exclusions),
        candidates[0].command.tool == "home_state",  # a sentence that may be either is a request
        not all(candidate.is_valid for candidate in candidates),
        "question" not in reading.arguments,
        -reading.target.name_score,
    )
