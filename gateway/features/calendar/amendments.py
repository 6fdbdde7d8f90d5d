"""Applies an answer, a correction or an addition to an earlier calendar command."""

from dataclasses import replace
from datetime import date, datetime, timedelta

from gateway.features.calendar import command_builder as builder
from gateway.features.calendar.phrase_parser import EventPhrase, parse_fragment, parse_phrase
from gateway.features.calendar.time_arguments import FIRST_EVENING_HOUR
from gateway.nlu.command import Command, build_command
from gateway.nlu.grammar import Grammar, normalize_utterance
from gateway.nlu.intents import Amendment, Utterance
from gateway.nlu.time_expressions import parse_time_answer
from gateway.nlu.time_resolution import amend_time, resolve_date
from gateway.nlu.time_spec import TIME_FIELDS, TimeSpec
from gateway.tools.response_formatter import FORMATTERS

_TARGET_NAMES = ("start", "end", "time", "day", "shift_minutes", "may_be_pm")


def amend_command(fragment: Utterance, command: Command, kind: Amendment) -> Command | None:
    if command.tool == "calendar_events":
        return _amend_query(command, fragment)
    is_correction = kind == "correction"
    if command.tool == "calendar_move" and is_correction and (moved := amend_target(command, fragment)):
        return moved
    if command.tool == "calendar_add" and is_correction and (shifted := _shift_times(command, fragment)):
        return shifted
    if command.tool == "calendar_move" and builder.split_move(fragment)[1]:  # "and yoga to Friday"
        return None if is_correction else builder.build_move(fragment)
    if fragment.has_match("calendar_reschedule"):  # a request of its own
        return None
    phrase = parse_fragment(fragment)
    is_other_topic = not (fragment.frame.tool or "calendar_").startswith("calendar_")  # "and the weather"
    is_named = fragment.has_match("calendar_named") or (phrase.has_spec and not is_correction)
    if phrase.has_unparsed_time or (phrase.title and (is_other_topic or not is_named)):
        return None
    if command.tool == "calendar_add":
        return _amend_add(command, phrase, fragment, is_correction=is_correction)
    if not (selector := builder.build_selector(phrase, fragment)):
        return None
    # A new title selects another event, whereas a new day selects another occurrence of the same title.
    stale_names = (
        (*builder.SELECTOR_NAMES, "all", "all_repeats") if phrase.title else builder.SELECTOR_NAMES[1:]
    )
    amended = update_arguments(command, **dict.fromkeys(stale_names) | selector)
    return replace(amended, is_doubtful="all" in amended.arguments)


def update_arguments(command: Command, **changes: object) -> Command:
    """An empty value removes its argument."""
    return build_command(command.tool, **{**command.arguments, **changes})


def _amend_query(command: Command, fragment: Utterance) -> Command | None:
    day = datetime.fromisoformat(command.arguments.get("start") or fragment.now.isoformat()).date()
    if shifted := _shift_times(command, fragment):
        return shifted
    phrase = parse_fragment(fragment)
    if phrase.title and "title" in command.arguments and fragment.has_match("calendar_named"):
        start, end = builder.resolve_period(phrase.spec, fragment.now)
        return build_command(
            command.tool, title=fragment.restore_spelling(phrase.title), start=start, end=end
        )
    if phrase.title or phrase.has_unparsed_time or not phrase.has_spec:
        return None
    spec = phrase.spec
    if spec == spec.select_fields(*TIME_FIELDS, "bound"):  # "and in the afternoon?"
        spec = replace(spec, year=day.year, month=day.month, day=day.day)
    start, end = builder.resolve_period(spec, fragment.now, builder.QUERY_SPAN)
    return update_arguments(command, start=start, end=end)


def _amend_add(
    command: Command, phrase: EventPhrase, fragment: Utterance, *, is_correction: bool
) -> Command | None:
    if not is_correction and "start" in command.arguments:
        previous_day = datetime.fromisoformat(command.arguments["start"]).date()
        phrase = replace(phrase, spec=_anchor_weekday(phrase.spec, previous_day, fragment.now.date()))
    if not phrase.title:
        return amend_start(command, phrase, fragment)
    title = builder.parse_title(phrase.rest, fragment)
    if is_correction:
        renamed = update_arguments(command, **title)
        return amend_start(renamed, phrase, fragment) or renamed
    # Another event inherits only the day: "and lunch at one".
    day = command.arguments.get("start", "").partition("T")[0]
    return amend_start(build_command(command.tool, **title, start=day), phrase, fragment)


def _anchor_weekday(spec: TimeSpec, previous_day: date, today: date) -> TimeSpec:
    """A weekday alone is in the week of `previous_day`, unless that day is not in the future."""
    if len(spec.weekdays or ()) != 1 or spec != spec.select_fields("weekdays", *TIME_FIELDS):
        return spec
    assert spec.weekdays
    day = previous_day + timedelta(spec.weekdays[0] - previous_day.weekday())
    return replace(spec, weekdays=None, days=(day - today).days) if day > today else spec


