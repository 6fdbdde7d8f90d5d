"""Sets up the agent, after the features have registered their tools."""

import asyncio

from gateway.agent.route_planner import RoutePlanner
from gateway.agent.tool_calling.background_jobs import BackgroundJobs
from gateway.core.injection import Lifespan
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.llm.embedding_model import EmbeddingModel
from gateway.nlu.grammar import GRAMMARS
from gateway.tools.registry import ToolRegistry


async def setup(
    planner: RoutePlanner,
    registry: ToolRegistry,
    embedding_model: EmbeddingModel,
    jobs: BackgroundJobs,
    paths: DataPaths,
    settings: Settings,
    lifespan: Lifespan,
) -> None:
    async def index_tools() -> None:
        registry.changed.clear()
        await asyncio.to_thread(planner.index_tools, list(registry.tools.values()))

    async def reindex_on_change() -> None:
        while await registry.changed.wait():
            await index_tools()

    await index_tools()
    # Otherwise the first request of each kind would compile its patterns.
    await asyncio.to_thread(GRAMMARS[settings.language].patterns.compile_all)
    # Saved before any device connects: tool descriptions contain its name, and the file is plaintext.
    await asyncio.to_thread(embedding_model.cache.save_to_file, paths.embedding_cache)
    lifespan.start_task(reindex_on_change())
    lifespan.push_async_callback(jobs.close)
