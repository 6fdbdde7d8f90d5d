"""Builds the calendar's commands from parsed phrases."""

from dataclasses import replace
from datetime import date, datetime, timedelta

from gateway.core.declarations import Json
from gateway.core.recurrence import STEP_SECONDS
from gateway.features.calendar.phrase_parser import EventPhrase, parse_phrase, slice_utterance, trim_title
from gateway.nlu.command import Command, build_command, drop_empty_values
from gateway.nlu.intents import Utterance
from gateway.nlu.numbers import find_durations
from gateway.nlu.recurrence_resolution import resolve_recurrence
from gateway.nlu.time_expressions import parse_time_answer, remove_expressions
from gateway.nlu.time_ranges import resolve_range
from gateway.nlu.time_resolution import FIRST_WORKING_HOUR, resolve_date, resolve_time, resolve_time_on
from gateway.nlu.time_spec import DAY_SECONDS, TIME_FIELDS, TimeSpec

type Values = dict[str, Json]

SELECTOR_NAMES = ("title", "on", "until", "at", "position")
QUERY_SPAN = timedelta(hours=1)  # for "am I free at three"
PAST_SEARCH_SPAN = timedelta(days=90)  # for "when was the last meeting"


def build_query(utterance: Utterance) -> Command:
    """A read runs even if some words of its time were not parsed, because the reply states the period."""
    grammar, phrase = utterance.grammar, parse_phrase(utterance)
    rest = grammar.remove_matches("courtesy", phrase.rest)
    if slots := grammar.match_slots("calendar_question_title", rest):
        title = trim_title(slots["title"], utterance)
    else:
        tagged = [*utterance.list_slot_values("text"), *utterance.list_slot_values("person")]
        title = trim_title(grammar.join_words(*(words for words in tagged if words in rest)), utterance)
    position = _parse_position(phrase, utterance)
    asks_detail = position or grammar.has_match("calendar_detail", rest)
    if not (asks_detail or grammar.remove_matches("calendar_generic", title)):
        title = ""  # "what meetings do I have" also lists the events that have other titles
    start, end = resolve_period(phrase.spec, utterance.now, QUERY_SPAN)
    if position == -1 and not start and utterance.has_match("calendar_past"):
        start, end = format_moment(utterance.now - PAST_SEARCH_SPAN), format_moment(utterance.now)
    title = utterance.restore_spelling(title)
    return build_command("calendar_events", title=title, start=start, end=end, position=position)


def build_add(utterance: Utterance) -> list[Command]:
    """Return a command for each of the times."""
    phrase, commands = parse_phrase(utterance), list[Command]()
    title = parse_title(utterance.grammar.remove_matches("calendar_carrier", phrase.rest), utterance)
    specs, days = phrase.listed_specs, phrase.spec.weekdays or ()
    is_day_list = len(days) > 1 and phrase.spec.frequency and not phrase.has_unparsed_time
    if is_day_list and not utterance.has_match("calendar_recurrence"):
        specs = [replace(phrase.spec, weekdays=(day,), frequency=None) for day in days]  # "Monday and Friday"
    for part in [replace(phrase, spec=spec, has_unparsed_time=False) for spec in specs] or [phrase]:
        command = build_command("calendar_add", **title, **resolve_start(part, utterance))
        spec = _assume_evening(part, utterance)
        is_ambiguous = spec.hour == FIRST_WORKING_HOUR and not (spec.period or spec.exact)  # as likely p.m.
        commands.append(replace(command, is_doubtful=is_ambiguous))
    return commands


def build_cancel(utterance: Utterance) -> Command:
    phrase = parse_phrase(utterance)
    if utterance.has_match("calendar_exception"):  # the title would be that of the event to keep
        return Command("calendar_cancel", is_doubtful=True)
    selector = build_selector(phrase, utterance)
    is_series = bool(phrase.spec.frequency) or utterance.has_match("calendar_series")
    has_bulk_word = utterance.grammar.has_match("calendar_all", phrase.rest)
    selects_all = has_bulk_word and not is_series and "position" not in selector
    command = build_command("calendar_cancel", **selector, all=selects_all, all_repeats=is_series)
    return replace(command, is_doubtful=selects_all or phrase.has_unparsed_time)


