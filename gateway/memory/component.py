"""Connects the caches to deletions, and starts the background tasks of memory."""

import asyncio
from collections.abc import Collection

from gateway.core.data_labels import HOUSEHOLD
from gateway.core.injection import Lifespan
from gateway.core.settings.memory import MemorySettings
from gateway.fleet.person_registry import PersonRegistry
from gateway.llm.ollama_client import OllamaModel
from gateway.memory.conversation_store import ConversationStore
from gateway.memory.deleter import MemoryDeleter
from gateway.memory.document_indexer import DocumentIndexer
from gateway.memory.memory_store import MemoryStore
from gateway.privacy.redaction.redactor import Redactor

MAINTENANCE_INTERVAL_SECONDS = 6 * 3600
REEMBED_DELAY_SECONDS = 0.1  # between batches, to leave most of a core to turns


async def setup(
    memories: MemoryStore,
    conversations: ConversationStore,
    deleter: MemoryDeleter,
    documents: DocumentIndexer,
    people: PersonRegistry,
    redactor: Redactor,
    local_llm: OllamaModel,
    settings: MemorySettings,
    lifespan: Lifespan,
) -> None:
    def clear_caches(owners: Collection[str]) -> None:
        conversations.invalidate_cache(owners)
        redactor.clear_caches()
        local_llm.purge_cache()

    async def delete_expired() -> None:
        await deleter.delete_expired([HOUSEHOLD, *people], settings.retention_days)

    async def reembed_memories() -> None:
        while await memories.reembed_batch():  # noqa: ASYNC110
            await asyncio.sleep(REEMBED_DELAY_SECONDS)

    deleter.cache_invalidators.append(clear_caches)
    lifespan.start_periodic_task("document indexing", documents.sync_index, settings.scan_seconds)
    lifespan.start_periodic_task("memory expiry", delete_expired, MAINTENANCE_INTERVAL_SECONDS)
    lifespan.start_periodic_task("re-embedding", reembed_memories, MAINTENANCE_INTERVAL_SECONDS)
