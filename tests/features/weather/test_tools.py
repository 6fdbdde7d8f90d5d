import pytest

from tests.support.service_fixtures import get_egress_records

pytestmark = pytest.mark.integration


def test_forecast_request_has_rounded_coordinates(hub, device, fake_services, call_tool):
    reply = call_tool(device, "get_weather")
    assert reply == (
        "It's 12 degrees at home now: overcast."
        " Today: light rain, 0 to 13 degrees, and the chance of rain is 80 percent. From Open-Meteo."
    )
    (request,) = fake_services.get_requests("/v1/forecast")
    assert (request.query["latitude"], request.query["longitude"]) == ("52.5", "13.4")
    assert get_egress_records(hub, "weather")[-1]["url"] == request.url


def test_region_disambiguates_town(hub, device, fake_services, call_tool):
    reply = call_tool(device, "get_weather", place="Paris, Texas")
    if reply.endswith("?"):  # "Paris" may be tagged as PERSON
        hub.get_reply(device, "yes")
    assert fake_services.get_requests("/v1/forecast")[0].query["longitude"] == "-95.6"


def test_command_sends_only_the_location(hub, device, child_device, fake_services, fake_cloud):
    expected = "It's dry at home now. Rain is likely today: the chance is 80 percent. From Open-Meteo."
    assert hub.get_reply(child_device, "do I need an umbrella") == expected
    assert (
        hub.get_reply(device, "what's the weather tomorrow")
        == "The weather service has no forecast for that day."
    )
    first, second = fake_services.get_requests("/v1/forecast")
    assert first.query == second.query and not fake_cloud.requests


def test_day_outside_the_forecast_is_answered_without_a_request(hub, device, fake_services):
    assert (
        hub.get_reply(device, "what's the weather yesterday") == "I only have the forecast, not past weather."
    )
    assert "too far ahead" in hub.get_reply(device, "what's the weather in three weeks")
    assert fake_services.get_requests("/v1/forecast") == []
