"""Runs the pipeline and the agent on the test's event loop, with no transport."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

from gateway.admin.dispatcher import OperationDispatcher
from gateway.agent.agent import Agent
from gateway.agent.turn_context import ClientHistoryMessage
from gateway.app.bootstrap import open_container
from gateway.app.components import SERVICE_COMPONENTS, call_components
from gateway.core.clock import Clock
from gateway.core.injection import DaemonState, Lifespan
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.fleet.device_registry import Device, DeviceRegistry
from gateway.llm.embedding_model import EmbeddingModel
from gateway.llm.ollama_client import OllamaModel
from gateway.llm.types import ToolSpec
from gateway.nlu.intent_model import IntentModel
from gateway.pipeline.events import ReplyChunk
from gateway.pipeline.request import Stage, TurnRequest
from gateway.pipeline.turn import Pipeline
from gateway.speech.engines import EngineLoader
from gateway.tools.registry import ToolRegistry
from gateway.tools.tool import Tool, ToolResult
from tests.support.daemon_process import CACHE_DIRECTORY, TOOL_TIMEOUTS
from tests.support.fake_models import FakeEmbeddingModel, FakeIntentModel, FakeLlm
from tests.support.fake_speech import FakeEngineLoader
from tests.support.in_process_hub import load_embedding_model
from tests.support.virtual_time import LoopClock, VirtualTimeLoop

TEXT_SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "additionalProperties": False}


@dataclass
class TurnResult:
    text: str
    terminal_event: object
    turn_id: str


class InProcessAgent:
    """Use `resolve_instance` for any component that is not an attribute."""

    def __init__(
        self,
        agent: Agent,
        pipeline: Pipeline,
        llm: OllamaModel,
        devices: DeviceRegistry,
        tools: ToolRegistry,
        dispatcher: OperationDispatcher,
    ):
        self.agent, self.pipeline, self.llm, self.devices, self.tools = agent, pipeline, llm, devices, tools
        self.call_operation = dispatcher.call_operation
        self.executed_calls = []

    def register_tool(
        self, name, handler=None, parameters=TEXT_SCHEMA, description="A tool of the test.", **options
    ):
        async def record_call(arguments, context):
            self.executed_calls.append((name, dict(arguments)))
            return await handler(arguments) if handler else ToolResult("ok", "It worked.")

        spec = ToolSpec(name, description, parameters)
        self.tools.register_tools(name, [Tool(spec, options.pop("skill", name), record_call, **options)])

    async def create_caller(self, name, role="member"):
        person = await self.devices.people.add_person(name, role)
        return self.devices.get_caller(await self.devices.add_device(Device("", name, person=person.id)))

    async def run_turn(self, caller, text, client_history=()):
        history = [ClientHistoryMessage(*message) for message in client_history]
        turn = self.pipeline.start_turn(
            TurnRequest(caller, Stage.ROUTE, Stage.TTS_TEXT, text=text, client_history=history)
        )
        events = [event async for event in turn.stream_events()]
        reply = "".join(event.text for event in events if isinstance(event, ReplyChunk))
        return TurnResult(reply, events[-1], turn.id)


@asynccontextmanager
async def open_agent(directory, overrides=(), **settings):
    """The speech engines are fakes. In a unit test, so are the clock and every model."""
    settings = Settings.model_validate({"tools": TOOL_TIMEOUTS} | settings)
    instances = {DaemonState: DaemonState(is_daemon=True, is_ready=True), EngineLoader: FakeEngineLoader()}
    if isinstance(loop := asyncio.get_running_loop(), VirtualTimeLoop):
        instances |= {Clock: LoopClock(loop), EmbeddingModel: FakeEmbeddingModel(), OllamaModel: FakeLlm()}
        instances |= {IntentModel: FakeIntentModel()}
    else:
        instances |= {EmbeddingModel: load_embedding_model(), OllamaModel: OllamaModel(settings.local)}
    instances |= dict(overrides)
    async with open_container(DataPaths(directory, CACHE_DIRECTORY), settings, instances) as container:
        (await container.resolve_instance(Lifespan)).push_async_callback(instances[OllamaModel].close)
        await instances[OllamaModel].refresh_status()
        await call_components(container, SERVICE_COMPONENTS)
        agent = await container.resolve_instance(InProcessAgent)
        agent.resolve_instance = container.resolve_instance
        yield agent
