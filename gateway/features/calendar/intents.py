"""Matches calendar requests, and the answers, references and corrections that follow them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from gateway.core.declarations import Json
from gateway.features.calendar import amendments
from gateway.features.calendar import command_builder as builder
from gateway.features.calendar.amendments import amend_start, amend_target, update_arguments
from gateway.features.calendar.command_builder import Values
from gateway.features.calendar.phrase_parser import parse_fragment, parse_phrase
from gateway.features.calendar.selection import find_title_matches
from gateway.nlu.command import Command, PendingQuestion, PreviousCommand, build_command
from gateway.nlu.grammar import Slots
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance
from gateway.nlu.numbers import parse_duration
from gateway.nlu.time_expressions import parse_time_answer
from gateway.nlu.time_ranges import resolve_end_time, resolve_range
from gateway.nlu.time_spec import TIME_FIELDS, TimeSpec

_BUILDERS: dict[str, Callable[[Utterance], MatchResult]] = {
    "calendar_events": builder.build_query,
    "calendar_cancel": builder.build_cancel,
    "calendar_add": builder.build_add,
    "calendar_move": builder.build_move,
}


class CalendarMatcher(IntentMatcher):
    position = 55
    tools = tuple(_BUILDERS)

    def match_request(self, utterance: Utterance) -> MatchResult:
        if not utterance.has_match("calendar_keyword") or utterance.has_match("calendar_unsupported"):
            return None
        grammar = utterance.grammar
        if utterance.match_slots("calendar_move") is not None:
            return builder.build_move(utterance) if builder.split_move(utterance)[1] else None
        slots = utterance.match_slots("calendar_day_query")
        if slots and parse_time_answer(slots["time"], grammar, allow_ranges=True):
            return builder.build_query(utterance)
        rest = grammar.remove_matches("courtesy", parse_phrase(utterance).rest)
        tool = next((tool for tool in self.tools if grammar.match_pattern(tool, rest)), None)
        return _BUILDERS[tool](utterance) if tool and tool != "calendar_move" else None

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        tool = utterance.frame.tool or ""
        if tool == "calendar_add" and utterance.has_match("calendar_reschedule"):
            tool = "calendar_move"
        try:
            return _BUILDERS[tool](utterance)
        except ValueError, OverflowError:  # a time such as 30 February: the tool asks
            return Command(tool)

    def match_choice(self, utterance: Utterance, pending: PendingQuestion) -> Command | None:
        if not (options := pending.question.options):
            return None
        if pending.command.tool == "calendar_cancel" and utterance.has_match("calendar_all"):
            return replace(update_arguments(pending.command, all=True), is_doubtful=True)
        if (index := _find_option(utterance, options)) is None:
            return None
        return update_arguments(pending.command, position=index + 1)

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> Command | None:
        command, name, phrase = pending.command, pending.question.name, parse_fragment(utterance)
        if name == "ask_event":
            selector = builder.build_selector(phrase, utterance)
            return update_arguments(command, **selector) if selector else None
        if name == "ask_event_title":
            # `phrase.title` would lack a leading verb: "clean the garage".
            command = update_arguments(command, **builder.parse_title(phrase.rest, utterance))
            return amend_start(command, phrase, utterance) or command
        if name in ("ask_event_day", "ask_event_time"):
            return None if phrase.title else amend_start(command, phrase, utterance)
        return amend_target(command, utterance) if name in ("ask_move_day", "ask_move_time") else None

    def match_reference(self, utterance: Utterance, previous: PreviousCommand) -> Command | None:
        if previous.command.tool == "calendar_cancel" and previous.has_written:
            return None
        if utterance.match_slots("calendar_following_event") is not None and "end" in previous.referent:
            return build_command("calendar_events", start=previous.referent["end"], position=1)
        if not (selector := _get_referent(previous)):
            return None
        if minutes := _parse_new_length(utterance, previous.referent):
            return build_command("calendar_move", **selector, minutes=minutes)
        slots = utterance.match_slots("calendar_events_reference")
        if slots is not None or _asks_about_title(utterance, selector.get("title", "")):
            selector |= _parse_position(slots or {}, utterance)
            start, end = selector.pop("on", None), selector.pop("until", None)
            return build_command("calendar_events", **selector, start=start, end=end)
        if (slots := utterance.match_slots("calendar_cancel_reference")) is not None:
            selects_all = utterance.has_match("calendar_all")
            command = build_command(
                "calendar_cancel", **selector | _parse_position(slots, utterance), all=selects_all
            )
            return replace(command, is_doubtful=selects_all)
        source, target = builder.split_move(utterance)
        if (slots := source.match_slots("calendar_move_reference")) is None:
            return None
        has_no_target = source is utterance and utterance.has_match("calendar_reschedule")
        if not (target or has_no_target or parse_phrase(utterance).has_unparsed_time):
            return None  # "change it to Celsius"
        return build_command("calendar_move", **selector | _parse_position(slots, utterance), **target)

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> Command | None:
        return amendments.amend_command(fragment, command, kind)


def _get_referent(previous: PreviousCommand) -> Values:
    """A preceding clause has not run yet, so its arguments stand in for its referent."""
    values = previous.referent or {"title": previous.command.arguments.get("title")}
    return {name: values[name] for name in builder.SELECTOR_NAMES if values.get(name)}


def _parse_new_length(utterance: Utterance, referent: Mapping[str, Json]) -> int | None:
    """Return the referent's minutes after "it lasts an hour", "extend it by an hour" or "it ends at 6"."""
    slots, grammar = utterance.match_slots("calendar_length_reference"), utterance.grammar
    if not slots or "T" not in referent.get("end", ""):
        return None
    start, end = (datetime.fromisoformat(referent[name]) for name in ("on", "end"))
    if "length" in slots:
        end = start + timedelta(seconds=parse_duration(slots["length"], grammar))
    elif "extra" in slots:
        end += timedelta(seconds=parse_duration(slots["extra"], grammar))
    elif (spec := parse_time_answer(slots["end"], grammar)) and spec.has_time and not spec.has_date:
        end = resolve_end_time(spec, start, start.date(), utterance.now)
    else:
        return None
    return (end - start) // timedelta(minutes=1)


