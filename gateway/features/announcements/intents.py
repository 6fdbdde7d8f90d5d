"""Matches requests to make an announcement."""

from gateway.nlu.command import Command, PendingQuestion, build_command
from gateway.nlu.intents import IntentMatcher, Utterance
from gateway.nlu.time_expressions import find_time_expressions


class AnnouncementMatcher(IntentMatcher):
    position = 60
    tools = ("announce",)

    def match_request(self, utterance: Utterance) -> Command | None:
        if not utterance.has_match("announcement_keyword"):
            return None
        slots = utterance.match_recipient("announce_to", utterance.normalized)
        slots = slots or utterance.match_slots("announce")
        if slots is None:
            return None
        recipient = slots.get("recipient") or utterance.restore_spelling(slots.get("to"))
        return _build_announcement(utterance, slots.get("text", ""), recipient)

    def resolve_frame(self, utterance: Utterance) -> Command | None:
        """The message runs to the end of the utterance. Only the household can be addressed."""
        start = next((slot.start for slot in utterance.frame.slots if slot.name == "text"), None)
        address = utterance.normalized[:start]
        recipient = (utterance.match_recipient("names_recipient", address) or {}).get("recipient", "")
        if not (recipient or utterance.grammar.has_match("addresses_household", address)):
            return None
        if find_time_expressions(address, utterance.grammar):  # an announcement cannot be delayed
            return None
        return _build_announcement(utterance, utterance.normalized[len(address) :], recipient)

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> Command | None:
        if pending.question.name != "ask_message":
            return None
        text = utterance.restore_spelling(utterance.normalized)
        return build_command("announce", **{**pending.command.arguments, "text": text})


def _build_announcement(utterance: Utterance, text: str, recipient: str) -> Command | None:
    # Ambiguous: in "announce dinner in ten minutes", the delay may or may not be part of the message.
    has_delay = any(part.spec.delay for part in find_time_expressions(text, utterance.grammar))
    if utterance.grammar.match_pattern("vague", text) or (
        has_delay and not utterance.has_match("reported_speech")
    ):
        return None
    return build_command("announce", text=utterance.restore_spelling(text), to=recipient)
