"""Thermostats that take a temperature range."""

import pytest

from gateway.features.home_assistant.thermostat import compute_setpoints
from tests.support.fake_services import STATES

RANGE_ONLY = {
    "supported_features": 2, "min_temp": 7, "max_temp": 35, "target_temp_low": 18, "target_temp_high": 22,
}  # fmt: skip


@pytest.mark.unit
@pytest.mark.parametrize(
    ("mode", "attributes", "temperature", "expected"),
    [
        ("heat_cool", {}, 24, (22, 26)),
        ("heat_cool", {}, 34, (32, 35)),
        ("heat_cool", {"target_temp_high": 21, "target_temp_step": 1}, 24, (23, 26)),
        ("heat", {}, 20, (20, 22)),
        ("heat", {}, 23, (23, 27)),
        ("cool", {}, 25, (18, 25)),
        ("cool", {}, 17, (13, 17)),
        ("off", {"target_temp_low": None, "target_temp_high": None}, 20, (19, 21)),
        ("heat_cool", {"supported_features": 3, "temperature": None}, 21, (19, 23)),
        ("heat", {"supported_features": 3, "temperature": 19}, 21, (21,)),
    ],
)
def test_setpoints_depend_on_features_and_mode(mode, attributes, temperature, expected):
    setpoints = compute_setpoints({"state": mode, "attributes": RANGE_ONLY | attributes}, temperature)
    assert tuple(setpoints.values()) == expected


@pytest.mark.integration
def test_range_only_thermostat_is_set_and_reports_its_range(
    hub, device, fake_services, call_tool, monkeypatch
):
    state = next(state for state in STATES if state["entity_id"] == "climate.main")
    monkeypatch.setitem(state, "state", "heat_cool")
    monkeypatch.setitem(state, "attributes", RANGE_ONLY | {"friendly_name": "Main"})
    reply = hub.get_reply(device, "set the thermostat to 23 degrees")
    assert reply == "Set Main to 23 degrees. Main now keeps between 21 and 25 degrees."
    expected = {"entity_id": ["climate.main"], "target_temp_low": 21, "target_temp_high": 25}
    assert fake_services.service_calls == [("climate/set_temperature", expected)]
    assert "between 18 and 22" in call_tool(device, "home_state", name="Main")
