"""Matches questions about times and dates."""

from gateway.core.declarations import Json
from gateway.features.clock.date_commands import amend_date, build_date_command
from gateway.features.clock.question import ClockQuestion, parse_question
from gateway.features.clock.time_commands import build_countdown_command, build_time_commands, format_at
from gateway.nlu.command import Command, build_command
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance
from gateway.nlu.time_spec import TimeSpec


class ClockMatcher(IntentMatcher):
    position = 5
    tools = ("tell_time", "tell_date")

    def match_request(self, utterance: Utterance) -> MatchResult:
        if name := next((name for name in self.tools if utterance.match_slots(name) is not None), None):
            return Command(name)
        tool = next((name for name in self.tools if utterance.has_match(f"{name}_question")), None)
        if not tool or (question := parse_question(utterance)).leftover:
            return None
        return _build_commands(tool, utterance, question)

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        question = parse_question(utterance)
        # Other words may name an event or a day that was not parsed, and the present would not answer that.
        if question.leftover and (
            utterance.grammar.has_match("clock_other_subject", question.masked)
            or not (question.places or question.times or utterance.has_match("clock_present"))
        ):
            return None
        return _build_commands(utterance.frame.tool or "", utterance, question)

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        question = parse_question(fragment)
        if question.leftover or len(question.places) > 1 or len(question.times) > 1:
            return None
        changes: dict[str, Json] = {"place": question.first_place} if question.places else {}
        for spec in question.specs:
            if command.tool == "tell_date":
                changes["date"] = amend_date(command, spec, fragment.now)
            elif spec.has_time:
                changes["at"] = format_at(spec, fragment.now)
            else:
                return None
        return build_command(command.tool, **{**command.arguments, **changes}) if changes else None


def _build_commands(tool: str, utterance: Utterance, question: ClockQuestion) -> MatchResult:
    """The wording and the values override `tool` where they decide between the two tools."""
    if utterance.has_match("clock_setting"):
        return None
    if utterance.has_match("clock_time_and_date") and set(question.specs) <= {TimeSpec(days=0)}:
        return [build_command(name, place=question.first_place) for name in ClockMatcher.tools]
    has_time = any(spec.has_time for spec in question.specs)
    if utterance.has_match("clock_countdown"):
        is_timed = has_time or utterance.has_match("clock_time_unit")
        return (build_countdown_command if is_timed else build_date_command)(utterance, question)
    asked = [name for name in ClockMatcher.tools if utterance.has_match(f"{name}_question")]
    if len(asked) == 1:
        [tool] = asked
    elif any(spec.has_date for spec in question.specs) and not (
        has_time or question.places or question.leftover
    ):
        tool = "tell_date"
    return (build_date_command if tool == "tell_date" else build_time_commands)(utterance, question)
