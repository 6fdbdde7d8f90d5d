"""Dialog state that persists between turns, and its store. It is never derived from reply text."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from cachetools import FIFOCache

from gateway.core.clock import Clock
from gateway.core.errors import HearthError
from gateway.fleet.device_registry import MAX_DEVICES, Caller
from gateway.memory.conversation_store import IDLE_TIMEOUT_SECONDS, ConversationStore
from gateway.nlu.command import PendingQuestion, PreviousCommand
from gateway.nlu.routing.router import RoutingContext
from gateway.store.database import Store

if TYPE_CHECKING:
    from gateway.agent.turn_context import ToolRequest

FOLLOW_UP_SECONDS = 300
MAX_CONTEXT_TURNS = 4  # in a sequence of follow-ups


@dataclass(frozen=True, slots=True)
class PreviousTurn:
    """The latest request, excluding the control commands `stop`, `repeat` and `keep_private`."""

    turn_ids: tuple[str, ...]  # the turns that it refers to, oldest first, followed by its own id
    timestamp: float
    local_only: bool
    routing: RoutingContext
    command: PreviousCommand | None = None


@dataclass(frozen=True, slots=True)
class PendingConfirmation:
    """Tool calls that run only if the next turn confirms them."""

    turn_id: str
    request: ToolRequest
    reply_digest: bytes  # of the confirmation prompt, to match against client history
    deadline: float  # monotonic
    max_deadline: float  # upper bound for extensions of `deadline`


@dataclass(frozen=True, slots=True)
class DialogState:
    previous: PreviousTurn | None = None
    private_next: bool = False
    question: PendingQuestion | None = None
    confirmation: PendingConfirmation | None = None

    def get_recent_turn(self, now: float) -> PreviousTurn | None:
        """The previous turn, if a request at `now` can be a follow-up to it."""
        return self.previous if self.previous and now - self.previous.timestamp < FOLLOW_UP_SECONDS else None


@dataclass(frozen=True, slots=True)
class _StateEntry:
    owner_id: str
    updated_at: float  # monotonic
    state: DialogState


class DialogStore:
    """Holds each conversation's state. Only `private_next` is persisted: losing it would leak data."""

    def __init__(self, store: Store, clock: Clock, private_since: dict[str, float]) -> None:
        self._store, self._clock, self._private_since = store, clock, private_since
        self._entries: FIFOCache[str, _StateEntry] = FIFOCache(MAX_DEVICES)

    @classmethod
    async def create_instance(cls, store: Store, conversations: ConversationStore, clock: Clock) -> Self:
        dialogs = cls(store, clock, dict(map(tuple, await store.fetch_rows("SELECT * FROM private_next"))))
        conversations.invalidation_listeners.append(dialogs.delete_states)
        return dialogs

    def get_state(self, caller: Caller) -> DialogState:
        entry = self._entries.get(caller.conversation_id)
        since, now = self._private_since.get(_get_speaker_key(caller)), self._store.clock.get_trusted_time()
        private_next = since is not None and now - since < IDLE_TIMEOUT_SECONDS
        return replace(entry.state if entry else DialogState(), private_next=private_next)

    def update_state(self, caller: Caller, **changes: Any) -> None:
        state, now = replace(self.get_state(caller), **changes), self._clock.get_monotonic()
        self._entries[caller.conversation_id] = _StateEntry(caller.owner_id, now, state)
        self._delete_entries(lambda entry: now - entry.updated_at > IDLE_TIMEOUT_SECONDS)

    async def set_private_next(self, caller: Caller) -> None:
        key = _get_speaker_key(caller)
        since = self._private_since[key] = self._store.clock.get_timestamp()
        await self._try_write("INSERT OR REPLACE INTO private_next VALUES (?, ?)", key, since)

    async def clear_private_next(self, caller: Caller) -> None:
        if self._private_since.pop(key := _get_speaker_key(caller), None) is not None:
            await self._try_write("DELETE FROM private_next WHERE conversation = ?", key)

    def delete_states(self, owner_ids: Collection[str]) -> None:
        """States quote requests, so deletion drops them. `private_next` has no content and is retained."""
        self._delete_entries(lambda entry: entry.owner_id in owner_ids)

    def _delete_entries(self, matches: Callable[[_StateEntry], bool]) -> None:
        for conversation_id in [key for key, entry in self._entries.items() if matches(entry)]:
            del self._entries[conversation_id]

    async def _try_write(self, sql: str, *values: object) -> None:
        with suppress(HearthError):  # on a full disk the in-memory flag still applies
            await self._store.fetch_rows(sql, *values)


def _get_speaker_key(caller: Caller) -> str:
    """The speaker's main conversation id: a Wyoming client may use a new id for the next request."""
    return caller.person.id if caller.person else caller.device.id
