"""Builds the entity resolver from Home Assistant's states and registries, and identifies doors. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache

from gateway.core.declarations import Json
from gateway.features.home_assistant.entities import SHADE_KINDS, Area, Entity, EntityResolver
from gateway.features.home_assistant.language_data import load_language_data
from gateway.features.home_assistant.names import get_name_key
from gateway.features.home_assistant.settings import HomeAssistantSettings
from gateway.locales.normalization import normalize_transcript, to_simplified

MAX_NAME_CHARS = 100
MAX_NESTING_DEPTH = 5  # of groups and scenes; a deeper member is assumed to be a door
CLASS_KINDS = {"garage_door": "garage", "shade": "roller_shade"}  # any other device class is its own kind

_DOOR_CLASSES = {"door", "garage", "gate"}
_DOOR_DOMAINS = {"lock", "script", "button", "input_button"}  # the effects of the last three are unknown
_RELAY_DOMAINS = {"switch", "input_boolean", "scene", "valve"}  # a door if it is named like one
_IMPLIED_KINDS = {"lock": "door", "climate": "temperature", "script": "scene"}
_DEVICE_DOMAINS = {"light", "switch", "fan", "media_player"}  # the kind "device": "turn everything off"


def select_exposed_ids(
    states: Sequence[Json], settings: HomeAssistantSettings, assist_exposure: Mapping[str, Json]
) -> list[str]:
    entity_ids = [state["entity_id"] for state in states]
    if settings.expose is None:
        return [id for id in entity_ids if assist_exposure.get(id, {}).get("conversation")]
    return [id for id in entity_ids if _matches_glob(id, settings.expose)]


def build_resolver(
    states: Sequence[Json],
    entries: Mapping[str, Json],
    devices: Sequence[Json],
    areas: Sequence[Json],
    floors: Sequence[Json],
    door_patterns: Sequence[str],
) -> EntityResolver:
    """`entries` maps each exposed entity's id to its registry entry, or to None."""
    attributes_by_id = {state["entity_id"]: state["attributes"] for state in states}
    floor_names = {floor["floor_id"]: floor["name"] for floor in floors}
    areas_by_id = {
        area["area_id"]: Area(area["area_id"], area["name"], floor_names.get(area.get("floor_id")))
        for area in areas
    }
    direct_areas = {device["id"]: device.get("area_id") for device in devices}
    # A child device without an area inherits its parent's. A parent is never a child itself.
    device_areas = {
        device["id"]: device.get("area_id") or direct_areas.get(device.get("parent_device_id"))
        for device in devices
    }
    entities = []
    for entity_id, registered in entries.items():
        entry, attributes = registered or {}, attributes_by_id[entity_id]
        domain, name = entity_id.partition(".")[0], _get_name(entity_id, attributes)
        aliases = list(filter(None, entry.get("aliases") or ()))
        area = areas_by_id.get(entry.get("area_id") or device_areas.get(entry.get("device_id")))
        is_door = _is_door(entity_id, attributes_by_id, door_patterns, aliases)
        keys = tuple(dict.fromkeys(get_name_key(item) or entity_id for item in (name, *aliases)))
        kinds = _get_kinds(domain, attributes.get("device_class") or "", is_door)
        limits = attributes.get("min_temp"), attributes.get("max_temp")
        entities.append(Entity(entity_id, domain, name, keys, kinds, area, is_door, *limits))
    return EntityResolver(
        entities,
        {key: areas_by_id[area["area_id"]] for key, area in _iterate_keys(areas)},
        {key: floor["name"] for key, floor in _iterate_keys(floors)},
        _index_zones(states),
    )


def _iterate_keys(records: Sequence[Json]) -> Iterator[tuple[str, Json]]:
    """Yield each record with the key of each of its names. Names follow aliases, and so override them."""
    aliases = [(alias, record) for record in records for alias in record.get("aliases") or ()]
    for name, record in (*aliases, *((record["name"], record) for record in records)):
        if key := get_name_key(name):
            yield key, record


def _index_zones(states: Sequence[Json]) -> dict[str, str]:
    """Map the key of each zone's name to the state of a person who is in that zone."""
    zones = {}
    for state in states:
        entity_id = state["entity_id"]
        if entity_id.startswith("zone."):
            name = _get_name(entity_id, state["attributes"])
            zones[get_name_key(name)] = "home" if entity_id == "zone.home" else name
        elif entity_id.startswith("person."):
            zones.setdefault(get_name_key(state["state"]), state["state"])
    return zones


def _get_name(entity_id: str, attributes: Json) -> str:
    name = attributes.get("friendly_name") or entity_id.partition(".")[2].replace("_", " ")
    return " ".join(str(name).split())[:MAX_NAME_CHARS]


@cache  # entities share the sets
def _get_kinds(domain: str, device_class: str, is_door: bool) -> frozenset[str]:
    kinds = {domain, _IMPLIED_KINDS.get(domain, domain)}
    if domain in ("cover", "binary_sensor", "sensor") and device_class not in ("", "light"):
        kinds.add(CLASS_KINDS.get(device_class, device_class))
    if domain == "cover" and (kinds.intersection(SHADE_KINDS) or not (device_class or is_door)):
        kinds.add("shade")
    if domain in _DEVICE_DOMAINS and not is_door:
        kinds.add("device")
    return frozenset(kinds)


def _is_door(
    entity_id: str,
    attributes_by_id: Mapping[str, Json],
    door_patterns: Sequence[str],
    aliases: Sequence[str] = (),
    depth: int = 0,
) -> bool:
    """Returns True when uncertain. Group members count even if they are not exposed."""
    domain, _, slug = entity_id.partition(".")
    attributes = attributes_by_id.get(entity_id, {})
    if domain in _DOOR_DOMAINS or _matches_glob(entity_id, door_patterns) or depth > MAX_NESTING_DEPTH:
        return True
    members = attributes["entity_id"] if isinstance(attributes.get("entity_id"), list) else []
    if any(_is_door(member, attributes_by_id, door_patterns, (), depth + 1) for member in members):
        return True
    if domain != "cover" and domain not in _RELAY_DOMAINS:
        return False
    names = [
        to_simplified(normalize_transcript(name))
        for name in (_get_name(entity_id, attributes), slug, *aliases)
    ]
    languages = load_language_data().values()
    has_door_name = any(
        any(map(language.door_name.search, names)) and not language.non_door_name.search(names[0])
        for language in languages
    )
    if domain != "cover":
        return has_door_name
    device_class = attributes.get("device_class")
    if device_class in _DOOR_CLASSES or (has_door_name and device_class not in ("blind", "curtain", "shade")):
        return True
    has_shade_name = any(language.shade_name.search(name) for language in languages for name in names)
    return not (device_class or has_shade_name)


def _matches_glob(entity_id: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(entity_id, pattern) for pattern in patterns)
