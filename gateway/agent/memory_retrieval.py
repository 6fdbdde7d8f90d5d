"""Retrieves memories for a turn's prompt, and stores the turn's facts afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from gateway.agent.memory_consolidation import MemoryConsolidator
from gateway.agent.route_planner import RoutePlan
from gateway.agent.turn_context import ClientHistoryMessage, TurnContext
from gateway.llm.types import ChatMessage
from gateway.memory.answer_matching import answers_question, is_memory_question
from gateway.memory.classification import extract_facts, extract_statements
from gateway.memory.conversation_store import TurnRecord
from gateway.memory.deleter import MemoryDeleter
from gateway.memory.memory_store import Kinds, MemoryStore
from gateway.memory.ranking import MemoryMatch
from gateway.memory.records import MEMORY_KINDS, STATEMENT_KINDS, Memory
from gateway.memory.text_analysis import has_han
from gateway.memory.visibility import filter_readable

MAX_PROMPT_MEMORIES = 3
MAX_CANDIDATES = 3 * MAX_PROMPT_MEMORIES
MAX_PROMPT_MEMORY_BYTES = 900  # in total, because each prompt token adds to the time to first token
CONFIDENCE_MARGIN = 0.2  # matches further below the best confidence are dropped
MAX_STORED_CHARS = 2000  # per turn; longer input is pasted text, which belongs in a note


@dataclass
class MemoryRetriever:
    memories: MemoryStore
    deleter: MemoryDeleter
    consolidator: MemoryConsolidator

    async def retrieve_for_prompt(
        self, context: TurnContext, plan: RoutePlan, messages: Sequence[ChatMessage]
    ) -> list[Memory]:
        """Has no side effects, because the turn may be speculative."""
        if context.caller.role == "guest":
            return []
        matches = await self._find_readable(context, plan, MEMORY_KINDS)
        min_confidence = max((match.confidence for match in matches), default=0) - CONFIDENCE_MARGIN
        prompt_texts = [context.text, *(message.text for message in messages)]
        selected, remaining_bytes = [], MAX_PROMPT_MEMORY_BYTES
        for memory in (match.memory for match in matches if match.confidence > min_confidence):
            size = len(memory.quote.encode())
            if size <= remaining_bytes and not any(memory.text in text for text in prompt_texts):
                selected.append(memory)
                prompt_texts.append(memory.text)
                remaining_bytes -= size
        return selected[:MAX_PROMPT_MEMORIES]

    async def find_answer(self, context: TurnContext, plan: RoutePlan) -> list[Memory]:
        """Return the notes and facts that answer `context.text`, best first. Has no side effects."""
        question = context.text[:MAX_STORED_CHARS]
        if context.caller.role == "guest" or not is_memory_question(question):
            return []
        answers = [
            match
            for match in await self._find_readable(context, plan, STATEMENT_KINDS)
            if answers_question(question, match)
            and not (match.memory.kind == "said" and match.memory.is_anonymous)
        ]
        # Keywords cannot be compared across languages, so such a match is only a fallback.
        answers = [match for match in answers if has_han(match.memory.text) == has_han(question)] or answers
        answers.sort(key=lambda match: -match.confidence)
        best = answers[:MAX_PROMPT_MEMORIES]
        return [match.memory for match in best if match.confidence > best[0].confidence - CONFIDENCE_MARGIN]

    async def filter_client_history(self, context: TurnContext) -> list[ClientHistoryMessage]:
        """Return the client's history without the turns whose content was deleted, edited or quarantined."""
        if not (history := context.client_history):
            return []
        texts = [message.text for message in history]
        excluded = await self.deleter.find_excluded(context.caller.owner_id, texts)
        for index, (question, answer) in enumerate(pairwise(history)):
            if (question.role, answer.role) == ("user", "assistant") and any(excluded[index : index + 2]):
                excluded[index : index + 2] = True, True
        return [message for message, is_excluded in zip(history, excluded, strict=True) if not is_excluded]

    async def store_facts(self, context: TurnContext, plan: RoutePlan, turn: TurnRecord) -> None:
        """Call after a completed turn."""
        if plan.asks_privacy:
            # The queued candidates were labelled before this privacy request.
            self.consolidator.discard_candidates([context.caller.owner_id])
        was_deleted = await self.deleter.delete_request_turn(context.id)
        if was_deleted or context.caller.role == "guest" or plan.route == "command" or context.used_skill:
            self.consolidator.record_turn(None)
            return
        text, is_chat = context.text[:MAX_STORED_CHARS], plan.route == "chat"
        facts = extract_facts(text, is_chat=is_chat)
        statement_text = facts or " ".join(extract_statements(text) if is_chat else ())
        memory = Memory(f"m{context.id}", "said", statement_text, turn.created_at, context.request_labels)
        self.consolidator.record_turn(memory if statement_text and not facts else None)
        if facts:
            embedding = plan.embedding if facts == context.text else await self.memories.embed_text(facts)
            await self.memories.add(memory, embedding)

    async def _find_readable(self, context: TurnContext, plan: RoutePlan, kinds: Kinds) -> list[MemoryMatch]:
        owner, text = context.caller.owner_id, context.text
        matches = await self.memories.search_relevant(owner, text, plan.embedding, MAX_CANDIDATES, kinds)
        return [
            MemoryMatch(memory, match.confidence)
            for match in matches
            for memory in filter_readable(context.caller, [match.memory])
        ]
