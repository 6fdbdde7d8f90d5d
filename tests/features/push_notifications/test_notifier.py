import time

import pytest

from gateway.features.push_notifications.notifier import POLL_INTERVAL_SECONDS
from gateway.tools.response_formatter import FORMATTERS
from tests.support.daemon_process import wait_until
from tests.support.service_fixtures import get_egress_records

pytestmark = pytest.mark.integration


def test_push_is_sent_once_and_has_content_only_if_enabled_and_allowed(hub, fake_services):
    devices = [
        hub.add_device("--person", "Nia"),
        hub.add_device("--person", "Noor"),
        hub.add_device("--person", "Nell", "--local-only"),
    ]
    earlier_count = len(get_egress_records(hub, "an unacknowledged announcement"))
    for device in devices:
        hub.get_reply(device, "remind me to take the bins out in one second")
    wait_until(
        lambda: fake_services.get_requests("/topic") and fake_services.service_calls and fake_services.emails
    )
    hub.stop()
    hub.start()
    for _ in range(3):
        hub.advance_time(POLL_INTERVAL_SECONDS)
    time.sleep(0.3)  # lets a duplicate request arrive
    (ntfy,), ((service, notified),), ((_, mail),) = (
        fake_services.get_requests("/topic"),
        fake_services.service_calls,
        fake_services.emails,
    )
    assert ntfy.body == mail.get_content().strip() == FORMATTERS["en"].render_verbatim("phone_waiting")
    assert service == "notify/mobile_app_noor" and "take the bins out" in notified["message"]
    assert len(get_egress_records(hub, "an unacknowledged announcement")) == earlier_count + 3
