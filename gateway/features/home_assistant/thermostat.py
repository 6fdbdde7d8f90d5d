"""Service data for a thermostat, which takes either one setpoint or a range. No I/O."""

from gateway.core.declarations import Json

TARGET_TEMPERATURE, TARGET_TEMPERATURE_RANGE = 1, 2  # bits of Home Assistant's ClimateEntityFeature
DEFAULT_RANGE_WIDTH = 2  # degrees, for a thermostat that reports no current range


def get_setpoints(state: Json) -> dict[str, float]:
    """Return the `climate.set_temperature` data of the current setpoints. Empty if there are none."""
    attributes = state["attributes"]
    single, bounds = ("temperature",), ("target_temp_low", "target_temp_high")
    for names in (bounds, single) if state["state"] == "heat_cool" else (single, bounds):
        if all(attributes.get(name) is not None for name in names):
            return {name: attributes[name] for name in names}
    return {}


def compute_setpoints(state: Json, temperature: float) -> dict[str, float]:
    """Return the `climate.set_temperature` data that sets the entity in `state` to `temperature`."""
    attributes, mode = state["attributes"], state["state"]
    features = attributes.get("supported_features") or 0
    low, high = attributes.get("target_temp_low"), attributes.get("target_temp_high")
    has_range = low is not None and high is not None
    # One that supports both reports only the setpoints of its current mode.
    prefers_range = has_range and (mode == "heat_cool" or attributes.get("temperature") is None)
    if not features & TARGET_TEMPERATURE_RANGE or (features & TARGET_TEMPERATURE and not prefers_range):
        return {"temperature": temperature}
    width = high - low if has_range else DEFAULT_RANGE_WIDTH
    if mode == "heat":
        low, high = temperature, high if has_range and high > temperature else temperature + width
    elif mode == "cool":
        low, high = low if has_range and low < temperature else temperature - width, temperature
    else:
        step = attributes.get("target_temp_step") or 0.5
        low = temperature - width / 2 // step * step
        high = low + width
    return {
        "target_temp_low": round(max(low, attributes.get("min_temp", low)), 2),
        "target_temp_high": round(min(high, attributes.get("max_temp", high)), 2),
    }
