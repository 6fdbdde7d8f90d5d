"""Selects the cloud or local LLM for a turn, and fails over between cloud providers."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from gateway.agent.cloud.openai_client import CloudModel
from gateway.agent.turn_context import TurnContext
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.rate_limit import TokenBucket
from gateway.core.settings import ProviderSettings, Settings
from gateway.llm.ollama_client import OllamaModel
from gateway.llm.types import ChatMessage, ChatModel, StreamDelta, ToolSpec
from gateway.privacy.egress import EgressContext, EgressGateway, RetryableError
from gateway.privacy.egress_log import EgressLog
from gateway.tools.permissions import Permissions
from gateway.tools.skills.skill import Skill

MAX_WAIT_SECONDS = 3  # beyond this, the next provider has lower latency
MAX_ATTEMPTS = 2


@dataclass
class ProviderState:
    bucket: TokenBucket
    not_before: float = 0


class ProviderPool:
    """Keeps each provider's rate limit and backoff between turns."""

    def __init__(self, egress: EgressGateway, egress_log: EgressLog, clock: Clock = SYSTEM_CLOCK) -> None:
        self.egress, self.egress_log, self.clock = egress, egress_log, clock
        self._states: dict[str, ProviderState] = {}

    def get_state(self, provider: ProviderSettings) -> ProviderState:
        bucket = TokenBucket(provider.requests_a_minute, provider.requests_a_minute / 60, self.clock)
        return self._states.setdefault(f"{provider.url} {provider.model}", ProviderState(bucket))


@dataclass(frozen=True)
class FailoverModel:
    """A `ChatModel` that tries `providers` in order."""

    pool: ProviderPool
    providers: Sequence[ProviderSettings]
    context: EgressContext
    daily_tokens: int | None = None

    async def stream_reply(
        self, messages: Sequence[ChatMessage], tools: Sequence[ToolSpec] = ()
    ) -> AsyncGenerator[StreamDelta]:
        pool, budget, causes = self.pool, self.daily_tokens, []
        if budget is not None and await pool.egress_log.count_tokens_today() >= budget:
            raise HearthError(ErrorCode.CLOUD_UNAVAILABLE, "The budget cloud.daily_tokens is exhausted.")
        for provider in self.providers:
            state, cause = pool.get_state(provider), f"{provider.url} is rate-limited or in backoff."
            for _ in range(MAX_ATTEMPTS):
                delay = max(state.not_before - pool.clock.get_monotonic(), state.bucket.get_wait_seconds())
                if delay > MAX_WAIT_SECONDS:
                    break
                state.bucket.take_token()
                await asyncio.sleep(delay)
                client, has_output = CloudModel(pool.egress, provider, self.context), False
                try:
                    async with aclosing(client.stream_reply(messages, tools)) as deltas:
                        async for delta in deltas:
                            has_output = True
                            yield delta
                    return
                except HearthError as error:
                    if has_output or error.code != ErrorCode.CLOUD_UNAVAILABLE:  # output cannot be retracted
                        raise
                    cause = error.message
                    if not isinstance(error, RetryableError):
                        break
                    state.not_before = pool.clock.get_monotonic() + error.retry_after_seconds
            causes.append(cause)
        raise HearthError(ErrorCode.CLOUD_UNAVAILABLE, " ".join(causes))


@dataclass(frozen=True)
class ModelSelector:
    local_llm: OllamaModel
    pool: ProviderPool
    permissions: Permissions
    settings: Settings

    def get_cloud_model(self, turn: TurnContext, skill: Skill | None) -> ChatModel | None:
        if not self.permissions.may_use_cloud(turn.caller) or (skill and skill.model == "local"):
            return None
        if skill and skill.service:
            return FailoverModel(self.pool, [skill.service], _create_context(turn))
        if not (cloud := self.settings.cloud):
            return None
        primary = cloud.model_copy(update={"model": skill.model}) if skill and skill.model else cloud
        providers = [primary, *cloud.fallback]
        return FailoverModel(self.pool, providers, _create_context(turn), cloud.daily_tokens)

    def get_local_model(self, turn: TurnContext) -> ChatModel:
        """An Ollama server outside the LAN is accessed through the egress gateway, like a cloud LLM."""
        if not self.local_llm.is_external:
            return self.local_llm
        local = self.settings.local
        provider = ProviderSettings(url=local.url, model=local.model, requests_a_minute=6000)
        return FailoverModel(self.pool, [provider], _create_context(turn))


def _create_context(turn: TurnContext) -> EgressContext:
    reason = turn.plan.reason if turn.plan else ""
    return EgressContext(turn.id, turn.caller.conversation_id, turn.caller.owner_id, reason)
