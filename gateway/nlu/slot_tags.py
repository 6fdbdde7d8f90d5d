"""The slot tagger's tags, and their conversion to spans."""

from collections.abc import Sequence
from typing import cast, get_args

import numpy as np
from numpy.typing import NDArray

from gateway.nlu.frames import SlotName, SlotSpan

NO_SLOT = "none"
# Items can be adjacent, as in "eggs milk bread", so "item" tags only the first word of each.
ITEM_CONTINUATION = "item_continuation"
TAGS: tuple[str, ...] = (NO_SLOT, ITEM_CONTINUATION, *get_args(SlotName))  # in output order


def decode_slots(logits: NDArray[np.float32], word_spans: Sequence[tuple[int, int]]) -> tuple[SlotSpan, ...]:
    """Merge the words' most probable tags into slots. `logits` has a row per word and a column per tag."""
    slots: list[SlotSpan] = []
    previous_name = NO_SLOT
    for index, (start, end) in zip(logits.argmax(axis=1), word_spans, strict=True):
        tag = TAGS[index]
        name = "item" if tag == ITEM_CONTINUATION else tag
        if name != NO_SLOT:
            if name == previous_name and tag != "item":
                start = slots.pop().start
            slots.append(SlotSpan(cast(SlotName, name), start, end))
        previous_name = name
    return tuple(slots)
