"""Executes every tool call, with validation, permission checks, a timeout and an audit record."""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from cachetools import FIFOCache

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.data_labels import DataLabels
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.injection import Lifespan
from gateway.fleet.device_registry import Caller
from gateway.llm.types import ToolCall
from gateway.privacy.egress import EgressGateway
from gateway.tools.audit import MAX_ARGUMENT_CHARS, AuditLog
from gateway.tools.permissions import Action, PermissionDecision, Permissions
from gateway.tools.registry import ToolRegistry
from gateway.tools.skills.loader import SkillSet
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult, create_error
from gateway.tools.undo import UndoHistory

MAX_RESULT_CHARS = 12_000  # about 3,000 tokens
MAX_DIAGNOSIS_CHARS = 1000
MAX_CACHED_RESULTS = 256
RETRY_DELAY_SECONDS = 0.2
CONFIRMED, CONFIRMED_BY_PIN = "confirmed", "confirmed by PIN"
UNKNOWN_TOOL = PermissionDecision("invalid", "There is no such tool. Use one of those that were offered.")
UNFINISHED = ToolResult("error", "It did not finish.")
CRASHED = create_error("It failed.", "A fault in the tool, which the hub's log shows. Do not retry.")
WRITE_TIMEOUT_HINT = "It may have happened: check before you try again."
# The earlier authorizations that satisfy each action. Any of them satisfies an unlisted action.
SUFFICIENT_AUTHORIZATIONS: dict[Action, tuple[str, ...]] = {
    "deny": (),
    "invalid": (),
    "approve": ("approved",),
    "pin": ("approved", "scheduled", CONFIRMED_BY_PIN),
}

log = logging.getLogger(__name__)


