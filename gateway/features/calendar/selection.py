"""Selects the events that the arguments of a tool describe."""

import re
from collections.abc import Sequence
from datetime import datetime, time

from gateway.features.calendar.models import to_zoned_datetime
from gateway.features.calendar.repository import StoredEvent
from gateway.features.calendar.time_arguments import MAX_QUERY_SPAN, MINUTE, Period
from gateway.memory.text_analysis import extract_terms, fold_text, has_han
from gateway.nlu.grammar import GRAMMARS

# "My dentist appointment" must match an event titled "Dentist".
_GENERIC_NOUN = re.compile(
    "|".join(item.patterns["calendar_generic"][0].pattern for item in GRAMMARS.values())
)


def narrow_events(
    events: Sequence[StoredEvent], period: Period, title: str, position: int | None
) -> list[StoredEvent]:
    """Select among the `events` of `period`. `position` counts from 1, or from the end if it is negative."""
    matches = filter_by_title(events, title)
    if not matches and not _extract_specific_terms(title):  # "my appointment" is any event with a time of day
        matches = [event for event in events if isinstance(event.occurrence.start, datetime)]
    if period.end - period.start <= MINUTE:  # others are only in progress at that time
        matches = [event for event in matches if event.occurrence.start == period.start] or matches
    if period.is_open and not title and position:  # the next event has not started yet
        matches = [event for event in matches if _get_start(event, period) >= period.start]
    if period.end - period.start >= MAX_QUERY_SPAN:
        matches = _select_first_occurrences(matches)
    if not position:
        return matches
    return [matches[position - (position > 0)]] if abs(position) <= len(matches) else []


def filter_by_time(events: Sequence[StoredEvent], at: time) -> list[StoredEvent]:
    """A morning hour also matches in the evening, because the request may not name the half of the day."""
    times = {at, at.replace(hour=at.hour % 12 + 12)}
    return [
        event
        for event in events
        if isinstance(start := event.occurrence.start, datetime) and start.time() in times
    ]


def filter_by_title(events: Sequence[StoredEvent], title: str) -> list[StoredEvent]:
    """`title` may include the place: "lunch at Luigi's"."""
    titles = [event.occurrence.title for event in events]
    titles_with_places = [f"{event.occurrence.title} {event.occurrence.location}" for event in events]
    indices = find_title_matches(titles, title)
    if len(indices) != 1 and (with_place := find_title_matches(titles_with_places, title)):
        indices = min(indices or with_place, with_place, key=len)
    return [events[index] for index in indices]


def find_title_matches(titles: Sequence[str], query: str) -> list[int]:
    """Return the indices of the best matches: equal, with all terms of `query`, or contained in `query`."""
    if not query.strip():
        return list(range(len(titles)))
    terms_by_title = {title: _extract_title_terms(title) for title in set(titles)}
    terms, specific = _extract_title_terms(query), _extract_specific_terms(query)
    rules = (
        lambda title: fold_text(title) == fold_text(query),
        lambda title: terms and set(terms).issubset(terms_by_title[title]),
        lambda title: specific and set(specific).issubset(terms_by_title[title]),
        lambda title: specific and "".join(specific) == "".join(terms_by_title[title]),  # "hair cut"
        lambda title: (own := _extract_specific_terms(title)) and set(own).issubset(terms),
    )
    for rule in rules:
        if matches := set(filter(rule, terms_by_title)):
            return [index for index, title in enumerate(titles) if title in matches]
    return []


def _select_first_occurrences(events: Sequence[StoredEvent]) -> list[StoredEvent]:
    """Keep one occurrence of each series."""
    by_series: dict[tuple[str, str, str], StoredEvent] = {}
    for event in events:
        by_series.setdefault((event.labels.owner, event.subscription, event.uid), event)
    return list(by_series.values())


def _get_start(event: StoredEvent, period: Period) -> datetime:
    assert period.start.tzinfo
    return to_zoned_datetime(event.occurrence.start, period.start.tzinfo)


def _extract_specific_terms(text: str) -> list[str]:
    return _extract_title_terms(_GENERIC_NOUN.sub(" ", fold_text(text)))


def _extract_title_terms(text: str) -> list[str]:
    """Omits Chinese bigrams, because the order of words differs between a request and a title."""
    return [term for term in extract_terms(text) if len(term) == 1 or not has_han(term)]
