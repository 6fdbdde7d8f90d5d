"""Samples sentences from the model-written templates in a language's directory.

In a `.txt` file, `[set_timer 10]` starts a section, with its label and the most sentences that one template
yields. A label such as `read_list|other` accepts either class. `<name> = a|b` defines a rule, and an indented
line continues it. In a template or rule, `(a|b)` is a choice, `<name>` expands a rule, and `{time:...}` marks
a slot.
"""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from gateway.nlu.frames import SlotName, SlotSpan

ATTEMPTS_PER_SENTENCE = 2  # duplicates are dropped, so a template with few variants yields fewer sentences
FILLER_PROBABILITY = 0.2

_RULE_DEFINITION = re.compile(r"^<(\w+)> = (.*)$", re.MULTILINE)
_RULE = re.compile(r"<(\w+)>")
_CHOICE = re.compile(r"\(([^()]*)\)")
_SLOT = re.compile(r"\{(\w+):([^{}]*)\}")


@dataclass(frozen=True)
class SampledSentence:
    text: str
    classes: tuple[str, ...]
    slots: tuple[SlotSpan, ...]


def sample_sentences(
    directories: Sequence[Path], extra_rules: Mapping[str, str]
) -> Iterator[SampledSentence]:
    """Each template has its own seed, so that editing one leaves the other templates' sentences unchanged."""
    files = [file for directory in directories for file in sorted(directory.glob("*.txt"))]
    source = "\n".join(file.read_text("utf-8") for file in files)
    source = re.sub(r"\n +", "|", source)
    rules = {**extra_rules, **dict(_RULE_DEFINITION.findall(source))}
    label, limit = "", "0"
    for line in _RULE_DEFINITION.sub("", source).splitlines():
        if line.startswith("["):
            label, limit = line.strip("[]").split()
        elif line and not line.startswith("#"):
            rng = random.Random(line)
            variants = [expand_template(line, rules, rng) for _ in range(int(limit) * ATTEMPTS_PER_SENTENCE)]
            for variant in list(dict.fromkeys(variants))[: int(limit)]:
                template = f"<prefix>{variant}<suffix>" if rng.random() < FILLER_PROBABILITY else variant
                text, slots = extract_slots(expand_template(template, rules, rng))
                yield SampledSentence(text, tuple(label.split("|")), slots)


def expand_template(template: str, rules: Mapping[str, str], rng: random.Random) -> str:
    """Return one random variant of `template`, with its slot markers."""
    text = f"({template})"
    while _CHOICE.search(text):
        while _CHOICE.search(text):
            text = _CHOICE.sub(lambda match: rng.choice(match[1].split("|")), text)
        text = _RULE.sub(lambda match: f"({rules[match[1]]})", text)
    return " ".join(text.split()).replace(" ,", ",")


def extract_slots(marked_text: str) -> tuple[str, tuple[SlotSpan, ...]]:
    """Return the text without slot markers, and the slots' spans in it."""
    text, *parts = _SLOT.split(marked_text)
    slots = []
    for name, value, following in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        slots.append(SlotSpan(cast(SlotName, name), len(text), len(text) + len(value)))
        text += value + following
    if markup := re.search(r"[(){}<>|]", text):
        raise ValueError(f"Unbalanced {markup[0]!r} in the template that produced {marked_text!r}")
    return text, tuple(slots)
