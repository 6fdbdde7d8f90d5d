"""Matches the control commands, which the command responder executes itself."""

from gateway.nlu.command import Command
from gateway.nlu.intents import IntentMatcher, MatchResult, Utterance

CONTROL_COMMANDS = ("stop", "repeat", "keep_private")  # these do not replace the previous turn


class ControlMatcher(IntentMatcher):
    position = 1
    interrupts = True

    def match_request(self, utterance: Utterance) -> MatchResult:
        return next(
            (Command(name) for name in CONTROL_COMMANDS if utterance.match_slots(name) is not None), None
        )
