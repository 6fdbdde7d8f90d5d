"""The model-written evaluation sets. Each split has a household, commands, and requests with a pause."""

import random
import tomllib
from dataclasses import dataclass
from pathlib import Path

from bench.speech.clips import VOICES

SPLITS = ("dev", "test")
CHAT_KIND = "chat"  # sentences that must not become commands
PAUSE_MARKER = " | "
PAUSES_MS = (200, 250, 300, 350, 400, 450, 500, 550, 600)


@dataclass(frozen=True)
class Household:
    people: list[str]
    contacts: list[str]
    shopping_list: list[str]
    places: list[str]  # known to the weather service
    floors: dict[str, list[str]]  # the rooms of each floor
    entities: dict[str, list[list[str]]]  # by domain: name, room, state and an optional device class

    @property
    def room_floors(self):
        return {room: floor for floor, rooms in self.floors.items() for room in rooms}


@dataclass(frozen=True)
class Request:
    kind: str
    parts: tuple[str, ...]  # the text before and after the pause, if it has one
    given: tuple[str, ...]  # text turns that create the state which it refers to
    voice: str
    pause_ms: int

    @property
    def text(self):
        return " ".join(self.parts)


def load_household(split):
    return Household(**_read_toml("household", split))


def load_requests(name, split):
    """The order is shuffled with a fixed seed, so that any prefix is a sample of every kind and voice."""
    rows = [
        (group["kind"], tuple(text.split(PAUSE_MARKER)), tuple(group.get("given", ())))
        for group in _read_toml(name, split)["group"]
        for text in group["texts"]
    ]
    random.Random(0).shuffle(rows)
    return [
        Request(*row, VOICES[index % len(VOICES)], PAUSES_MS[index % len(PAUSES_MS)])
        for index, row in enumerate(rows)
    ]


def _read_toml(name, split):
    return tomllib.loads(Path(__file__).with_name(f"{name}.{split}.toml").read_text("utf-8"))
