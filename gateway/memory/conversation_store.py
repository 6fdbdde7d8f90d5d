"""Conversation history, with a cache of each conversation's recent turns and summary."""

import hashlib
import json
import logging
import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from cachetools import TTLCache

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.data_labels import DataLabels
from gateway.core.errors import HearthError
from gateway.fleet.device_registry import MAX_DEVICES, Caller
from gateway.locales.normalization import normalize_transcript
from gateway.store.database import Connection, Store

Route = Literal["command", "chat", "tools"]

# A full window is halved in one step. Sliding it each turn would invalidate Ollama's prompt cache each turn.
MAX_WINDOW_BYTES = 2400
IDLE_TIMEOUT_SECONDS = 3600  # then a new conversation starts, without the previous one's labels
MAX_LOADED_TURNS = 30
MAX_CACHED_CONVERSATIONS = MAX_DEVICES  # an evicted conversation is reloaded from the store
MAX_BACKLOG_BYTES = 2 * MAX_WINDOW_BYTES  # input limit of one summary; older turns are skipped
NO_SOURCES = frozenset[str]()
_NOT_EXCLUDED = "id NOT IN (SELECT item FROM exclusions)"  # excluded rows quote edited or quarantined text

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class TurnRecord:
    id: str
    created_at: float
    route: Route
    is_about_health: bool
    user_text: str
    user_text_local_only: bool
    reply: str
    labels: DataLabels  # of the reply: the union of the labels in its prompt
    reply_values: tuple[str, ...] | None = None  # as `ChatMessage.values`; not stored
    is_summary: bool = False  # if set, `user_text` summarizes the turns evicted from the window


@dataclass
class ConversationState:
    """The cached part of one conversation."""

    owner: str
    window: list[TurnRecord] = field(default_factory=list)
    summary: TurnRecord | None = None
    unsummarized: list[TurnRecord] = field(default_factory=list)  # evicted from `window`

    def append(self, turn: TurnRecord) -> None:
        """Only the latest turn keeps its sources in the cache, because the ids outweigh the text."""
        if self.window:
            last = self.window[-1]
            self.window[-1] = replace(last, labels=replace(last.labels, sources=NO_SOURCES))
        self.window.append(turn)


@dataclass(frozen=True, slots=True)
class SummaryBacklog:
    """The input of a new summary."""

    conversation: str
    summary: TurnRecord | None
    turns: tuple[TurnRecord, ...]


