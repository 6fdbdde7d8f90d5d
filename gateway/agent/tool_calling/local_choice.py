"""The local step: the local LLM chooses one of a few tools, or none, under a JSON schema."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from gateway.agent import prompts
from gateway.agent.replies.claims import matches_pattern
from gateway.agent.tool_calling.grounding import Grounder
from gateway.agent.tool_calling.tool_loop import collect_output
from gateway.agent.turn_context import ToolRequest
from gateway.llm.ollama_client import OllamaModel
from gateway.llm.ollama_wire import build_choice_schema
from gateway.llm.types import ToolCall
from gateway.tools.registry import ToolRegistry
from gateway.tools.tool import Tool

# With more tools, a small LLM is slower and less accurate.
MAX_CANDIDATES, MAX_FALLBACK_CANDIDATES = 5, 3
CONTEXT_MESSAGES = 2  # a follow-up gets the previous exchange


@dataclass(frozen=True)
class LocalToolChooser:
    local_llm: OllamaModel
    registry: ToolRegistry

    def select_candidates(
        self, request: ToolRequest, ranked: Sequence[Tool], *, has_cloud: bool
    ) -> list[Tool]:
        """Order `ranked` by the intent model's guesses, and drop the tools that cannot serve the request."""
        plan, profile = request.turn.plan, request.profile
        assert plan
        tools = list(ranked)
        if matches_pattern("request_how_to", request.user_text):  # it is not about the household's data
            tools = [tool for tool in tools if not tool.spec.built_in or tool.destination]
        elif profile.dominant_act == "question":
            tools = [tool for tool in tools if tool.read_only or not tool.spec.built_in]
        elif profile.is_action and not profile.asks_for_information:
            tools = [tool for tool in tools if not (tool.read_only and tool.spec.built_in)]
        if plan.current_events:  # household tools cannot answer these
            tools = [tool for tool in tools if tool.read_only and (tool.destination or tool.untrusted)]
        by_name = {tool.name: tool for tool in tools}
        # The intent model knows only the built-in tools, so the owner's own come first.
        likely = [tool for tool in tools if tool.skill == plan.skill and not tool.spec.built_in]
        likely += [by_name[name] for name in plan.candidate_tools if name in by_name]
        likely += [tool for tool in tools if tool.skill in profile.domains]
        # Resembling a skill's examples is weak evidence for a write: "empty the bins" is not about a list.
        is_trusted = not self.local_llm.is_fallback
        likely += [tool for tool in tools if tool.skill == plan.skill and (tool.read_only or is_trusted)]
        # A small LLM rarely declines, so it is offered a mere similarity only if no cloud LLM follows. The
        # fallback LLM would then save "descale the boiler" as a note.
        if not has_cloud:
            skips_built_in = self.local_llm.is_fallback or profile.domains
            likely += [tool for tool in tools if not (tool.spec.built_in and skips_built_in)]
        count = MAX_FALLBACK_CANDIDATES if self.local_llm.is_fallback else MAX_CANDIDATES
        return list({tool.name: tool for tool in likely}.values())[:count]

    async def choose_call(
        self, request: ToolRequest, tools: Sequence[Tool], instructions: str
    ) -> ToolCall | None:
        """Return None if the LLM declines, or its call is invalid without the values that it invented."""
        prompt, turn, specs = request.prompt, request.turn, [tool.spec for tool in tools]
        assert prompt and turn.plan
        history = [message for message in prompt.local_context if message.role != "system"]
        context = history[-CONTEXT_MESSAGES:] if turn.plan.context_ids else []
        prompt = replace(prompt, local_context=context)
        messages = prompt.build_messages(prompts.TOOL_CHOICE, external=False, instructions=instructions)
        turn.source_labels += [message.labels for message in messages]
        stream = self.local_llm.stream_reply(messages, specs, build_choice_schema(specs))
        text, calls, _ = await collect_output(stream, turn)
        call = calls[0] if calls else _parse_call(text)  # Ollama's own parser may have recognized the call
        tool = call and next((tool for tool in tools if tool.name == call.name), None)
        if not (call and tool and isinstance(call.arguments, dict)):
            return None
        sources = [
            request.user_text,
            *(message.text for message in context),
            *(item.text for item in prompt.memories),
        ]
        grounder = Grounder(". ".join(sources), prompt.now)
        arguments = await asyncio.to_thread(grounder.ground_arguments, call.arguments, tool.spec.parameters)
        is_doubtful = arguments != {name: value for name, value in call.arguments.items() if value}
        if tool.spec.built_in and not (arguments or tool.read_only or tool.skill in request.profile.domains):
            return None  # nothing in the request supports this write
        # Another tool may need values that are derived from the words, so it keeps them for confirmation.
        call = replace(call, arguments=arguments) if tool.spec.built_in else call
        request.doubtful_calls = [call] if is_doubtful else []
        return None if self.registry.validate_arguments(call) else call


def _parse_call(text: str) -> ToolCall | None:
    with suppress(ValueError, RecursionError):
        match json.loads(text):
            case {"name": str(name), "arguments": arguments}:
                return ToolCall("", name, arguments)
    return None
