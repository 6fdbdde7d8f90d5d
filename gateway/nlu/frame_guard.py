"""Rejects a predicted tool that the utterance mentions but does not request."""

from dataclasses import replace

from gateway.nlu.intents import Utterance
from gateway.nlu.speech_acts import classify_speech_act

_READ_PREFIXES = (
    "list_",
    "read_",
    "tell_",
    "get_",
    "search_",
    "calendar_events",
    "calculate",
    "convert_",
    "home_state",
)
_NAMED_TOOLS = ("set_timer", "set_alarm", "set_reminder")
_UNCONDITIONAL_TOOLS = ("report_emergency", "stop")
_CREATION_PREFIXES = ("add_", "set_", "save_", "calendar_add", "announce")
_REMOVAL_PREFIXES = ("cancel_", "calendar_cancel", "remove_", "forget_", "clear_", "delete_")


def promote_candidate(utterance: Utterance) -> Utterance:
    """Take the first candidate as a doubtful prediction if the utterance names it: "... on the timer"."""
    frame = utterance.frame
    if frame.tool or not frame.candidates or frame.candidates[0] not in _NAMED_TOOLS:
        return utterance
    if not utterance.has_match(f"names_{frame.candidates[0]}"):
        return utterance
    return replace(utterance, frame=replace(frame, tool=frame.candidates[0], is_doubtful=True))


def is_requested(utterance: Utterance) -> bool:
    """False if `utterance.frame.tool` would write for a question, negation, report or condition."""
    if not (tool := utterance.frame.tool) or tool in _UNCONDITIONAL_TOOLS:
        return bool(tool)
    if utterance.match_slots("acknowledgement_only") is not None:
        return False
    act, is_read = classify_speech_act(utterance.text), is_read_tool(tool)
    has_condition = utterance.grammar.has_match("condition", _remove_dictation(utterance))
    if has_condition and not (is_read and act in ("question", "content")):
        return False
    if act == "statement" and utterance.has_match("reported_action"):
        return False
    if act == "negation" and not is_read:  # "don't wake me tomorrow" requests a removal
        return is_removal_tool(tool) and not utterance.has_match("negated_removal")
    return act != "fiction" and (is_read or act != "question")


def needs_confirmation(utterance: Utterance) -> bool:
    """Also true for a remark that only mentions an event: "Tom has a meeting on Friday"."""
    is_event = (utterance.frame.tool or "").startswith("calendar_")
    return utterance.frame.is_doubtful or (is_event and classify_speech_act(utterance.text) == "statement")


def is_read_tool(tool: str) -> bool:
    return tool.startswith(_READ_PREFIXES)


def is_creation_tool(tool: str) -> bool:
    """Its text is new, whereas that of another tool refers to something that exists."""
    return tool.startswith(_CREATION_PREFIXES)


def is_removal_tool(tool: str) -> bool:
    return tool.startswith(_REMOVAL_PREFIXES)


def _remove_dictation(utterance: Utterance) -> str:
    """A condition inside a subject is only text: "remind me to check if the oven is off"."""
    text = utterance.normalized
    for slot in reversed(utterance.frame.slots):
        if slot.name in ("text", "item"):
            text = text[: slot.start + 1] + text[slot.end :]
    return text
