"""The three responders, one for each route: command, chat and tools."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Protocol

from gateway.agent import prompts
from gateway.agent.command_runner import CommandRunner
from gateway.agent.dialog_manager import DialogManager
from gateway.agent.memory_retrieval import MemoryRetriever
from gateway.agent.prompt_builder import PromptBuilder
from gateway.agent.replies.chat_generator import ChatGenerator
from gateway.agent.tool_calling.background_jobs import BackgroundJobs
from gateway.agent.tool_calling.confirmation import ConfirmationAnswer
from gateway.agent.tool_calling.request_runner import ToolRequestRunner
from gateway.agent.tool_calling.skill_chain import run_chain
from gateway.agent.turn_context import ToolRequest, TurnContext
from gateway.agent.turn_router import Routing
from gateway.fleet.device_registry import Caller
from gateway.llm.ollama_client import OllamaModel
from gateway.memory.records import Memory
from gateway.tools.device_tools import DeviceToolRegistry
from gateway.tools.executor import ToolExecutor
from gateway.tools.skills.loader import SkillSet


class Responder(Protocol):
    can_speculate: bool = False  # true if it has no side effects, and sends nothing off this machine

    async def create_reply(self, turn: TurnContext, routing: Routing) -> AsyncGenerator[str]:
        """Build the prompt, if one is needed, and return the reply as a stream of text chunks."""


@dataclass(frozen=True)
class CommandResponder(Responder):
    """Executes parsed commands without an LLM."""

    runner: CommandRunner
    retriever: MemoryRetriever
    dialog: DialogManager
    device_tools: DeviceToolRegistry

    async def create_reply(self, turn: TurnContext, routing: Routing) -> AsyncGenerator[str]:
        return self._execute_command(turn, routing)

    async def _execute_command(self, turn: TurnContext, routing: Routing) -> AsyncGenerator[str]:
        match routing.plan.command_tool:
            case "stop":
                await self.device_tools.halt_actuators()
                yield turn.get_phrase("stopped")
            case "repeat":
                last = next((record for record in reversed(routing.history) if record.reply), None)
                turn.source_labels += [last.labels.with_source(last.id)] if last else []
                yield last.reply if last else turn.get_phrase("nothing_to_repeat")
            case "keep_private":
                was_sent = await self.dialog.was_previous_sent(turn.caller)
                yield turn.get_phrase("kept_private_late" if was_sent else "kept_private")
            case _:
                request = turn.tool_request = ToolRequest(turn)
                reply = await self.runner.run_commands(request, routing.plan.commands)
                found_nothing = [result.found_nothing for _, _, result in request.outcomes] == [True]
                memories = await self.retriever.find_answer(turn, routing.plan) if found_nothing else []
                yield _format_memories(turn, memories) if memories else reply


class ChatResponder(Responder):
    """Answers from memory, or with the local LLM."""

    def __init__(self, prompt_builder: PromptBuilder, chat: ChatGenerator, local_llm: OllamaModel) -> None:
        self._prompt_builder, self._chat, self._local_llm = prompt_builder, chat, local_llm
        self.can_speculate = local_llm.is_on_loopback

    async def create_reply(self, turn: TurnContext, routing: Routing) -> AsyncGenerator[str]:
        if routing.memories:
            return _quote_memories(turn, routing.memories)
        return self._chat.stream_reply(await self._prompt_builder.build_prompt(turn, routing.history))

    async def prefill_prompt_cache(self, caller: Caller) -> None:
        """Prefill the local LLM's prompt cache with the history while ASR is still running."""
        self._local_llm.prefill_cache(await self._prompt_builder.build_chat_prefix(caller))


@dataclass(frozen=True)
class ToolResponder(Responder):
    """Runs the tool loop or a skill chain, or resumes a request that awaited confirmation."""

    prompt_builder: PromptBuilder
    runner: ToolRequestRunner
    command_runner: CommandRunner
    jobs: BackgroundJobs
    executor: ToolExecutor
    dialog: DialogManager
    skills: SkillSet

    async def create_reply(self, turn: TurnContext, routing: Routing) -> AsyncGenerator[str]:
        if routing.answer:
            return self._resume_request(turn, routing.answer)
        prompt = await self.prompt_builder.build_prompt(turn, routing.history)
        skill = self.skills.get(routing.plan.skill)
        request = turn.tool_request = ToolRequest(turn, prompt, skill)
        if skill and skill.chain:
            request.is_long_running.set()
            chunks = run_chain(self.runner, self.skills, prompt, skill)
        else:
            chunks = self.runner.run_request(request)
        return self.jobs.run_or_detach(turn, request, chunks)

    async def cancel_requests(self, owner_id: str) -> None:
        await asyncio.gather(
            self.jobs.cancel_jobs(lambda turn: turn.caller.owner_id == owner_id),
            self.executor.cancel_calls(lambda context: context.caller.owner_id == owner_id),
        )

    async def _resume_request(self, turn: TurnContext, answer: ConfirmationAnswer) -> AsyncGenerator[str]:
        request, refusal = await self.dialog.resolve_confirmation(turn, answer)
        if not request:
            yield turn.get_phrase(refusal)
            return
        if not request.prompt:
            turn.tool_request = request
            yield await self.command_runner.resume_commands(request, turn)
            return
        resumed = self.runner.run_request(request, confirmed_by=turn)
        async with aclosing(self.jobs.run_or_detach(turn, request, resumed)) as chunks:
            async for chunk in chunks:
                yield chunk


async def _quote_memories(turn: TurnContext, memories: Sequence[Memory]) -> AsyncGenerator[str]:
    yield _format_memories(turn, memories)


def _format_memories(turn: TurnContext, memories: Sequence[Memory]) -> str:
    """Quote verbatim, because a small LLM often denies knowing a fact that is in its prompt."""
    turn.source_labels += [memory.get_source_labels() for memory in memories]
    turn.reply_values = tuple(memory.quote[: prompts.MAX_QUOTE_CHARS] for memory in memories)
    return turn.get_phrase("memory_answer").format(memories="\n".join(turn.reply_values))
