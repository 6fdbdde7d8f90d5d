"""Weather dialogs on a hub that has no home location, or no weather service."""

import pytest

from tests.support.in_process_agent import open_agent


@pytest.mark.integration
async def test_missing_home_location_is_asked_for(tmp_path, fake_services):
    weather = {"url": fake_services.url, "geocoding_url": fake_services.url}
    async with open_agent(tmp_path, services={"weather": weather}) as agent:
        caller = await agent.create_caller("Maya")
        assert (await agent.run_turn(caller, "is it going to be chilly")).text == "For which town?"
        assert "the high is 13 degrees" in (await agent.run_turn(caller, "I'm in Berlin")).text
    assert [request.query["name"] for request in fake_services.get_requests("/v1/search")] == ["Berlin"]


@pytest.mark.unit
async def test_unconfigured_weather_says_how_to_set_it_up(tmp_path):
    async with open_agent(tmp_path) as agent:
        reply = (await agent.run_turn(await agent.create_caller("Maya"), "do I need an umbrella")).text
    assert "weather" in reply.lower() and "set up" in reply