@dataclass
class ToolExecutor:
    registry: ToolRegistry
    permissions: Permissions
    egress: EgressGateway
    audit: AuditLog
    skills: SkillSet
    undo_history: UndoHistory
    lifespan: Lifespan
    clock: Clock = SYSTEM_CLOCK

    def __post_init__(self) -> None:
        self._cache = FIFOCache[tuple[str, str, str], tuple[float, ToolResult]](MAX_CACHED_RESULTS)
        self._running: dict[asyncio.Task[ToolResult], ToolContext] = {}
        self.lifespan.push_async_callback(self.cancel_calls)

    def list_allowed_tools(self, caller: Caller) -> list[Tool]:
        tools = self.registry.tools.values()
        return [tool for tool in tools if not self.permissions.get_denial_reason(tool, caller)]

    async def authorize_call(self, call: ToolCall, context: ToolContext) -> PermissionDecision:
        """No side effects."""
        if not (tool := self.registry.tools.get(call.name)):
            return UNKNOWN_TOOL
        if denial_reason := self.permissions.get_denial_reason(tool, context.caller):
            return PermissionDecision("deny", denial_reason)
        if len(get_call_signature(call)) > MAX_ARGUMENT_CHARS:
            reason = f"The arguments are longer than {MAX_ARGUMENT_CHARS} characters."
            return PermissionDecision("invalid", reason)
        if error := self.registry.validate_arguments(call):
            reason = f"The arguments do not fit the schema. {error}. Correct them, and call again."
            return PermissionDecision("invalid", reason)
        egress_context = context.create_egress_context(tool.name)
        has_pii = bool(tool.destination) and await self.egress.contains_pii(egress_context, call.arguments)
        return self.permissions.evaluate_call(tool, call.arguments, context, has_pii=has_pii)

    async def record_denial(
        self, call: ToolCall, context: ToolContext, decision: PermissionDecision
    ) -> ToolResult:
        """Record a call that is invalid, denied, or awaiting consent."""
        if decision.action == "invalid":
            result = ToolResult("error", "The call is invalid.", decision.reason)
        elif decision.action == "deny":
            diagnosis = f"Refused because {decision.reason}. Tell the user so."
            result = create_error(decision.spoken_message or "That is not allowed.", diagnosis)
        else:
            result = create_error("It has not run.", f"It waits for consent, because {decision.reason}.")
        with suppress(HearthError):  # a full disk must not mask the denial reason
            await self.audit.record_call(call, context, f"{decision.action}: {decision.reason}", result)
        return result

    async def execute_call(self, call: ToolCall, context: ToolContext, authorization: str) -> ToolResult:
        """Execute an authorized call. Once started, it completes even if its turn is cancelled."""
        task = asyncio.create_task(self._execute_audited(call, context, authorization))
        self._running[task] = context
        task.add_done_callback(self._running.pop)
        return await asyncio.shield(task)

    async def execute_preauthorized(
        self, call: ToolCall, context: ToolContext, authorization: str
    ) -> ToolResult:
        """Execute a call that was authorized earlier. Permissions and tools are checked again."""
        decision = await self.authorize_call(call, context)
        sufficient = SUFFICIENT_AUTHORIZATIONS.get(decision.action)
        if sufficient is not None and authorization not in sufficient:
            return await self.record_denial(call, context, decision)
        return await self.execute_call(call, context, authorization)

    def clear_cache(self) -> None:
        self._cache.clear()

    async def cancel_calls(self, matches: Callable[[ToolContext], bool] = lambda _: True) -> None:
        """Cancel the running calls whose context matches, and wait until they have ended."""
        tasks = [task for task, context in self._running.items() if matches(context)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _execute_audited(
        self, call: ToolCall, context: ToolContext, authorization: str, *, may_fall_back: bool = True
    ) -> ToolResult:
        if not (tool := self.registry.tools.get(call.name)):
            return create_error("The tool has gone.", "Its server or device disconnected. Try again later.")
        # Recorded before execution, so that the audit log shows the call even after a crash.
        record_id = None
        try:
            record_id = await self.audit.record_call(call, context, authorization, UNFINISHED)
        except HearthError:
            if tool.run_unrecorded and (result := await tool.run_unrecorded(call.arguments, context)):
                return result
            if tool.destination or not tool.read_only:  # only a local read may run unrecorded
                raise
        started_at = self.clock.get_monotonic()
        result = await self._invoke_cached(tool, call, context)
        if authorization != "scheduled":
            self.undo_history.record_result(tool, call.arguments, context, result)
        if record_id is not None:
            duration_ms = (self.clock.get_monotonic() - started_at) * 1000
            with suppress(HearthError):  # the call was executed, so its result must be returned
                await self.audit.update_result(record_id, result, duration_ms)
        # A write that timed out may have succeeded, so the fallback tool must not repeat it.
        is_repeatable = tool.read_only or not result.transient
        if result.status == "error" and tool.fallback and may_fall_back and is_repeatable:
            call, authorization = replace(call, name=tool.fallback), f"run: fallback of {tool.name}"
            if (await self.authorize_call(call, context)).action == "run":
                return await self._execute_audited(call, context, authorization, may_fall_back=False)
        return result

    async def _invoke_cached(self, tool: Tool, call: ToolCall, context: ToolContext) -> ToolResult:
        """Only a read-only tool is cached or retried."""
        key = (context.caller.owner_id, context.caller.language, get_call_signature(call))
        now, (expires_at, result) = self.clock.get_monotonic(), self._cache.get(key, (0, None))
        if result and now < expires_at:
            return result
        result = await self._invoke_tool(tool, call.arguments, context)
        if result.transient and tool.read_only:
            await asyncio.sleep(RETRY_DELAY_SECONDS)
            result = await self._invoke_tool(tool, call.arguments, context)
        if result.status == "ok" and tool.read_only and tool.cache_seconds:
            self._cache[key] = (now + tool.cache_seconds, result)
        return result

    async def _invoke_tool(self, tool: Tool, arguments: Arguments, context: ToolContext) -> ToolResult:
        try:
            if tool.destination:
                egress_context = context.create_egress_context(f"the tool {tool.name}")
                await self.egress.log_unredacted_request(egress_context, tool.destination, arguments)
            async with asyncio.timeout(tool.timeout):
                result = await tool.run(arguments, context)
        except TimeoutError:
            hint = "Try again later." if tool.read_only else WRITE_TIMEOUT_HINT
            diagnosis = f"No answer in {tool.timeout:g} s. {hint}"
            result = create_error("It took too long.", diagnosis, transient=True)
        except HearthError as error:
            if error.code == ErrorCode.STORE_FAILED:
                raise
            result = ToolResult("error", error.spoken_text or "It failed.", error.message, transient=True)
        except Exception:
            log.exception("the tool %s crashed", tool.name)
            result = CRASHED
        if len(result.message) > MAX_RESULT_CHARS:
            message = result.message[:MAX_RESULT_CHARS] + " [The rest was cut off.]"
            result = replace(result, message=message, values=None)  # a truncated value would not be matched
        default_diagnosis = "The tool gave no cause. Tell the user." if result.status == "error" else ""
        diagnosis = result.diagnosis[:MAX_DIAGNOSIS_CHARS] or default_diagnosis
        local_only, untrusted = self.skills.is_local_only(tool), tool.untrusted or bool(tool.destination)
        labels = DataLabels(context.caller.owner_id, local_only=local_only, untrusted=untrusted)
        return replace(result, diagnosis=diagnosis, labels=(*result.labels, labels))


def get_call_signature(call: ToolCall) -> str:
    return json.dumps([call.name, call.arguments], sort_keys=True, ensure_ascii=False)
