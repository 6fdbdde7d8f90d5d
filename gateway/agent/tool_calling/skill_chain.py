"""Runs a chain of specialist skills over a shared workspace, in fixed order and with bounded reviews."""

import re
from collections.abc import AsyncGenerator
from dataclasses import replace

from gateway.agent import prompts
from gateway.agent.prompt_builder import Prompt
from gateway.agent.tool_calling.request_runner import ToolRequestRunner
from gateway.agent.turn_context import ToolRequest
from gateway.core.errors import ErrorCode, HearthError
from gateway.tools.skills.loader import SkillSet
from gateway.tools.skills.skill import Skill

MAX_REVIEWS = 3
MAX_OUTPUT_CHARS = 6000
MAX_CITED_SOURCES = 5
_URL = re.compile(r"https?://[^\s\"'<>)]+")


async def run_chain(
    runner: ToolRequestRunner, skills: SkillSet, prompt: Prompt, skill: Skill
) -> AsyncGenerator[str]:
    turn = prompt.turn
    workspace: dict[str, str] = {}
    sources: dict[str, None] = {}
    summary = ToolRequest(turn, prompt, skill)  # only the last output is spoken, so only it is verified

    async def run_step(name: str, task: str) -> str:
        if not (specialist := skills.get(name)):
            raise HearthError(ErrorCode.CANNOT_DO, f"{skill.name} chains {name}, which is not installed.")
        assert turn.plan
        # The workspace inherits the labels of all its inputs.
        private = turn.reply_labels.local_only or skills.is_local_only(specialist)
        plan = replace(turn.plan, private=private, local_only=private, current_events=False)
        text = prompts.format_chain_step(turn.text, workspace, list(sources), task)
        step = replace(turn, text=text, plan=plan, client_history=())
        request = ToolRequest(step, Prompt(step, prompt.now), replace(specialist, specialist=True))
        request.can_confirm, request.user_text = False, turn.text
        failure = await runner.execute_request(request)
        output = request.model_text or runner.composer.compose_reply(request, failure)
        workspace[name] = output[:MAX_OUTPUT_CHARS]
        summary.outcomes += request.outcomes
        turn.source_labels.append(step.request_labels)
        for call, _, result in request.outcomes:
            if result.status == "ok":
                urls = _URL.findall(f"{call.arguments} {result.message}")
                sources.update(dict.fromkeys(urls[:MAX_CITED_SOURCES] or [call.name]))
        return workspace[name]

    async def review_output(author: str, reviewer: str) -> bool:
        for review_number in range(1, MAX_REVIEWS + 1):
            if re.match(r"\W*APPROVED", await run_step(reviewer, prompts.REVIEW.format(author=author))):
                return True
            if review_number < MAX_REVIEWS:
                await run_step(author, prompts.REVISE.format(reviewer=reviewer))
        return False

    for name in skill.chain:
        await run_step(name, prompts.CHAIN_STEP)
    is_approved = not skill.reviewer or await review_output(skill.chain[-1], skill.reviewer)
    summary.model_text = workspace[skill.chain[-1]]
    yield runner.composer.compose_reply(summary)
    if not is_approved:
        yield "\n" + turn.get_phrase("not_approved")
    if sources:
        yield "\n" + turn.get_phrase("sources").format(sources=", ".join(list(sources)[:MAX_CITED_SOURCES]))
