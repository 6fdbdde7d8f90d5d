"""Idle-time work of the local LLM: conversation summaries, and extraction of facts from statements."""

import asyncio
import json
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from gateway.agent import prompts
from gateway.core.clock import Clock
from gateway.core.data_labels import DataLabels
from gateway.core.injection import Lifespan
from gateway.core.settings.memory import MemorySettings
from gateway.llm.ollama_client import OllamaModel
from gateway.llm.output_filter import filter_output
from gateway.llm.types import ChatMessage
from gateway.locales.normalization import normalize_transcript
from gateway.memory.classification import classify_text
from gateway.memory.conversation_store import ConversationStore, SummaryBacklog
from gateway.memory.deleter import MemoryDeleter
from gateway.memory.memory_store import MemoryStore
from gateway.memory.records import Memory

MAX_SUMMARY_TOKENS, MAX_SUMMARY_BYTES = 110, 450
MAX_CANDIDATES = 200  # statements queued for extraction; the oldest are evicted
EXTRACTION_BATCH_SIZE = 8
MAX_LINE_CHARS = 300
LLM_FACT_CONFIDENCE = 0.9  # for a fact that the LLM selected and the patterns did not


@dataclass
class MemoryConsolidator:
    local_llm: OllamaModel
    conversations: ConversationStore
    memories: MemoryStore
    deleter: MemoryDeleter
    settings: MemorySettings
    clock: Clock
    lifespan: Lifespan

    def __post_init__(self) -> None:
        self._candidates: deque[Memory] = deque(maxlen=MAX_CANDIDATES)
        self._last_turn_at = self.clock.get_monotonic()
        self.deleter.cache_invalidators.append(self.discard_candidates)
        self.lifespan.start_periodic_task("memory consolidation", self.run_once, 0)

    def record_turn(self, candidate: Memory | None) -> None:
        """Restart the idle timer, and queue `candidate` for fact extraction."""
        self._last_turn_at = self.clock.get_monotonic()
        if candidate:
            self._candidates.append(replace(candidate, text=candidate.text[:MAX_LINE_CHARS]))

    def discard_candidates(self, owners: Collection[str]) -> None:
        """Remove the queued statements of `owners`."""
        remaining = (memory for memory in self._candidates if memory.labels.owner not in owners)
        self._candidates = deque(remaining, maxlen=MAX_CANDIDATES)

    async def run_once(self) -> None:
        """Run after `idle_seconds`. Work stays queued if it is interrupted or the LLM is unavailable."""
        await asyncio.sleep(self.settings.idle_seconds)
        for backlog in self.conversations.get_backlogs():
            if self._is_idle():
                await self._summarize_backlog(backlog)
        while self._candidates and self._is_idle() and await self._extract_facts():
            pass

    def _is_idle(self) -> bool:
        return self.clock.get_monotonic() - self._last_turn_at >= self.settings.idle_seconds

    async def _summarize_backlog(self, backlog: SummaryBacklog) -> None:
        lines = [backlog.summary.user_text] if backlog.summary else []
        for turn in backlog.turns:
            lines += [f"User: {turn.user_text[:MAX_LINE_CHARS]}", f"Hearth: {turn.reply[:MAX_LINE_CHARS]}"]
        labels = [turn.labels for turn in backlog.turns]
        transcript = json.dumps(lines, ensure_ascii=False)
        output = await self._generate_text(prompts.SUMMARISE, transcript, labels, MAX_SUMMARY_TOKENS)
        if output is not None:
            text = " ".join(output.split()).encode()[:MAX_SUMMARY_BYTES].decode(errors="ignore")
            # The summary enters every prompt, so it gets the same injection check as a memory.
            is_usable = text and classify_text(text) != "instruction"
            await self.conversations.save_summary(backlog, text if is_usable else "")

    async def _extract_facts(self) -> bool:
        """The LLM only selects statements. The user's own text is stored, so nothing is hallucinated."""
        owner = self._candidates[0].labels.owner
        owned = [memory for memory in self._candidates if memory.labels.owner == owner]
        batch = owned[:EXTRACTION_BATCH_SIZE]
        lines, labels = "\n".join(memory.text for memory in batch), [memory.labels for memory in batch]
        output = await self._generate_text(prompts.EXTRACT, lines, labels, len(lines.encode()) // 2 + 8)
        if output is None:
            return False
        for memory in batch:
            embedding = await self.memories.embed_text(memory.text)
            if memory in self._candidates:  # it may have been deleted during the await
                self._candidates.remove(memory)
                if normalize_transcript(memory.text) in normalize_transcript(output):
                    await self.memories.add(replace(memory, confidence=LLM_FACT_CONFIDENCE), embedding)
        return True

    async def _generate_text(
        self, system_prompt: str, text: str, sources: Sequence[DataLabels], max_tokens: int
    ) -> str | None:
        base_labels = DataLabels(sources[0].owner)
        messages = [
            ChatMessage("system", system_prompt, base_labels),
            ChatMessage("user", text, base_labels.merge_with(sources)),
        ]
        output = await self.local_llm.generate_when_idle(messages, max_tokens)
        return output and filter_output(output)
