"""Decides between the scored candidates of an utterance: accept the best, or ask the user. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from gateway.agent.intents import CONTROL_COMMANDS
from gateway.agent.route_planner import EMERGENCY_TOOLS
from gateway.nlu.command import Commands
from gateway.nlu.frame_guard import is_read_tool

# In nats of the language model.
WRITE_MARGIN = 1.0  # a correction that changes a write is confirmed if it wins by less
SUGGESTION_MARGIN = 1.0  # a command that loses to chat by less is offered
COMPETITOR_MARGIN = 6.0  # a competitor that loses to the original text by less causes doubt

_get_score = attrgetter("score")


@dataclass(frozen=True, slots=True)
class ScoredCandidate:
    text: str
    commands: Commands
    score: float
    is_unsupported: bool = False  # the audio does not support it well enough for a write


@dataclass(frozen=True, slots=True)
class Rescoring:
    text: str  # safe to act on without a question, so it is the original text if there is doubt
    doubtful_request: str | None = None  # a command that the user may have said, and should confirm


def choose_transcript(
    original: ScoredCandidate, corrections: Sequence[ScoredCandidate], competitors: Sequence[ScoredCandidate]
) -> Rescoring:
    """`competitors` have other values than `original`, such as a number, so they can only be offered."""
    best = max((original, *corrections), key=_get_score)
    if not best.commands:
        suggestions = [
            candidate
            for candidate in corrections
            if candidate.commands and not _has_tool(candidate.commands, CONTROL_COMMANDS)
            if candidate.score > best.score - SUGGESTION_MARGIN
        ]
        return Rescoring(best.text, max(suggestions, key=_get_score).text if suggestions else None)
    close_competitors = [
        competitor for competitor in competitors if competitor.score > original.score - COMPETITOR_MARGIN
    ]
    if not (close_competitors or _is_doubtful_write(best, original)):
        return Rescoring(best.text)
    if _has_tool(best.commands, CONTROL_COMMANDS):  # these cannot be confirmed
        return Rescoring(original.text)
    return Rescoring(original.text, max((best, *close_competitors), key=_get_score).text)


def is_urgent(commands: Commands) -> bool:
    """If the engine returned such a command, it is neither corrected nor doubted."""
    return _has_tool(commands, (*CONTROL_COMMANDS, *EMERGENCY_TOOLS))


def _is_doubtful_write(best: ScoredCandidate, original: ScoredCandidate) -> bool:
    if all(is_read_tool(command.tool) for command in best.commands):
        return False
    if best.commands == original.commands:
        return original.is_unsupported
    is_narrow = best.score < original.score + WRITE_MARGIN
    return best.is_unsupported or is_narrow or _has_tool(best.commands, EMERGENCY_TOOLS)


def _has_tool(commands: Commands, tools: Sequence[str]) -> bool:
    return any(command.tool in tools for command in commands)
