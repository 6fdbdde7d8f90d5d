"""Matches a call for help, and the answer to the offer of an alert."""

from gateway.features.emergency.tools import KINDS
from gateway.nlu.command import Command, PendingQuestion, build_command
from gateway.nlu.grammar import normalize_utterance
from gateway.nlu.intents import IntentMatcher, Utterance


class EmergencyMatcher(IntentMatcher):
    position = 0
    interrupts = True
    tools = ("report_emergency",)

    def match_request(self, utterance: Utterance) -> Command | None:
        if not utterance.has_match("emergency_keyword") or _is_mention(utterance):
            return None
        if utterance.match_slots("emergency_alert") is not None:
            return Command("alert_household")
        kind = _find_kind(utterance)
        return (
            build_command("report_emergency", kind=kind)
            if kind or utterance.has_match("emergency_call")
            else None
        )

    def resolve_frame(self, utterance: Utterance) -> Command | None:
        is_unsupported = utterance.frame.is_doubtful and not utterance.has_match("emergency_keyword")
        if is_unsupported or _is_mention(utterance):
            return None
        return build_command("report_emergency", kind=_find_kind(utterance))

    def match_choice(self, utterance: Utterance, pending: PendingQuestion) -> Command | None:
        return (
            Command("alert_household", pending.command.arguments)
            if utterance.has_match("emergency_yes")
            else None
        )


def _is_mention(utterance: Utterance) -> bool:
    with_courtesy, grammar = normalize_utterance(utterance.text)
    return utterance.has_match("emergency_mention") or grammar.has_match("emergency_polite", with_courtesy)


def _find_kind(utterance: Utterance) -> str | None:
    return next((kind for kind in KINDS if utterance.has_match(f"emergency_{kind}")), None)
