"""The dependency injection container. `gateway.core.injection` lists the annotations that it understands."""

import asyncio
import inspect
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from inspect import Parameter
from typing import Annotated, Any, cast, get_args, get_origin

from gateway.core.discovery import import_definitions
from gateway.core.injection import Discovered, Lazy

_building: ContextVar[tuple[type, ...]] = ContextVar("building", default=())


class Container:
    def __init__(self, instances: dict[type, object]) -> None:
        self._instances = instances
        self._locks: defaultdict[type, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def resolve_instance[T](self, cls: type[T]) -> T:
        return await self.provide_instance(cls, getattr(cls, "create_instance", cls))

    async def provide_instance[T](self, cls: type[T], factory: Callable[..., Any]) -> T:
        """Returns the instance of `cls`, which `factory` builds if there is none yet."""
        if cls in (building := _building.get()) and cls not in self._instances:
            raise TypeError(f"dependency cycle: {' -> '.join(item.__name__ for item in (*building, cls))}")
        async with self._locks[cls]:  # an operation may arrive while the daemon is building the same class
            if cls not in self._instances:
                with _building.set((*building, cls)):
                    self._instances[cls] = await self.call_function(factory)
        return cast(T, self._instances[cls])

    async def call_function(self, function: Callable[..., Any]) -> Any:
        parameters = inspect.signature(function).parameters.values()
        positional = [item for item in parameters if item.kind <= Parameter.POSITIONAL_OR_KEYWORD]
        result = function(*[await self.resolve_parameter(parameter) for parameter in positional])
        return await result if inspect.iscoroutine(result) else result

    async def resolve_parameter(self, parameter: Parameter) -> Any:
        annotation = parameter.annotation
        origin, type_arguments = get_origin(annotation), get_args(annotation)
        if origin is Lazy:
            return partial(self.resolve_instance, type_arguments[0])
        if origin is Annotated and isinstance(marker := type_arguments[1], Discovered):
            return await self._resolve_discovered(type_arguments[0], marker.module_name)
        if type(None) in type_arguments:
            return self._instances.get(type_arguments[0])
        if parameter.default is not Parameter.empty:
            return self._instances.get(annotation, parameter.default)
        if not isinstance(annotation, type) or annotation.__module__ == "builtins":
            raise TypeError(f"cannot inject {parameter} for {[cls.__name__ for cls in _building.get()]}")
        return await self.resolve_instance(annotation)

    async def _resolve_discovered(self, annotation: Any, module_name: str) -> Any:
        [base_class] = get_args(annotation) or [annotation]
        definitions = await asyncio.to_thread(list, import_definitions(module_name))
        classes = [cls for cls in definitions if base_class in getattr(cls, "__mro__", ())]
        if base_class is annotation:
            return await self.resolve_instance(*classes)
        concrete = (cls for cls in classes if hasattr(cls, "position"))  # excludes shared base classes
        return [await self.resolve_instance(cls) for cls in sorted(concrete, key=lambda cls: cls.position)]
