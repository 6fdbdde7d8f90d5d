"""Tests a daemon process against a fake Home Assistant server."""

import pytest

from tests.support.daemon_process import wait_until
from tests.support.fake_services import TOKEN

pytestmark = pytest.mark.system


def test_spoken_request_calls_service_for_entities_in_room(create_hub, fake_services):
    # The shared daemon has no Home Assistant, which the tests of refusals rely on.
    settings = {"services.home": {"url": f"{fake_services.url}/api/"}}
    hub = create_hub(env={"HEARTH_HOME_ASSISTANT_TOKEN": TOKEN}, **settings).start()
    device = hub.add_device("--person", "Ada", "--room", "kitchen")
    wait_until(lambda: hub.get_reply(device, "how warm is the kitchen") == "Probe is 21.5 degrees.")
    assert hub.get_reply(device, "Good night, kill the lights.") == "Turned off Ceiling, Counter Strip."
    assert fake_services.service_calls == [
        ("light/turn_off", {"entity_id": ["light.ceiling", "light.counter"]})
    ]
