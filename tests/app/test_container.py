import asyncio
from collections.abc import Sequence
from typing import Annotated

import pytest

from gateway.app.components import NETWORK_COMPONENTS, SERVICE_COMPONENTS
from gateway.app.container import Container
from gateway.core.discovery import find_modules
from gateway.core.injection import Discovered, Lazy, Lifespan
from gateway.store.deletion_hook import TableHook

pytestmark = pytest.mark.unit


class Database:
    @classmethod
    async def create_instance(cls):
        await asyncio.sleep(1)
        return cls()


class Repository:
    def __init__(self, database: Database, page_size: int = 10):
        self.database, self.page_size = database, page_size


class Parent:
    def __init__(self, child: Child): ...


class Child:
    def __init__(self, parent: Parent): ...


async def test_concurrent_requests_share_one_instance():
    container = Container({})
    repository, database = await asyncio.gather(*map(container.resolve_instance, (Repository, Database)))
    assert repository.database is database and repository.page_size == 10


async def test_override_replaces_factory():
    fake = object()
    assert (await Container({Database: fake}).resolve_instance(Repository)).database is fake


async def test_optional_and_lazy_dependencies_are_not_built():
    def get_dependencies(optional: Database | None, lazy: Lazy[Database]):
        return optional, lazy

    container = Container({})
    optional, lazy = await container.call_function(get_dependencies)
    assert optional is None
    database = await lazy()
    assert (await container.call_function(get_dependencies))[0] is database


async def test_cycle_is_reported_with_its_path():
    with pytest.raises(TypeError, match="Parent -> Child -> Parent"):
        await Container({}).resolve_instance(Parent)


async def test_builtin_type_is_not_injected():
    def greet_user(name: str): ...

    with pytest.raises(TypeError, match="cannot inject name: str"):
        await Container({}).call_function(greet_user)


async def test_discovered_classes_are_ordered_by_position():
    class ClassContainer(Container):
        async def resolve_instance(self, cls):
            return cls

    def list_positions(hooks: Annotated[Sequence[TableHook], Discovered("deletion")]):
        return [hook.position for hook in hooks]

    positions = await ClassContainer({}).call_function(list_positions)
    assert len(positions) > 5 and positions == sorted(set(positions))


async def test_lifespan_cancels_tasks_in_reverse_order():
    stopped = []

    async def run_forever(name):
        try:
            await asyncio.Event().wait()
        finally:
            stopped.append(name)

    async with Lifespan() as lifespan:
        lifespan.start_task(run_forever("first"))
        lifespan.start_task(run_forever("second"))
        await asyncio.sleep(0)
    assert stopped == ["second", "first"]


def test_every_component_module_is_listed():
    listed = {f"gateway.{name}.component" for name in (*SERVICE_COMPONENTS, *NETWORK_COMPONENTS, "deploy")}
    assert listed == find_modules("component").keys()
