"""Matches requests to move or rename an alarm or reminder."""

from datetime import datetime, time, timedelta

from gateway.core.declarations import Json
from gateway.features.scheduling.entry import EntryKind
from gateway.features.scheduling.intents.arguments import update_command
from gateway.features.scheduling.intents.cancellation import parse_cancellations
from gateway.features.scheduling.intents.labels import has_time_words, mask_spans
from gateway.features.scheduling.intents.selectors import find_kind, find_named_kind, parse_selector
from gateway.features.scheduling.intents.timer_changes import parse_timer_change
from gateway.features.scheduling.selection import SELECTOR_KEYS
from gateway.features.scheduling.tools.edits import CHANGE_KEYS, EDIT_TOOLS
from gateway.features.scheduling.tools.kinds import TOOL_KINDS
from gateway.nlu.command import Command, PendingQuestion, build_command, drop_empty_values
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance
from gateway.nlu.numbers import find_durations
from gateway.nlu.recurrence_resolution import resolve_recurrence
from gateway.nlu.time_expressions import parse_time_answer
from gateway.nlu.time_resolution import amend_time, resolve_date, resolve_time
from gateway.nlu.time_spec import DAY_SECONDS, TIME_FIELDS, TimeSpec
from gateway.nlu.unparsed_time import has_unparsed_time

type Changes = dict[str, Json]

_RELATIVE_KEYS = ("shift_seconds", "seconds")


class EditMatcher(IntentMatcher):
    position = 18
    tools = EDIT_TOOLS

    def match_request(self, utterance: Utterance) -> MatchResult:
        if not utterance.has_match("entry_keyword") or utterance.has_match("other_alarm"):
            return None
        kind = find_named_kind(utterance.normalized, utterance.grammar)
        if (
            not kind
            or utterance.match_slots("edit_entry") is None
            or not (edit := parse_edit(utterance, kind))
        ):
            return None
        is_understood = edit.arguments.keys() & CHANGE_KEYS or utterance.match_slots("bare_edit") is not None
        return edit if is_understood else None

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        if not utterance.frame.tool or utterance.has_match("other_alarm"):
            return None
        kind = find_kind(utterance, utterance.frame.tool)
        if kind != "timer" and utterance.has_match("pause_request"):  # only a timer has a paused state
            return parse_cancellations(utterance, kind)
        return parse_edit(utterance, kind)

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> MatchResult:
        return amend_changes(utterance, pending.command) if pending.question.name == "ask_new_time" else None

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        if kind == "correction" and (amended := amend_changes(fragment, command)):
            return amended
        if "shift_seconds" in command.arguments and fragment.match_slots("opposite_shift") is not None:
            return update_command(command, shift_seconds=-command.arguments["shift_seconds"])
        if fragment.match_slots("selector_fragment") is None:
            return None
        selector = parse_selector(fragment, fragment.normalized, TOOL_KINDS[command.tool])
        return update_command(command, SELECTOR_KEYS, **selector | {"all": None})


def parse_edit(utterance: Utterance, kind: EntryKind) -> Command | None:
    if kind == "timer":
        return parse_timer_change(utterance)
    if kind == "action":
        return None
    target, changes = _split_edit(utterance, kind)
    selector = parse_selector(utterance, target, kind, "change_word")
    return build_command(f"change_{kind}", **selector | {"all": None}, **changes)


def amend_changes(fragment: Utterance, command: Command) -> Command | None:
    """Return None unless `fragment` is nothing but a shift or a time."""
    old, text = command.arguments, fragment.normalized
    rest, changes = _parse_shift(fragment, text, old.get("shift_seconds", 0))
    if not changes or parse_selector(fragment, rest, "timer", "change_word"):
        changes = _parse_new_time(fragment, text)
    if not changes:
        return None
    if changes.get("is_12_hour") and "new_time" in old and not old.get("is_12_hour"):
        changes = _match_half_day(changes, time.fromisoformat(old["new_time"]), fragment.now)
    if changes.keys() & set(_RELATIVE_KEYS):
        return update_command(command, CHANGE_KEYS - {"new_name"}, **changes)
    # "Move it to Friday at three", then "no, four", keeps Friday.
    return update_command(
        command, [*_RELATIVE_KEYS, *(["is_12_hour"] if "new_time" in changes else [])], **changes
    )


