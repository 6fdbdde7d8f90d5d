"""The response stage of a turn: runs the responder of its route, and stores the result."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace

from gateway.agent.dialog_manager import DialogManager
from gateway.agent.memory_retrieval import MemoryRetriever
from gateway.agent.replies.request_profile import build_profile
from gateway.agent.responders import ChatResponder, CommandResponder, ToolResponder
from gateway.agent.route_planner import EMERGENCY_TOOLS
from gateway.agent.turn_context import TurnContext
from gateway.agent.turn_router import Routing
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import HearthError
from gateway.fleet.device_registry import Caller
from gateway.fleet.outbox import Outbox
from gateway.memory.conversation_store import ConversationStore, TurnRecord

MAX_ANNOUNCEMENTS_PER_REPLY = 5
STORED_PIN_TEXT = "[PIN]"


@dataclass
class Agent:
    command: CommandResponder
    chat: ChatResponder
    tools: ToolResponder
    dialog: DialogManager
    conversations: ConversationStore
    retriever: MemoryRetriever
    outbox: Outbox
    clock: Clock = SYSTEM_CLOCK

    def __post_init__(self) -> None:
        self._running_turns: dict[asyncio.Task[None], tuple[str, Callable[[], Awaitable[None]]]] = {}

    async def generate_reply(self, turn: TurnContext, routing: Routing) -> AsyncGenerator[str]:
        """Stream the reply as text chunks, after any announcements that are due."""
        responder = {"command": self.command, "chat": self.chat, "tools": self.tools}[routing.plan.route]
        if routing.plan.asks_privacy or not responder.can_speculate:
            await turn.side_effects_allowed.wait()
        # Applied before any announcement, so that barge-in cannot drop the privacy request.
        await self.dialog.apply_privacy_request(turn, routing.plan, routing.dialog)
        if responder is not self.command:
            previous = routing.dialog.get_recent_turn(self.clock.get_time())
            turn.profile = build_profile(turn.text, routing.plan, previous)
        # No announcement delays the reply to an emergency.
        due = [] if routing.plan.command_tool in EMERGENCY_TOOLS else self.outbox.list_due(turn.caller)
        for announcement in due[:MAX_ANNOUNCEMENTS_PER_REPLY]:
            turn.acknowledged_announcements.append(announcement)
            # A turn on the device that just delivered the announcement only acknowledges it.
            if not self.outbox.was_played(turn.caller, announcement.id):
                turn.prepended_announcements.append(announcement)
                yield announcement.text + "\n"
        chunks = await responder.create_reply(turn, routing)
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    yield chunk
        except HearthError:
            turn.failed = True
            raise

    async def prefill_prompt_cache(self, caller: Caller) -> None:
        await self.chat.prefill_prompt_cache(caller)

    async def commit_turn(
        self, caller: Caller, turn: TurnContext | None, reply: str, *, finished: bool
    ) -> None:
        """Store the turn. Called even for a silent turn, which also cancels a pending confirmation."""
        self.dialog.cancel_confirmation(caller)
        if not (turn and (plan := turn.plan)):
            return
        await self.dialog.record_turn(turn, plan, reply, finished=finished)
        if turn.has_pin:
            turn.text = STORED_PIN_TEXT
        labels = turn.reply_labels
        if announcements := turn.prepended_announcements:  # never sent to the cloud as follow-up context
            labels = replace(labels.merge_with(item.labels for item in announcements), local_only=True)
        record = TurnRecord(
            turn.id, self.clock.get_time(), plan.route, "health" in plan.topics, turn.text, plan.local_only,
            reply, labels, turn.reply_values if finished else None,
        )  # fmt: skip
        await self.conversations.add_turn(caller, record, turn.timings.stages)
        if finished:
            for announcement in turn.acknowledged_announcements:
                self.outbox.mark_delivered(announcement.id)
            await self.retriever.store_facts(turn, plan, record)

    async def truncate_reply(self, turn: TurnContext, played_text: str) -> None:
        """Truncate the stored reply. Announcements are requeued if less than 50% of their text was played."""
        self.dialog.cancel_confirmation(turn.caller, turn.id)
        announcements = turn.prepended_announcements
        if len(played_text) < sum(len(announcement.text) for announcement in announcements) / 2:
            for announcement in announcements:
                await self.outbox.post(announcement)
        await self.conversations.truncate_reply(turn.caller, turn.id, played_text)

    def register_turn(
        self, owner_id: str, task: asyncio.Task[None], cancel: Callable[[], Awaitable[None]]
    ) -> None:
        self._running_turns[task] = owner_id, cancel
        task.add_done_callback(self._running_turns.pop)

    async def cancel_tasks(self, owner_id: str) -> None:
        """Cancel the turns, background jobs and tool calls of `owner_id`, and wait until they have ended."""
        turns = [cancel() for turn_owner, cancel in self._running_turns.values() if turn_owner == owner_id]
        await asyncio.gather(*turns, self.tools.cancel_requests(owner_id))
