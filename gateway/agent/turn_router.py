"""The routing stage of a turn. It has no side effects, so it can run on a partial transcript."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.agent.dialog import DialogState, DialogStore
from gateway.agent.dialog_manager import create_previous_turn
from gateway.agent.memory_retrieval import MemoryRetriever
from gateway.agent.route_planner import RoutePlan, RoutePlanner
from gateway.agent.tool_calling.confirmation import ConfirmationAnswer, parse_answer
from gateway.agent.turn_context import TurnContext
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.fleet.outbox import Outbox
from gateway.memory.conversation_store import ConversationStore, TurnRecord, compute_digest
from gateway.memory.records import Memory


@dataclass(frozen=True)
class Routing:
    plan: RoutePlan
    history: Sequence[TurnRecord]
    dialog: DialogState
    answer: ConfirmationAnswer | None  # set if the turn answers a confirmation prompt
    memories: Sequence[Memory]  # set if they answer the request, which then needs no LLM


@dataclass(frozen=True)
class TurnRouter:
    planner: RoutePlanner
    dialogs: DialogStore
    conversations: ConversationStore
    retriever: MemoryRetriever
    outbox: Outbox
    clock: Clock = SYSTEM_CLOCK

    async def route_turn(self, turn: TurnContext) -> Routing:
        """Also sets `turn.plan`."""
        history = await self.conversations.get_recent_turns(turn.caller)
        dialog = await self._restore_dialog(turn, history)
        now = self.clock.get_time()
        is_ringing = bool(self.outbox.list_due(turn.caller))
        plan = await asyncio.to_thread(
            self.planner.plan_route, turn.text, now, dialog, turn.caller, is_ringing=is_ringing
        )
        memories: Sequence[Memory] = ()
        if answer := parse_answer(turn, dialog.confirmation):
            plan, turn.has_pin = _plan_answer(plan, dialog, answer), bool(answer.pin)
        elif plan.route != "command" and not plan.asks_for_cloud:
            memories = await self.retriever.find_answer(turn, plan)
        if memories:
            plan = replace(plan, route="chat", reason="memory answers it", skill=None, current_events=False)
        turn.plan = plan
        turn.timings.record_lap("route")
        return Routing(plan, history, dialog, answer, memories)

    async def _restore_dialog(self, turn: TurnContext, history: Sequence[TurnRecord]) -> DialogState:
        """After a restart, or with client history, the previous request is routed again."""
        dialog = self.dialogs.get_state(turn.caller)
        requests = [message.text for message in turn.client_messages if message.role == "user"]
        last = history[-1] if history and not history[-1].is_summary else None
        if requests and not (last and compute_digest(last.user_text) == compute_digest(requests[-1])):
            turn_id, timestamp, text, local_only = "", self.clock.get_time(), requests[-1], False
        elif last and not dialog.previous:
            turn_id, timestamp = last.id, last.created_at
            text, local_only = last.user_text, last.user_text_local_only
        else:
            return dialog
        plan = await asyncio.to_thread(self.planner.plan_route, text, timestamp, DialogState(), turn.caller)
        plan = replace(plan, private=plan.private or local_only)
        return replace(dialog, previous=create_previous_turn(turn_id, timestamp, text, plan))


def _plan_answer(plan: RoutePlan, dialog: DialogState, answer: ConfirmationAnswer) -> RoutePlan:
    """Route a confirmation answer as a continuation of the request that prompted it."""
    private = plan.private or bool(answer.pin) or bool(dialog.previous and dialog.previous.local_only)
    context_ids = dialog.previous.turn_ids if dialog.previous else ()
    plan = replace(plan, route="tools", reason="it answers a read-back", commands=())
    return replace(plan, private=private, local_only=plan.local_only or private, context_ids=context_ids)
