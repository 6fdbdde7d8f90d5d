"""Deduplication of the MQTT messages that start a turn."""

import asyncio
import hashlib

import pytest

from gateway.app.bootstrap import open_container
from gateway.core.clock import Clock
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.pipeline.client_messages import StartMessage, TextMessage
from gateway.transports.mqtt.repository import MessageDeduplicator, compute_digest

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("message", "released_text"),
    [
        (TextMessage(turn="a", text="hi"), b"d1 Text(turn='a', text='hi', speak=True)"),
        (StartMessage(turn=7), b"d1 Start(turn=7, mode='push', codec='pcm16', rate=16000, unprompted=False)"),
    ],
)
def test_digest_matches_that_of_released_stores(message, released_text):
    assert compute_digest("d1", message) == hashlib.blake2b(released_text, digest_size=16).digest()


@pytest.mark.parametrize(("turn", "ttl_seconds"), [("a", 3600), (None, 2)])
async def test_repeated_message_is_duplicate_until_ttl_expires(tmp_path, clock, turn, ttl_seconds):
    message = TextMessage(turn=turn, text="hi")
    async with open_container(DataPaths(tmp_path, tmp_path), Settings(), {Clock: clock}) as container:
        deduplicator = await container.resolve_instance(MessageDeduplicator)
        assert await deduplicator.record_if_new("d1", message)
        await asyncio.sleep(ttl_seconds - 1)
        assert not await deduplicator.record_if_new("d1", message)
        assert await deduplicator.record_if_new("d2", message)
        await asyncio.sleep(2)
        assert await deduplicator.record_if_new("d1", message)
