"""Home Assistant's exposed entities, and the queries that select them. No I/O."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields

from gateway.core.declarations import Json
from gateway.features.home_assistant.actions import SERVICES
from gateway.features.home_assistant.names import get_name_key
from gateway.tools.tool import Arguments

KELVIN_RANGE = (1000, 10_000)
# People use these words loosely, so each selects any shade if no cover has exactly that class.
SHADE_KINDS = ("awning", "blind", "curtain", "roller_shade", "shutter")
KINDS = (
    "light", "switch", "fan", "shade", "window", "door", "garage", "gate", "lock", "climate", "scene",
    "temperature", "humidity", *SHADE_KINDS, "valve", "vacuum", "lawn_mower", "media_player", "humidifier",
    "person", "device",
)  # fmt: skip
# If the caller's room has none, the question is "which one?" instead of "which room?".
_HOUSE_WIDE_KINDS = {"door", "garage", "gate", "lock", "climate", "temperature", "vacuum", "lawn_mower"}


@dataclass(frozen=True, slots=True)
class Area:
    id: str
    name: str
    floor: str | None = None


@dataclass(frozen=True, slots=True)
class Entity:
    id: str
    domain: str
    name: str
    name_keys: tuple[str, ...]  # for its name and aliases
    kinds: frozenset[str]
    area: Area | None = None
    is_door: bool = False  # it can grant entry to the house
    min_temperature: float | None = None
    max_temperature: float | None = None

    def supports_action(self, action: str) -> bool:
        return action == "ask" or self.domain in SERVICES[action]

    def needs_door_control(self, action: str) -> bool:
        return self.is_door and action not in ("ask", "close", "stop")

    def get_value_range(self, action: str) -> tuple[float, float]:
        if action == "set_temperature":
            return self.min_temperature or 0, self.max_temperature or 100
        return KELVIN_RANGE if action == "set_color_temperature" else (0, 100)


@dataclass(frozen=True, slots=True)
class EntityQuery:
    """Each field is the tool argument of the same name."""

    action: str = "ask"
    name: str | None = None
    kind: str | None = None
    area: str | None = None
    floor: str | None = None
    everywhere: bool = False
    entity_ids: Sequence[str] = ()
    exclude: Sequence[str] = ()  # areas, floors, entity names or entity ids
    state: str | None = None  # the state that a question asks about

    @classmethod
    def from_arguments(cls, arguments: Arguments) -> EntityQuery:
        return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments})

    @property
    def has_subject(self) -> bool:
        return bool(self.name or self.kind or self.entity_ids)


TARGET_ARGUMENTS = ("name", "kind", "area", "floor", "everywhere", "entity_ids", "exclude")


def omit_keys(arguments: Arguments, *keys: str) -> dict[str, Json]:
    return {name: value for name, value in arguments.items() if name not in keys}


def pin_targets(arguments: Arguments, entities: Iterable[Entity]) -> dict[str, Json]:
    """Replace the selectors in `arguments` with the ids of `entities`."""
    kept = ("area", "floor") if arguments.get("action") == "clean" else ()  # the vacuum's destination
    values = omit_keys(arguments, *(name for name in TARGET_ARGUMENTS if name not in kept))
    return values | {"entity_ids": [entity.id for entity in entities]}


class ResolutionError(Exception):
    def __init__(self, reason: str, candidates: Iterable[Entity] = ()) -> None:
        self.reason, self.candidates = reason, list(candidates)


class EntityResolver:
    """Immutable. `areas`, `floors` and `zones` are indexed by the key of each name and alias."""

    def __init__(
        self,
        entities: Sequence[Entity],
        areas: Mapping[str, Area],
        floors: Mapping[str, str],
        zones: Mapping[str, str],
    ) -> None:
        self.entities, self.areas, self.floors, self.zones = entities, areas, floors, zones
        self._by_id = {entity.id: entity for entity in entities}
        self._by_name, self._by_kind = (
            defaultdict[str, list[Entity]](list),
            defaultdict[str, list[Entity]](list),
        )
        for entity in entities:
            for key in entity.name_keys:
                self._by_name[key].append(entity)
            for kind in entity.kinds:
                self._by_kind[kind].append(entity)
        self._sorted_keys = sorted({*self._by_name, *areas, *floors, *zones})

    def has_key_prefix(self, prefix: str) -> bool:
        index = bisect_left(self._sorted_keys, prefix)
        return index < len(self._sorted_keys) and self._sorted_keys[index].startswith(prefix)

    def get_entities_by_key(self, key: str) -> Sequence[Entity]:
        return self._by_name.get(key, ())

    def get_named_entities(self, name: str) -> Sequence[Entity]:
        """`name` is a name, an alias or an entity id."""
        return [self._by_id[name]] if name in self._by_id else self.get_entities_by_key(get_name_key(name))

    def get_area(self, name: str | None) -> Area | None:
        return self.areas.get(get_name_key(name or ""))

    def find_areas(self, area: str | None, floor: str | None) -> list[Area]:
        """Return the areas that match both arguments. None matches any."""
        areas = filter(None, [self.get_area(area)]) if area else dict.fromkeys(self.areas.values())
        floor_name = floor and self.floors.get(get_name_key(floor), "")
        return [item for item in areas if not floor or item.floor == floor_name]

    def choose_entity(self, entity_ids: Sequence[str], answers: Iterable[str]) -> Entity | None:
        """Return the only one of `entity_ids` that an answer names: in full, by its area, or in part."""
        options = list(filter(None, map(self._by_id.get, entity_ids)))
        keys = set(filter(None, map(get_name_key, answers)))
        areas = [self.areas[key] for key in keys if key in self.areas]
        for matches in (
            [entity for entity in options if keys.intersection(entity.name_keys)],
            [entity for entity in options if entity.area in areas],
            [entity for entity in options if any(key in name for key in keys for name in entity.name_keys)],
        ):
            if len(matches) == 1:
                return matches[0]
        return None

    def find_entities(self, query: EntityQuery, room: str | None) -> list[Entity]:
        """Raises `ResolutionError` if nothing matches `query`, or if the match is ambiguous."""
        matches = self._filter_by_location(self._list_candidates(query), query)
        if query.exclude:
            matches = self._remove_excluded(matches, query.exclude)
        if query.state:  # a door may have both a lock and a contact sensor
            asks_lock = query.state in ("locked", "unlocked")
            matches = [entity for entity in matches if ("lock" in entity.kinds) == asks_lock] or matches
        if not matches:
            raise ResolutionError("not_found")
        has_location = query.area or query.floor or query.everywhere
        if query.action == "clean" or not (query.entity_ids or (has_location and not query.name)):
            matches = self._select_nearby(matches, query, room)
        return [entity for entity in matches if query.kind in entity.kinds] or matches

    def _list_candidates(self, query: EntityQuery) -> list[Entity]:
        kind = "shade" if query.kind in SHADE_KINDS else query.kind
        candidates: Iterable[Entity] = self.entities if query.action == "ask" else ()
        if query.entity_ids:
            candidates = filter(None, map(self._by_id.get, dict.fromkeys(query.entity_ids)))
        elif query.name:
            candidates = self.get_named_entities(query.name)
        elif kind:
            candidates = self._by_kind.get(kind, ())
        return [
            entity
            for entity in candidates
            if entity.supports_action(query.action) and (not kind or kind in entity.kinds)
        ]

    def _filter_by_location(self, entities: list[Entity], query: EntityQuery) -> list[Entity]:
        if not (query.area or query.floor):
            return entities
        if not (area_ids := {area.id for area in self.find_areas(query.area, query.floor)}):
            return []
        located = [entity for entity in entities if entity.area and entity.area.id in area_ids]
        if query.action == "clean":  # the area is the vacuum's destination
            return located or entities
        if located or not (query.name or query.kind == "vacuum"):
            return located
        return [entity for entity in entities if not entity.area]  # it may well be there

    def _remove_excluded(self, entities: list[Entity], exclusions: Sequence[str]) -> list[Entity]:
        for name in exclusions:
            areas = self.find_areas(name, None) or self.find_areas(None, name)
            area_ids, key = {area.id for area in areas}, get_name_key(name)
            if not (entity_ids := {entity.id for entity in self.get_named_entities(name)}) and not areas:
                raise ResolutionError("which_exclusion")
            entities = [
                entity
                for entity in entities
                if entity.id not in entity_ids
                # Without an area, a "Bedroom Lamp" is assumed to be in the bedroom.
                and not (entity.area.id in area_ids if entity.area else areas and key in entity.name_keys[0])
            ]
        return entities

    def _select_nearby(self, entities: list[Entity], query: EntityQuery, room: str | None) -> list[Entity]:
        if not query.has_subject:
            return entities
        caller_area = self.get_area(room)
        nearby = [entity for entity in entities if caller_area and entity.area is caller_area]
        selected, needs_one = nearby or entities, query.name or query.action == "clean"
        if len(selected) == 1 or query.action == "ask" or (nearby and not needs_one):
            return selected
        if needs_one or query.kind in _HOUSE_WIDE_KINDS:
            raise ResolutionError("which_one", selected)
        raise ResolutionError("which_room")


class EntityCache:
    """The entities that the client last loaded. The resolver is immutable, so any thread may read it."""

    resolver = EntityResolver((), {}, {}, {})
    is_loaded = False
