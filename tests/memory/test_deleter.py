"""Deletion of data that a short turn does not create: approvals, announcements, summaries and embeddings."""

import json
import time

import pytest

from gateway.app.bootstrap import open_container
from gateway.core.data_labels import DataLabels
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.fleet.device_registry import Caller, Device
from gateway.fleet.outbox import Announcement, Outbox
from gateway.fleet.person_registry import Person
from gateway.llm.embedding_model import EmbeddingModel
from gateway.memory.content_deletion import ContentDeletion
from gateway.memory.conversation_store import ConversationStore, TurnRecord
from gateway.memory.deleter import MemoryDeleter
from gateway.memory.memory_store import MemoryStore
from gateway.memory.records import Memory
from gateway.memory.repository import quantize_to_bits
from gateway.store.database import Store

pytestmark = pytest.mark.integration


@pytest.fixture
async def container(encoder, tmp_path):
    async with open_container(
        DataPaths(tmp_path, tmp_path), Settings(), {EmbeddingModel: encoder}
    ) as container:
        yield container


@pytest.fixture
async def store(container):
    return await container.resolve_instance(Store)


@pytest.fixture
async def deleter(container):
    return await container.resolve_instance(MemoryDeleter)


def test_every_hook_is_discovered_in_dependency_order(deleter):
    """A hook without a `position` would silently never run."""
    assert [hook.journal_kind for hook in deleter.hooks if hasattr(hook, "table")] == [
        "list_items", "list_shares", "schedule", "calendar", "pictures", "memories", "announcements",
        "replies", "turns", "approvals", "audit", "ledger",
    ]  # fmt: skip


async def test_deletion_covers_approvals_announcements_egress_log_and_embeddings(
    container, store, deleter, encoder
):
    outbox, texts = await container.resolve_instance(Outbox), ["我的乌龟叫小绿。", "The gate is green."]
    notes = [Memory(str(index), "note", text, 0, DataLabels("p")) for index, text in enumerate(texts)]
    await MemoryStore(store, encoder).add_batch(notes)
    await outbox.post(Announcement("job", "It eats lettuce.", DataLabels("p", frozenset(["0"]))))
    await outbox.post(Announcement("job", "别人的乌龟", DataLabels("q")))
    await store.fetch_rows(
        "INSERT INTO ledger VALUES (NULL, 0, 't', 'p', 'url', 'why', 'HTTP 200', 7, ?)", json.dumps("喂乌龟")
    )
    await store.fetch_rows(
        "INSERT INTO approvals (id, at, turn, person, device, tool, arguments, local_only, untrusted)"
        " VALUES ('r', 0, 't', 'p', 'd', 'order', ?, 0, 0)",
        json.dumps("乌龟"),
    )

    async def find_indexed_embeddings():
        rows = await store.fetch_rows("SELECT vectors FROM memory_signs_vector_chunks00")
        chunks = b"".join(row[0] for row in rows)
        return [quantize_to_bits(embedding.astype("<f2")) in chunks for embedding in encoder.encode(texts)]

    assert await find_indexed_embeddings() == [True, True]
    await deleter.run_deletion(ContentDeletion(["p"], topic="烏龜"))
    assert await find_indexed_embeddings() == [False, True]
    assert [row["text"] for row in await store.fetch_rows("SELECT text FROM announcements")] == ["别人的乌龟"]
    assert [tuple(row) for row in await store.fetch_rows("SELECT sent, tokens FROM ledger")] == [("", 7)]
    assert await store.fetch_rows("SELECT * FROM approvals") == []


async def test_quarantine_excludes_covering_summary_until_restored(store, deleter, encoder):
    caller, now = Caller(Device("d", "phone", person="p"), Person("p", "Anna"), "en"), time.time()
    conversations = ConversationStore(store)
    deleter.cache_invalidators.append(conversations.invalidate_cache)
    for index, text in enumerate(["I live in York.", "Why is the sky blue?"]):
        labels = DataLabels("p", frozenset([f"t{index}"]))
        turn = TurnRecord(f"t{index}", now + index, "chat", False, text, False, "Hm.", labels)
        await conversations.add_turn(caller, turn, {})
    await store.fetch_rows(
        "INSERT INTO summaries VALUES ('p', 's', 'Her home is York.', ?, 'p', '[]', 0, 0)", now
    )
    fact = Memory("m", "said", "I live in York.", now, DataLabels("p", frozenset(["t0"])))
    await MemoryStore(store, encoder).add_batch([fact])
    (row,) = await store.fetch_rows("SELECT * FROM memories")

    await deleter.exclude_until_restored(row)
    assert [turn.id for turn in await conversations.get_recent_turns(caller)] == ["t1"]
    await deleter.remove_exclusions("p", "m")
    assert [turn.id for turn in await conversations.get_recent_turns(caller)] == ["s", "t1"]