def build_move(utterance: Utterance) -> Command:
    source, target = split_move(utterance)
    grammar, text = utterance.grammar, source.normalized
    origin = grammar.patterns["calendar_source"][0].search(text)
    origin_spec = origin and parse_time_answer(origin["time"], grammar)  # "from three" to four
    phrase = parse_phrase(slice_utterance(source, 0, origin.start()) if origin and origin_spec else source)
    spec = phrase.spec.merge_with(origin_spec) if origin_spec else phrase.spec
    selector = build_selector(replace(phrase, spec=spec or TimeSpec()), utterance)
    if "time" in target and spec and spec.has_date and "until" not in selector:
        day = datetime.fromisoformat(selector["on"]).date()
        target |= {"start": f"{day}T{target.pop('time')}"}
    command = build_command("calendar_move", **selector, **target)
    # "To the 4th" may mean the event's month, not the coming one.
    lacks_month = utterance.has_match("calendar_day_without_month")
    is_series = utterance.has_match("calendar_series")  # only one occurrence would move
    return replace(command, is_doubtful=phrase.has_unparsed_time or is_series or lacks_month or not spec)


def split_move(utterance: Utterance) -> tuple[Utterance, Values]:
    """Return the words that select the event, and the arguments of its new time, if that can be parsed."""
    grammar = utterance.grammar
    text = utterance.normalized
    markers = [match for pattern in grammar.patterns["calendar_target"] for match in pattern.finditer(text)]
    shift = parse_shift(utterance)
    for marker in markers:
        words = grammar.remove_matches("calendar_target_filler", text[marker.end() :])
        spec = parse_time_answer(words, grammar, allow_ranges=True)
        if spec and not (
            shift and (spec.delay or spec.lead or spec.is_range or marker.re is not markers[0].re)
        ):
            return slice_utterance(utterance, 0, marker.start()), resolve_target(spec, words, utterance.now)
    if shift:
        return shift[0], {"shift_minutes": shift[1]}
    if not markers or markers[0].re is not grammar.patterns["calendar_target"][0]:
        return utterance, {}
    known_words = parse_phrase(
        slice_utterance(utterance, markers[0].end())
    ).time_words  # "Friday" after lunch
    return slice_utterance(utterance, 0, markers[0].start()), drop_empty_values({"day": known_words})


def parse_shift(utterance: Utterance) -> tuple[Utterance, int] | None:
    """Return the other words, and the signed minutes of "an hour later" or "forward by 30 minutes"."""
    grammar, text = utterance.grammar, utterance.normalized
    untagged = replace(utterance, frame=replace(utterance.frame, slots=()))
    if offset := grammar.patterns["calendar_offset"][0].search(text):  # "the week after"
        days = grammar.tables["calendar_offsets"][offset["offset"]]
        return replace(untagged, normalized=text[: offset.start()].strip()), days * DAY_SECONDS // 60
    is_earlier = utterance.has_match("calendar_earlier")
    if not (is_earlier or utterance.has_match("calendar_later")) or not (
        durations := find_durations(text, grammar)
    ):
        return None
    rest = grammar.remove_matches("calendar_shift_words", remove_expressions(text, durations[-1:], grammar))
    minutes = durations[-1].seconds // 60
    return replace(untagged, normalized=rest), -minutes if is_earlier else minutes


def resolve_target(spec: TimeSpec, words: str, now: datetime) -> Values:
    """Return the arguments of calendar_move for `spec`. If it is too vague, `day` has its `words`."""
    if spec.frequency or spec.lead or spec.is_past:
        return {}
    has_time = _has_time_of_day(spec)
    if spec.is_range or (spec.period and not has_time):
        return {"day": words}
    if not has_time:
        return {"start": resolve_date(spec, now).isoformat()}
    if spec.has_date or spec.delay:
        at = _require_time(spec, now)
        target: Values = {"start": format_moment(at)}
    else:
        at = resolve_time_on(now.date() + timedelta(1), spec, now)  # today's hours would depend on `now`
        target = {"time": f"{at:%H:%M}"}
    if spec.end:
        target["minutes"] = _measure_range(spec, now) // timedelta(minutes=1)
    if not (spec.period or spec.exact or spec.delay) and FIRST_WORKING_HOUR <= at.hour < 12:
        target["may_be_pm"] = True
    return target


def resolve_start(phrase: EventPhrase, utterance: Utterance) -> Values:
    """Return the time arguments of calendar_add. Without `start`, `day` has the words that were parsed."""
    spec, now = _assume_evening(phrase, utterance), utterance.now
    if spec.lead or spec.bound or spec.frequency in STEP_SECONDS:
        return {"minutes": phrase.minutes}
    if _is_too_vague(phrase, utterance):
        return {"minutes": phrase.minutes, "day": phrase.time_words}
    if spec.is_range:
        start, end = resolve_period(spec, now)
        return {"start": start, "end": end}
    first = _require_time(spec, now)
    values: Values = {"minutes": phrase.minutes, "start": format_moment(first)}
    if not _has_time_of_day(spec):
        values["start"] = format_moment(first.date() if spec.frequency else resolve_date(spec, now))
    elif spec.end:
        values |= {"minutes": None, "end": format_moment(first + _measure_range(spec, now))}
    return values | {"repeat": _format_repeat(spec, first, now)}


