"""Re-embedding of stored memories after the embedding model changes."""

import numpy as np
import pytest

from gateway.core.data_labels import DataLabels
from gateway.memory.memory_store import MemoryStore
from gateway.memory.records import Memory

pytestmark = pytest.mark.integration


async def test_memories_stay_searchable_when_embedding_model_changes(encoder, store):
    class ReversedEmbeddingModel:
        def encode(self, texts):
            return np.ascontiguousarray(encoder.encode(texts)[:, ::-1])

    async def search_ids(memories, query):
        return [
            match.memory.id
            for match in await memories.search_relevant("p", query, await memories.embed_text(query), 3)
        ]

    await MemoryStore(store, encoder).add_batch(
        [Memory("a", "said", "My sister lives in Leeds.", 0, DataLabels("p"))]
    )
    new_memories = MemoryStore(store, ReversedEmbeddingModel())
    assert await search_ids(new_memories, "Where does my sister live?") == ["a"]
    assert await search_ids(new_memories, "我姐姐住在哪里？") == []
    assert await new_memories.reembed_batch() and not await new_memories.reembed_batch()
    assert await search_ids(new_memories, "我姐姐住在哪里？") == ["a"]
