"""The output of the intent model: the tool that an utterance asks for, and the spans of its slots."""

from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Literal

from gateway.locales.normalization import fold_case

# text: a reminder's subject, an event's title, a timer's or alarm's name, a note, or a search query.
# item: one list item. list: a list's name. place: a town, country or time zone. person: a recipient.
# time: any words that specify a time, date, duration or recurrence, whether or not they can be parsed.
SlotName = Literal["text", "item", "list", "place", "person", "time"]


@dataclass(frozen=True, slots=True)
class SlotSpan:
    name: SlotName
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class IntentFrame:
    tool: str | None  # None if no built-in tool is probable enough
    is_doubtful: bool = False
    slots: tuple[SlotSpan, ...] = ()
    candidates: tuple[str, ...] = ()  # the plausible tools, most probable first

    def slice_slots(self, start: int, end: int) -> IntentFrame:
        """Return the frame of the text from `start` to `end`."""
        slots = (
            SlotSpan(slot.name, max(slot.start, start) - start, min(slot.end, end) - start)
            for slot in self.slots
        )
        return replace(self, slots=tuple(slot for slot in slots if slot.start < slot.end))

    def align_slots(self, text: str, normalized: str) -> IntentFrame:
        """Convert the slots' offsets from `text` to `normalized`, its normalized form."""
        if not self.slots:
            return self
        source, target = _index_characters(fold_case(text)), _index_characters(normalized)
        matcher = SequenceMatcher(None, list(source.values()), list(target.values()), autojunk=False)
        source_offsets, target_offsets = list(source), list(target)
        offsets = {
            source_offsets[source_start + step]: target_offsets[target_start + step]
            for source_start, target_start, size in matcher.get_matching_blocks()
            for step in range(size)
        }
        slots = [
            SlotSpan(slot.name, aligned[0], aligned[-1] + 1)
            for slot in self.slots
            if (aligned := [offsets[offset] for offset in range(slot.start, slot.end) if offset in offsets])
        ]
        return replace(self, slots=tuple(slots))


def _index_characters(text: str) -> dict[int, str]:
    return {offset: character for offset, character in enumerate(text) if character.isalnum()}
