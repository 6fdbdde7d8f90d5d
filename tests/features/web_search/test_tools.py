import pytest

from tests.support.service_fixtures import get_egress_records

pytestmark = pytest.mark.integration


def test_query_operators_are_stripped_and_query_is_escaped(hub, device, fake_services, call_tool):
    assert "High water at noon." in call_tool(device, "web_search", query="!! tides &format=csv")
    (request,) = fake_services.get_requests("/search")
    assert request.query == {"q": " tides &format=csv", "format": "json", "language": "en"}
    assert get_egress_records(hub, "web search")[-1]["url"] == request.url


def test_search_failure_is_reported(device, fake_services, call_tool):
    fake_services.failing_paths.add("/search")
    assert call_tool(device, "web_search", query="ferries") == "I can't search the web just now."
