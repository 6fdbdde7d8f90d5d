"""Builds LLM prompts from history and memories. An external LLM gets only what may be sent to it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from gateway.agent import prompts
from gateway.agent.memory_retrieval import MemoryRetriever
from gateway.agent.route_planner import RoutePlanner
from gateway.agent.turn_context import ClientHistoryMessage, TurnContext
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.data_labels import DataLabels
from gateway.core.settings import Settings
from gateway.fleet.device_registry import Caller
from gateway.llm.ollama_client import OllamaModel
from gateway.llm.types import ChatMessage
from gateway.locales import LANGUAGES
from gateway.memory.conversation_store import MAX_WINDOW_BYTES, ConversationStore, TurnRecord
from gateway.memory.records import Memory
from gateway.privacy.policy import EgressPolicy

MAX_INSTRUCTION_CHARS = 2000  # of a client's system prompt, to fit a small LLM's context
TRUNCATION_STEP_MESSAGES = 8  # truncating in steps keeps the prefix stable for Ollama's prompt cache


@dataclass(frozen=True)
class Prompt:
    turn: TurnContext
    now: datetime
    local_context: Sequence[ChatMessage] = ()  # the persona and the history
    external_context: Sequence[ChatMessage] = ()  # the subset that an external LLM may receive
    memories: Sequence[Memory] = ()

    def build_messages(
        self, template: str, *, external: bool, instructions: str = "", built_in: bool = False
    ) -> list[ChatMessage]:
        """`instructions` is the body of a skill. It is not redacted if the skill is `built_in`."""
        turn = self.turn
        context, memories = (self.external_context, ()) if external else (self.local_context, self.memories)
        labels = turn.request_labels.merge_with(memory.get_source_labels() for memory in memories)
        return [
            _build_system_message(template, turn.caller, self.now),
            *(message for message in context if message.role == "system"),
            *_wrap_instructions(turn.caller, instructions, built_in=built_in),
            *(message for message in context if message.role != "system"),
            ChatMessage("user", prompts.format_with_memories(turn.text, memories), labels),
        ]


@dataclass(frozen=True)
class PromptBuilder:
    conversations: ConversationStore
    retriever: MemoryRetriever
    planner: RoutePlanner
    policy: EgressPolicy
    local_llm: OllamaModel
    settings: Settings
    clock: Clock = SYSTEM_CLOCK

    async def build_prompt(self, turn: TurnContext, history: Sequence[TurnRecord]) -> Prompt:
        assert turn.plan
        messages = _convert_records(history)
        turn.client_history = await self.retriever.filter_client_history(turn)
        if turn.client_history:
            client_messages = await self._convert_client_history(turn)
            # A client that sends only a system prompt relies on the hub's history.
            messages = client_messages + (messages if client_messages[-1].role == "system" else [])
        memories = await self.retriever.retrieve_for_prompt(turn, turn.plan, messages)
        context, external_context = [*_wrap_instructions(turn.caller, self.settings.persona), *messages], []
        if not turn.plan.local_only and (turn.plan.route == "tools" or self.local_llm.is_external):
            external_context = await self._select_external_context(turn, turn.plan.context_ids, context)
        turn.timings.record_lap("recall")
        now = self.clock.get_datetime(self.settings.zone)
        return Prompt(turn, now, context, external_context, memories)

    async def build_chat_prefix(self, caller: Caller) -> list[ChatMessage]:
        """The messages that will precede the caller's next chat request."""
        history = _convert_records(await self.conversations.get_recent_turns(caller))
        system = _build_system_message(prompts.CHAT, caller, self.clock.get_datetime(self.settings.zone))
        return [system, *_wrap_instructions(caller, self.settings.persona), *history]

    async def _select_external_context(
        self, turn: TurnContext, turn_ids: Sequence[str], messages: Sequence[ChatMessage]
    ) -> list[ChatMessage]:
        """Return the system messages and the messages of `turn_ids`, except local-only ones."""
        candidates = [message for message in messages if message.role == "system"]
        dialog = [message for message in messages if message.role != "system"]
        if turn.client_messages:  # client history has no ids, so use its latest turns
            starts = [index for index, message in enumerate(dialog) if message.role == "user"]
            candidates += dialog[starts[-len(turn_ids) :][0] :] if starts and turn_ids else []
        else:
            candidates += [message for message in dialog if not message.labels.sources.isdisjoint(turn_ids)]
        selected = []
        for message in candidates:
            texts = [message.text] if message.values is None else message.values
            if not await self.policy.is_local_only(texts, [message.labels]):
                selected.append(message)
        return selected

    async def _convert_client_history(self, turn: TurnContext) -> list[ChatMessage]:
        """Client history has no data labels, so each message gets its stored labels or is classified."""
        retained = _truncate_history(turn.client_messages)
        if instructions := "\n".join(item.text for item in turn.client_history if item.role == "system"):
            retained.insert(0, ClientHistoryMessage("system", instructions))
        stored_labels = await self.conversations.find_labels(turn.caller, [item.text for item in retained])
        messages: list[ChatMessage] = []
        for message, labels in zip(retained, stored_labels, strict=True):
            text = message.text[: MAX_INSTRUCTION_CHARS if message.role == "system" else MAX_WINDOW_BYTES]
            labels = labels or await self._infer_labels(turn.caller, message, messages)
            messages.append(ChatMessage(message.role, text, labels))
        return messages

    async def _infer_labels(
        self, caller: Caller, message: ClientHistoryMessage, earlier: Sequence[ChatMessage]
    ) -> DataLabels:
        local_only = await asyncio.to_thread(self.planner.is_private, message.text)
        if message.role == "assistant":
            # A reply that the client modified may still contain data from any earlier message.
            records = await self.conversations.get_recent_turns(caller)
            local_only |= any(record.labels.local_only for record in records)
            labels = DataLabels(caller.owner_id, local_only=local_only)
            return labels.merge_with(item.labels for item in earlier)
        if earlier and earlier[-1].role == "assistant" and earlier[-1].labels.local_only:
            local_only = True  # may be a PIN, which is never stored
        return DataLabels(caller.owner_id, local_only=local_only)