def parse_title(text: str, utterance: Utterance) -> Values:
    """Return the title and any place of a new event. `text` has no times, and not the request's verb."""
    title = utterance.grammar.remove_matches("calendar_title_edge", text)
    slots = utterance.grammar.match_slots("calendar_place", title) or {"title": title}
    return {name: utterance.restore_spelling(words) for name, words in slots.items()}


def build_selector(phrase: EventPhrase, utterance: Utterance) -> Values:
    """Return the arguments that select events. Omits those without a value."""
    spec = TimeSpec() if phrase.spec.frequency else _assume_evening(phrase, utterance)
    title, position = utterance.restore_spelling(phrase.title), _parse_position(phrase, utterance)
    on, until = resolve_period(spec, utterance.now)
    if title and spec.hour is not None and spec == spec.select_fields(*TIME_FIELDS):
        at = datetime.fromisoformat(on)  # "the dentist at two" may be on any day
        return drop_empty_values({"title": title, "at": f"{at:%H:%M}", "position": position})
    return drop_empty_values({"title": title, "on": on, "until": until, "position": position})


def resolve_period(spec: TimeSpec, now: datetime, min_span: timedelta = timedelta()) -> tuple[str, str]:
    """Return the start, and the end if there is one. Whole days are dates, of which the last is inclusive."""
    if spec == TimeSpec():
        return "", ""
    period = resolve_range(replace(spec, frequency=None), now)
    if period.is_whole_days:
        last_day = period.last_day.isoformat() if period.last_day > period.first_day else ""
        return period.first_day.isoformat(), last_day
    end = period.end if period.end > period.start else period.start + min_span
    return format_moment(period.start), format_moment(end) if end > period.start else ""


def format_moment(moment: date) -> str:
    return f"{moment:%Y-%m-%dT%H:%M}" if isinstance(moment, datetime) else moment.isoformat()


def _parse_position(phrase: EventPhrase, utterance: Utterance) -> int | None:
    grammar = utterance.grammar
    if grammar.has_match("calendar_first", phrase.rest):
        return 1
    return -1 if grammar.has_match("calendar_last", phrase.rest) else None


def _is_too_vague(phrase: EventPhrase, utterance: Utterance) -> bool:
    """A day alone suffices for an all-day event, but not for a meeting."""
    spec = phrase.spec
    if phrase.has_unparsed_time:
        return True
    if _has_time_of_day(spec):
        return spec.is_range and not (spec.end and spec.end.has_time)  # "next week at three"
    is_short = phrase.minutes and phrase.minutes * 60 % DAY_SECONDS
    is_timed = utterance.grammar.has_match("calendar_timed", phrase.title) and not spec.is_range
    needs_time = (spec.period or is_short or is_timed) and not utterance.has_match("calendar_all_day")
    return bool(needs_time or not (spec.has_date or spec.delay))


def _assume_evening(phrase: EventPhrase, utterance: Utterance) -> TimeSpec:
    """An hour such as seven is in the evening if the title is "dinner"."""
    spec = phrase.spec
    is_ambiguous = spec.hour and FIRST_WORKING_HOUR <= spec.hour < 12 and not (spec.period or spec.exact)
    is_evening = is_ambiguous and utterance.grammar.has_match("calendar_evening", phrase.title)
    return replace(spec, period="evening") if is_evening else spec


def _has_time_of_day(spec: TimeSpec) -> bool:
    """False for "in two days"."""
    return replace(spec, delay=(spec.delay or 0) % DAY_SECONDS or None).has_time


def _require_time(spec: TimeSpec, now: datetime) -> datetime:
    if not (at := resolve_time(spec, now)):
        raise ValueError("the time does not exist")
    return at


def _measure_range(spec: TimeSpec, now: datetime) -> timedelta:
    period = resolve_range(spec, now)
    return period.end - period.start


def _format_repeat(spec: TimeSpec, first: datetime, now: datetime) -> str:
    """Return a frequency such as "weekly" if that suffices, or else an RRULE."""
    if not (recurrence := resolve_recurrence(spec, first, now)):
        return ""
    if recurrence.weekdays == (first.weekday(),) and not recurrence.position:
        recurrence = replace(recurrence, weekdays=())  # the series then follows a corrected start
    return recurrence.frequency.lower() if ";" not in str(recurrence) else str(recurrence)
