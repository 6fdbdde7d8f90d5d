"""What a recording cloud server receives from the daemon for each kind of PII."""

import json

import pytest

pytestmark = pytest.mark.system


@pytest.mark.parametrize(
    ("text", "redacted_text"),
    [
        ("dinner with the Hendersons at 14 Birkenweg", "dinner with the <PERSON_1> at <ADDRESS_1>"),
        ("flights for me and oluwaseun", "flights for me and <PERSON_1>"),
        ("给阿依古丽·买买提打电话", "给<PERSON_1>打电话"),
        ("my handle is @quietfox88", "my handle is <ID_1>"),
        ("my number plate is AB12 CDE", "my number plate is <ID_1>"),
        ("wake Mia up", "wake <PERSON_1> up"),
        ("flights to Lisbon on Sunday", "flights to Lisbon on Sunday"),
    ],
)
def test_cloud_receives_placeholders_and_the_reply_is_restored(hub, fake_cloud, device, text, redacted_text):
    fake_cloud.script = [[redacted_text]]
    reply = hub.get_reply(device, f"Ask the cloud this: {text}")
    [request] = fake_cloud.requests
    assert redacted_text in request["messages"][-1]["content"]
    assert text == redacted_text or text not in json.dumps(request, ensure_ascii=False)
    assert text in reply
