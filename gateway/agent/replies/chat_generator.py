"""Streams the local LLM's answer to a request, without reasoning, calls or claims of an action."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import PurePath

from gateway.agent import prompts
from gateway.agent.model_selector import ModelSelector
from gateway.agent.prompt_builder import Prompt
from gateway.agent.replies.claims import ClaimGate, Sensitivity
from gateway.agent.replies.refusals import Refusals
from gateway.agent.replies.verification import select_supported_text
from gateway.llm.ollama_client import OllamaModel
from gateway.llm.output_filter import OutputFilter
from gateway.tools.registry import ToolRegistry


@dataclass
class ChatGenerator:
    models: ModelSelector
    local_llm: OllamaModel
    registry: ToolRegistry
    refusals: Refusals

    def __post_init__(self) -> None:
        self._had_unopened_reasoning = False  # in the model's previous reply

    async def stream_reply(self, prompt: Prompt) -> AsyncGenerator[str]:
        """Raises HearthError to refuse an action, since chat has no tools."""
        turn, reply = prompt.turn, ""
        if turn.profile.is_action and turn.profile.domains:
            raise self.refusals.build_refusal(turn)
        if turn.profile.dominant_act == "negation" and turn.profile.domains:
            yield turn.get_phrase("left_unchanged")  # "I won't wake you" would be false if an alarm is set
            return
        is_buffered = turn.profile.sensitivity == Sensitivity.POSSIBLE
        chunks = self._verify_whole(prompt) if is_buffered else self._stream_until_claim(prompt)
        async with aclosing(chunks):
            async for chunk in chunks:
                reply += chunk
                yield chunk
        # A small LLM does not always cite its source when instructed to.
        paths = dict.fromkeys(PurePath(item.source) for item in prompt.memories if item.kind == "document")
        if reply.strip() and paths and not any(path.stem.lower() in reply.lower() for path in paths):
            yield "\n" + turn.get_phrase("sources").format(sources=", ".join(path.name for path in paths))

    async def _verify_whole(self, prompt: Prompt) -> AsyncGenerator[str]:
        turn = prompt.turn
        output = "".join([chunk async for chunk in self._stream_output(prompt, is_buffered=True)])
        text = select_supported_text(output, turn.profile)
        if not text and turn.profile.may_be_action:
            raise self.refusals.build_refusal(turn)
        if (
            output
            and not text
            and (obstacle := self.refusals.find_obstacle(turn.profile.domains, turn.caller))
        ):
            raise obstacle
        yield text or (output and turn.get_phrase("claim_withheld"))

    async def _stream_until_claim(self, prompt: Prompt) -> AsyncGenerator[str]:
        turn, gate = prompt.turn, ClaimGate(prompt.turn.profile.sensitivity)
        async with aclosing(self._stream_output(prompt, is_buffered=not turn.is_streamed)) as chunks:
            async for chunk in chunks:
                yield gate.feed(chunk)
                if gate.is_closed:
                    break
        yield gate.feed("", final=True)
        if gate.is_closed:
            yield "\n" + turn.get_phrase("claim_withheld")

    async def _stream_output(self, prompt: Prompt, *, is_buffered: bool) -> AsyncGenerator[str]:
        turn, llm = prompt.turn, self.local_llm
        messages = prompt.build_messages(prompts.CHAT, external=llm.is_external)
        turn.source_labels += [message.labels for message in messages]
        is_buffered = is_buffered or llm.template_opens_reasoning or self._had_unopened_reasoning
        output_filter = OutputFilter(set(self.registry.tools), is_buffered=is_buffered)
        async with aclosing(self.models.get_local_model(turn).stream_reply(messages)) as deltas:
            async for delta in deltas:
                if isinstance(delta, str):
                    turn.timings.record_lap("first_token")
                    yield output_filter.feed(delta)
        rest = output_filter.flush_text()
        self._had_unopened_reasoning = output_filter.has_unopened_reasoning
        yield rest
