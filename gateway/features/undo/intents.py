"""Matches explicit requests to undo. The interpreter handles those that depend on the previous turn."""

from gateway.nlu.command import Command
from gateway.nlu.intents import IntentMatcher, MatchResult, Utterance


class UndoMatcher(IntentMatcher):
    position = 3
    tools = ("undo",)

    def match_request(self, utterance: Utterance) -> MatchResult:
        return Command("undo") if utterance.match_slots("undo") is not None else None

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        return Command("undo")
