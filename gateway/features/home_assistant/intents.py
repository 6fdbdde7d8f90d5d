"""The intent matcher for Home Assistant. A sentence must match a template in full and select an entity."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gateway.core.declarations import Json
from gateway.core.resources import DEFAULT_LANGUAGE
from gateway.features.home_assistant.actions import REQUIRED_ARGUMENTS, STEP_SIGNS
from gateway.features.home_assistant.command_builder import CommandBuilder
from gateway.features.home_assistant.command_router import Candidate, CommandRouter
from gateway.features.home_assistant.entities import EntityCache, pin_targets
from gateway.features.home_assistant.settings import HomeAssistantSettings
from gateway.features.home_assistant.target_converter import LOCATION_ARGUMENTS
from gateway.nlu.command import Command, PendingQuestion, PreviousCommand
from gateway.nlu.intents import Amendment, IntentMatcher, Utterance
from gateway.nlu.numbers import find_durations
from gateway.nlu.time_expressions import extract_time
from gateway.nlu.time_resolution import resolve_time
from gateway.tools.tool import Arguments

if TYPE_CHECKING:
    from gateway.features.home_assistant.recognizer import Recognizer


def get_recognizer(code: str) -> Recognizer:
    """Blocks on the first call, which imports hassil. A hub without Home Assistant never makes one."""
    from gateway.features.home_assistant.recognizer import load_recognizer

    return load_recognizer(code)


class HomeAssistantMatcher(IntentMatcher):
    position = 71  # before the weather, which would take "how warm is it" from a thermostat
    tools = ("home_control", "home_state", "door_control")

    def __init__(self, section: HomeAssistantSettings | None, cache: EntityCache) -> None:
        self._is_configured, self._cache = section is not None, cache

    def match_request(self, utterance: Utterance) -> list[Command]:
        return self._match_sentence(utterance, None) if self._is_configured else []

    def match_reference(self, utterance: Utterance, previous: PreviousCommand) -> list[Command]:
        data, arguments = get_recognizer(utterance.grammar.code).data, previous.command.arguments
        if arguments.get("action") in STEP_SIGNS and data.repetition.fullmatch(utterance.normalized):
            return [previous.command]
        if (
            previous.has_written
            and arguments.keys() & LOCATION_ARGUMENTS
            and data.afterthought.match(utterance.normalized)
        ):
            commands = self.amend_command(utterance, previous.command, "correction")
            return [Command("undo", {"last_only": True}), *commands] if commands else []
        commands = self._match_sentence(utterance, previous.referent or arguments)
        # "Make it 19" replaces a value, so `amend_command` handles it, after the first write is undone.
        sets_value = any(item.arguments.get("action") in REQUIRED_ARGUMENTS for item in commands)
        is_correction = sets_value and "value" in arguments and data.correction.match(utterance.normalized)
        return [] if is_correction else commands

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> list[Command]:
        recognizer, router = get_recognizer(fragment.grammar.code), self._create_router(fragment)

        def build_amendment(text: str) -> list[Candidate]:
            readings = recognizer.recognize_text(text, router.resolver)
            return CommandBuilder(router).build_amendment(readings, command.arguments)

        if (candidates := build_amendment(fragment.normalized)) or command.tool == "home_state":
            return _list_commands(candidates, {})
        rest, timing = _split_timing(fragment, recognizer)
        return (
            _list_commands(build_amendment(rest) if rest else [Candidate(command)], timing) if timing else []
        )

    def match_choice(self, utterance: Utterance, pending: PendingQuestion) -> list[Command]:
        command, recognizer = pending.command, get_recognizer(utterance.grammar.code)
        if pending.question.name == "which_exclusion":
            text = utterance.grammar.join_words(recognizer.data.exclusion_marker, utterance.normalized)
            utterance = replace(utterance, normalized=text)
        answers = (utterance.normalized, recognizer.strip_answer(utterance.normalized))
        if not (chosen := self._cache.resolver.choose_entity(pending.question.options, answers)):
            return self.amend_command(utterance, command, "correction")
        candidate = self._create_router(utterance).route_command(pin_targets(command.arguments, [chosen]))
        return [candidate.command] if candidate else []

    def _create_router(self, utterance: Utterance) -> CommandRouter:
        return CommandRouter(self._cache.resolver, utterance.caller.device.room)

    def _match_sentence(self, utterance: Utterance, referent: Arguments | None) -> list[Command]:
        router = self._create_router(utterance)

        def build_request(recognizer: Recognizer, text: str) -> list[Candidate]:
            readings = recognizer.recognize_text(text, router.resolver)
            is_question = recognizer.is_question(text, utterance.text)
            return CommandBuilder(router).build_request(readings, referent, is_question=is_question)

        for recognizer in _iterate_recognizers(utterance):
            normalized = recognizer.simplify_request(utterance.normalized, utterance.text)
            if recognizer.data.non_request.search(normalized):
                continue
            candidates = build_request(recognizer, normalized)
            is_settled = candidates and candidates[0].is_valid
            if not is_settled and recognizer.may_control_device(normalized, router.resolver):
                rest, timing = _split_timing(replace(utterance, normalized=normalized), recognizer)
                timed = build_request(recognizer, rest) if timing else []
                if timed and timed[0].command.tool != "home_state":
                    return _list_commands(timed, timing)
            if candidates:
                return _list_commands(candidates, {})
        return []


def _iterate_recognizers(utterance: Utterance) -> Iterator[Recognizer]:
    yield get_recognizer(utterance.grammar.code)
    # A name in another script selects that script's grammar: "turn on 台灯".
    if utterance.grammar.code != DEFAULT_LANGUAGE and utterance.normalized[:1].isascii():
        yield get_recognizer(DEFAULT_LANGUAGE)


def _split_timing(utterance: Utterance, recognizer: Recognizer) -> tuple[str, dict[str, Json]]:
    """Return the text without its start time and duration, and the tool arguments for those."""
    grammar, text, timing = utterance.grammar, utterance.normalized, dict[str, Json]()
    for duration in find_durations(text, grammar)[::-1]:
        head, tail = text[: duration.start], text[duration.end :]
        prefix = recognizer.data.duration_prefix.search(head)
        if prefix and recognizer.data.duration_suffix.match(tail):
            text, timing = grammar.join_words(head[: prefix.start()], tail), {"for_seconds": duration.seconds}
            break
    rest, spec = extract_time(text, grammar)
    if rest == text or recognizer.data.non_time.search(text):
        return text, timing
    at = spec and spec.has_time and spec.is_single_day and resolve_time(spec, utterance.now)
    if not at or at <= utterance.now:
        return text, {}
    return rest, timing | {"at": at.isoformat()}


def _list_commands(candidates: Sequence[Candidate], timing: Arguments) -> list[Command]:
    return [replace(item.command, arguments={**item.command.arguments, **timing}) for item in candidates]
