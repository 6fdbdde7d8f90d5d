"""Embeds and stores notes, facts and document passages, and searches them by embedding, keyword and date."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Self

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.data_labels import HOUSEHOLD
from gateway.core.deadline_executor import MODEL_THREADS
from gateway.core.settings import Settings
from gateway.llm.embedding_model import EmbeddingModel
from gateway.locales.routing_patterns import asks_privacy
from gateway.memory.ranking import MemoryMatch, SearchQuery, rank_memories
from gateway.memory.records import MEMORY_KINDS, Embedding, Memory, MemoryKind, MemoryState, Passage
from gateway.memory.repository import MemoryRepository
from gateway.memory.text_analysis import MAX_PASSAGE_BYTES, get_embedding_text, split_passages
from gateway.privacy.sensitivity.classifier import SensitivityClassifier
from gateway.store.database import Connection, Store

MAX_UNSPLIT_BYTES = MAX_PASSAGE_BYTES * 4 // 3  # avoids a very short second passage
MIN_CANDIDATES = 10  # searched for a relevant match, however small the limit
REEMBED_BATCH_SIZE = 16
PROBE_TEXT = "The spare key is under the red pot. 备用钥匙在花盆下面。"  # its embedding identifies a model

type Kinds = Sequence[MemoryKind]


@dataclass
class MemoryStore:
    store: Store
    model: EmbeddingModel
    zone: tzinfo | None = None
    # Classifies imports and documents, which have no labels from a turn.
    is_private: Callable[[str, Embedding], bool] = lambda text, embedding: False
    clock: Clock = SYSTEM_CLOCK

    def __post_init__(self) -> None:
        self._repository, self._generation = MemoryRepository(self.store), 0

    @classmethod
    async def create_instance(
        cls,
        store: Store,
        model: EmbeddingModel,
        classifier: SensitivityClassifier,
        settings: Settings,
        clock: Clock,
    ) -> Self:
        topics = settings.privacy.effective_topics

        def is_private(text: str, embedding: Embedding) -> bool:
            return asks_privacy(text) or bool(classifier.classify_text(text, embedding) & topics)

        memories = cls(store, model, settings.zone, is_private, clock)
        await memories.get_model_generation()
        return memories

    async def embed_text(self, text: str) -> Embedding:
        embedding: Embedding = (await asyncio.to_thread(self.model.encode, [text]))[0]
        return embedding

    async def add(self, memory: Memory, embedding: Embedding) -> MemoryState:
        """Return after the commit. The state is "quarantined" if any passage is quarantined."""
        # While the wall clock is behind, a new memory must not appear old enough to expire.
        created_at = memory.created_at - min(self.store.clock.get_offset_seconds(), 0)
        memory = replace(memory, created_at=created_at)
        passages = await asyncio.to_thread(self._split_memory, memory, embedding)
        counts = await self._repository.upsert_memories([passages], await self.get_model_generation())
        return "quarantined" if counts["quarantined"] else "current"

    async def add_batch(self, memories: Sequence[Memory], threads: int = MODEL_THREADS) -> Counter[str]:
        """Add in one transaction, and count the added, replaced, unchanged and quarantined memories."""
        results: list[list[Passage]] = [[] for _ in memories]
        pending = iter(list(enumerate(memories)))

        def analyze_pending() -> None:
            for index, memory in pending:
                results[index] = self._split_memory(memory, None)

        await asyncio.gather(*(asyncio.to_thread(analyze_pending) for _ in range(threads)))
        return await self._repository.upsert_memories(results, await self.get_model_generation())

    async def find_nearest(
        self, owner: str, text: str, embedding: Embedding, limit: int, kinds: Kinds = MEMORY_KINDS
    ) -> list[MemoryMatch]:
        """Return the best matches of `owner` and the household, or [] if none of them is relevant."""
        partitions = [(owner_id, kind) for owner_id in {owner, HOUSEHOLD} for kind in kinds]
        generation = await self.get_model_generation()

        def rank_candidates(db: Connection) -> list[MemoryMatch]:
            query = SearchQuery.from_text(text, embedding, self.clock.get_time(), self.zone)
            return rank_memories(db, partitions, query, generation, max(limit, MIN_CANDIDATES))

        matches = await self.store.run_transaction(rank_candidates)
        return matches[:limit] if any(match.is_relevant for match in matches) else []

    async def search_relevant(
        self, owner: str, text: str, embedding: Embedding, limit: int, kinds: Kinds = MEMORY_KINDS
    ) -> list[MemoryMatch]:
        """Like `find_nearest`, but return only the relevant matches."""
        matches = await self.find_nearest(owner, text, embedding, max(limit, MIN_CANDIDATES), kinds)
        return [match for match in matches if match.is_relevant][:limit]

    async def search_text(self, owner: str, text: str, limit: int, kinds: Kinds) -> list[MemoryMatch]:
        """Like `search_relevant`, for a text that is not embedded yet."""
        return await self.search_relevant(owner, text, await self.embed_text(text), limit, kinds)

    async def get_model_generation(self) -> int:
        if not self._generation:
            self._generation = await self._repository.get_generation(await self.embed_text(PROBE_TEXT))
        return self._generation

    async def reembed_batch(self) -> bool:
        """Re-embed one batch from an earlier model. Until then, only keyword search finds those rows."""
        generation = await self.get_model_generation()
        rows = await self._repository.list_stale(generation, REEMBED_BATCH_SIZE)
        embeddings = await asyncio.to_thread(self._embed_passages, [row["text"] for row in rows])
        await self._repository.update_embeddings(rows, embeddings, generation)
        return bool(rows)

    def _embed_passages(self, texts: Sequence[str]) -> Embedding:
        return self.model.encode([get_embedding_text(text) for text in texts])

    def _split_memory(self, memory: Memory, embedding: Embedding | None) -> list[Passage]:
        """`embedding` is that of the whole text, for a memory from a turn."""
        is_long = memory.kind != "document" and len(memory.text.encode()) > MAX_UNSPLIT_BYTES
        texts = (is_long and split_passages(memory.text)) or [memory.text]
        embeddings = [embedding] if embedding is not None and len(texts) == 1 else self._embed_passages(texts)
        if embedding is None and any(map(self.is_private, texts, embeddings, strict=True)):
            memory = replace(memory, labels=replace(memory.labels, local_only=True))
        return [
            Passage.from_text(memory, index, text, embeddings[index], self.zone)
            for index, text in enumerate(texts)
        ]
