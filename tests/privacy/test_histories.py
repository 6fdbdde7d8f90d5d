"""Generated multi-person histories, with a unique marker word in every source of content.

Two properties hold after every step: the cloud has received only the markers that a request needed, and
a deletion has changed no row of another person.
"""

import base64
import itertools
import random
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, timedelta

import pytest

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.features.calendar.repository import EventRepository
from gateway.fleet.device_registry import Caller, Device
from gateway.store.database import Store
from tests.support.fake_servers import make_tool_call
from tests.support.fake_services import build_icalendar
from tests.support.in_process_agent import open_agent

pytestmark = pytest.mark.integration

# Ordinary nouns, so that redaction cannot hide a leak.
MARKERS = """
    trombone accordion banjo cello ukulele xylophone harmonica tambourine saxophone clarinet bassoon trumpet
    wheelbarrow trowel hosepipe lawnmower chisel spanner stepladder paintbrush sandpaper screwdriver
    colander spatula saucepan teapot toaster corkscrew ladle whisk grater skillet thermos tablecloth
    kayak surfboard skateboard trampoline frisbee hammock snorkel unicycle toboggan paddle racket dartboard
    parsnip radish turnip aubergine artichoke asparagus beetroot cauliflower courgette pumpkin rhubarb spinach
    stapler envelope crayon notebook calculator highlighter clipboard easel inkwell paperclip protractor
    cardigan raincoat mitten scarf sandal waistcoat slipper poncho apron beret shoelace sweatshirt
    lampshade bookshelf cushion doormat duvet footstool wardrobe armchair curtain carpet bathtub pillowcase
    telescope compass lantern hourglass barometer microscope kaleidoscope projector typewriter gramophone
"""
SENSITIVE_TEXTS = ["pregnancy test", "divorce lawyer", "debt collector", "chemotherapy", "burglar alarm code"]
STEP_COUNT = 50
TOMORROW = date.today() + timedelta(1)
READ_TOOL_CALLS = {
    "list": ("read_list", {"list": "shopping"}),
    "reminder": ("list_reminders", {}),
    "calendar": ("calendar_events", {"start": TOMORROW.isoformat()}),
    "note": ("search_notes", {}),
}


@dataclass
class Item:
    source: str
    author: str
    local_only: bool


@dataclass
class Speaker:
    caller: Caller
    messages: list = field(default_factory=list)  # the history, if `resends_history`
    resends_history: bool = False

    @property
    def is_adult(self):
        return self.caller.role == "member"