class ConversationStore:
    """A guest's conversation is only cached: it is never stored or summarized."""

    def __init__(self, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        self.invalidation_listeners: list[Callable[[Collection[str]], None]] = []
        self._store, self._clock = store, clock
        # Idle conversations expire, because a client may start a new one for each request.
        self._states = TTLCache[str, ConversationState](
            MAX_CACHED_CONVERSATIONS, IDLE_TIMEOUT_SECONDS, clock.get_monotonic
        )

    async def get_recent_turns(self, caller: Caller) -> Sequence[TurnRecord]:
        """A summary comes first. It has no reply or timestamp, so it is never the target of a follow-up."""
        state = await self._get_state(caller)
        window = state.window
        intervals = enumerate(pairwise([*(turn.created_at for turn in window), self._clock.get_time()]), 1)
        if gaps := [index for index, (start, end) in intervals if end - start > IDLE_TIMEOUT_SECONDS]:
            del window[: gaps[-1]]
            state.summary, state.unsummarized = None, []
        if _sum_bytes(window) > MAX_WINDOW_BYTES:
            while len(window) > 1 and _sum_bytes(window) > MAX_WINDOW_BYTES / 2:
                oldest = window.pop(0)
                if oldest.reply and oldest.route != "command" and caller.role != "guest":
                    state.unsummarized.append(replace(oldest, labels=oldest.labels.with_source(oldest.id)))
            while _sum_bytes(state.unsummarized) > MAX_BACKLOG_BYTES:
                del state.unsummarized[0]
        return (state.summary, *window) if state.summary else tuple(window)

    def get_backlogs(self) -> list[SummaryBacklog]:
        cutoff = self._clock.get_time() - IDLE_TIMEOUT_SECONDS
        return [
            SummaryBacklog(conversation, state.summary, tuple(state.unsummarized))
            for conversation, state in self._states.items()
            if state.unsummarized and state.window and state.window[-1].created_at > cutoff
        ]

    async def save_summary(self, backlog: SummaryBacklog, text: str) -> None:
        """Discards `text` if a source turn was deleted or marked local-only while it was generated."""
        if backlog not in self.get_backlogs():
            return
        state = self._states[backlog.conversation]
        state.unsummarized = []
        if not text:
            return
        sources = [*filter(None, [backlog.summary]), *backlog.turns]
        local_only = any(turn.user_text_local_only for turn in sources)
        labels = DataLabels(sources[-1].labels.owner, local_only=local_only)
        labels = labels.merge_with(turn.labels.with_source(turn.id) for turn in sources)
        state.summary = summary = _build_summary(f"s{secrets.token_hex(6)}", text, labels)
        await self._store.fetch_rows(
            "INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            backlog.conversation, summary.id, text, sources[-1].created_at, *labels.to_columns(),
        )  # fmt: skip

    def invalidate_cache(self, owners: Collection[str] | None = None) -> None:
        """Evict the conversations of `owners` (default: all), so that they are reloaded after a deletion."""
        self._states.expire()
        for conversation, state in list(self._states.items()):
            if owners is None or state.owner in owners:
                del self._states[conversation]
        for listener in self.invalidation_listeners:
            listener(owners or ())

    async def _get_state(self, caller: Caller) -> ConversationState:
        if not (state := self._states.get(caller.conversation_id)):
            loaded = await self._store.run_transaction(lambda db: _load_state(db, caller))
            state = self._states.get(caller.conversation_id, loaded)  # another turn may have loaded it first
        self._states[caller.conversation_id] = state  # restarts its TTL
        return state

    async def add_turn(self, caller: Caller, turn: TurnRecord, timings: Mapping[str, float]) -> None:
        (await self._get_state(caller)).append(turn)
        if caller.role == "guest":
            return
        owner, *label_values = turn.labels.to_columns()

        def insert_turn(db: Connection) -> None:  # normalizing a text for its digest can block
            values = (
                turn.id, caller.conversation_id, owner, caller.device.id, turn.created_at,
                turn.route, turn.is_about_health,
                turn.user_text, compute_digest(turn.user_text), turn.user_text_local_only,
                turn.reply, compute_digest(turn.reply), *label_values, json.dumps(timings),
            )  # fmt: skip
            db.execute(f"INSERT INTO turns VALUES (?{', ?' * 15})", values)

        try:
            await self._store.run_transaction(insert_turn)
        except HearthError as error:  # the reply was already sent, so a full disk must not fail the turn
            log.warning("turn %s is not stored: %s", turn.id, error.message)

    async def truncate_reply(self, caller: Caller, turn_id: str, reply: str) -> None:
        """Replace the reply with the prefix that was played."""
        window = (await self._get_state(caller)).window
        window[:] = [
            replace(turn, reply=reply, reply_values=None) if turn.id == turn_id else turn for turn in window
        ]
        await self._store.fetch_rows("UPDATE turns SET reply = ? WHERE id = ?", reply, turn_id)

    async def mark_local_only(self, caller: Caller, turn_ids: Collection[str]) -> None:
        window = (await self._get_state(caller)).window
        for index, turn in enumerate(window):
            if turn.id in turn_ids:
                labels = replace(turn.labels, local_only=True)
                window[index] = replace(turn, user_text_local_only=True, labels=labels)
        query = "UPDATE turns SET said_local_only = 1, local_only = 1 WHERE id IN"
        await self._store.fetch_rows(f"{query} (SELECT value FROM json_each(?))", json.dumps(list(turn_ids)))

    async def find_labels(self, caller: Caller, texts: Sequence[str]) -> list[DataLabels | None]:
        """Return the original labels of each text in a client's history, or None for an unknown text."""

        def read_labels(db: Connection, text: str) -> DataLabels | None:
            rows = db.execute(
                "SELECT id, said_local_only, 0 FROM turns WHERE said_digest = ?1 AND +owner = ?2 UNION ALL "
                "SELECT id, local_only, untrusted FROM turns WHERE reply_digest = ?1 AND +owner = ?2",
                (compute_digest(text), caller.owner_id),
            ).fetchall()
            if not rows:
                return None
            ids, local_only, untrusted = zip(*rows, strict=True)
            return DataLabels(caller.owner_id, frozenset(ids[-1:]), any(local_only), any(untrusted))

        return await self._store.run_transaction(lambda db: [read_labels(db, text) for text in texts])


def compute_digest(text: str) -> bytes:
    """Hashes only the words, because clients change whitespace, case and punctuation in their history."""
    return hashlib.blake2b(normalize_transcript(text).replace(" ", "").encode(), digest_size=12).digest()


def _sum_bytes(turns: Sequence[TurnRecord]) -> int:
    return sum(len(turn.user_text.encode()) + len(turn.reply.encode()) for turn in turns)


def _build_summary(summary_id: str, text: str, labels: DataLabels) -> TurnRecord:
    return TurnRecord(summary_id, 0, "chat", False, text, labels.local_only, "", labels, is_summary=True)


def _load_state(db: Connection, caller: Caller) -> ConversationState:
    query = f"SELECT * FROM summaries WHERE conversation = ? AND {_NOT_EXCLUDED}"
    summary = db.execute(query, (caller.conversation_id,)).fetchone()
    rows = db.execute(
        f"SELECT * FROM turns WHERE conversation = ? AND at > ? AND {_NOT_EXCLUDED} ORDER BY at DESC LIMIT ?",
        (caller.conversation_id, summary["until"] if summary else 0, MAX_LOADED_TURNS),
    ).fetchall()
    state = ConversationState(caller.owner_id)
    for row in reversed(rows):
        request = row["id"], row["at"], row["route"], bool(row["health"]), row["said"]
        labels = DataLabels.from_row(row)
        state.append(TurnRecord(*request, bool(row["said_local_only"]), row["reply"], labels))
    if summary and rows and rows[-1]["at"] - summary["until"] < IDLE_TIMEOUT_SECONDS:
        state.summary = _build_summary(summary["id"], summary["text"], DataLabels.from_row(summary))
    return state
