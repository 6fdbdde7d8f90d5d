"""State transitions of `DialogState`."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

from gateway.agent.dialog import DialogState, DialogStore, PreviousTurn
from gateway.agent.intents import CONTROL_COMMANDS
from gateway.agent.private_turns import PrivateTurns
from gateway.agent.repository import TurnRepository
from gateway.agent.route_planner import RoutePlan
from gateway.agent.tool_calling.confirmation import ConfirmationAnswer, create_confirmation
from gateway.agent.tool_calling.tool_loop import ToolLoop
from gateway.agent.turn_context import ToolRequest, TurnContext
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.settings.tools import ToolSettings
from gateway.fleet.device_registry import Caller
from gateway.locales.normalization import WORD, normalize_text
from gateway.locales.routing_patterns import PATTERNS
from gateway.nlu.command import PreviousCommand
from gateway.nlu.frame_guard import is_read_tool
from gateway.nlu.routing.follow_up import ends_with_question
from gateway.nlu.routing.router import Route, RoutingContext
from gateway.tools.door_pin import DoorPin

MAX_PREAMBLE_WORDS = 12  # a privacy request this short ("this is confidential") applies to the next turn
MAX_PREVIOUS_CHARS = 2000


@dataclass
class DialogManager:
    store: DialogStore
    private_turns: PrivateTurns
    turns: TurnRepository
    tool_loop: ToolLoop
    door_pin: DoorPin
    settings: ToolSettings
    clock: Clock = SYSTEM_CLOCK

    def __post_init__(self) -> None:
        self._active_turns = WeakValueDictionary[str, TurnContext]()  # a background job keeps its turn alive
        self.stop_listeners: list[Callable[[Caller], None]] = []

    async def apply_privacy_request(self, turn: TurnContext, plan: RoutePlan, state: DialogState) -> None:
        """Mark the previous request local-only, and the next one too if `turn` requests nothing else."""
        if not plan.asks_privacy:
            return
        caller, is_command = turn.caller, plan.command_tool == "keep_private"
        if is_command or (plan.route == "chat" and len(WORD.findall(turn.text)) <= MAX_PREAMBLE_WORDS):
            turn.sets_private_next = True
        turn_ids: tuple[str, ...] = ()
        if is_command or state.get_recent_turn(self.clock.get_time()):
            # Prefer the stored state, because a turn from client history has no id.
            previous = self.store.get_state(caller).previous or state.previous
            turn_ids = tuple(filter(None, previous.turn_ids)) if previous else ()
        for turn_id in turn_ids:
            if active_turn := self._active_turns.get(turn_id):
                active_turn.mark_local_only()
        if turn_ids and state.previous:
            previous = replace(state.previous, turn_ids=turn_ids, local_only=True)
            self.store.update_state(caller, previous=previous)
        writes = [self.private_turns.mark_turns(caller, turn_ids)]
        writes += [self.store.set_private_next(caller)] if turn.sets_private_next else []
        await asyncio.shield(asyncio.gather(*writes))

    async def was_previous_sent(self, caller: Caller) -> bool:
        previous = self.store.get_state(caller).previous
        return bool(previous and await self.turns.has_egress(previous.turn_ids[-1]))

    async def resolve_confirmation(
        self, turn: TurnContext, answer: ConfirmationAnswer
    ) -> tuple[ToolRequest | None, str]:
        """Return the request to resume, or None and the key of the phrase that explains the refusal."""
        pending = self.store.get_state(turn.caller).confirmation
        if not pending or pending.turn_id != answer.turn_id:  # answered first on another device
            return None, "not_executed"
        self.cancel_confirmation(turn.caller)
        if answer.kind == "no":
            reason, phrase = "the person said no", "not_executed"
        elif answer.kind == "late":
            reason, phrase = "the answer came too late", "answer_late"
        elif pending.request.requires_pin and not answer.pin:
            reason, phrase = "no PIN was given", "pin_missing"
        elif answer.pin and (check := await self.door_pin.check_pin(answer.pin)) != "correct":
            reason, phrase = f"the PIN is {check}", f"pin_{check}"
        else:
            self._active_turns[turn.id] = turn
            return pending.request, ""
        await self.tool_loop.decline_calls(pending.request, turn, reason)
        return None, phrase

    async def record_turn(self, turn: TurnContext, plan: RoutePlan, reply: str, *, finished: bool) -> None:
        caller, tool = turn.caller, plan.command_tool
        request, turn.tool_request = turn.tool_request, None
        if tool in CONTROL_COMMANDS:
            for listener in self.stop_listeners if tool == "stop" else ():
                listener(caller)
            if tool == "stop" and (previous := self.store.get_state(caller).previous):
                previous = replace(previous, routing=replace(previous.routing, asked_question=False))
                self.store.update_state(caller, question=None, previous=previous)
            return
        self._active_turns[turn.id] = turn
        confirmation, has_question = None, False
        if not (request and request.pending_calls):
            # An LLM's question has no structured form, so it is detected once, here.
            has_question = bool(turn.question) or (finished and ends_with_question(reply))
        elif finished:
            deadline = self.clock.get_monotonic() + self.settings.confirm_seconds
            confirmation = create_confirmation(request, reply, deadline)
        text, plan = "" if turn.has_pin else turn.text, replace(plan, skill=turn.used_skill or plan.skill)
        previous = create_previous_turn(turn.id, self.clock.get_time(), text, plan, has_question)
        previous = replace(previous, command=self._get_last_command(request, plan) if request else None)
        state = DialogState(previous, question=turn.question, confirmation=confirmation)
        state = _carry_context(self.store.get_state(caller), state, plan, turn.text)
        self.store.update_state(
            caller, previous=state.previous, question=state.question, confirmation=confirmation
        )
        # A cancelled request is likely to be repeated, and must be local-only then too.
        if plan.uses_private_next and not turn.sets_private_next and (finished or turn.failed):
            await self.store.clear_private_next(caller)

    def _get_last_command(self, request: ToolRequest, plan: RoutePlan) -> PreviousCommand | None:
        if request.pending_calls:
            return PreviousCommand(plan.get_command(request.pending_calls[-1]))
        if not request.outcomes or request.outcomes[-1][1].action != "run":
            return None
        call, _, result = request.outcomes[-1]
        earlier = self.store.get_state(request.turn.caller).previous
        if call.name == "undo" and earlier and earlier.command and earlier.command.has_written:
            return PreviousCommand(earlier.command.command, result.referent, is_reverted=True)
        tool = self.tool_loop.registry.tools.get(call.name)
        has_written = request.is_correction_incomplete or bool(tool and tool.has_written(result))
        preceding = [
            PreviousCommand(plan.get_command(other_call), other_result.referent, is_interrupted=True)
            for other_call, _, other_result in request.outcomes[:-1]
            if other_result.undo and other_call.name != "undo"
        ]
        return PreviousCommand(
            plan.get_command(call), result.referent, has_written, earlier=preceding[-1] if preceding else None
        )

    def has_confirmation(self, caller: Caller) -> bool:
        return self.store.get_state(caller).confirmation is not None

    def cancel_confirmation(self, caller: Caller, turn_id: str | None = None) -> None:
        """If `turn_id` is given, cancel only a confirmation that this turn requested."""
        if (pending := self.store.get_state(caller).confirmation) and turn_id in (None, pending.turn_id):
            self.store.update_state(caller, confirmation=None)

    def extend_confirmation(self, caller: Caller, started_at: float) -> None:
        """Extend the deadline by the duration of a separate ASR or TTS request from the client."""
        if (pending := self.store.get_state(caller).confirmation) and started_at <= pending.deadline:
            deadline = min(pending.deadline + self.clock.get_monotonic() - started_at, pending.max_deadline)
            self.store.update_state(caller, confirmation=replace(pending, deadline=deadline))


def _carry_context(old: DialogState, new: DialogState, plan: RoutePlan, text: str) -> DialogState:
    """Keep a question or a write across a read ("what time is it?"), and a command across a turn of chat.

    Nothing is kept from a local-only turn, since the next turn would not inherit that label.
    """
    assert new.previous
    if not (earlier := old.get_recent_turn(new.previous.timestamp)) or earlier.local_only:
        return new
    if (
        plan.commands
        and not plan.context_ids
        and all(is_read_tool(command.tool) for command in plan.commands)
    ):
        if (read := new.previous.command) and earlier.command and earlier.command.has_written:
            read = replace(read, earlier=replace(earlier.command, earlier=None))
        return replace(
            new, previous=replace(new.previous, command=read), question=new.question or old.question
        )
    if plan.route != "chat" or not (command := earlier.command) or command.is_interrupted:
        return new
    if not PATTERNS.closing.search(normalize_text(text)):
        command = replace(command, has_written=False, is_interrupted=True)
    return replace(new, previous=replace(new.previous, command=command))


def create_previous_turn(
    turn_id: str, timestamp: float, text: str, plan: RoutePlan, asked_question: bool = False
) -> PreviousTurn:
    route: Route = "chat" if plan.route == "chat" or plan.command_tool in CONTROL_COMMANDS else "tools"
    text = text[:MAX_PREVIOUS_CHARS]
    routing = RoutingContext(route, text, asked_question, plan.topics, plan.current_events, plan.skill)
    return PreviousTurn((*plan.context_ids, turn_id), timestamp, plan.private, routing)
