"""Chooses the tool that may operate the entities which a command selects. The tool checks them again."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.features.home_assistant.actions import SERVICES
from gateway.features.home_assistant.entities import (
    Entity,
    EntityQuery,
    EntityResolver,
    ResolutionError,
    omit_keys,
)
from gateway.nlu.command import Command
from gateway.tools.tool import Arguments

# kind -> domain. These are assumed to exist before the first refresh, so that the tool reports the outage.
_COMMON_KINDS = {"light": "light", "fan": "fan", "climate": "climate", "blind": "cover", "curtain": "cover"}


@dataclass(frozen=True, slots=True)
class Candidate:
    command: Command
    entities: Sequence[Entity] = ()  # empty if the tool will ask, or report an error

    @property
    def is_valid(self) -> bool:
        """Whether the tool will run it as it is."""
        action, value = self.command.arguments.get("action", "ask"), self.command.arguments.get("value")
        ranges = {entity.get_value_range(action) for entity in self.entities if value is not None}
        return bool(self.entities) and all(low <= (value or 0) <= high for low, high in ranges)


@dataclass(frozen=True)
class CommandRouter:
    resolver: EntityResolver
    room: str | None

    def route_command(self, arguments: Arguments) -> Candidate | None:
        """Returns None if `arguments` select no entity."""
        query, entities = EntityQuery.from_arguments(arguments), list[Entity]()
        if not query.has_subject:
            return None
        try:
            possible = entities = self.resolver.find_entities(query, self.room)
        except ResolutionError as error:
            if error.reason == "not_found" and not self._may_exist(query):
                return None
            possible = error.candidates
        if query.action == "ask":
            return Candidate(Command("home_state", omit_keys(arguments, "action")), entities)
        if not (possible and all(entity.needs_door_control(query.action) for entity in possible)):
            return Candidate(Command("home_control", dict(arguments)), entities)
        if len(possible) > 1 and query.action != "lock":
            # Without a subject, the tool asks which door is meant before any confirmation.
            return Candidate(Command("door_control", omit_keys(arguments, "name", "kind", "entity_ids")))
        return Candidate(Command("door_control", dict(arguments)), entities)

    def _may_exist(self, query: EntityQuery) -> bool:
        domain = None if self.resolver.entities else _COMMON_KINDS.get(query.kind or "")
        return domain is not None and (query.action == "ask" or domain in SERVICES[query.action])
