"""An in-process agent with the real NLU, a fake LLM and a manual clock. Its state is read as facts."""

import secrets
import tempfile
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from bench.understanding.facts import MAX_OCCURRENCES, Fact
from bench.understanding.weather_server import serve_weather
from gateway.agent.dialog import DialogStore
from gateway.core.clock import Clock
from gateway.core.data_labels import DataLabels
from gateway.features.calendar.repository import EventRepository
from gateway.features.lists.repository import ListRepository
from gateway.features.scheduling.repository import ScheduleRepository
from gateway.features.scheduling.scheduler import Scheduler
from gateway.fleet.device_registry import Device
from gateway.fleet.outbox import Outbox
from gateway.llm.ollama_client import OllamaModel
from gateway.memory.repository import MemoryRepository, get_full_text
from gateway.pipeline.events import TurnCompleted
from gateway.store.database import Store
from gateway.tools.tool import ToolContext
from tests.support.fake_models import FakeLlm
from tests.support.in_process_agent import InProcessAgent, open_agent
from tests.support.manual_clock import ManualClock

ZONE = ZoneInfo("Europe/London")
CALENDAR_SPAN = timedelta(days=800)  # holds MAX_OCCURRENCES of a monthly event
TICK_SECONDS = 0.001  # orders the stored records, and changes no rounded value


class BenchmarkClock(ManualClock):
    def get_uptime(self):
        return self.uptime


@dataclass(frozen=True)
class Exchange:
    text: str
    reply: str
    route: str  # or the error code of a failed turn
    is_question: bool
    is_confirmation: bool


@dataclass
class BenchmarkHub:
    agent: InProcessAgent
    clock: Clock
    store: Store
    dialogs: DialogStore
    schedule: ScheduleRepository
    scheduler: Scheduler
    outbox: Outbox
    lists: ListRepository
    events: EventRepository
    memories: MemoryRepository

    @asynccontextmanager
    async def open_conversation(self, language):
        """The speaker is a new person. What the household shares is deleted afterwards."""
        devices, name = self.agent.devices, f"Speaker {secrets.token_hex(4)}"
        person = await devices.people.add_person(name, "member")
        device = await devices.add_device(Device("", name, person=person.id, language=language))
        with self.outbox.subscribe_device(lambda: devices.get_caller(device)):
            yield Conversation(self, devices.get_caller(device))
        for entry_id in self.schedule.list_entry_ids():
            await self.schedule.delete_entry(entry_id)
        await self.store.fetch_rows("DELETE FROM list_items")


class Conversation:
    def __init__(self, hub, caller):
        self.exchanges, self._hub, self._caller = [], hub, caller

    async def run_turn(self, text):
        result = await self._hub.agent.run_turn(self._caller, text)
        self._hub.clock.advance_time(TICK_SECONDS)
        event = result.terminal_event
        is_completed = isinstance(event, TurnCompleted)
        route, is_question = event.route if is_completed else event.code.value, is_completed and event.listen
        is_confirmation = self._hub.dialogs.get_state(self._caller).confirmation is not None
        self.exchanges.append(Exchange(text, result.text, route, is_question, is_confirmation))
        return self.exchanges[-1]

    async def fire_next_entry(self):
        hub = self._hub
        if entries := [entry for entry in hub.schedule.list_by_due_time() if entry.is_running]:
            hub.clock.advance_time(entries[0].get_remaining_seconds(hub.schedule.read_clock()) + TICK_SECONDS)
            await hub.scheduler.poll_entries()

    async def store_facts(self, facts):
        context = ToolContext("", self._caller, DataLabels(self._caller.owner_id))
        for fact in facts:
            if fact.kind == "note":
                self._hub.clock.advance_time(TICK_SECONDS)
            tool, arguments = _build_tool_call(fact)
            arguments = {name: value for name, value in arguments.items() if value}
            result = await self._hub.agent.tools.tools[tool].run(arguments, context)
            if result.status != "ok":
                raise ValueError(f"{tool} failed for the initial fact '{fact}': {result.message}")

    async def read_facts(self):
        hub, owner_id = self._hub, self._caller.owner_id
        entries = [entry for entry in hub.schedule.list_by_due_time() if not entry.fired_at]
        return [
            *(_convert_entry(entry, hub.schedule.read_clock()) for entry in entries),
            *(Fact("ringing", item.text) for item in hub.outbox.list_due(self._caller)),
            *(Fact("item", row["text"], row["list"]) for row in await hub.lists.read_visible_items(None)),
            *(Fact("note", get_full_text(row)) for row in await hub.memories.list_notes([owner_id])),
            *await self._read_events(),
        ]

    async def _read_events(self):
        start, series = self._hub.clock.get_datetime(ZONE).replace(hour=0, minute=0), defaultdict(list)
        for event in await self._hub.events.find_events(self._caller.owner_id, start, start + CALENDAR_SPAN):
            series[event.occurrence.title, event.occurrence.location, event.ical].append(event.occurrence)
        return [
            _build_series(
                "event", f"{title} {location}".strip(), [item.start for item in items], items[0].end
            )
            for (title, location, _), items in series.items()
        ]


@asynccontextmanager
async def open_hub(now, places):
    clock = BenchmarkClock(now.replace(tzinfo=ZONE).timestamp(), uptime=1000)
    overrides = {Clock: clock, OllamaModel: FakeLlm()}
    with tempfile.TemporaryDirectory() as directory:
        async with (
            serve_weather(places, now.date()) as weather,
            open_agent(Path(directory), overrides, timezone=ZONE.key, services={"weather": weather}) as agent,
        ):
            yield await agent.resolve_instance(BenchmarkHub)


def _build_tool_call(fact):
    start = fact.starts[0] if fact.starts else None
    repeat = fact.weekdays and f"FREQ=WEEKLY;BYDAY={','.join(fact.weekdays)}"
    return {
        "timer": ("set_timer", {"seconds": fact.seconds, "name": fact.text}),
        "alarm": ("set_alarm", {"at": start, "repeat": repeat, "name": fact.text}),
        "reminder": ("set_reminder", {"at": start, "repeat": repeat, "text": fact.text}),
        "event": ("calendar_add", {"start": start, "repeat": repeat and "weekly", "title": fact.text}),
        "item": ("add_to_list", {"list": fact.subject, "items": [fact.text]}),
        "note": ("save_note", {"text": fact.text}),
    }[fact.kind]


def _convert_entry(entry, now):
    if entry.kind == "timer":
        kind = "timer" if entry.is_running else "paused"
        return Fact(kind, entry.text, seconds=round(entry.get_remaining_seconds(now)))
    starts, occurrence = [], entry
    while occurrence and len(starts) < MAX_OCCURRENCES:
        starts.append(datetime.fromtimestamp(occurrence.due, ZONE))
        occurrence = occurrence.rrule and occurrence.with_next_occurrence(occurrence.due, ZONE)
    return _build_series(entry.kind, entry.text, starts)


def _build_series(kind, text, starts, end=None):
    starts = tuple(start.isoformat()[:16] for start in starts[:MAX_OCCURRENCES])
    end_time = f"{end:%H:%M}" if isinstance(end, datetime) else ""
    return Fact(kind, text, starts=starts, occurrence_count=len(starts), end=end_time)