def _match_half_day(changes: Changes, earlier: time, now: datetime) -> Changes:
    """After "move it to 7 pm", the correction "no, 8" is 8 p.m."""
    new = time.fromisoformat(changes["new_time"])
    at = amend_time(TimeSpec(hour=new.hour, minute=new.minute), datetime.combine(now, earlier), now)
    return drop_empty_values(changes | {"new_time": f"{at:%H:%M}", "is_12_hour": False})


def _split_edit(utterance: Utterance, kind: EntryKind) -> tuple[str, Changes]:
    """Return the words that select the entry, and the changes. There are none if they are not understood."""
    grammar, text = utterance.grammar, utterance.normalized
    if slots := utterance.match_slots("rename_entry"):
        return slots.get("target", ""), {"new_name": utterance.restore_spelling(slots.get("name"))}
    if (shift := _parse_shift(utterance, text))[1]:
        return shift
    replaced = utterance.match_slots("replaced_time") or {"request": text, "old": ""}
    text = replaced["request"]
    for pattern in grammar.patterns["new_time_marker"]:
        for marker in pattern.finditer(text):
            if changes := _parse_new_time(utterance, text[marker.end() :].strip()):
                return replaced["old"] or text[: marker.start()], changes
    if not (slots := utterance.match_slots("edit_with_value")):
        return mask_spans(text, find_durations(text, grammar)), {}
    value = slots["value"]
    is_time = has_time_words(value, grammar) or has_unparsed_time(value, grammar)
    is_text = kind == "reminder" and not is_time and utterance.has_match("replace_verb")
    return slots.get("target", ""), {"new_name": utterance.restore_spelling(value)} if is_text else {}


def _parse_shift(utterance: Utterance, text: str, previous_shift: int = 0) -> tuple[str, Changes]:
    """Parse "half an hour later". Without a direction, that of `previous_shift` applies."""
    grammar, durations = utterance.grammar, find_durations(text, utterance.grammar)
    masked = mask_spans(text, durations)
    sign = (previous_shift > 0) - (previous_shift < 0)
    if grammar.has_match("shift_earlier", masked):
        sign = -1
    elif grammar.has_match("shift_later", masked):
        sign = 1
    if len(durations) != 1 or not sign or grammar.has_match("countdown", masked):
        return text, {}
    return masked, {"shift_seconds": sign * durations[0].seconds}


def _parse_new_time(utterance: Utterance, text: str) -> Changes:
    """Return {} unless `text` is one time. What it omits stays as it is in the entry."""
    now, text = utterance.now, utterance.grammar.remove_matches("time_fragment_edge", text)
    if not (spec := parse_time_answer(text, utterance.grammar)) or spec.lead:
        return {}
    if spec.delay and spec.delay % DAY_SECONDS:
        return {"seconds": spec.delay} if spec == TimeSpec(delay=spec.delay) else {}
    if spec.is_whole_period and not spec.frequency:
        is_next_week = spec == TimeSpec(week_offset=1)
        return {"shift_seconds": int(timedelta(weeks=1).total_seconds())} if is_next_week else {}
    changes = dict[str, Json]()
    if spec.hour is not None or spec.period:
        is_12_hour = not (spec.period or spec.exact or spec.zone)
        if at := resolve_time(spec if spec.zone else spec.select_fields(*TIME_FIELDS), now):
            changes |= {"new_time": at.strftime("%I:%M" if is_12_hour else "%H:%M"), "is_12_hour": is_12_hour}
    if spec.has_date or spec.delay:
        # A time of night or in another zone may fall on the following day.
        at = resolve_time(spec, now) if spec.period or spec.zone else None
        changes["new_date"] = (at.date() if at else resolve_date(spec, now)).isoformat()
    if spec.frequency and (first := resolve_time(spec, now)):
        changes["new_repeat"] = str(resolve_recurrence(spec, first, now))
        if spec.frequency == "WEEKLY" and not spec.interval:  # the rule has the days
            changes.pop("new_date", None)
    return drop_empty_values(changes)