def _asks_about_title(utterance: Utterance, title: str) -> bool:
    """Whether `utterance` asks when or where the event `title` is."""
    slots = utterance.has_match("calendar_detail") and utterance.match_slots("calendar_question_title")
    if not (slots and title) or utterance.has_match("calendar_first"):  # "when is the next meeting"
        return False
    phrase = parse_phrase(replace(utterance, normalized=slots["title"]))
    return bool(phrase.title and not phrase.has_spec and find_title_matches([title], phrase.title))


def _parse_position(slots: Slots, utterance: Utterance) -> Values:
    return {name: utterance.grammar.tables["choice_positions"][word] for name, word in slots.items()}


def _find_option(answer: Utterance, options: tuple[str, ...]) -> int | None:
    """Return the index of the only option that `answer` selects. Each is a start time and a title."""
    if len(options) == 1 and answer.match_slots("calendar_agreement") is not None:
        return 0
    if slots := answer.match_slots("choice_position"):
        position: int = _parse_position(slots, answer)["position"]
        return (position - (position > 0)) % len(options) if position <= len(options) else None
    phrase, pairs = parse_fragment(answer), [option.split(" ", 1) for option in options]
    indices = find_title_matches([title for _, title in pairs], phrase.title)
    starts = [datetime.fromisoformat(start) for start, _ in pairs]
    indices = [index for index in indices if _matches_time(phrase.spec, starts[index], answer.now)]
    return indices[0] if len(indices) == 1 and (phrase.title or phrase.has_spec) else None


def _matches_time(spec: TimeSpec, start: datetime, now: datetime) -> bool:
    if spec.hour is not None and not (spec.period or spec.exact):
        return any(_matches_time(replace(spec, period=period), start, now) for period in ("am", "pm"))
    if spec.weekdays and spec == spec.select_fields("weekdays", *TIME_FIELDS):  # in any week
        return start.weekday() in spec.weekdays and _matches_time(replace(spec, weekdays=None), start, now)
    if not (spec.has_date or spec.is_whole_period):
        spec = replace(spec, year=start.year, month=start.month, day=start.day)
    period = resolve_range(spec, now)
    first, end = (moment.replace(tzinfo=None) for moment in (period.start, period.end))
    return start == first or first <= start < end
