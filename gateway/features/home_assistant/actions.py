"""The actions of the control tools: their services, their service data, and how each is reversed. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gateway.core.declarations import Json
from gateway.features.home_assistant.thermostat import compute_setpoints, get_setpoints
from gateway.tools.tool import Arguments

BRIGHTNESS_STEP_PERCENT, TEMPERATURE_STEP_DEGREES = 25, 1
MAX_BRIGHTNESS = 255  # of a light's `brightness` attribute

_SWITCHABLE_DOMAINS = ("light", "switch", "fan", "climate", "input_boolean", "humidifier", "media_player")
# action -> domain -> service
SERVICES: dict[str, dict[str, str]] = {
    "turn_on": dict.fromkeys([*_SWITCHABLE_DOMAINS, "scene", "script"], "turn_on"),
    "turn_off": dict.fromkeys(_SWITCHABLE_DOMAINS, "turn_off"),
    "set_brightness": {"light": "turn_on"},
    "set_color": {"light": "turn_on"},
    "set_color_temperature": {"light": "turn_on"},
    "dim": {"light": "turn_on"},
    "brighten": {"light": "turn_on"},
    "set_temperature": {"climate": "set_temperature"},
    "set_mode": {"climate": "set_hvac_mode"},
    "set_fan_mode": {"climate": "set_fan_mode"},
    "set_speed": {"fan": "set_percentage"},
    "increase": {"climate": "set_temperature", "fan": "increase_speed", "media_player": "volume_up"},
    "decrease": {"climate": "set_temperature", "fan": "decrease_speed", "media_player": "volume_down"},
    "open": {"cover": "open_cover", "valve": "open_valve"},
    "close": {"cover": "close_cover", "valve": "close_valve"},
    "stop": {"cover": "stop_cover", "valve": "stop_valve", "vacuum": "stop"},
    "set_position": {"cover": "set_cover_position", "valve": "set_valve_position"},
    "start": {"vacuum": "start", "lawn_mower": "start_mowing"},
    "dock": {"vacuum": "return_to_base", "lawn_mower": "dock"},
    "clean": {"vacuum": "clean_area"},
    "pause": {"media_player": "media_pause", "vacuum": "pause", "lawn_mower": "pause"},
    "resume": {"media_player": "media_play"},
    "next": {"media_player": "media_next_track"},
    "previous": {"media_player": "media_previous_track"},
    "mute": {"media_player": "volume_mute"},
    "unmute": {"media_player": "volume_mute"},
    "set_volume": {"media_player": "volume_set"},
    "lock": {"lock": "lock"},
    "unlock": {"lock": "unlock"},
    "press": {"button": "press", "input_button": "press"},
}
# The argument that an action requires.
REQUIRED_ARGUMENTS = {action: "value" for action in SERVICES if action.startswith("set_")} | {
    "set_color": "color",
    "set_mode": "mode",
    "set_fan_mode": "mode",
}
STEP_SIGNS = {"brighten": 1, "increase": 1, "dim": -1, "decrease": -1}  # `value` is an optional step

_VALUE_FIELDS = {
    "set_brightness": "brightness_pct",
    "set_color": "color_name",
    "set_color_temperature": "color_temp_kelvin",
    "set_position": "position",
    "set_speed": "percentage",
}
_MODE_FIELDS = {"set_mode": "hvac_mode", "set_fan_mode": "fan_mode"}
_MODE_SYNONYMS = {"auto": "heat_cool", "medium": "middle"}
# The color modes in which a light would ignore the action, although Home Assistant reports success.
_INSUFFICIENT_COLOR_MODES = dict.fromkeys(("set_brightness", "dim", "brighten"), frozenset({"onoff"})) | {
    "set_color_temperature": frozenset({"onoff", "brightness"}),
    "set_color": frozenset({"onoff", "brightness", "color_temp"}),
}
_OPPOSITES = {
    "turn_on": "turn_off",
    "turn_off": "turn_on",
    "open": "close",
    "close": "open",
    "unlock": "lock",
    "start": "dock",
    "clean": "dock",
    "pause": "resume",
    "resume": "pause",
    "mute": "unmute",
    "unmute": "mute",
}
# domain -> the action that sets its level, the attribute that reports it, and the attribute's scale
LEVELS = {
    "light": ("set_brightness", "brightness", 100 / MAX_BRIGHTNESS),
    "climate": ("set_temperature", "temperature", 1),
    "fan": ("set_speed", "percentage", 1),
    "cover": ("set_position", "current_position", 1),
    "valve": ("set_position", "current_position", 1),
    "media_player": ("set_volume", "volume_level", 100),
}


@dataclass(frozen=True)
class ServiceCall:
    domain: str
    service: str
    data: Mapping[str, Json] = field(default_factory=dict)


def plan_call(arguments: Arguments, state: Json) -> ServiceCall | None:
    """Return the call that applies `arguments` to the entity in `state`, or None if it lacks the feature."""
    action, domain, attributes = arguments["action"], _get_domain(state), state["attributes"]
    service, value = SERVICES[action][domain], arguments.get(REQUIRED_ARGUMENTS.get(action, "value"))
    color_modes = attributes.get("supported_color_modes")
    if color_modes and _INSUFFICIENT_COLOR_MODES.get(action, frozenset()).issuperset(color_modes):
        return None
    if action in STEP_SIGNS:
        return _plan_step(ServiceCall(domain, service), STEP_SIGNS[action], value, state)
    data: Mapping[str, Json] = {}
    if action in _VALUE_FIELDS:
        data = {_VALUE_FIELDS[action]: value}
    elif action in _MODE_FIELDS:
        modes = {str(mode).lower(): mode for mode in attributes.get(f"{_MODE_FIELDS[action]}s") or [value]}
        name = str(value).lower()
        if not (mode := modes.get(name) or modes.get(_MODE_SYNONYMS.get(name, ""))):
            return None
        data = {_MODE_FIELDS[action]: mode}
    elif action == "set_temperature":
        data = compute_setpoints(state, arguments["value"])
    elif action == "set_volume":
        data = {"volume_level": arguments["value"] / 100}
    elif service == "volume_mute":
        data = {"is_volume_muted": action == "mute"}
    elif action == "clean":
        data = {"cleaning_area_id": arguments["area_ids"]}
    return ServiceCall(domain, service, data)


def _plan_step(call: ServiceCall, sign: int, step: float | None, state: Json) -> ServiceCall | None:
    attributes, domain = state["attributes"], call.domain
    if domain == "light":
        return ServiceCall(
            domain, call.service, {"brightness_step_pct": sign * (step or BRIGHTNESS_STEP_PERCENT)}
        )
    if domain == "climate":
        change = sign * (step or TEMPERATURE_STEP_DEGREES)
        setpoints = {name: round(value + change, 2) for name, value in get_setpoints(state).items()}
        low, high = attributes.get("min_temp", -float("inf")), attributes.get("max_temp", float("inf"))
        is_valid = setpoints and all(low <= value <= high for value in setpoints.values())
        return ServiceCall(domain, call.service, setpoints) if is_valid else None
    if not step:
        return call
    if domain == "fan":
        return ServiceCall(domain, call.service, {"percentage_step": step})
    if (volume := get_level(state)) is None:
        return None
    return plan_call({"action": "set_volume", "value": min(max(volume + sign * step, 0), 100)}, state)


def get_level(state: Json) -> float | None:
    """Return the brightness, speed, position or volume in percent, or the setpoint in degrees."""
    _, attribute, scale = LEVELS.get(_get_domain(state), ("", "", 1))
    level = state["attributes"].get(attribute)
    return round(level * scale, 1 if scale == 1 else None) if isinstance(level, int | float) else None


def get_reverse_arguments(action: str, state: Json) -> dict[str, Json] | None:
    """Return the arguments that end a temporary `action` on the entity in `state`, if there are any."""
    domain = _get_domain(state)
    if action in _OPPOSITES:
        return {"action": _OPPOSITES[action]} if domain in SERVICES[_OPPOSITES[action]] else None
    if state["state"] == "off" and (domain in ("light", "fan") or action == "set_mode"):
        return {"action": "turn_off"}
    if action == "set_mode":
        return {"action": action, "mode": state["state"]}
    level = get_level(state)
    if level is not None and action in (LEVELS[domain][0], *STEP_SIGNS):
        return {"action": LEVELS[domain][0], "value": level}
    return None


def plan_restore(action: str, state: Json) -> ServiceCall | None:
    """Return the call that restores `state` after `action`, or None if the action is irreversible."""
    domain, status, attributes = _get_domain(state), state["state"], state["attributes"]
    level = get_level(state)
    if status == "unknown" or action in ("next", "previous", "stop") or domain == "scene":
        return None
    if domain == "climate" and action not in ("turn_on", "turn_off", "set_mode"):
        if action == "set_fan_mode":
            return (
                plan_call({"action": action, "mode": mode}, state)
                if (mode := attributes.get("fan_mode"))
                else None
            )
        return (
            ServiceCall(domain, "set_temperature", setpoints) if (setpoints := get_setpoints(state)) else None
        )
    if status == "off":
        return ServiceCall(domain, "turn_off")
    match domain:
        case "light":
            mode = attributes.get("color_mode")
            names = ("brightness", "color_temp_kelvin" if mode == "color_temp" else f"{mode}_color")
            return ServiceCall(
                domain, "turn_on", {name: attributes[name] for name in names if attributes.get(name)}
            )
        case "fan":
            return ServiceCall(domain, "turn_on", {"percentage": level} if level else {})
        case "climate":
            return ServiceCall(domain, "set_hvac_mode", {"hvac_mode": status})
        case "cover" | "valve" if level and level < 100:
            return plan_call({"action": "set_position", "value": level}, state)
        case "cover" | "valve":
            return plan_call({"action": "close" if status in ("closed", "closing") else "open"}, state)
        case "vacuum" | "lawn_mower":
            return plan_call({"action": "start" if status in ("cleaning", "mowing") else "dock"}, state)
        case "media_player" if action in ("pause", "resume"):
            return plan_call({"action": "resume" if status == "playing" else "pause"}, state)
        case "media_player" if action in ("mute", "unmute"):
            return plan_call({"action": "mute" if attributes.get("is_volume_muted") else "unmute"}, state)
        case "media_player" if action not in ("turn_on", "turn_off"):
            return None if level is None else plan_call({"action": "set_volume", "value": level}, state)
    return ServiceCall(domain, "turn_on")


def _get_domain(state: Json) -> str:
    return str(state["entity_id"]).partition(".")[0]
