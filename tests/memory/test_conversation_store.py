import asyncio

import pytest

from gateway.core.data_labels import DataLabels
from gateway.fleet.device_registry import Caller, Device
from gateway.fleet.person_registry import Person
from gateway.memory import conversation_store
from gateway.memory.conversation_store import IDLE_TIMEOUT_SECONDS, ConversationStore, TurnRecord

pytestmark = pytest.mark.unit


async def test_conversations_are_evicted_when_idle_or_over_capacity(store, clock, monkeypatch):
    monkeypatch.setattr(conversation_store, "MAX_CACHED_CONVERSATIONS", 2)
    conversations = ConversationStore(store, clock)
    a, b, c = (Caller(Device(name, name), None, "en") for name in "abc")
    guest = Caller(Device("g", "g"), Person("g", "Gus", "guest"), "en")

    async def add_turn(caller):
        turn = TurnRecord(
            caller.device.id,
            clock.get_time(),
            "chat",
            False,
            "hello",
            False,
            "hi",
            DataLabels(caller.owner_id),
        )
        await conversations.add_turn(caller, turn, {})

    async def get_recent_ids(caller):
        return [turn.id for turn in await conversations.get_recent_turns(caller)]

    for caller in (guest, a, b):
        await add_turn(caller)
    assert await get_recent_ids(guest) == []  # it was only cached
    assert [await get_recent_ids(a), await get_recent_ids(b)] == [["a"], ["b"]]

    await asyncio.sleep(IDLE_TIMEOUT_SECONDS + 1)
    await add_turn(c)
    assert list(conversations._states) == ["c"] and conversations._states.currsize == 1


async def test_cache_drops_sources_of_earlier_turns_and_store_keeps_them(store, clock):
    conversations = ConversationStore(store, clock)
    caller = Caller(Device("a", "a"), None, "en")
    labels = DataLabels(caller.owner_id, frozenset(["page"]), local_only=True, untrusted=True)
    for name in ("first", "second"):
        await conversations.add_turn(
            caller, TurnRecord(name, clock.get_time(), "chat", False, "hello", False, "hi", labels), {}
        )
    for _ in range(2):
        assert [turn.labels for turn in await conversations.get_recent_turns(caller)] == [
            DataLabels(caller.owner_id, local_only=True, untrusted=True),
            labels,
        ]
        conversations.invalidate_cache()
    assert [row["sources"] for row in await store.fetch_rows("SELECT sources FROM turns")] == ['["page"]'] * 2
