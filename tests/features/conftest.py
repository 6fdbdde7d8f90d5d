"""Runs the built-in features on a real store, tool executor and outbox, with a manual clock."""

from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from gateway.app.bootstrap import open_container
from gateway.app.components import call_components
from gateway.core.data_labels import DataLabels
from gateway.core.injection import Lifespan
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.features.scheduling.repository import ScheduleRepository
from gateway.features.scheduling.scheduler import Scheduler
from gateway.fleet.device_registry import Device, DeviceRegistry
from gateway.fleet.outbox import Outbox
from gateway.llm.embedding_model import EmbeddingModel
from gateway.llm.types import ToolCall
from gateway.nlu.command import DialogContext, PendingQuestion
from gateway.nlu.intent_model import IntentModel
from gateway.nlu.interpreter import Interpreter
from gateway.privacy.egress import EgressGateway
from gateway.store.database import Store
from gateway.tools.executor import ToolExecutor
from gateway.tools.schedule import ClockReading
from gateway.tools.skills.loader import SkillSet
from gateway.tools.tool import ToolContext
from tests.support.fake_models import FakeEmbeddingModel, FakeIntentModel

COMPONENTS = [
    f"features.{name}" for name in ("scheduling", "lists", "announcements", "arithmetic", "calendar")
]
BERLIN = ZoneInfo("Europe/Berlin")


def parse_timestamp(wall_time):
    return datetime.fromisoformat(wall_time).replace(tzinfo=BERLIN).timestamp()


class ManualLifespan(Lifespan):
    """Collects background tasks instead of starting them."""

    def __init__(self):
        super().__init__()
        self.tasks = []

    def start_task(self, coroutine):
        self.tasks.append(coroutine)


class FeatureHarness:
    """The clock starts at 22:00 on Friday 26 March 2027. DST begins on the following Sunday."""

    def __init__(self, directory):
        self._paths, self._stack = DataPaths(directory, directory), AsyncExitStack()
        self.now = ClockReading(parse_timestamp("2027-03-26T22:00"), 5000, "first boot")
        self._questions = {}

    async def start(self):
        """Start or restart the features. The test polls the scheduler, through `advance_clock`."""
        await self.close()
        self._lifespan = await self._stack.enter_async_context(ManualLifespan())
        settings = Settings(timezone="Europe/Berlin")
        overrides = {
            Lifespan: self._lifespan,
            EmbeddingModel: FakeEmbeddingModel(),
            IntentModel: FakeIntentModel(),
            EgressGateway: None,
            SkillSet: SkillSet([], settings.privacy),
        }
        container = await self._stack.enter_async_context(open_container(self._paths, settings, overrides))
        resolve = self.resolve_instance = container.resolve_instance
        self.schedule = await resolve(ScheduleRepository)
        self.schedule.read_clock = lambda: self.now
        await call_components(container, COMPONENTS)
        while self._lifespan.tasks:
            self._lifespan.tasks.pop().close()
        self.store, self.outbox = await resolve(Store), await resolve(Outbox)
        self.devices, self.scheduler = await resolve(DeviceRegistry), await resolve(Scheduler)
        self._executor, self._interpreter = await resolve(ToolExecutor), await resolve(Interpreter)

    async def close(self):
        await self._stack.aclose()

    async def add_caller(self, name=None, role="member", **device):
        people = self.devices.people
        person = name and (people.find_person(name) or await people.add_person(name, role))
        draft = Device("", f"device {len(self.devices.devices)}", person=person and person.id, **device)
        return self.devices.get_caller(await self.devices.add_device(draft))

    def build_context(self, caller=None, **labels):
        caller = caller or self.caller
        return ToolContext("turn", caller, DataLabels(caller.owner_id, **labels))

    async def call_tool(self, tool, arguments, caller=None, **labels):
        call = ToolCall("", tool, dict(arguments))
        return await self._executor.execute_preauthorized(call, self.build_context(caller, **labels), "test")

    async def schedule_add_milk(self):
        """Schedule an action for one hour from now."""
        call = ToolCall("", "add_to_list", {"list": "shopping", "items": ["milk"]})
        at = datetime.fromtimestamp(self.now.wall + 3600, UTC)
        await self.schedule.schedule_call(call, self.build_context(), at, "add milk")

    async def send_text(self, text, caller=None):
        """Return the reply without its delivery warning, or None if `text` is not a command."""
        caller = caller or self.caller
        pending = self._questions.pop(caller.conversation_id, None)
        commands = self._interpreter.interpret_text(
            text, self.now.wall, caller, DialogContext(pending)
        ).commands
        [command] = commands or [None]
        result = command and await self.call_tool(command.tool, command.arguments, caller)
        if result and result.question:
            self._questions[caller.conversation_id] = PendingQuestion(result.question, command, self.now.wall)
        return result and result.message.split(" Nothing can ring")[0].split("现在没有能响铃")[0]

    async def advance_clock(self, seconds=0, *, until=None, jump=0, acknowledge=True):
        """Advance both clocks, or only the wall clock by `jump`. Returns the pending announcements."""
        seconds = parse_timestamp(until) - self.now.wall if until else seconds
        self.now = replace(self.now, wall=self.now.wall + seconds + jump, uptime=self.now.uptime + seconds)
        await self.scheduler.poll_entries()
        while self._lifespan.tasks:
            await self._lifespan.tasks.pop(0)
        pending = list(self.outbox.pending.values())
        for announcement in pending if acknowledge else ():
            await self.outbox.withdraw_announcement(announcement.id)
        return [announcement.text for announcement in pending]

    async def simulate_reboot(self, wall_time, *, is_settled=True):
        self.now = ClockReading(parse_timestamp(wall_time), 20, self.now.boot_id + " and another", is_settled)
        await self.start()


@pytest.fixture
async def features(tmp_path):
    features = FeatureHarness(tmp_path)
    await features.start()
    features.caller = await features.add_caller("Maya")
    yield features
    await features.close()
