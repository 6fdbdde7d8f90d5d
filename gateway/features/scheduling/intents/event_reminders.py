"""Matches "remind me an hour before", after an event was added to the calendar."""

from datetime import datetime, timedelta

from gateway.features.scheduling.intents.lengths import find_lengths, match_masked
from gateway.nlu.command import PreviousCommand, build_command
from gateway.nlu.intents import IntentMatcher, MatchResult, Utterance


class EventReminderMatcher(IntentMatcher):
    position = 33
    tools = ("calendar_add",)

    def match_reference(self, utterance: Utterance, previous: PreviousCommand) -> MatchResult:
        event = previous.command.arguments
        # An all-day event has no time to count back from, and a series would need its rule shifted.
        if "T" not in event.get("start", "") or "repeat" in event:
            return None
        if not match_masked(utterance, "remind_before_event"):
            return None
        [lead] = find_lengths(utterance.normalized, utterance.grammar).durations
        at = datetime.fromisoformat(event["start"]) - timedelta(seconds=lead.seconds)
        return build_command("set_reminder", at=at.isoformat(), text=event.get("title"))
