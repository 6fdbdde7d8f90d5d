"""Place names with a region, against a geocoder that follows Open-Meteo's matching rules."""

import pytest

from gateway.features.weather.geocoding import Location, find_location
from tests.support.fake_services import search_towns


async def search_locations(name):
    return [Location(**town) for town in search_towns(name)]


@pytest.mark.unit
@pytest.mark.parametrize(
    ("text", "expected_longitude"),
    [
        ("Portland", -122.7),
        ("Portland, ME", -70.3),
        ("portland,maine", -70.3),
        ("Portland, Me.", -70.3),
        ("Portland Maine", -70.3),
        ("Portland, Maine, USA", -70.3),
        ("Portland, USA, ME", -70.3),
        ("Portland, Cumberland County, Maine", -70.3),
        ("Portland, Australia", 141.6),
        ("Berlin New Hampshire", -71.2),
        ("Berlin, N.H.", -71.2),
        ("Berlin, DE", 13.4),
        ("朝阳，辽宁省", 120.5),
        ("Portland, Texas", None),
        ("Portland, Narnia", None),
        ("Portland, Maine, Australia", None),
        ("Portland Narnia", None),
        (" , ", None),
    ],
)
async def test_location_is_in_named_region_or_not_found(text, expected_longitude):
    location = await find_location(text, search_locations)
    assert (location and location.longitude) == expected_longitude


@pytest.mark.unit
async def test_server_without_region_support_gives_no_wrong_town():
    async def search_by_name(name):
        return [] if "," in name else await search_locations(name)

    assert (await find_location("Portland, Maine", search_by_name)).longitude == -70.3
    assert await find_location("Portland, ME", search_by_name) is None


@pytest.mark.integration
def test_forecast_is_requested_for_the_named_state_only(device, fake_services, call_tool):
    assert "can't find" in call_tool(device, "get_weather", place="Portland, TX")
    assert fake_services.get_requests("/v1/forecast") == []
    call_tool(device, "get_weather", place="Portland, ME")
    assert [request.query["longitude"] for request in fake_services.get_requests("/v1/forecast")] == ["-70.3"]
