"""The intent model's classes, and the rule that selects a tool from their probabilities."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from gateway.nlu.frames import IntentFrame

OTHER = "other"  # chat, or a request for a tool that is not listed here

CREATE_TOOLS = frozenset({"set_timer", "set_alarm", "set_reminder", "calendar_add"})
QUERY_TOOLS = frozenset({"list_timers", "list_alarms", "list_reminders", "calendar_events"})
CANCEL_TOOLS = frozenset({"cancel_timer", "cancel_alarm", "cancel_reminder", "calendar_cancel"})
CHANGE_TOOLS = frozenset({"change_timer", "change_alarm", "change_reminder", "calendar_move"})
CLOCK_TOOLS = frozenset({"tell_time", "tell_date"})
MATH_TOOLS = frozenset({"calculate", "convert_units"})

MIN_READ_PROBABILITY = 0.45
MIN_WRITE_PROBABILITY = 0.6
MIN_CERTAIN_WRITE_PROBABILITY = 0.7
MIN_EMERGENCY_PROBABILITY = 0.5
MIN_CONTROL_PROBABILITY = 0.7  # for a tool that acts at once, with no confirmation
MIN_CANDIDATE_PROBABILITY = 0.08
MAX_CANDIDATES = 3


class ToolGroup(NamedTuple):
    """Tools that serve the same kind of request. The thresholds apply to the sum of their probabilities."""

    tools: Set[str]
    min_probability: float
    min_certain_probability: float = 0.0  # below this, the frame is doubtful


_READ_GROUPS = (
    QUERY_TOOLS | {"read_list", "search_notes"},
    CLOCK_TOOLS,
    MATH_TOOLS,
    {"get_weather"},
    {"tell_memories"},
    {"get_help"},
)
_WRITE_GROUPS = (
    CREATE_TOOLS,
    CANCEL_TOOLS,
    CHANGE_TOOLS | {"snooze"},
    {"add_to_list"},
    {"remove_from_list", "clear_list"},
    {"save_note"},
    {"delete_note"},
    {"announce"},
)
TOOL_GROUPS = (
    *(ToolGroup(tools, MIN_READ_PROBABILITY) for tools in _READ_GROUPS),
    *(ToolGroup(tools, MIN_WRITE_PROBABILITY, MIN_CERTAIN_WRITE_PROBABILITY) for tools in _WRITE_GROUPS),
    *(ToolGroup({tool}, MIN_CONTROL_PROBABILITY) for tool in ("undo", "forget_last", "stop")),
    ToolGroup({"report_emergency"}, MIN_EMERGENCY_PROBABILITY),
)
CLASSES = (OTHER, *sorted(tool for group in TOOL_GROUPS for tool in group.tools))  # in output order


def select_tool(probabilities: Mapping[str, float]) -> IntentFrame:
    """Return a frame without slots, given the probability of each of `CLASSES`."""
    ranked = sorted(CLASSES[1:], key=lambda tool: -probabilities[tool])
    candidates = tuple(
        tool for tool in ranked[:MAX_CANDIDATES] if probabilities[tool] >= MIN_CANDIDATE_PROBABILITY
    )
    totals = [sum(probabilities[tool] for tool in group.tools) for group in TOOL_GROUPS]
    total = max(totals)
    group = TOOL_GROUPS[totals.index(total)]
    tool = next(tool for tool in ranked if tool in group.tools)
    if total < group.min_probability:
        return IntentFrame(None, candidates=candidates)
    return IntentFrame(tool, total < group.min_certain_probability, candidates=candidates)
