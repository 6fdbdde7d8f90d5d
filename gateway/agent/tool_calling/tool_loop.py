"""The tool loop: the LLM proposes calls, the executor authorizes and runs them, and the LLM replies."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from gateway.agent.replies.refusals import Refusals
from gateway.agent.tool_calling.confirmation import (
    MAX_PROMPT_CHARS,
    build_confirmation_prompt,
    build_transcript_prompt,
    describe_call,
)
from gateway.agent.turn_context import ToolRequest, TurnContext
from gateway.core.errors import ErrorCode, HearthError
from gateway.llm.output_filter import filter_output
from gateway.llm.types import ChatMessage, ChatModel, Reasoning, StreamDelta, ToolCall
from gateway.privacy.payload_redaction import list_strings
from gateway.privacy.policy import EgressPolicy
from gateway.tools.approvals import ApprovalQueue
from gateway.tools.door_pin import DoorPin
from gateway.tools.executor import CONFIRMED, CONFIRMED_BY_PIN, UNKNOWN_TOOL, ToolExecutor, get_call_signature
from gateway.tools.permissions import PermissionDecision
from gateway.tools.registry import ToolRegistry
from gateway.tools.tool import Tool, ToolContext, ToolResult

MAX_STEPS = 8
MAX_CONCURRENT_CALLS = 5
MAX_OUTPUT_CHARS = 24_000  # of one response, including its reasoning
REPEATED_CALL = PermissionDecision("deny", "the same call was made before")
PROMPT_TOO_LONG = PermissionDecision("deny", "it needs consent, and its arguments are too long to read back")
CANNOT_CONFIRM = PermissionDecision(
    "deny", "it needs consent, which cannot be asked for again within this request"
)
DOUBTFUL_TRANSCRIPT = PermissionDecision("confirm", "the transcript is doubtful")

type DecidedCall = tuple[ToolCall, PermissionDecision]


@dataclass(frozen=True)
class ToolLoop:
    """All state is in the `ToolRequest`, so another LLM or turn can resume it. No call runs twice."""

    registry: ToolRegistry
    executor: ToolExecutor
    approvals: ApprovalQueue
    door_pin: DoorPin
    policy: EgressPolicy
    refusals: Refusals

    async def run(
        self, request: ToolRequest, model: ChatModel, messages: Sequence[ChatMessage], tools: Sequence[Tool]
    ) -> None:
        """Sets `request.model_text` to the LLM's reply. Text that accompanies a call is never spoken."""
        request.turn.source_labels += [message.labels for message in messages]
        for _ in range(MAX_STEPS):
            stream = model.stream_reply([*messages, *request.messages], [tool.spec for tool in tools])
            text, calls, reasoning = await collect_output(stream, request.turn)
            if not calls:
                request.model_text = await asyncio.to_thread(filter_output, text, set(self.registry.tools))
                return
            await self.handle_calls(request, calls, text, reasoning)
            if request.has_final_result:
                return
        raise HearthError(ErrorCode.TOO_MANY_STEPS, f"The tool loop exceeded {MAX_STEPS} steps.")

    async def handle_calls(
        self, request: ToolRequest, calls: list[ToolCall], text: str = "", reasoning: Reasoning | None = None
    ) -> None:
        """Execute permitted calls, record denied ones, and request confirmation for the rest."""
        turn, context = request.turn, request.create_context()
        unique_calls = {get_call_signature(call): call for call in calls}
        if repeated := [call for key, call in unique_calls.items() if key in request.call_signatures]:
            await self.executor.record_denial(repeated[0], context, REPEATED_CALL)
            request.final_message = turn.get_phrase("repeated_call")
            return
        request.call_signatures.update(unique_calls)
        calls = list(unique_calls.values())
        request.messages.append(ChatMessage("assistant", text, turn.reply_labels, tuple(calls), reasoning))
        decided = [(call, await self._authorize_call(request, call, context)) for call in calls]
        unconfirmed = [call for call, decision in decided if decision.needs_confirmation]
        request.requires_pin = any(decision.action == "pin" for _, decision in decided)
        if request.requires_pin:  # also labels the answer when it returns in client history
            turn.mark_local_only()
        actions = [(self.registry.tools[call.name], call.arguments) for call in unconfirmed]
        if any(
            tool.reversible for tool, _ in actions
        ):  # the prompt may quote stored items, without their labels
            turn.mark_local_only()
        if decided and all(decision == DOUBTFUL_TRANSCRIPT for _, decision in decided):
            prompt = build_transcript_prompt(turn)
        else:
            prompt = await build_confirmation_prompt(actions, context, requires_pin=request.requires_pin)
        if len(prompt) > MAX_PROMPT_CHARS:
            decided = [(call, PROMPT_TOO_LONG if old.needs_confirmation else old) for call, old in decided]
            unconfirmed = []
        await self._execute_calls(request, decided, context)
        if any(decision.action == "approve" for _, decision in decided):
            request.final_message = turn.get_phrase("asked_owner")
        if unconfirmed and not request.can_confirm:  # the request was detached in the meantime
            await self._execute_calls(request, [(call, CANNOT_CONFIRM) for call in unconfirmed], context)
        elif unconfirmed:
            request.pending_calls, request.can_confirm = unconfirmed, False
            request.final_message = f"{request.final_message} {prompt}".strip()

    async def confirm_calls(self, request: ToolRequest, turn: TurnContext) -> None:
        """Execute the pending calls, which `turn` confirmed with a yes or the PIN."""
        turn.source_labels.append(request.turn.reply_labels)
        decision = PermissionDecision("run", CONFIRMED_BY_PIN if request.requires_pin else CONFIRMED)
        decided = [(call, decision) for call in request.pending_calls]
        request.turn, request.pending_calls, request.final_message = turn, [], ""
        await self._execute_calls(request, decided, request.create_context())

    async def decline_calls(self, request: ToolRequest, turn: TurnContext, reason: str) -> None:
        request.turn, decision = turn, PermissionDecision("deny", reason)
        for call in request.pending_calls:
            await self.executor.record_denial(call, request.create_context(), decision)

    async def _authorize_call(
        self, request: ToolRequest, call: ToolCall, context: ToolContext
    ) -> PermissionDecision:
        if request.allowed_tools is not None and call.name not in request.allowed_tools:
            return UNKNOWN_TOOL
        tool = self.registry.tools.get(call.name)
        is_classified = request.prompt and tool and tool.destination
        if is_classified and await self.policy.is_local_only(list_strings(call.arguments), ()):
            context = replace(context, labels=replace(context.labels, local_only=True))
        decision = await self.executor.authorize_call(call, context)
        if not tool or decision.action in ("deny", "invalid"):
            return self.refusals.explain_denial(decision, call.name, context)
        if not tool.read_only:
            decision = await _restrict_write(request, tool, call, decision, context)
        if decision.action == "run" and request.turn.is_transcript_doubtful:
            decision = DOUBTFUL_TRANSCRIPT
        if decision.action == "pin" and not await self.door_pin.is_set():
            spoken = request.turn.get_phrase("no_pin")
            return PermissionDecision("deny", "the speaker is unidentified, and no door PIN is set", spoken)
        return CANNOT_CONFIRM if decision.needs_confirmation and not request.can_confirm else decision

    async def _execute_calls(
        self, request: ToolRequest, decided: Sequence[DecidedCall], context: ToolContext
    ) -> None:
        turn, semaphore = (
            request.turn,
            asyncio.Semaphore(MAX_CONCURRENT_CALLS if request.prompt else 1),
        )  # commands are ordered
        names = [call.name for call, decision in decided if decision.action == "run"]
        tools = [tool for name in names if (tool := self.registry.tools.get(name))]
        if any(tool.background for tool in tools):
            request.is_long_running.set()

        async def execute_call(call: ToolCall, decision: PermissionDecision) -> ToolResult:
            async with semaphore:
                if decision.reason in (CONFIRMED, CONFIRMED_BY_PIN):
                    return await self.executor.execute_preauthorized(call, context, decision.reason)
                if decision.action == "run":
                    return await self.executor.execute_call(call, context, f"run: {decision.reason}")
                if decision.action == "approve":
                    await self.approvals.request_approval(call, context)
                return await self.executor.record_denial(call, context, decision)

        results = await asyncio.gather(*(execute_call(*pair) for pair in decided))
        for (call, decision), result in zip(decided, results, strict=True):
            # No LLM reads the result of a command, so it is not classified.
            if request.prompt and await self._is_local_only(call, decision, result):
                turn.mark_local_only()
            turn.source_labels += result.labels
            if not decision.needs_confirmation:
                request.outcomes.append((call, decision, result))
                message = ChatMessage("tool", "", turn.reply_labels, answered_call=call, values=result.values)
                request.messages.append(replace(message, result=result.to_json()))
        if tools:
            turn.used_skill = tools[-1].skill
            request.has_unsaved_fetch |= any(label.untrusted for result in results for label in result.labels)
            request.has_unsaved_fetch &= not any(tool.saves_notes for tool in tools)

    async def _is_local_only(self, call: ToolCall, decision: PermissionDecision, result: ToolResult) -> bool:
        tool = self.registry.tools.get(call.name)
        texts = (result.message, result.diagnosis) if result.values is None else result.values
        # A denial quotes only the schema and the LLM's own arguments.
        is_exempt = decision.action != "run" or bool(tool and tool.public)
        return await self.policy.is_local_only(() if is_exempt else texts, result.labels)