def _build_system_message(template: str, caller: Caller, now: datetime) -> ChatMessage:
    text = prompts.format_system_prompt(template, LANGUAGES[caller.language], now)
    text += f" {prompts.CHILD}" if caller.role == "child" else ""
    return ChatMessage("system", text, DataLabels(caller.owner_id))


def _wrap_instructions(caller: Caller, text: str, *, built_in: bool = False) -> list[ChatMessage]:
    """Instructions are separate from the system prompt, so that user-defined ones are redacted."""
    message = ChatMessage("system", text, DataLabels(caller.owner_id), values=() if built_in else None)
    return [message] if text else []


def _convert_records(records: Sequence[TurnRecord]) -> list[ChatMessage]:
    messages = []
    for record in records:
        labels = record.labels.with_source(record.id)
        if record.is_summary:
            summary = prompts.SUMMARY.format(quote=prompts.quote_text(record.user_text))
            messages.append(ChatMessage("user", summary, labels))
            messages.append(ChatMessage("assistant", prompts.SUMMARY_ACKNOWLEDGEMENT, labels))
        elif record.reply:  # skips turns that failed or were cancelled before playback
            user_labels = DataLabels(record.labels.owner, frozenset([record.id]), record.user_text_local_only)
            messages.append(ChatMessage("user", record.user_text[:MAX_WINDOW_BYTES], user_labels))
            messages.append(ChatMessage("assistant", record.reply, labels, values=record.reply_values))
    return messages


def _truncate_history(messages: list[ClientHistoryMessage]) -> list[ClientHistoryMessage]:
    """Drop the oldest messages until the rest fit MAX_WINDOW_BYTES. The last two are always retained."""
    start, size = 0, sum(len(message.text.encode()) for message in messages)
    while size > MAX_WINDOW_BYTES and start < len(messages) - 2:
        end = min(start + TRUNCATION_STEP_MESSAGES, len(messages) - 2)
        size -= sum(len(message.text.encode()) for message in messages[start:end])
        start = end
    return messages[start:]
