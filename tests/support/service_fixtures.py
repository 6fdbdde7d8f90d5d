"""Fixtures that give `hub` every online service. A conftest.py imports all of them."""

import itertools
import json

import pytest

from tests.support import fake_servers
from tests.support.fake_services import TOKEN, FakeServices
from tests.support.in_process_hub import InProcessHub

__all__ = ["_fake_services", "call_tool", "child_device", "device", "fake_services", "in_process_hub"]

CONTACTS = (
    "Name,Email,Phone\nIngrid Larsen,ingrid@example.org,\nSam Ode,ode@example.org,\n"
    "Sam Roe,roe@example.org,\nOmar Haddad,,+1 202 555 0142\n"
)


@pytest.fixture(scope="module")
def _fake_services():
    fake_services = FakeServices()
    yield fake_services
    fake_services.close()


@pytest.fixture
def fake_services(_fake_services):
    for collection in (_fake_services.requests, _fake_services.emails, _fake_services.failing_paths):
        collection.clear()
    return _fake_services


@pytest.fixture(scope="module")
def in_process_hub(tmp_path_factory, _fake_servers, _fake_services):
    """A hub with every service enabled and pointed at `FakeServices`."""
    url, data_directory = _fake_services.url, tmp_path_factory.mktemp("services")
    services = {
        "home": {"url": f"{url}/api/", "doors": ["switch.shelly"]},
        "weather": {"url": url, "geocoding_url": url, "latitude": 52.51627, "longitude": 13.37769},
        "search": {"url": f"{url}/search"},
        "pages": {"enabled": True},
        "mail": {
            "host": "127.0.0.1",
            "port": _fake_services.smtp.port,
            "security": "none",
            "sender": "hub@example.org",
        },
        "webhook": {"url_env": "HOOK", "token_env": "KEY"},
        "pictures": {"url": f"{url}/v1/images/generations", "api_key_env": "KEY"},
        "calendars.school": {"url_env": "FEED"},
        "phones.Nia": {"ntfy.url": f"{url}/topic", "after_seconds": 0},
        "phones.Noor": {"notify": "notify.mobile_app_noor", "content": True, "after_seconds": 0},
        "phones.Nell": {"email": "nell@example.org", "content": True, "after_seconds": 0},
    }
    hub = InProcessHub(
        data_directory,
        timezone="Europe/Berlin",
        local={"url": _fake_servers[0].url},
        cloud={"url": _fake_servers[1].url, "model": "scripted"},
        env={
            "OPENAI_API_KEY": "sk-test",
            "HEARTH_HOME_ASSISTANT_TOKEN": TOKEN,
            "KEY": "secret-key",
            "HOOK": f"{url}/private-hook",
            "FEED": f"{url}/private-feed.ics",
            "http_proxy": _fake_servers[0].url,  # a request that used it would get a wrong response
        },
        **{f"services.{name}": section for name, section in services.items()},
    )
    (data_directory / "contacts.csv").write_text(CONTACTS)
    hub.run("contacts", "import", data_directory / "contacts.csv")
    yield hub.start()
    hub.stop()
    assert "Traceback" not in hub.log and "secret" not in hub.log and "private-" not in hub.log, hub.log


_person_numbers = itertools.count()


@pytest.fixture
def device(hub, fake_ollama, fake_cloud):
    return hub.add_device("--person", f"resident {next(_person_numbers)}", "--room", "kitchen")


@pytest.fixture(scope="module")
def child_device(in_process_hub):
    in_process_hub.run("person", "add", "Pip", "--role", "child")
    return in_process_hub.add_device("--person", "Pip", "--room", "kitchen")


@pytest.fixture
def call_tool(hub, fake_cloud):
    """Make the cloud LLM call a tool. Returns the result that the LLM receives, or else the hub's reply."""

    def call_tool(device, tool, **arguments):
        fake_cloud.reset().script = [[fake_servers.make_tool_call(tool, arguments)]]
        reply = hub.get_reply(device, "Ask the cloud to see to it")
        if len(fake_cloud.requests) < 2:
            return reply
        return json.loads(fake_cloud.requests[-1]["messages"][-1]["content"])["message"]

    return call_tool


def get_egress_records(hub, purpose):
    return [record for record in hub.run_json("ledger", "-n", "500") if record["why"] == purpose]
