"""Executes the commands of one turn in order, and reports the outcome of each."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.agent.tool_calling.tool_loop import ToolLoop
from gateway.agent.turn_context import ToolRequest, TurnContext
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.llm.types import ToolCall
from gateway.locales import LANGUAGES
from gateway.nlu.command import UNDO, Command, PendingQuestion
from gateway.tools.permissions import PermissionDecision
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.tool import ToolResult, merge_results


@dataclass(frozen=True)
class CommandRunner:
    loop: ToolLoop
    clock: Clock = SYSTEM_CLOCK

    async def run_commands(self, request: ToolRequest, commands: Sequence[Command]) -> str:
        calls = [ToolCall("", command.tool, dict(command.arguments)) for command in commands]
        request.doubtful_calls = [
            call for call, item in zip(calls, commands, strict=True) if item.is_doubtful
        ]
        await self.loop.handle_calls(request, calls)
        await self._complete_correction(request)
        if not (request.turn.plan and (unparsed := request.turn.plan.unparsed)):
            return self._report_outcomes(request)
        formatter = FORMATTERS[request.turn.caller.language]
        text = formatter.format_list([clause.strip(" .?!。？！") for clause in unparsed])
        return self._report_outcomes(request, formatter.build_result("unparsed_clause", text=text))

    async def resume_commands(self, request: ToolRequest, turn: TurnContext) -> str:
        """Execute the commands that `turn` confirmed."""
        await self.loop.confirm_calls(request, turn)
        await self._complete_correction(request)
        return self._report_outcomes(request)

    async def _complete_correction(self, request: ToolRequest) -> None:
        """Omit a correction's undo from the reply, and revert it if the replacement failed or asks."""
        outcomes, start = request.outcomes, request.reported_count
        if len(outcomes) < start + 2 or outcomes[start][0].name != UNDO.tool or not outcomes[start][2].undo:
            return
        replacements = [result for _, _, result in outcomes[start + 1 :]]
        if any(result.undo for result in replacements):
            del outcomes[start]
        elif all(result.question or result.status == "error" for result in replacements):
            await self.loop.handle_calls(request, [ToolCall("", UNDO.tool, {})])
            if outcomes[-1][2].status == "ok":
                del outcomes[-1], outcomes[start]
                request.is_correction_incomplete = True

    def _report_outcomes(self, request: ToolRequest, *notes: ToolResult) -> str:
        """Return the messages of the calls not yet reported, then any question or confirmation prompt.

        Raises HearthError if every call failed.
        """
        turn, outcomes = request.turn, request.outcomes[request.reported_count :]
        request.reported_count = len(request.outcomes)
        outcomes = [outcome for outcome in outcomes if outcome[1].action != "approve"]  # in `final_message`
        if not request.final_message and all(result.status == "error" for _, _, result in outcomes):
            raise _build_failure(*outcomes[-1])
        statements = [outcome for outcome in outcomes if not outcome[2].question]
        messages = [self._describe_outcome(request, *outcome) for outcome in statements]
        messages += [note.message for note in notes]
        assert turn.plan
        asking = [(turn.plan.get_command(call), result) for call, _, result in outcomes if result.question]
        if asking and not request.pending_calls:
            (command, result), deferred = asking[0], tuple(command for command, _ in asking[1:])
            assert result.question
            turn.question = PendingQuestion(result.question, command, self.clock.get_time(), deferred)
            messages.append(result.message)
        if not request.final_message:
            turn.reply_values = merge_results([*(result for _, _, result in outcomes), *notes]).values
        return "\n".join(dict.fromkeys(filter(None, [*messages, request.final_message])))

    def _describe_outcome(
        self, request: ToolRequest, call: ToolCall, decision: PermissionDecision, result: ToolResult
    ) -> str:
        if result.status == "ok":
            return result.message
        failure = _build_failure(call, decision, result)
        return failure.spoken_text or LANGUAGES[request.turn.caller.language].get_error_message(failure.code)


def _build_failure(call: ToolCall, decision: PermissionDecision, result: ToolResult) -> HearthError:
    if decision.action == "deny":
        message = f"The tool call was denied, because {decision.reason}."
        return HearthError(ErrorCode.NOT_ALLOWED, message, decision.spoken_message)
    if decision.action == "invalid":
        return HearthError(ErrorCode.CANNOT_DO, f"{call.name}: {decision.reason}", decision.spoken_message)
    return HearthError(
        ErrorCode.TOOL_FAILED, f"{call.name} failed. `hearth trace` shows why.", result.message
    )
