"""Dry run of a request up to its first tool call. Executes no tool and stores no turn."""

import asyncio
from dataclasses import dataclass
from datetime import datetime

from gateway.agent.dialog import DialogState
from gateway.agent.model_selector import ModelSelector
from gateway.agent.prompt_builder import Prompt
from gateway.agent.replies.request_profile import build_profile
from gateway.agent.route_planner import RoutePlanner
from gateway.agent.tool_calling.request_runner import ToolRequestRunner
from gateway.agent.tool_calling.tool_loop import collect_output
from gateway.agent.turn_context import ToolRequest, TurnContext
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.declarations import Json
from gateway.core.settings import Settings
from gateway.fleet.device_registry import Caller
from gateway.llm.ollama_client import OllamaModel
from gateway.tools.skills.loader import SkillSet


@dataclass(frozen=True)
class DryRunner:
    planner: RoutePlanner
    runner: ToolRequestRunner
    models: ModelSelector
    local_llm: OllamaModel
    skills: SkillSet
    settings: Settings
    clock: Clock = SYSTEM_CLOCK

    async def run_request(self, caller: Caller, text: str, now: float | None, *, offline: bool) -> Json:
        """If no LLM is queried, the result has `offered`, the selected tools, instead of a call."""
        now = now or self.clock.get_time()
        plan = await asyncio.to_thread(self.planner.plan_route, text, now, DialogState(), caller)
        result = {"route": plan.route}
        turn = TurnContext("eval", caller, text, plan=plan, profile=build_profile(text, plan, None))
        skill = self.skills.get(plan.skill)
        cloud = None if plan.local_only else self.models.get_cloud_model(turn, skill)
        if plan.commands:
            return result | plan.commands[0].to_json()
        if plan.route == "chat":
            return result
        prompt = Prompt(turn, datetime.fromtimestamp(now).astimezone(self.settings.zone))
        request, external = ToolRequest(turn, prompt, skill), bool(cloud) or self.local_llm.is_external
        messages, tools = await self.runner.build_llm_input(request, external=external)
        if offline or not (cloud or self.local_llm.supports_tools):
            return result | {"offered": [tool.name for tool in tools]}
        call = await self.runner.choose_locally(request, has_cloud=bool(cloud))
        if not call and (cloud or not self.runner.can_choose_locally(request, has_cloud=False)):
            model = cloud or self.models.get_local_model(turn)
            _, calls, _ = await collect_output(
                model.stream_reply(messages, [tool.spec for tool in tools]), turn
            )
            call = next(iter(calls), None)
        return result | ({"tool": call.name, "arguments": call.arguments} if call else {})
