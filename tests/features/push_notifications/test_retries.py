"""Tests the retry policy in virtual time, with a sender that always fails."""

import asyncio
from contextlib import suppress
from itertools import pairwise
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.features.push_notifications.notifier import PushNotifier
from gateway.features.push_notifications.repository import SentMarkers
from gateway.features.push_notifications.settings import PhonesExtension
from gateway.privacy.service_http_client import ServiceError

pytestmark = pytest.mark.unit

SETTINGS = PhonesExtension(phones={HOUSEHOLD: {"ntfy": {"url": "http://ntfy.test/a"}, "after_seconds": 0}})


async def record_attempt_times(clock, error):
    attempt_times = []

    async def send_notification(phone, announcement):
        attempt_times.append(clock.get_monotonic())
        raise error

    announcement = SimpleNamespace(id="a", at=clock.get_time(), labels=DataLabels(HOUSEHOLD))
    outbox = SimpleNamespace(pending={announcement.id: announcement})
    markers = SentMarkers(SimpleNamespace(fetch_rows=AsyncMock(return_value=[])))
    sender = SimpleNamespace(send_notification=send_notification)
    with suppress(TimeoutError):
        await asyncio.wait_for(PushNotifier(SETTINGS, outbox, {}, markers, sender, clock).run(), 60)
    return attempt_times


async def test_unsent_notification_is_retried_with_exponential_backoff(clock):
    attempt_times = await record_attempt_times(clock, ServiceError("refused"))
    assert [later - earlier for earlier, later in pairwise(attempt_times)] == pytest.approx(
        [5, 10, 20], abs=1
    )


async def test_possibly_delivered_notification_is_not_retried(clock):
    assert len(await record_attempt_times(clock, ServiceError("timed out", safe_to_retry=False))) == 1