def amend_start(command: Command, phrase: EventPhrase, utterance: Utterance) -> Command | None:
    """Return calendar_add with the time of `phrase`, which keeps what it omits. None if it has no time."""
    arguments, spec, now = command.arguments, phrase.spec, utterance.now
    is_all_day = utterance.has_match("calendar_all_day")
    if phrase.has_unparsed_time or not (phrase.has_spec or phrase.minutes or is_all_day):
        return None
    minutes, words, repeat = phrase.minutes or arguments.get("minutes"), phrase.time_words, None
    if "start" not in arguments:
        spec, words = _merge_known_time(command, phrase)
    else:
        start, has_time = datetime.fromisoformat(arguments["start"]), "T" in arguments["start"]
        if "end" in arguments and not phrase.minutes:
            end = datetime.fromisoformat(arguments["end"]) + timedelta(0 if has_time else 1)
            minutes = (end - start) // timedelta(minutes=1)
        if "BY" in (repeat := arguments.get("repeat", "")) and spec.has_date and not spec.frequency:
            return None  # the rule names its own days
        spec = _complete_spec(spec, start, now, keeps_time=has_time and not is_all_day)
        if not phrase.spec.has_date:  # in case the result is too vague, and the tool asks
            words = _format_date(start, utterance.grammar)
    merged_phrase = EventPhrase(arguments.get("title", "").lower(), spec, words, minutes)
    values = builder.resolve_start(merged_phrase, utterance)
    values["repeat"] = values.get("repeat") or repeat
    return update_arguments(command, **dict.fromkeys((*_TARGET_NAMES, "minutes")) | values)


def _format_date(day: date, grammar: Grammar) -> str:
    formatter = FORMATTERS[grammar.code]
    return formatter.render_text("day_in_year", **formatter.language.get_date_slots(day))


def _merge_known_time(command: Command, phrase: EventPhrase) -> tuple[TimeSpec, str]:
    """Complete `phrase` with the earlier words that did not suffice, such as "Friday afternoon"."""
    words, grammar = normalize_utterance(command.arguments.get("day", ""))
    if known := parse_time_answer(words, grammar, allow_ranges=True):
        # In a conflict, the answer replaces the earlier time of day, or else the earlier day.
        without_time = replace(known, **dict.fromkeys((*TIME_FIELDS, "end")))
        for kept in (known, without_time, known.select_fields(*TIME_FIELDS)):
            if merged := kept.merge_with(phrase.spec):
                return merged, grammar.join_words(words if kept is known else "", phrase.time_words)
    return phrase.spec, phrase.time_words


def _complete_spec(spec: TimeSpec, start: datetime, now: datetime, *, keeps_time: bool) -> TimeSpec:
    """Take the date and the time of day that `spec` omits from `start`."""
    if keeps_time:
        time_spec = spec.select_fields(*TIME_FIELDS, "zone", "delay")
        at = amend_time(time_spec, start.replace(tzinfo=now.tzinfo), now) or start
        spec = replace(spec, hour=at.hour, minute=at.minute, exact=True, period=None, zone=None, delay=None)
        start = at
    if spec.has_date or spec.delay or spec.is_whole_period:
        return spec
    return replace(spec, year=start.year, month=start.month, day=start.day)


def _shift_times(command: Command, fragment: Utterance) -> Command | None:
    """Apply "an hour later" or "the day after" to the arguments `start` and `end`."""
    if (minutes := _parse_relative_shift(fragment)) is None or "start" not in command.arguments:
        return None
    shift, has_time = timedelta(minutes=minutes), "T" in command.arguments["start"]
    if shift % timedelta(1) and not has_time:
        return None
    parse = datetime.fromisoformat if has_time else date.fromisoformat
    names = command.arguments.keys() & {"start", "end"}
    shifted = {name: builder.format_moment(parse(command.arguments[name]) + shift) for name in names}
    return update_arguments(command, **shifted)


def _parse_relative_shift(fragment: Utterance) -> int | None:
    shift = builder.parse_shift(fragment)
    return shift[1] if shift and not parse_phrase(shift[0]).title else None


def amend_target(command: Command, fragment: Utterance) -> Command | None:
    """Return calendar_move with the time of `fragment`, which keeps the day or the time that it omits."""
    arguments, phrase, now = command.arguments, parse_fragment(fragment), fragment.now
    cleared = dict.fromkeys(_TARGET_NAMES)
    if (minutes := _parse_relative_shift(fragment)) is not None:
        return update_arguments(command, **cleared | {"shift_minutes": minutes})
    if phrase.title or phrase.has_unparsed_time:
        return None
    if phrase.minutes and not phrase.has_spec and (shift := arguments.get("shift_minutes")):
        return update_arguments(command, shift_minutes=phrase.minutes if shift > 0 else -phrase.minutes)
    if not phrase.has_spec:
        return None
    spec, words = _merge_known_time(command, phrase)
    day, _, time = arguments.get("start", "").partition("T")
    time, target = time or arguments.get("time", ""), builder.resolve_target(spec, words, now)
    if "may_be_pm" in target and time >= f"{FIRST_EVENING_HOUR}":  # "to 7 p.m.", "no, half past seven"
        target = builder.resolve_target(replace(spec, period="evening"), words, now)
    if "time" in target and day:
        target["start"] = f"{day}T{target.pop('time')}"
    elif "start" in target and not spec.has_time and time:
        target = {"start": f"{resolve_date(spec, now)}T{time}", "may_be_pm": arguments.get("may_be_pm")}
    return update_arguments(command, **cleared | target)
