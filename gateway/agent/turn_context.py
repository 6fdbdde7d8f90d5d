"""The mutable state of one turn, from the request to the committed reply, and of its tool request."""

import asyncio
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from gateway.agent.replies.request_profile import RequestProfile
from gateway.agent.route_planner import RoutePlan
from gateway.core.data_labels import DataLabels
from gateway.core.timings import StageTimings
from gateway.fleet.device_registry import Caller
from gateway.fleet.outbox import Announcement
from gateway.llm.types import ChatMessage, ToolCall
from gateway.locales import LANGUAGES
from gateway.nlu.command import PendingQuestion
from gateway.tools.permissions import PermissionDecision
from gateway.tools.skills.skill import Skill
from gateway.tools.tool import ToolContext, ToolResult

if TYPE_CHECKING:
    from gateway.agent.prompt_builder import Prompt


@dataclass(frozen=True, slots=True)
class ClientHistoryMessage:
    """A message of the history that the client maintains and sends with each request."""

    role: Literal["system", "user", "assistant"]
    text: str


@dataclass
class TurnContext:
    id: str
    caller: Caller
    text: str
    client_history: Sequence[ClientHistoryMessage] = ()
    # Set at the endpoint. Tools and egress wait for it. A response that only reads may still be discarded.
    side_effects_allowed: asyncio.Event = field(default_factory=asyncio.Event)
    timings: StageTimings = field(default_factory=StageTimings)
    is_transcript_doubtful: bool = False  # ASR confidence is low
    is_streamed: bool = True  # false if the client waits for the whole reply
    plan: RoutePlan | None = None
    profile: RequestProfile = field(default_factory=RequestProfile)  # set on the routes that use an LLM
    source_labels: list[DataLabels] = field(default_factory=list)  # of everything that the reply may contain
    acknowledged_announcements: list[Announcement] = field(default_factory=list)
    prepended_announcements: list[Announcement] = field(default_factory=list)  # those not yet delivered
    tool_request: ToolRequest | None = None  # until the turn is committed
    used_skill: str | None = None
    started_at: float = field(default_factory=time.monotonic)  # start of speech
    question: PendingQuestion | None = None  # the question that ends the reply
    reply_values: tuple[str, ...] | None = None  # the values in the reply, if it is a built-in template
    has_pin: bool = False  # `text` contains a PIN, and must not be stored
    sets_private_next: bool = False  # the turn asked that the next request be local-only
    failed: bool = False

    @property
    def client_messages(self) -> list[ClientHistoryMessage]:
        return [message for message in self.client_history if message.role != "system"]

    @property
    def request_labels(self) -> DataLabels:
        return DataLabels(self.caller.owner_id, frozenset([self.id]), not self.plan or self.plan.local_only)

    @property
    def reply_labels(self) -> DataLabels:
        return self.request_labels.merge_with(self.source_labels)

    def get_phrase(self, key: str) -> str:
        return LANGUAGES[self.caller.language].phrases[key]

    def mark_local_only(self) -> None:
        self.source_labels.append(DataLabels(self.caller.owner_id, local_only=True))


@dataclass
class ToolRequest:
    """A request on the tools or command route. Outlives its turn while unconfirmed or in the background."""

    turn: TurnContext  # replaced by the turn that answers the confirmation prompt
    prompt: Prompt | None = None  # None for a command
    skill: Skill | None = None
    can_confirm: bool = True
    allowed_tools: Collection[str] | None = None  # set for a specialist
    is_long_running: asyncio.Event = field(default_factory=asyncio.Event)
    is_single_call: bool = False  # the local LLM chose one call, so no other LLM continues the request
    is_fallback_model: bool = False  # it often picks the wrong call, so its writes need confirmation
    messages: list[ChatMessage] = field(default_factory=list)  # the calls and results so far
    call_signatures: set[str] = field(default_factory=set)
    outcomes: list[tuple[ToolCall, PermissionDecision, ToolResult]] = field(default_factory=list)
    reported_count: int = 0  # of `outcomes`, in earlier replies
    doubtful_calls: Sequence[ToolCall] = ()  # their tool or arguments are uncertain
    is_correction_incomplete: bool = False  # the write that the last command was to replace still stands
    has_unsaved_fetch: bool = False
    pending_calls: list[ToolCall] = field(default_factory=list)  # awaiting confirmation
    requires_pin: bool = False  # a PIN replaces the confirmation
    final_message: str = ""  # built-in text that ends the turn instead of the LLM's reply
    model_text: str = ""  # the LLM's reply, which is verified before it is spoken

    def __post_init__(self) -> None:
        self.user_text, self._private = self.turn.text, not self.turn.plan or self.turn.plan.private
        self.profile = self.turn.profile

    @property
    def successful_results(self) -> list[ToolResult]:
        return [result for _, _, result in self.outcomes if result.status == "ok"]

    @property
    def has_final_result(self) -> bool:
        """Whether a built-in result or message ends the request, so that no LLM has to phrase a reply."""
        is_built_in = self.is_single_call and any(result.values is not None for _, _, result in self.outcomes)
        return is_built_in or bool(self.final_message)

    def create_context(self) -> ToolContext:
        turn, memories = self.turn, self.prompt.memories if self.prompt else ()
        retrieved_text = " ".join(memory.text for memory in memories)
        context = ToolContext(turn.id, turn.caller, turn.reply_labels, self.user_text, self._private)
        return replace(context, retrieved_text=retrieved_text, has_unsaved_fetch=self.has_unsaved_fetch)
