from zoneinfo import ZoneInfo

import pytest

from gateway.features.home_assistant.state_formatter import localize_timestamp

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("device_class", "state", "expected"),
    [
        ("timestamp", "2027-03-14T23:30:12.5+00:00", "2027-03-15 00:30"),
        ("timestamp", "unknown", "unknown"),
        ("date", "2027-03-14", "2027-03-14"),
    ],
)
def test_only_timestamp_is_converted_to_household_time(device_class, state, expected):
    state_object = {"state": state, "attributes": {"device_class": device_class}}
    assert localize_timestamp(state_object, ZoneInfo("Europe/Berlin"))["state"] == expected
