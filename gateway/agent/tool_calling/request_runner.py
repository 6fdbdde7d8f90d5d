"""Runs a tools request: the local step, then the cloud LLM, then the local LLM's tool loop or chat."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace

from gateway.agent import prompts
from gateway.agent.model_selector import ModelSelector
from gateway.agent.replies.chat_generator import ChatGenerator
from gateway.agent.replies.reply_composer import ReplyComposer
from gateway.agent.route_planner import RoutePlanner
from gateway.agent.tool_calling.local_choice import LocalToolChooser
from gateway.agent.tool_calling.tool_loop import ToolLoop
from gateway.agent.turn_context import ToolRequest, TurnContext
from gateway.core.data_labels import DataLabels
from gateway.core.errors import ErrorCode, HearthError
from gateway.llm.ollama_client import OllamaModel
from gateway.llm.types import ChatMessage, ChatModel, ToolCall
from gateway.nlu.speech_acts import has_several_steps
from gateway.tools.executor import ToolExecutor
from gateway.tools.permissions import matches_tool
from gateway.tools.selection import MAX_SELECTED_TOOLS
from gateway.tools.skills.loader import SkillSet, read_body
from gateway.tools.skills.skill import Skill
from gateway.tools.tool import Tool

MAX_LOCAL_BODY_CHARS, MAX_CLOUD_BODY_CHARS = 3000, 24_000  # of a skill; the local context is small
ALERT_TOOL = "alert_household"  # not offered to an LLM, since a false alarm would reach every room
FAILOVER_CODES = (ErrorCode.CLOUD_UNAVAILABLE, ErrorCode.KEPT_PRIVATE)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ToolRequestRunner:
    loop: ToolLoop
    chooser: LocalToolChooser
    composer: ReplyComposer
    chat: ChatGenerator
    models: ModelSelector
    local_llm: OllamaModel
    planner: RoutePlanner
    executor: ToolExecutor
    skills: SkillSet

    async def run_request(
        self, request: ToolRequest, confirmed_by: TurnContext | None = None
    ) -> AsyncGenerator[str]:
        if confirmed_by:
            await self.loop.confirm_calls(request, confirmed_by)
        failure = None if request.has_final_result else await self.execute_request(request)
        if not _is_misrouted_chat(request):
            yield self.composer.compose_reply(request, failure)
            return
        assert request.prompt and request.turn.plan
        request.turn.plan = replace(request.turn.plan, route="chat", skill=None)
        async with aclosing(self.chat.stream_reply(request.prompt)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def execute_request(self, request: ToolRequest) -> HearthError | None:
        """Leaves the outcomes and the LLM's text in `request`. Returns the reason if no LLM replied."""
        try:
            return await self._run_models(request)
        except HearthError as error:
            # Executed calls are reported even if no LLM is available to phrase the reply.
            if error.code in (ErrorCode.TOO_MANY_STEPS, ErrorCode.STORE_FAILED) or not request.outcomes:
                raise
            return error

    async def choose_locally(self, request: ToolRequest, *, has_cloud: bool) -> ToolCall | None:
        """The local step. Executes nothing."""
        if not self.can_choose_locally(request, has_cloud=has_cloud):
            return None
        ranked = await self._select_tools(request.turn, request.skill, external=False)
        if not (tools := self.chooser.select_candidates(request, ranked, has_cloud=has_cloud)):
            return None
        skill = request.skill if request.skill and not request.skill.built_in else None
        try:
            return await self.chooser.choose_call(
                request, tools, await _read_instructions(skill, external=False)
            )
        except HearthError:
            if has_cloud:
                return None
            raise

    async def build_llm_input(
        self, request: ToolRequest, *, external: bool
    ) -> tuple[list[ChatMessage], list[Tool]]:
        """Returns the initial messages and the tools to offer. Also sets `request.allowed_tools`."""
        assert request.prompt
        prompt, skill, template = request.prompt, request.skill, prompts.TOOLS
        if skill and skill.service:
            request.allowed_tools = ()
            request.turn.source_labels.append(DataLabels(request.turn.caller.owner_id, untrusted=True))
            return prompt.build_messages(prompts.CHAT, external=True), []
        body = await _read_instructions(skill, external=external)
        tools = await self._select_tools(prompt.turn, skill, external=external)
        if skill and skill.specialist:
            request.allowed_tools, template = [tool.name for tool in tools], prompts.SPECIALIST
        built_in = bool(skill and skill.built_in)
        return prompt.build_messages(template, external=external, instructions=body, built_in=built_in), tools

    async def _select_tools(self, turn: TurnContext, skill: Skill | None, *, external: bool) -> list[Tool]:
        """A specialist gets only its own tools. Otherwise: the likely tools, then the top-ranked others."""
        assert turn.plan
        plan, patterns = turn.plan, skill.tools if skill else ()
        tools = [tool for tool in self.executor.list_allowed_tools(turn.caller) if tool.name != ALERT_TOOL]
        tools = [tool for tool in tools if not (external and self.skills.is_local_only(tool))]
        selector = await asyncio.to_thread(self.planner.get_selector, tools)

        async def rank_tools(candidates: list[Tool]) -> list[Tool]:
            by_name = {tool.name: tool for tool in candidates}
            names = await asyncio.to_thread(selector.rank_tools, turn.text, plan.embedding, by_name)
            return [by_name[name] for name in names]

        skill_tools = [tool for tool in tools if matches_tool(tool, patterns) or tool.skill == plan.skill]
        if len(skill_tools) > MAX_SELECTED_TOOLS or not external:
            skill_tools = await rank_tools(skill_tools)
        if skill and skill.specialist:
            return [tool for tool in skill_tools if matches_tool(tool, patterns)]
        predicted = [tool for tool in tools if tool.name in plan.candidate_tools]
        return list(
            {tool.name: tool for tool in (*skill_tools, *await rank_tools(tools), *predicted)}.values()
        )

    async def _run_models(self, request: ToolRequest) -> HearthError | None:
        assert request.prompt
        cloud, failure = self.models.get_cloud_model(request.turn, request.skill), None
        if cloud and request.prompt.turn.request_labels.local_only:
            message = f"Turn {request.prompt.turn.id} is local-only, so no cloud request was sent."
            cloud, failure = None, HearthError(ErrorCode.KEPT_PRIVATE, message)
        if cloud and not await self._run_local_step(request, has_cloud=True):
            failure = await self._run_in_cloud(request, cloud)
            if not failure:
                return None
        await self._run_local_step(request, has_cloud=False)
        if not request.has_final_result:
            await self._run_local_loop(request)
        return failure

    async def _run_local_step(self, request: ToolRequest, *, has_cloud: bool) -> bool:
        """Return whether the local step has made the request's call, now or before a confirmation."""
        if not request.messages and (call := await self.choose_locally(request, has_cloud=has_cloud)):
            request.is_single_call, request.is_fallback_model = True, self.local_llm.is_fallback
            await self.loop.handle_calls(request, [call])
        return request.is_single_call

    def can_choose_locally(self, request: ToolRequest, *, has_cloud: bool) -> bool:
        llm, skill, plan = self.local_llm, request.skill, request.turn.plan
        assert plan
        if llm.is_external or not llm.supports_tools or _needs_no_tool(request) or (skill and skill.service):
            return False
        if request.profile.dominant_act == "negation":  # a small LLM chooses the very call that was forbidden
            return False
        is_custom = bool(skill and not skill.built_in)  # its instructions may describe several steps
        is_single_step = not (is_custom or plan.asks_for_cloud or has_several_steps(request.user_text))
        if has_cloud:
            return is_single_step and not plan.current_events
        return is_single_step or llm.is_fallback  # the fallback LLM cannot run the tool loop

    async def _run_in_cloud(self, request: ToolRequest, cloud: ChatModel) -> HearthError | None:
        """Return the failure, if the local LLM should take over."""
        try:
            messages, tools = await self.build_llm_input(request, external=True)
            await self.loop.run(request, cloud, messages, tools)
        except HearthError as error:
            # On a full disk the egress log is not writable, so the cloud is unavailable.
            is_unlogged = error.code == ErrorCode.STORE_FAILED and not request.outcomes
            if not (is_unlogged or error.code in FAILOVER_CODES):
                raise
            log.info("turn %s: %s", request.turn.id, error.message)
            return HearthError(ErrorCode.CLOUD_UNAVAILABLE, error.message) if is_unlogged else error
        if request.model_text or request.final_message:
            return None
        return HearthError(ErrorCode.EMPTY_REPLY, "The cloud LLM returned no text.")

    async def _run_local_loop(self, request: ToolRequest) -> None:
        """Run a request that takes several steps, or phrase the results so far."""
        llm, needs_tool = self.local_llm, not _needs_no_tool(request)
        is_negation = request.profile.dominant_act == "negation"
        was_declined = not request.messages and (
            is_negation or self.can_choose_locally(request, has_cloud=False)
        )
        is_unable = needs_tool and not (llm.supports_tools or llm.is_external)
        if was_declined or is_unable or (request.skill and request.skill.service):
            return
        messages, tools = await self.build_llm_input(request, external=llm.is_external)
        request.is_fallback_model = llm.is_fallback
        tools = tools if needs_tool and not llm.is_fallback else []
        await self.loop.run(request, self.models.get_local_model(request.turn), messages, tools)
        if needs_tool and not request.successful_results:  # a small LLM would invent the result
            request.model_text = ""


async def _read_instructions(skill: Skill | None, *, external: bool) -> str:
    body = await asyncio.to_thread(read_body, skill) if skill else ""
    return body[: MAX_CLOUD_BODY_CHARS if external else MAX_LOCAL_BODY_CHARS]


def _needs_no_tool(request: ToolRequest) -> bool:
    """Whether the request's skill consists of instructions alone."""
    assert request.prompt and request.prompt.turn.plan
    return bool(request.skill and not request.skill.tools and not request.prompt.turn.plan.current_events)


def _is_misrouted_chat(request: ToolRequest) -> bool:
    """Whether no tool or LLM served the request, and the chat LLM can answer it without inventing."""
    plan, profile, skill = request.turn.plan, request.profile, request.skill
    assert plan and request.prompt
    if request.messages or request.model_text or request.final_message or (skill and not skill.built_in):
        return False
    if profile.dominant_act in ("action", "negation") or plan.current_events or plan.asks_for_cloud:
        return False
    if profile.may_be_action and profile.domains:
        return False
    return not profile.needs_live_data or bool(request.prompt.memories and not profile.domains)
