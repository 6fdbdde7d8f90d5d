"""The `announce` tool and its intents."""

import pytest

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("text", "recipients"),
    [
        ("announce that dinner is ready", {"kitchen", "hall", "anna"}),
        ("announce in the kitchen that dinner is ready", {"kitchen"}),
        ("tell the hall dinner is ready", {"hall"}),
        ("tell Anna that dinner is ready", {"anna"}),
        ("announce in the attic that dinner is ready", set()),
    ],
)
async def test_announcement_is_delivered_only_to_named_recipients(features, text, recipients):
    callers = {room: await features.add_caller(room=room.title()) for room in ("kitchen", "hall")}
    callers |= {"anna": await features.add_caller("Anna"), "speaker": features.caller}
    await features.send_text(text)
    delivered = {
        name: [item.text for item in features.outbox.list_due(caller)] for name, caller in callers.items()
    }
    assert delivered == {
        name: ["Announcement from Maya: dinner is ready."] * (name in recipients) for name in callers
    }
