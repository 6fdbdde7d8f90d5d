"""Finds an admin operation by name, validates its arguments, and calls it with its dependencies."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from inspect import Parameter, signature
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from gateway.core.declarations import Json, Operation, get_declaration
from gateway.core.discovery import find_modules
from gateway.core.errors import AdminError
from gateway.core.injection import DaemonState

NOT_RUNNING = "The hub is not running. Start it with scripts/start or `hearth serve`."

type Handler = Callable[..., Awaitable[Json]]


@cache
def _read_sources() -> dict[str, str]:
    return {module: path.read_text("utf-8") for module, path in find_modules("operations").items()}


def find_operation(name: str) -> tuple[Handler, Operation] | None:
    """Blocks. It imports only the module that defines `name`, so unused features stay unloaded."""
    for module, source in _read_sources().items():
        if name.isidentifier() and f"\nasync def {name}(" in source:
            handler = getattr(importlib.import_module(module), name)
            if isinstance(operation := get_declaration(handler), Operation):
                return handler, operation
    return None


@cache
def _build_argument_model(handler: Handler) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (parameter.annotation, ... if parameter.default is Parameter.empty else parameter.default)
        for name, parameter in signature(handler).parameters.items()
        if parameter.kind is not Parameter.POSITIONAL_ONLY
    }
    return create_model(handler.__name__, __config__=ConfigDict(extra="forbid"), **fields)


class OperationDispatcher:
    def __init__(self, resolve_parameter: Callable[[Parameter], Awaitable[Any]], state: DaemonState) -> None:
        self._resolve_parameter, self._state = resolve_parameter, state

    async def call_operation(self, name: str, arguments: Mapping[str, Any]) -> Json:
        if not (match := await asyncio.to_thread(find_operation, name)):
            raise AdminError("The running hub is older than this command. Restart it.")
        handler, operation = match
        if operation.requires_daemon and not self._state.is_ready:
            raise AdminError(NOT_RUNNING)
        try:
            validated = _build_argument_model(handler).model_validate(arguments)
            return await handler(*await self.resolve_dependencies(handler), **vars(validated))
        except ValidationError as error:
            details = error.errors()[0]
            raise AdminError(f"{details['loc'][0]}: {details['msg']}.") from None

    async def resolve_dependencies(self, function: Callable[..., Any]) -> list[Any]:
        return [
            await self._resolve_parameter(parameter)
            for parameter in signature(function).parameters.values()
            if parameter.kind is Parameter.POSITIONAL_ONLY
        ]
