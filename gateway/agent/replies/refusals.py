"""Words a refusal so that it names its cause, and what would work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.agent.turn_context import TurnContext
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.settings import Settings
from gateway.fleet.device_registry import Caller
from gateway.tools.permissions import PermissionDecision, Permissions
from gateway.tools.registry import ToolRegistry
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.skills.loader import SkillSet
from gateway.tools.tool import Tool, ToolContext


@dataclass(frozen=True)
class Refusals:
    registry: ToolRegistry
    permissions: Permissions
    skills: SkillSet
    settings: Settings

    def explain_denial(
        self, decision: PermissionDecision, tool_name: str, context: ToolContext
    ) -> PermissionDecision:
        """Add a spoken cause to the decision about a call that is denied, or whose tool does not exist."""
        caller, phrases = context.caller, FORMATTERS[context.caller.language].phrases
        if not (tool := self.registry.tools.get(tool_name)):
            keys = (f"missing_{skill.name}" for skill in self.skills if tool_name in skill.tools)
            return replace(decision, spoken_message=next(filter(None, map(phrases.get, keys)), ""))
        if decision.action != "deny" or decision.spoken_message:
            return decision
        return replace(
            decision, spoken_message=phrases[self._find_denial_key(tool, caller) or "denied_private"]
        )

    def find_obstacle(self, domains: Sequence[str], caller: Caller) -> HearthError | None:
        """Return a refusal if the first of `domains` is not set up, or is denied to `caller`."""
        if not domains:
            return None
        domain, phrases = domains[0], FORMATTERS[caller.language].phrases
        tools = [tool for tool in self.registry.tools.values() if tool.skill == domain]
        if not tools and (spoken := phrases.get(f"missing_{domain}")):
            return HearthError(ErrorCode.CANNOT_DO, f"No tool is set up for {domain}.", spoken)
        keys = [self._find_denial_key(tool, caller) for tool in tools]
        if keys and all(keys):
            return HearthError(ErrorCode.NOT_ALLOWED, f"The caller may not use {domain}.", phrases[keys[0]])
        return None

    def build_refusal(self, turn: TurnContext, cloud_failure: HearthError | None = None) -> HearthError:
        """Return the refusal for a request that no tool served."""
        caller, profile, plan = turn.caller, turn.profile, turn.plan
        assert plan
        obstacle = self.find_obstacle(profile.domains, caller)
        # The cloud LLM can look something up without the service, but it cannot act without it.
        if obstacle and (profile.is_action or not cloud_failure):
            return obstacle
        if cloud_failure and not (profile.is_action and cloud_failure.code == ErrorCode.EMPTY_REPLY):
            return cloud_failure
        formatter = FORMATTERS[caller.language]
        if not plan.asks_for_cloud and (example := self._find_example(turn)):
            spoken = formatter.render_text("not_understood_example", example=example)
            return HearthError(ErrorCode.CANNOT_DO, "The request matches none of its skill's tools.", spoken)
        needs_cloud = plan.asks_for_cloud or plan.current_events or not profile.may_be_action
        if needs_cloud and not self.settings.cloud:
            key, message = "no_cloud", "No tool matches, and no cloud LLM is configured."
        elif needs_cloud and not self.permissions.may_use_cloud(caller):
            key, message = "cloud_denied", f"No tool matches, and a {caller.role} may not use the cloud LLM."
        else:
            key, message = (
                "no_tool" if profile.is_action else "not_understood",
                "No tool matches the request.",
            )
        return HearthError(ErrorCode.CANNOT_DO, message, formatter.phrases[key])

    def _find_example(self, turn: TurnContext) -> str | None:
        """Return an example request for the available skill that the request most probably meant."""
        assert turn.plan
        tools = [
            tool for tool in self.registry.tools.values() if not self._find_denial_key(tool, turn.caller)
        ]
        predicted = [tool.skill for name in turn.plan.candidate_tools for tool in tools if tool.name == name]
        # The router's skill is a mere similarity, which is reliable only for a whole question.
        is_question = turn.profile.dominant_act == "question" and not turn.plan.current_events
        similar = [turn.plan.skill] if is_question else []
        available, phrases = {tool.skill for tool in tools}, FORMATTERS[turn.caller.language].phrases
        skills = (skill for skill in (*turn.profile.domains[:1], *predicted, *similar) if skill in available)
        return next(filter(None, (phrases.get(f"example_{skill}") for skill in skills)), None)

    def _find_denial_key(self, tool: Tool, caller: Caller) -> str:
        """Return the key of the phrase that says why `caller` may not use `tool`, or "" if they may."""
        if not self.permissions.get_denial_reason(tool, caller):
            return ""
        if tool.owner not in (None, caller.owner_id):
            return "denied_other_person"
        if caller.role in ("child", "guest"):
            return f"denied_{caller.role}"
        return "denied_high_risk" if self.permissions.get_risk(tool) == "high" else "denied_role"
