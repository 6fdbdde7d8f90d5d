"""The sensitivity classifier's labelled texts: model-written ones, and public rows as ordinary ones.

A section of a written file is `[form topic]`. The form is `statement`, `request`, `question`, `fragment`
(a calendar title, list item or entity state) or `result` (a line of a tool's output or of a document), and
the topic is a `Topic` or `ordinary`.
"""

import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from gateway.privacy.sensitivity.classifier import match_lexicon
from models.routing.corpus import Sentence, convert_public_rows, load_synthetic_sentences

ORDINARY = "ordinary"
# Public intents that border on a sensitive topic, so that neither label would be right for all their rows.
AMBIGUOUS_INTENTS = {
    "vaccines",
    "insurance",
    "insurance_change",
    "improve_credit_score",
    "international_visa",
}
AMBIGUOUS_ROUTING_SECTIONS = ("home", "notes", "circumstances")
# Slots whose values resemble calendar titles and list items.
FRAGMENT_SLOTS = {
    "event_name",
    "person",
    "place_name",
    "business_name",
    "food_type",
    "list_name",
    "device_type",
}
# Requests that embed a text of each form. They also occur with ordinary texts, and empty.
TEMPLATES = {
    ("en", "fragment"): [
        "add {} to my calendar", "put {} on the list", "remind me about {} tomorrow", "{} on Tuesday at 3",
        "move {} to Friday", "when is {}", "{} with Sam", "cancel {}", "{} 10:30", "I have {} next week",
    ],
    ("en", "statement"): [
        "remember that {}", "text Anna that {}", "note that {}", "{}, what's the weather tomorrow",
        "{}, so set an alarm for seven", "by the way, {}", "{} and I don't know what to do",
        "Buy some bread. {}.", "tell Mum {}", "{}, can you look something up for me",
    ],
    ("en", "request"): ["ask the cloud to {}", "can you {}", "please {}", "use the cloud to {}"],
    ("zh", "request"): ["问一下云端，{}", "麻烦{}"],
    ("zh", "fragment"): [
        "把{}加到日历", "清单里加上{}", "明天提醒我{}", "周二下午三点{}", "把{}改到周五", "{}是什么时候",
        "取消{}", "我下周有{}",
    ],
    ("zh", "statement"): [
        "记一下，{}", "告诉小安{}", "{}，明天天气怎么样", "{}，定个七点的闹钟", "对了，{}", "{}，怎么办",
        "买点面包。{}。", "{}，帮我查一下",
    ],
}  # fmt: skip


def load_written_texts(directory: Path = Path(__file__).parent, name: str = "sentences") -> list[Sentence]:
    """Read `directory/name.LANG.txt`. Each `kind` is a form."""
    return [
        sentence
        for file in sorted(directory.glob(f"{name}.*.txt"))
        for sentence in load_synthetic_sentences(file)
    ]


def get_label(sentence: Sentence) -> str:
    """Return a `Topic` or `ORDINARY`."""
    return sentence.topic.split()[1] if sentence.is_synthetic else ORDINARY


def embed_in_template(sentence: Sentence) -> Iterator[Sentence]:
    """Yield `sentence` inside one request, if its form has templates."""
    if templates := TEMPLATES.get((sentence.lang, sentence.kind or "")):
        template = random.Random(sentence.text).choice(templates)
        yield replace(sentence, text=template.format(sentence.text.rstrip(".")))


def list_empty_templates() -> list[Sentence]:
    """Return each template with nothing in it, as an ordinary text."""
    return [
        Sentence(
            template.format("").strip(" ,.，。"), lang, "request", f"request {ORDINARY}", is_synthetic=True
        )
        for (lang, _), templates in TEMPLATES.items()
        for template in templates
    ]


def load_routing_texts() -> list[Sentence]:
    """Return the router's written sentences on health, and those of its sections that are ordinary."""
    sentences = load_written_texts(Path(__file__).parent.with_name("routing"))
    return [sentence for sentence in sentences if get_label(sentence) == "health"] + [
        replace(sentence, topic=f"{sentence.kind} {ORDINARY}")
        for sentence in sentences
        if get_label(sentence) not in ("health", *AMBIGUOUS_ROUTING_SECTIONS)
        and not match_lexicon(sentence.text)
    ]


def select_ordinary_texts(rows: list[dict[str, Any]]) -> list[Sentence]:
    """Return the public `rows` and their slot values, except those that may be sensitive."""
    fragments = {
        (slot["value"], row["lang"]): None
        for row in rows
        for slot in row["slots"]
        if slot["type"] in FRAGMENT_SLOTS
    }
    texts = [
        *convert_public_rows(rows),
        *(Sentence(text, lang, "fragment", "slot") for text, lang in fragments),
    ]
    return [
        sentence
        for sentence in texts
        if sentence.topic not in AMBIGUOUS_INTENTS and not match_lexicon(sentence.text)
    ]
