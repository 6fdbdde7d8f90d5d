import json
import re

import pytest

from tests.support.daemon_process import call_operation
from tests.support.service_fixtures import get_egress_records

pytestmark = pytest.mark.integration


def test_email_is_sent_after_confirmation_of_resolved_recipient(hub, device, fake_services, call_tool):
    question = call_tool(
        device, "send_message", to="ingrid", text="晚点到", subject="Late\nBcc: x@example.org"
    )
    assert (
        "Ingrid Larsen, at ingrid@example.org, the message: 晚点到" in question and fake_services.emails == []
    )
    hub.get_reply(device, "yes")
    ((envelope, message),) = fake_services.emails
    assert envelope.rcpt_tos == ["ingrid@example.org"] and message["Bcc"] is None
    assert message.get_content().strip() == "晚点到"
    assert json.loads(get_egress_records(hub, "a message")[-1]["sent"]).encode() == envelope.content


def test_webhook_gets_message_and_egress_log_omits_secrets(hub, device, fake_services, call_tool):
    call_tool(device, "send_message", to="Omar", text="On my way")
    hub.get_reply(device, "yes")
    (hook,) = fake_services.get_requests("/private-hook")
    assert hook.body == {"name": "Omar Haddad", "to": "+1 202 555 0142", "subject": "", "text": "On my way"}
    assert hook.headers["Authorization"] == "Bearer secret-key"
    assert json.loads(get_egress_records(hub, "a message")[-1]["sent"]) == hook.body
    assert not re.search("secret-key|private-", hub.run("ledger", "-n", "500").stdout)


def test_unknown_or_ambiguous_recipient_gets_no_message(hub, device, fake_services, call_tool):
    for to in ("Sam", "stranger@example.org"):
        call_tool(device, "send_message", to=to, text="Hello")
        hub.get_reply(device, "yes")
    assert fake_services.emails == fake_services.get_requests("/private-hook") == []


def test_recipient_changed_after_confirmation_prompt_gets_no_message(hub, device, fake_services, call_tool):
    call_operation(hub, "add_contact", name="Tove Berg", email="tove@example.org")
    assert "tove@example.org" in call_tool(device, "send_message", to="Tove", text="Hello")
    call_operation(hub, "remove_contact", contact={"name": "Tove Berg", "emails": ["tove@example.org"]})
    call_operation(hub, "add_contact", name="Tove Berg", email="other@example.org")
    hub.get_reply(device, "yes")
    assert fake_services.emails == []
