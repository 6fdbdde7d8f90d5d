"""Commands, which are tool calls parsed from text without an LLM, and the dialog context of the parse."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gateway.core.declarations import Json


@dataclass(frozen=True, slots=True)
class Command:
    tool: str
    arguments: Mapping[str, Json] = field(default_factory=dict)
    is_doubtful: bool = field(default=False, compare=False)  # a doubtful write needs confirmation
    # What a matcher must remember to amend it, such as whether the day was stated. The tool does not get it.
    hints: Mapping[str, Json] = field(default_factory=dict, compare=False)

    def to_json(self) -> Json:
        return {"tool": self.tool, "arguments": dict(self.arguments)}


type Commands = tuple[Command, ...]

STOP, UNDO = Command("stop"), Command("undo")
UNDO_LAST = Command("undo", {"last_only": True})  # precedes the command that replaces the write
RETRACT = Command("undo", {"retract": True})  # unlike UNDO, does not restore a corrected value


@dataclass(frozen=True, slots=True)
class ClarificationQuestion:
    """A value that a tool needs from the user before it can execute."""

    name: str
    slots: Mapping[str, str] = field(default_factory=dict)  # slots that are already filled
    options: tuple[str, ...] = ()  # the choices that were offered
    is_dictation: bool = False  # any text answers it, even one that resembles a request


@dataclass(frozen=True, slots=True)
class PendingQuestion:
    """A tool's question from the previous turn, and the command that the answer completes."""

    question: ClarificationQuestion
    command: Command
    asked_at: float
    deferred: Commands = ()  # of the same request; they ask their own questions afterwards


@dataclass(frozen=True, slots=True)
class PreviousCommand:
    """The last tool call of the previous turn, or the preceding clause of the same sentence."""

    command: Command
    referent: Mapping[str, Json] = field(default_factory=dict)  # see `ToolResult.referent`
    has_written: bool = False
    is_reverted: bool = False  # the previous turn undid it
    is_interrupted: bool = False  # a turn on another subject followed, so only a pronoun can refer to it
    # The preceding call of the same request, or the write before a read. Tried if `command` has no follow-up.
    earlier: PreviousCommand | None = None


@dataclass(frozen=True, slots=True)
class DialogContext:
    pending: PendingQuestion | None = None
    previous: PreviousCommand | None = None
    has_recent_turn: bool = False  # on any route
    is_ringing: bool = False  # an announcement is due, so "it" refers to that


@dataclass(frozen=True, slots=True)
class Interpretation:
    commands: Commands = ()
    unparsed: tuple[str, ...] = ()  # the clauses of a compound request that are not commands
    refers_back: bool = False  # the commands depend on the previous turn
    is_exact: bool = True  # false if the intent model chose the tool for the whole sentence
    candidate_tools: tuple[str, ...] = ()  # the intent model's guesses, for an LLM to choose from


def mark_doubtful(commands: Commands) -> Commands:
    return tuple(replace(command, is_doubtful=True) for command in commands)


def build_command(tool: str, **arguments: Json) -> Command:
    return Command(tool, drop_empty_values(arguments))


def drop_empty_values(arguments: Mapping[str, Json]) -> dict[str, Json]:
    """Omits None, False, "" and [], but keeps 0."""
    return {key: value for key, value in arguments.items() if value or (value == 0 and value is not False)}
