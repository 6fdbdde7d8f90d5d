"""The packages that make up the daemon, in start-up order. Each has a `component.py` with a `setup()`."""

import importlib
from collections.abc import Iterable

from gateway.app.container import Container

# Everything that a turn needs. Features register their tools before `agent` indexes them.
SERVICE_COMPONENTS = (
    "privacy",
    "memory",
    "features.notes",
    "features.memory_controls",
    "features.undo",
    "features.help",
    "features.emergency",
    "features.clock",
    "features.scheduling",
    "features.lists",
    "features.announcements",
    "features.arithmetic",
    "features.calendar",
    "features.home_assistant",
    "features.push_notifications",
    "features.weather",
    "features.web_search",
    "features.web_pages",
    "features.messages",
    "features.images",
    "tools",
    "agent",
)

# Set up after the warm-up turn, so that no device waits for a model to load.
NETWORK_COMPONENTS = (
    "fleet",
    "transports.http",
    "transports.websocket",
    "transports.mqtt",
    "transports.xiaozhi",
    "transports.esphome",
    "transports.wyoming",
    "store",
    "admin.metrics",
    "console",
)


async def call_components(container: Container, packages: Iterable[str], hook: str = "setup") -> None:
    for package in packages:
        if function := getattr(importlib.import_module(f"gateway.{package}.component"), hook, None):
            await container.call_function(function)
