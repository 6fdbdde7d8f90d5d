"""The interface of the intent matchers that features add to the interpreter, and their input."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, Protocol

from gateway.fleet.device_registry import Caller, DeviceRegistry
from gateway.locales.normalization import fold_case
from gateway.nlu.command import Command, PendingQuestion, PreviousCommand
from gateway.nlu.frames import IntentFrame, SlotName
from gateway.nlu.grammar import Grammar, Slots, normalize_utterance, restore_spelling

type MatchResult = Command | Sequence[Command] | None
# A correction replaces a command: "no, make it ten". An addition repeats it with other values: "and bread".
type Amendment = Literal["correction", "addition"]


@dataclass(frozen=True, slots=True)
class Utterance:
    text: str
    normalized: str  # without courtesy words such as "please"
    grammar: Grammar
    now: datetime
    caller: Caller
    devices: DeviceRegistry | None  # None if there is no store
    frame: IntentFrame  # its offsets refer to `normalized`; empty if the intent model did not run
    text_frame: IntentFrame | None = None  # the same, with offsets in `text`; None if the model did not run
    is_slice: bool = False  # the frame was predicted for a longer text

    def replace_text(self, text: str) -> Utterance:
        """Return an utterance of the same turn with another `text`, and no frame."""
        normalized, grammar = normalize_utterance(text, self.caller.language)
        normalized = grammar.remove_matches("courtesy", normalized)
        return Utterance(text, normalized, grammar, self.now, self.caller, self.devices, IntentFrame(None))

    def slice_text(self, part: slice) -> Utterance:
        """Return the utterance of a part of `text`, with the slots that were tagged in that part."""
        utterance = self.replace_text(self.text[part])
        if not self.text_frame:
            return utterance
        frame = self.text_frame.slice_slots(*part.indices(len(self.text))[:2])
        return replace(utterance.with_frame(frame), is_slice=True)

    def remove_affixes(self, name: str) -> Utterance:
        """The two patterns called `name` match a prefix and a suffix. Without either, returns `self`."""
        text, (prefix_pattern, suffix_pattern) = fold_case(self.text), self.grammar.patterns[name]
        start = prefix.end() if (prefix := prefix_pattern.match(text)) else 0
        end = suffix.start() if (suffix := suffix_pattern.search(text, start)) else len(text)
        has_affix = (prefix or suffix) and any(map(str.isalnum, text[start:end]))
        return self.slice_text(slice(start, end)) if has_affix else self

    def with_frame(self, frame: IntentFrame) -> Utterance:
        """The offsets of `frame` refer to `text`."""
        aligned = frame.align_slots(self.text, self.normalized)
        return replace(self, frame=aligned, text_frame=frame, is_slice=False)

    def match_slots(self, name: str) -> Slots | None:
        return self.grammar.match_slots(name, self.normalized)

    def has_match(self, name: str) -> bool:
        return self.grammar.has_match(name, self.normalized)

    def list_slot_values(self, name: SlotName) -> list[str]:
        """Return the normalized text of each span that the intent model tagged as `name`."""
        return [self.normalized[slot.start : slot.end] for slot in self.frame.slots if slot.name == name]

    def restore_spelling(self, fragment: str | None) -> str:
        return restore_spelling(fragment, self.text) if fragment else ""

    def match_recipient(self, name: str, text: str) -> Slots | None:
        """Match patterns in which @ stands for a person, room or device, which fills the slot `recipient`."""
        recipients = list_recipient_names(self.devices) if self.devices else []
        for recipient in sorted(recipients, key=len, reverse=True):
            if normalized := normalize_utterance(recipient, self.grammar.code)[0]:
                slots = self.grammar.match_slots(name, text.replace(normalized, "@", 1))
                if slots is not None:
                    return slots | {"recipient": recipient}
        return None


class IntentMatcher(Protocol):
    """A subclass with a `position` in a feature's `intents` module is tried in that order.

    Its methods block and have no side effects. They raise ValueError or OverflowError for an invalid number
    or time, which counts as no match.
    """

    tools: Collection[str] = ()  # the tools whose frames, questions and follow-ups it handles
    interrupts: bool = False  # its requests are never taken as the answer to a question

    def match_request(self, utterance: Utterance) -> MatchResult:
        """Match the exact templates. Should check for a keyword first, to reject chat quickly."""
        return None

    def resolve_frame(self, utterance: Utterance) -> MatchResult:
        """Parse the arguments of `utterance.frame.tool`. Omit an uncertain value, so that the tool asks."""
        return None

    def match_choice(self, utterance: Utterance, pending: PendingQuestion) -> MatchResult:
        """Tried first, because "the ten minute timer" may select a timer instead of setting one."""
        return None

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> MatchResult:
        """Tried if no template matches."""
        return None

    def match_reference(self, utterance: Utterance, previous: PreviousCommand) -> MatchResult:
        """Match a request about the referent of `previous`: "turn it off". Tried before the templates."""
        return None

    def match_ringing_reference(self, utterance: Utterance) -> MatchResult:
        """Match a request about the timer or alarm that is ringing: "do that again"."""
        return None

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> MatchResult:
        """Return `command` with the values in `fragment`, or None unless those cover all of its words."""
        return None


def list_recipient_names(registry: DeviceRegistry) -> list[str]:
    """Return the names of people, rooms and devices. Runs in a parser thread, so it iterates over copies."""
    people, devices = list(registry.people.values()), list(registry.devices.values())
    names = [name for device in devices if not device.revoked for name in (device.room, device.name) if name]
    return [*(person.name for person in people), *dict.fromkeys(names)]