async def _restrict_write(
    request: ToolRequest, tool: Tool, call: ToolCall, decision: PermissionDecision, context: ToolContext
) -> PermissionDecision:
    """Deny a permitted write, or require its confirmation, if the user may not have asked for it."""
    act = request.profile.dominant_act
    # Another tool may be a read that its server did not declare as one, so it is confirmed instead.
    if act == "question" and tool.spec.built_in:
        spoken = request.turn.get_phrase("question_only")
        return PermissionDecision("deny", "the user only asked a question, so answer it", spoken)
    confirmation_reasons = {
        "the user did not ask for a change": act in ("question", "negation"),
        "the fallback model chose it": request.is_fallback_model,
        "the intent is doubtful": call in request.doubtful_calls,
    }
    reason = next((text for text, applies in confirmation_reasons.items() if applies), None)
    if reason and decision.action == "run" and await describe_call(tool, call.arguments, context):
        return PermissionDecision("confirm", reason)
    return decision


async def collect_output(
    stream: AsyncGenerator[StreamDelta], turn: TurnContext
) -> tuple[str, list[ToolCall], Reasoning | None]:
    """Read one response of an LLM, up to MAX_OUTPUT_CHARS of text."""
    text, calls, reasoning = "", list[ToolCall](), None
    async with aclosing(stream):
        async for delta in stream:
            turn.timings.record_lap("first_token")
            if isinstance(delta, ToolCall):
                calls.append(delta)
            elif isinstance(delta, Reasoning):
                reasoning = delta
            elif len(text := text + delta) > MAX_OUTPUT_CHARS:
                break
    return text[:MAX_OUTPUT_CHARS], calls, reasoning
