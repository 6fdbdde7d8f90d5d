"""Finds the words that name a list, so that patterns can refer to them as @."""

from dataclasses import dataclass

from gateway.features.lists.names import SHOPPING, TO_DO, normalize_list_name
from gateway.nlu.grammar import Grammar, extract_slots


@dataclass(frozen=True, slots=True)
class MarkedText:
    text: str  # normalized, with @ for the list
    name: str = ""  # empty for "the list", or if no list is mentioned
    is_demonstrative: bool = False  # "that list"

    @property
    def has_mention(self) -> bool:
        return "@" in self.text


def mark_list(text: str, grammar: Grammar) -> MarkedText:
    for pattern in grammar.patterns["list_mention"]:
        if match := pattern.search(text):
            slots, (start, end) = extract_slots(match) or {}, match.span("mention")
            implied = TO_DO if "todo" in slots else SHOPPING if "shopping" in slots else ""
            name = normalize_list_name(slots.get("name") or implied or slots.get("title", ""))
            return MarkedText(f"{text[:start]}@{text[end:]}", name, "demonstrative" in slots and not name)
    return MarkedText(text)
