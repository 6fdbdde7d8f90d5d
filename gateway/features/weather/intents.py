"""Matches questions about the weather."""

from dataclasses import dataclass

from gateway.core.declarations import Json
from gateway.core.settings import Settings
from gateway.features.weather.periods import PERIOD_ARGUMENTS, extract_period
from gateway.features.weather.report import TOPICS
from gateway.features.weather.settings import WeatherSettings
from gateway.nlu.command import Command, PendingQuestion, PreviousCommand, build_command
from gateway.nlu.grammar import Grammar, extract_slots
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance
from gateway.nlu.time_expressions import remove_expressions
from gateway.nlu.time_zones import find_zone_names

TOOL = "get_weather"
UNPARSED_DAY = "unknown"  # not a date, so the tool asks
WEEK_DAYS = 7  # the range of "when will it rain"

type Values = dict[str, Json]


@dataclass(frozen=True)
class WeatherMatcher(IntentMatcher):
    settings: Settings
    weather: WeatherSettings | None

    position = 72
    tools = (TOOL,)

    def match_request(self, utterance: Utterance) -> MatchResult:
        if not utterance.has_match("weather_keyword") or self._is_left_to_cloud():
            return None
        text, times = extract_period(utterance)
        if (slots := utterance.grammar.match_slots(TOOL, text)) is None:
            return None
        place = slots.get("place", "")
        if place and not _is_known_place(place, utterance.grammar):
            return None  # the tagger decides, so that other words are not sent to the geocoder
        return build_command(TOOL, place=_spell_place(utterance, place), **times, **_find_topic(utterance))

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        if self._is_left_to_cloud() or utterance.has_match("weather_unsupported"):
            return None
        text, times = extract_period(utterance)
        places = _find_places(utterance, text)
        if not places and utterance.has_match("weather_there"):
            return None  # an LLM can resolve it from the conversation
        if utterance.grammar.has_match("weather_unparsed_time", text):
            times = {"day": UNPARSED_DAY}
        elif not times and utterance.grammar.has_match("weather_outlook", text):
            times = {"days": WEEK_DAYS}
        return [
            build_command(TOOL, place=_spell_place(utterance, place), **times, **_find_topic(utterance))
            for place in places or [""]
        ]

    def match_reference(self, utterance: Utterance, previous: PreviousCommand) -> MatchResult:
        """A question such as "will it rain" is about the previous place and day, unless it names others."""
        if not utterance.has_match("weather_reference") or not utterance.has_match("weather_keyword"):
            return None
        (text, times), arguments = extract_period(utterance), previous.command.arguments
        is_weather = utterance.frame.tool == TOOL or self.match_request(utterance)
        if not is_weather or _find_places(utterance, text) or utterance.has_match("weather_unsupported"):
            return None
        if not times and utterance.has_match("weather_future"):
            times = {name: arguments.get(name) for name in PERIOD_ARGUMENTS}
        place = None if utterance.has_match("weather_home") else arguments.get("place")
        return build_command(TOOL, place=place, **times, **_find_topic(utterance))

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        grammar, (text, values) = fragment.grammar, extract_period(fragment, command.arguments.get("day"))
        values |= _find_topic(fragment)
        if fragment.has_match("weather_home"):
            values["place"] = None
        elif places := _find_places(fragment, text) or _guess_place(fragment, text):
            values["place"] = _spell_place(fragment, places[0])
            text = text.replace(places[0], "", 1)
        for name in ("weather_home", *(f"weather_topic_{topic}" for topic in TOPICS), "weather_filler"):
            text = grammar.remove_matches(name, text)
        return None if text or not values else build_command(TOOL, **{**command.arguments, **values})

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> MatchResult:
        if pending.question.name == "weather_ask_day":
            return self.amend_command(utterance, pending.command, "correction")
        place = utterance.grammar.remove_matches("weather_answer_edge", utterance.normalized)
        if not utterance.grammar.match_pattern("weather_place_name", place):
            return None
        return Command(TOOL, {**pending.command.arguments, "place": _spell_place(utterance, place)})

    def _is_left_to_cloud(self) -> bool:
        """Without this service, a cloud LLM may still find the weather with another tool."""
        return bool(self.settings.cloud) and not (self.weather and self.weather.enabled)


def _find_topic(utterance: Utterance) -> Values:
    topics = (topic for topic in TOPICS if utterance.has_match(f"weather_topic_{topic}"))
    return {"topic": topic} if (topic := next(topics, None)) else {}


def _find_places(utterance: Utterance, text: str) -> list[str]:
    """Return the tagged places, or else a name that its position or the gazetteer identifies in `text`."""
    grammar = utterance.grammar

    def search_place(name: str) -> str:
        return (extract_slots(grammar.patterns[name][0].search(text)) or {}).get("place", "")

    tagged = (
        grammar.remove_matches("weather_place_edge", name) for name in utterance.list_slot_values("place")
    )
    names = [name for span in tagged for name in grammar.patterns["weather_place_separator"][0].split(span)]
    if len(names) > 1 and (joined := grammar.join_words(*names)) in text:  # "Portland, Maine"
        names = [joined]
    delimited = [search_place("weather_place"), search_place("weather_leading_place")]
    names = [next((whole for whole in delimited if name in whole), name) for name in names]  # a partial tag
    # At the start of the text, a name in the gazetteer is unlikely to be an ordinary word.
    leading = [text[: name.end] for name in find_zone_names(text, grammar) if name.start == 0]
    for candidates in (names, delimited[:1], leading):
        if places := [name for name in candidates if grammar.match_pattern("weather_place_name", name)]:
            return list(dict.fromkeys(places))
    return []


def _spell_place(utterance: Utterance, place: str) -> str:
    return utterance.grammar.rewrite_text("weather_place_spellings", utterance.restore_spelling(place))


def _guess_place(fragment: Utterance, text: str) -> list[str]:
    """A bare name is a place if the gazetteer has it, or if it is capitalized after "what about"."""
    name = fragment.grammar.remove_matches("weather_filler", text)
    is_capitalized = fragment.is_slice and fragment.restore_spelling(name).istitle()
    is_place = is_capitalized or _is_known_place(name, fragment.grammar)
    return [name] if is_place and fragment.grammar.match_pattern("weather_place_name", name) else []


def _is_known_place(text: str, grammar: Grammar) -> bool:
    """Whether `text` is only names in the gazetteer: a large town, a region, or both."""
    names = find_zone_names(text, grammar)
    return bool(names) and not remove_expressions(text, names, grammar)
