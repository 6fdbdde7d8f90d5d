"""Home Assistant tools. Only `door_control` can operate locks and doors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from gateway.core.data_labels import DataLabels
from gateway.core.declarations import Json
from gateway.core.resources import DEFAULT_LANGUAGE
from gateway.core.settings import Settings
from gateway.features.home_assistant.actions import REQUIRED_ARGUMENTS, SERVICES
from gateway.features.home_assistant.client import HomeAssistantClient
from gateway.features.home_assistant.controller import HomeController, convert_service_error, get_language
from gateway.features.home_assistant.entities import (
    KINDS,
    Entity,
    EntityQuery,
    ResolutionError,
    pin_targets,
)
from gateway.features.home_assistant.language_data import HomeLanguageData, load_language_data
from gateway.features.home_assistant.state_formatter import (
    MAX_REPORTED_STATES,
    format_answer,
    format_names,
    format_report,
    has_state,
    localize_timestamp,
)
from gateway.llm.types import ToolSpec
from gateway.nlu.command import ClarificationQuestion
from gateway.privacy.service_http_client import ServiceError
from gateway.tools.schemas import build_tool_spec
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolHandler, ToolResult, create_error

COLORS = (
    "red",
    "orange",
    "yellow",
    "green",
    "blue",
    "purple",
    "pink",
    "white",
    "black",
    "brown",
    "turquoise",
)
DOOR_ONLY_ACTIONS = ("lock", "unlock", "press")
DOOR_ACTIONS = ("lock", "unlock", "open", "set_position", "turn_on", "turn_off", "press")
MAX_CANDIDATES = 60  # entity names in a hint to the LLM, or in a confirmation prompt
MAX_SPOKEN_OPTIONS = 8
MAX_DURATION_SECONDS = 366 * 86_400

CONTROLLABLE_DOMAINS = {domain for services in SERVICES.values() for domain in services}
SECURITY_DOMAINS = {"alarm_control_panel", "person", "device_tracker", "binary_sensor"}
SECURITY_KINDS = {"door", "window", "garage", "gate", "lock"}

_TEXT: dict[str, Json] = {"type": "string", "maxLength": 200}
_TARGET = {
    "name": _TEXT | {"description": "One device or scene, by its exact name"},
    "kind": {"enum": list(KINDS), "description": "In place of a name: all devices of this kind"},
    "area": _TEXT | {"description": "A room. Leave it out for the room that the user is in"},
    "floor": _TEXT,
    "everywhere": {"type": "boolean", "description": "The whole house"},
    "exclude": {"type": "array", "items": _TEXT, "description": "Rooms or devices to leave out"},
    "entity_ids": {"type": "array", "items": _TEXT},
}
_QUESTION = {
    "state": _TEXT | {"description": "The state asked about, such as on, open or locked"},
    "question": {"enum": ["any", "all", "which", "count"], "description": "Needs state"},
}


class HomeAssistantTools:
    def __init__(self, client: HomeAssistantClient, controller: HomeController, settings: Settings) -> None:
        self._client, self._cache, self._controller = client, client.cache, controller
        self._zone = settings.zone
        self._is_security_local = "security" in settings.privacy.effective_topics

    def build_tools(self) -> list[Tool]:
        control = _build_control_spec(
            "home_control",
            "Control the smart home: switch lights, plugs and fans, dim lights, start a scene, set the"
            " thermostat, open or close blinds, close a garage. Now, or at a later time.",
            [action for action in SERVICES if action not in DOOR_ONLY_ACTIONS],
        )
        door_description = "Lock or unlock a door, open a door, gate or garage, or run a script."
        door = _build_control_spec("door_control", door_description, DOOR_ACTIONS)
        state = build_tool_spec(
            "home_state",
            "Read the smart home: whether a light is on or a door is locked, a sensor, a room's temperature.",
            _TARGET | _QUESTION,
        )
        home_tool = partial(Tool, skill="home", risk="low", min_role="child")
        return [
            home_tool(
                control,
                run=self._wrap_errors(partial(self._execute_action, control.name)),
                reversible=True,
                describe_call=partial(self._describe_action, control.name),
            ),
            Tool(
                door,
                "doors",
                self._wrap_errors(partial(self._execute_action, door.name), lists_doors=True),
                grants_entry=_grants_entry,
                describe_call=partial(self._describe_action, door.name),
            ),
            home_tool(state, run=self._wrap_errors(self._report_states), read_only=True),
        ]

    def _wrap_errors(self, handler: ToolHandler, *, lists_doors: bool = False) -> ToolHandler:
        async def run_handler(arguments: Arguments, context: ToolContext) -> ToolResult:
            language = get_language(context)
            try:
                if not self._cache.is_loaded:
                    await self._client.refresh_entities()
                return await handler(arguments, context)
            except ServiceError as error:
                return convert_service_error(error, language)
            except ResolutionError as error:
                names = format_names(error.candidates, language, with_area=True, limit=MAX_SPOKEN_OPTIONS)
                message = language.format_text(error.reason, what=names)
                if error.reason in ("not_found", "is_a_door"):
                    hint = self._build_hint(error, arguments.get("action", "ask"), lists_doors)
                    return ToolResult("error", message, hint, values=self._find_names(f"{message} {hint}"))
                question = ClarificationQuestion(
                    error.reason, options=tuple(item.id for item in error.candidates)
                )
                return ToolResult("ok", message, values=self._find_names(message), question=question)

        return run_handler

    def _find_names(self, text: str) -> tuple[str, ...]:
        """The entity and area names that occur in `text`."""
        resolver = self._cache.resolver
        names = (item.name for items in (resolver.entities, resolver.areas.values()) for item in items)
        return tuple(dict.fromkeys(name for name in names if name in text))

    def _build_hint(self, error: ResolutionError, action: str, lists_doors: bool) -> str:
        if error.reason == "is_a_door":
            return "Use door_control, with one device's name."
        # Listing doors would make the hint, and so the rest of the turn, local-only.
        candidates = [
            entity
            for entity in self._cache.resolver.entities
            if entity.supports_action(action) and (lists_doors or not _reveals_security(entity, action))
        ]
        language = load_language_data()[DEFAULT_LANGUAGE]  # diagnoses are not translated
        names = format_names(candidates[:MAX_CANDIDATES], language, with_area=True, limit=MAX_CANDIDATES)
        return f"Nothing was done. Ask the user, unless one of these is clearly meant: {names}"

    def _resolve_targets(self, tool: str, arguments: Arguments, context: ToolContext) -> list[Entity]:
        query, resolver = EntityQuery.from_arguments(arguments), self._cache.resolver
        if tool == "door_control" and not query.has_subject:
            doors = [
                item for item in resolver.entities if item.is_door and item.supports_action(query.action)
            ]
            raise ResolutionError("which_one" if doors else "not_found", doors)
        entities = resolver.find_entities(query, context.caller.device.room)
        if tool == "door_control":
            if len(entities) > 1 and query.action != "lock":
                raise ResolutionError("which_one", entities)
            return entities
        # "All the switches" excludes a switch that operates a gate.
        if not (non_doors := [entity for entity in entities if not entity.needs_door_control(query.action)]):
            raise ResolutionError("is_a_door")
        return non_doors

    async def _report_states(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        language, query = get_language(context), EntityQuery.from_arguments(arguments)
        entities = subjects = self._cache.resolver.find_entities(query, context.caller.device.room)
        # A lock's state does not tell whether its door is open, and a cover's does not tell if it is locked.
        asks_lock = query.state in ("locked", "unlocked")
        is_comparable = all(("lock" in entity.kinds) == asks_lock for entity in entities)
        expected, question = query.state, is_comparable and query.state and arguments.get("question")
        read = entities if question else entities[:MAX_REPORTED_STATES]
        state_objects = await self._client.get_states([entity.id for entity in read])
        states = {
            entity: localize_timestamp(state_object, self._zone)
            for entity, state_object in zip(read, state_objects, strict=True)
        }
        if expected and question:
            message = format_answer(states, question, expected, language)
            subjects = [
                item for item in read if has_state(states[item], expected) != (question == "all")
            ] or read
        else:
            message = format_report(states, language, len(entities))
        result = self._label_result(ToolResult("ok", message), read, "ask", context)
        return replace(result, referent=_build_referent(subjects))

    def _label_result(
        self, result: ToolResult, entities: Sequence[Entity], action: str, context: ToolContext
    ) -> ToolResult:
        """Label a result that reveals a door's state as local-only, regardless of the entity's name."""
        reveals_security = any(_reveals_security(entity, action) for entity in entities)
        labels = DataLabels(context.caller.owner_id, local_only=self._is_security_local and reveals_security)
        # A sensor's state is free text, such as an address.
        is_template = all(entity.domain in CONTROLLABLE_DOMAINS for entity in entities)
        return replace(
            result, labels=(labels,), values=self._find_names(result.message) if is_template else None
        )

    async def _execute_action(self, tool: str, arguments: Arguments, context: ToolContext) -> ToolResult:
        language, action = get_language(context), arguments["action"]
        if tool == "door_control" and context.caller.role in ("child", "guest"):
            diagnosis = "No setting lets a child or a guest do this."
            return create_error(language.format_text("adults_only"), diagnosis)
        targets = self._resolve_targets(tool, arguments, context)
        if tool == "door_control" or any(entity.domain == "scene" for entity in targets):
            # The cached entities may be a minute old, and a scene may have gained a lock since.
            await self._client.refresh_entities()
            if self._resolve_targets(tool, arguments, context) != targets:
                diagnosis = "The device was changed in Home Assistant."
                return create_error(language.format_text("changed"), diagnosis)
        if action in REQUIRED_ARGUMENTS and REQUIRED_ARGUMENTS[action] not in arguments:
            raise ResolutionError("needs_value")
        if error_message := _validate_value(arguments, targets, language):
            return create_error(error_message, "`value` is out of range.")
        if action == "clean":
            arguments = self._add_cleaning_areas(arguments, context)
        apply_action = (
            self._controller.schedule_action if arguments.get("at") else self._controller.run_action
        )
        result = self._label_result(
            await apply_action(tool, arguments, targets, context), targets, action, context
        )
        return replace(result, referent=_build_referent(targets))

    def _add_cleaning_areas(self, arguments: Arguments, context: ToolContext) -> Arguments:
        floor, resolver = arguments.get("floor"), self._cache.resolver
        area = arguments.get("area") or (None if floor else context.caller.device.room)
        if not (area or floor) or not (areas := resolver.find_areas(area, floor)):
            raise ResolutionError("which_room")
        location = {"area": areas[0].name} if area else {}
        return {**arguments, **location, "area_ids": [item.id for item in areas]}

    def _describe_action(self, tool: str, arguments: Arguments, context: ToolContext) -> str:
        language = get_language(context)
        try:
            targets = self._resolve_targets(tool, arguments, context)
            names, domain = (
                format_names(targets, language, with_area=True, limit=MAX_CANDIDATES),
                targets[0].domain,
            )
            if arguments["action"] == "clean":
                arguments = self._add_cleaning_areas(arguments, context)
        except ResolutionError:
            if tool == "home_control" and self._cache.is_loaded:
                return ""
            words = [
                *(arguments.get(key) for key in ("area", "name", "kind")),
                *arguments.get("entity_ids", ()),
            ]
            names, domain = " ".join(filter(None, words)) or language.format_text("a_door"), ""
        return self._controller.describe_action(arguments, names, domain, context)


def _grants_entry(arguments: Arguments) -> bool:
    """A call without a subject only asks which door is meant."""
    return arguments["action"] != "lock" and EntityQuery.from_arguments(arguments).has_subject


def _reveals_security(entity: Entity, action: str) -> bool:
    if action != "ask":
        return entity.needs_door_control(action) and action != "lock"
    return entity.is_door or entity.domain in SECURITY_DOMAINS or bool(entity.kinds & SECURITY_KINDS)


def _build_referent(entities: Sequence[Entity]) -> Arguments:
    """Empty for many entities, so that "them" repeats the previous command's own selector."""
    return pin_targets({}, entities) if len(entities) <= MAX_CANDIDATES else {}


def _build_control_spec(name: str, description: str, actions: Sequence[str]) -> ToolSpec:
    properties = {
        "action": {"enum": list(actions)},
        **_TARGET,
        "value": {"type": "number", "description": "Percent, degrees or kelvin"},
        "color": {"enum": list(COLORS)},
        "mode": _TEXT,
        "at": _TEXT | {"description": "Only to do it later: an ISO 8601 time"},
        "for_seconds": {
            "type": "integer",
            "minimum": 1,
            "maximum": MAX_DURATION_SECONDS,
            "description": "Only to reverse it afterwards",
        },
    }
    return build_tool_spec(name, description, properties, "action")


def _validate_value(arguments: Arguments, targets: list[Entity], language: HomeLanguageData) -> str | None:
    for entity in targets if "value" in arguments else ():
        low, high = entity.get_value_range(arguments["action"])
        if not low <= arguments["value"] <= high:
            return language.format_text("out_of_range", low=f"{low:g}", high=f"{high:g}")
    return None
