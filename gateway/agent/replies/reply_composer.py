"""Composes the reply of the tools route from the tools' own messages and the LLM's verified text."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.agent.replies.refusals import Refusals
from gateway.agent.replies.verification import Outcome, is_question, is_refusal, select_supported_text
from gateway.agent.tool_calling.confirmation import format_tool_name
from gateway.agent.turn_context import ToolRequest, TurnContext
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.nlu.command import Command, PendingQuestion
from gateway.tools.registry import ToolRegistry
from gateway.tools.tool import ToolResult, merge_results


@dataclass(frozen=True)
class ReplyComposer:
    registry: ToolRegistry
    refusals: Refusals
    clock: Clock = SYSTEM_CLOCK

    def compose_reply(self, request: ToolRequest, failure: HearthError | None = None) -> str:
        """`failure` is why no LLM replied. Raises HearthError if there is nothing true to report."""
        outcomes = [Outcome(self.registry.tools.get(item[0].name), *item) for item in request.outcomes]
        unreported = _drop_retried(outcomes[request.reported_count :])
        request.reported_count = len(outcomes)
        if request.final_message:
            messages = [item.result.message for item in unreported if item.is_built_in and item.has_written]
            return "\n".join([*dict.fromkeys(messages), request.final_message])
        # An external agent acts with tools of its own, which the hub cannot see.
        if request.skill and request.skill.service and request.model_text:
            return request.model_text
        text = select_supported_text(request.model_text, request.profile, outcomes)
        if not any(outcome.is_ok for outcome in outcomes):
            return self._report_no_result(request, unreported, text, failure)
        turn, last = request.turn, outcomes[-1]
        if last.result.question:
            command, text = Command(last.call.name, last.call.arguments), ""
            turn.question = PendingQuestion(last.result.question, command, self.clock.get_time())
        reports = [report for item in unreported if (report := _report_outcome(request, item, text))]
        is_answered = is_refusal(text) or is_question(text) or last.result.question
        is_unreported = not (reports or text)
        if is_unreported or (request.profile.is_action and not is_answered and _has_only_reads(outcomes)):
            reports.append(ToolResult("ok", turn.get_phrase("nothing_changed"), values=()))
        merged = merge_results(reports)
        turn.reply_values = None if text else merged.values
        parts = (text, merged.message) if _has_only_reads(outcomes) else (merged.message, text)
        return "\n".join(filter(None, parts))

    def _report_no_result(
        self, request: ToolRequest, outcomes: Sequence[Outcome], text: str, failure: HearthError | None
    ) -> str:
        """A known cause is preferred to the LLM's own refusal, which would be a guess."""
        turn, last = request.turn, outcomes[-1] if outcomes else None
        is_answer = text and request.profile.dominant_act == "question"
        if last and last.decision.action == "deny" and not is_answer:
            message = f"The tool call was denied, because {last.decision.reason}."
            raise HearthError(ErrorCode.NOT_ALLOWED, message, last.decision.spoken_message)
        has_failed = last and last.decision.action == "run"
        if request.profile.may_be_action and is_refusal(text) and not has_failed:
            text = "" if self.refusals.find_obstacle(request.profile.domains, turn.caller) else text
        if text:
            return text
        if last and has_failed:
            spoken = last.result.message if last.is_built_in and last.result.values is not None else ""
            message = f"{last.call.name} failed. `hearth trace` shows why."
            raise HearthError(ErrorCode.TOOL_FAILED, message, spoken)
        if request.profile.dominant_act == "negation":
            return turn.get_phrase("left_unchanged")
        if request.model_text and not request.profile.may_be_action:
            return turn.get_phrase("claim_withheld")
        refusal = self.refusals.build_refusal(turn, failure)
        if request.model_text and not request.profile.is_action:
            return refusal.spoken_text  # the request is a fragment, so nothing is known to have failed
        raise refusal


def _drop_retried(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Drop each invalid call or question that a later call of the same tool superseded."""
    return [
        outcome
        for index, outcome in enumerate(outcomes)
        if not (outcome.result.question or outcome.decision.action == "invalid")
        or all(later.call.name != outcome.call.name for later in outcomes[index + 1 :])
    ]


def _has_only_reads(outcomes: Sequence[Outcome]) -> bool:
    return all(outcome.is_read or not outcome.tool for outcome in outcomes)


def _report_outcome(request: ToolRequest, outcome: Outcome, text: str) -> ToolResult | None:
    """Return what is spoken about `outcome` beside `text`, the LLM's verified words."""
    result, turn = outcome.result, request.turn
    if outcome.decision.action == "invalid" or (outcome.is_read and (text or not outcome.is_ok)):
        return None
    if outcome.decision.action == "deny" and request.profile.dominant_act == "question":
        return None
    if outcome.is_ok and not request.model_text:  # no LLM could phrase it
        return result
    if outcome.is_read:
        return result if result.values is not None else None
    if outcome.decision.spoken_message or (outcome.is_built_in and outcome.decision.action == "run"):
        return result
    if outcome.is_ok:
        return None if text else _describe_use(turn, "tool_used", outcome)
    return _describe_use(turn, "tool_not_used", outcome)


def _describe_use(turn: TurnContext, key: str, outcome: Outcome) -> ToolResult:
    return ToolResult("ok", turn.get_phrase(key).format(tool=format_tool_name(outcome.call.name)))