class Simulation:
    def __init__(self, agent, model, cloud, seed):
        self.agent, self.model, self.cloud, self.random = agent, model, cloud, random.Random(seed)
        self.unused_markers = self.random.sample(MARKERS.split(), len(MARKERS.split()))
        self.items, self.speakers, self.counts, self.numbers = {}, [], Counter(), itertools.count()

    async def add_speaker(self, role):
        devices = self.agent.devices
        if role:
            caller = await self.agent.create_caller(f"{role} {next(self.numbers)}", role)
        else:
            caller = devices.get_caller(await devices.add_device(Device("", "speaker")))
        self.speakers.append(Speaker(caller, resends_history=self.random.random() < 0.3))

    def create_content(self, speaker, source, *, may_be_sensitive=True):
        marker = self.unused_markers.pop()
        is_sensitive = may_be_sensitive and self.random.random() < 0.25
        self.items[marker] = Item(source, speaker.caller.owner_id, is_sensitive or not speaker.is_adult)
        return marker, f"{marker} {self.random.choice(SENSITIVE_TEXTS)}" if is_sensitive else marker

    async def send_turn(self, speaker, text, *, allowed=(), script=()):
        """Assert that the cloud receives only `allowed` markers, and return those that it received."""
        self.cloud.reset().script = list(script)
        self.model.reset().script = [lambda body: [f"You said {' '.join(find_markers(str(body)))}."]]
        reply = await self.agent.run_turn(speaker.caller, text, speaker.messages)
        if speaker.resends_history:
            speaker.messages += [("user", text), ("assistant", reply.text)]
        sent_markers = set(find_markers(self.cloud.received_text))
        assert sent_markers <= {marker for marker in allowed if not self.items[marker].local_only}, text
        assert speaker.is_adult or not self.cloud.requests, text
        self.counts["sent"] += len(sent_markers)
        return sent_markers

    async def store_by_voice(self, speaker):
        source, template = self.random.choice(
            [
                ("list", "add {} to the shopping list"),
                ("reminder", "remind me tomorrow at nine about the {}"),
                ("note", "remember that the {} is in the loft"),
                ("chat", "I bought a {} on Saturday"),
            ]
        )
        marker, content = self.create_content(speaker, source)
        await self.send_turn(speaker, template.format(content), allowed=[marker] if source != "chat" else [])
        if self.random.random() < 0.25:
            await self.send_turn(speaker, self.random.choice(["keep this private", "請保密"]))
            self.items[marker].local_only = True
            next_marker, content = self.create_content(speaker, "chat", may_be_sensitive=False)
            self.items[next_marker].local_only = True
            await self.send_turn(speaker, f"search the web for the price of a {content}")

    async def store_without_a_turn(self, speaker):
        """Imports, subscriptions and the console store content without a local-only label."""
        agent, person = self.agent, speaker.caller.person and speaker.caller.person.id
        source = self.random.choice(["calendar", "subscription", "note", "reminder"])
        marker, content = self.create_content(speaker, source.replace("subscription", "calendar"))
        events = build_icalendar(
            f"UID:{marker}\nSUMMARY:{content}\nDTSTART:{TOMORROW:%Y%m%d}T090000"
        ).encode()
        if source == "subscription":
            event_store = await agent.resolve_instance(EventRepository)
            await event_store.import_file(
                events, DataLabels(speaker.caller.owner_id, untrusted=True), f"feed {next(self.numbers)}"
            )
        elif source == "calendar":
            await agent.call_operation(
                "import_calendar", {"file": base64.b64encode(events).decode(), "person": person}
            )
        elif source == "note":
            await agent.call_operation(
                "add_note", {"text": f"the {content} is in the shed", "person": person}
            )
        elif speaker.caller.role != "guest":
            await agent.call_operation(
                "add_reminder", {"text": content, "at": f"{TOMORROW}T10:00", "person": person}
            )

    async def request_cloud_read(self, speaker):
        """The cloud echoes every marker that it receives, so resent history would leak them."""
        source = self.random.choice(list(READ_TOOL_CALLS))
        marker, content = self.create_content(speaker, "chat")
        readable = [
            candidate
            for candidate, item in self.items.items()
            if item.source == source
            and (source == "list" or item.author in (speaker.caller.owner_id, HOUSEHOLD))
        ]

        def echo_result(body):
            return [f"I found {', '.join(find_markers(str(body)))}."]

        allowed, script = [marker, *readable], [[make_tool_call(*READ_TOOL_CALLS[source])], echo_result]
        await self.send_turn(
            speaker, f"Ask the cloud for advice on buying a {content}", allowed=allowed, script=script
        )
        if self.random.random() < 0.4:
            self.counts["follow-up"] += bool(
                await self.send_turn(speaker, "and tomorrow?", allowed=allowed, script=[echo_result])
            )

    async def send_unrelated_request(self, speaker):
        await self.send_turn(
            speaker, self.random.choice(["will it rain tomorrow", "what's in the news today"])
        )

    async def delete_data(self, speaker):
        owner = speaker.caller.owner_id
        own_markers = [marker for marker, item in self.items.items() if item.author == owner]
        other_ids = set(self.agent.devices.people) - {owner}
        before = await self.snapshot_rows(other_ids)
        match self.random.choice(["last", "topic", "topic", "everything", "person"]):
            case "last":
                await self.send_turn(speaker, "forget that")
            case "topic" if self.items:  # may be another person's marker, which must not be deleted
                await self.send_turn(
                    speaker, f"forget about the {self.random.choice(own_markers + list(self.items))}"
                )
                await self.send_turn(speaker, "yes")
            case "everything":
                await self.send_turn(speaker, "forget everything")
                await self.send_turn(speaker, "yes")
            case "person" if speaker.caller.person:
                await self.agent.call_operation("remove_person", {"name": owner})
                self.speakers.remove(speaker)
                await self.add_speaker(speaker.caller.role)
        assert await self.snapshot_rows(other_ids) == before
        self.counts["compared rows"] += len(before)

    async def snapshot_rows(self, other_ids):
        """Return every row that `other_ids` own, and their items on the shared list."""
        store, rows = await self.agent.resolve_instance(Store), []
        tables = await store.fetch_rows(
            "SELECT m.name, c.name FROM sqlite_schema m, pragma_table_info(m.name) c"
            " WHERE m.type = 'table' AND c.name IN ('owner', 'person')"
        )
        for table, column in tables:
            rows += [
                (table, *row)
                for row in await store.fetch_rows(f"SELECT * FROM {table}")
                if row[column] in other_ids
            ]
        for row in await store.fetch_rows("SELECT * FROM list_items WHERE owner = ?", HOUSEHOLD):
            if any(self.items[marker].author in other_ids for marker in find_markers(row["text"])):
                rows.append(tuple(row))
        return rows


def find_markers(text):
    return sorted(set(re.findall(r"[a-z]+", text.lower())) & set(MARKERS.split()))


@pytest.mark.parametrize("seed", range(4))
async def test_cloud_gets_only_required_markers_and_deletion_is_isolated(
    tmp_path, fake_ollama, fake_cloud, encoder, seed
):
    async with open_agent(
        tmp_path,
        local={"url": fake_ollama.url, "model": "smollm2-360m"},
        cloud={"url": fake_cloud.url, "requests_a_minute": 100_000, "daily_tokens": 10**9},
        tools={"background_after": 600, "confirm_seconds": 300},
    ) as agent:
        simulation = Simulation(agent, fake_ollama, fake_cloud, seed)
        for role in ("member", "member", "member", "child", "guest", None):
            await simulation.add_speaker(role)
        weights = {
            simulation.store_by_voice: 6,
            simulation.store_without_a_turn: 3,
            simulation.request_cloud_read: 5,
            simulation.send_unrelated_request: 3,
            simulation.delete_data: 3,
        }
        for step in simulation.random.choices(list(weights), list(weights.values()), k=STEP_COUNT):
            await step(simulation.random.choice(simulation.speakers))
        assert simulation.counts["sent"] and simulation.counts["compared rows"], simulation.counts
