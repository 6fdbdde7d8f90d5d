"""Matches questions about what the hub can do, and how to ask for it."""

from gateway.nlu.command import Command, build_command
from gateway.nlu.domains import find_domains
from gateway.nlu.intents import IntentMatcher, Utterance


class HelpMatcher(IntentMatcher):
    position = 3
    tools = ("get_help",)

    def match_request(self, utterance: Utterance) -> Command | None:
        if utterance.match_slots("help_overview") is not None:
            return Command("get_help")
        if utterance.match_slots("help_topic") is not None and (domains := find_domains(utterance.text)):
            return build_command("get_help", topic=domains[0])
        return None

    def resolve_frame(self, utterance: Utterance) -> Command | None:
        if topic := next(iter(find_domains(utterance.text)), None):
            return build_command("get_help", topic=topic)
        return None if utterance.has_match("help_with_task") else Command("get_help")
