"""The outbox: labels, recipients and delivery state."""

import pytest

from gateway.core.data_labels import DataLabels
from gateway.fleet.outbox import Announcement

pytestmark = pytest.mark.unit


async def test_mark_local_only_relabels_matching_announcements_without_redelivery(features):
    for turn in ("private", "other"):
        labels = DataLabels(features.caller.owner_id, frozenset([turn]))
        await features.outbox.post(Announcement("message", turn, labels))
    expected = {"private": True, "other": False}
    with features.outbox.subscribe_device(lambda: features.caller) as posted:
        await features.outbox.mark_local_only(lambda labels: "private" in labels.sources)
        assert not posted.is_set()
    assert {
        item.text: item.labels.local_only for item in features.outbox.list_due(features.caller)
    } == expected
    await features.start()
    assert {
        item.text: item.labels.local_only for item in features.outbox.list_due(features.caller)
    } == expected
