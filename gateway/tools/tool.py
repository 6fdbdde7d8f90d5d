"""The definition of a tool, and the context and result of a call."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from gateway.core.data_labels import DataLabels
from gateway.core.declarations import Json
from gateway.core.settings.tools import Risk
from gateway.fleet.arguments import Role
from gateway.fleet.device_registry import Caller
from gateway.llm.types import ToolSpec
from gateway.nlu.command import ClarificationQuestion
from gateway.privacy.egress import EgressContext

Arguments = Mapping[str, Json]


@dataclass(frozen=True, slots=True)
class ToolContext:
    turn_id: str
    caller: Caller
    labels: DataLabels  # of every possible source of the arguments
    user_text: str = ""
    private: bool = False  # no external request is allowed in this turn
    retrieved_text: str = ""  # memories and document chunks in the prompt
    has_unsaved_fetch: bool = False  # untrusted content was fetched in this turn, and no note saved since

    def create_egress_context(self, reason: str) -> EgressContext:
        return EgressContext(self.turn_id, self.caller.conversation_id, self.caller.owner_id, reason)


@dataclass(frozen=True, slots=True)
class UndoAction:
    """Reverts one write. Its result states what it changed, or why that is no longer possible."""

    run: Callable[[ToolContext], Awaitable[ToolResult]]
    is_shared: bool = False  # it restores household data, so any adult may run it


@dataclass(frozen=True, slots=True)
class ToolResult:
    status: Literal["ok", "error"]
    message: str  # for a built-in tool, a speakable sentence in the caller's language
    diagnosis: str = ""  # for an error: the probable cause and remediation
    labels: tuple[DataLabels, ...] = ()  # of the stored items that it quotes
    transient: bool = False  # a retry might succeed
    # If `message` and `diagnosis` are built-in templates: every household value in them. If None, the whole
    # text is classified and redacted.
    values: tuple[str, ...] | None = None
    question: ClarificationQuestion | None = None  # `message` ends with it
    undo: UndoAction | None = field(default=None, compare=False)
    # Arguments that select what the result is about, which "it" or "that" denotes in the next turn.
    referent: Arguments = field(default_factory=dict, compare=False)
    found_nothing: bool = False  # a search had no match, so memory may have the answer

    def to_json(self) -> Json:
        return {"status": self.status, "message": self.message, "diagnosis": self.diagnosis}


def create_error(message: str, diagnosis: str, *values: str, transient: bool = False) -> ToolResult:
    """An error result whose `message` and `diagnosis` contain no household data other than `values`."""
    return ToolResult("error", message, diagnosis, transient=transient, values=values)


def merge_results(results: Sequence[ToolResult]) -> ToolResult:
    """The merged result is an error only if every one is."""
    is_built_in = all(result.values is not None for result in results)
    return ToolResult(
        "ok" if any(result.status == "ok" for result in results) else "error",
        "\n".join(dict.fromkeys(result.message for result in results)),
        " ".join(filter(None, (result.diagnosis for result in results))),
        labels=tuple(labels for result in results for labels in result.labels),
        values=tuple(value for result in results for value in result.values or ()) if is_built_in else None,
        referent=results[-1].referent if results else {},
    )


ToolHandler = Callable[[Arguments, ToolContext], Awaitable[ToolResult]]


@dataclass(frozen=True, slots=True)
class Tool:
    """The defaults are conservative, and suit an unknown tool."""

    spec: ToolSpec
    skill: str
    run: ToolHandler
    risk: Risk = "medium"
    min_role: Role = "member"  # the least trusted role that is allowed by default
    read_only: bool = False  # no side effects, so safe to retry
    reversible: bool = False  # each call that changes something returns an `UndoAction`
    destination: str | None = None  # where its arguments are sent, if outside the LAN
    untrusted: bool = False  # its results are untrusted content; implied by `destination`
    public: bool = False  # its results come from the public web, so they are not classified
    saves_notes: bool = False  # writes only to the caller's notes
    timeout: float = 30
    cache_seconds: float = 0  # for a read-only tool
    fallback: str | None = None  # a tool with the same arguments, tried when this one fails
    background: bool = False  # always runs as a background job
    owner: str | None = None  # the one person who may use it
    examples: tuple[str, ...] = ()  # example requests
    # Replaces `run` if the audit record cannot be written. Returns None if it had nothing to do.
    run_unrecorded: Callable[[Arguments, ToolContext], Awaitable[ToolResult | None]] | None = None
    # For a tool that operates doors: whether the call can let someone in.
    grants_entry: Callable[[Arguments], bool] | None = None
    # Describes the call with all of its arguments, to follow "I'm about to" in the confirmation prompt.
    # An empty description means that the call would only ask a question or report that nothing matches.
    describe_call: Callable[[Arguments, ToolContext], str | Awaitable[str]] | None = None

    @property
    def name(self) -> str:
        return self.spec.name

    def has_written(self, result: ToolResult) -> bool:
        if self.reversible:
            return result.undo is not None
        return not self.read_only and result.status == "ok" and not result.question
