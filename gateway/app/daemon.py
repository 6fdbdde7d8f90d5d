"""Starts the daemon's components in order, and stops them in reverse."""

import asyncio
import os
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from gateway.admin.server import AdminServer
from gateway.app.bootstrap import open_container
from gateway.app.components import NETWORK_COMPONENTS, SERVICE_COMPONENTS, call_components
from gateway.app.container import Container
from gateway.app.models import create_engine_loader, load_speech_engines, start_local_llm, warm_up_models
from gateway.core.errors import AdminError
from gateway.core.injection import DaemonState, Lifespan, ListeningSockets
from gateway.core.paths import DataPaths, shorten_socket_path
from gateway.core.settings import Settings
from gateway.fleet import certificates
from gateway.llm.ollama_client import OllamaModel
from gateway.pipeline.turn import Pipeline
from gateway.speech.engines import EngineLoader, SpeechEngines
from gateway.transports.http.api import DeviceApi

SHUTDOWN_TIMEOUT_SECONDS = 2  # for requests in progress
TCP_USER_TIMEOUT_SECONDS = 300  # disconnects a peer that stops reading, which frees its buffered reply


@asynccontextmanager
async def run_daemon(
    paths: DataPaths,
    settings: Settings,
    overrides: Mapping[type, object] | None = None,
    warm_up: Callable[..., Any] = warm_up_models,
) -> AsyncIterator[Container]:
    """Yields once every port is listening."""
    state = DaemonState(is_daemon=True)
    async with open_container(paths, settings, {DaemonState: state, **(overrides or {})}) as container:
        await container.provide_instance(ListeningSockets, _bind_ports)
        await call_components(container, NETWORK_COMPONENTS, "validate_settings")
        await container.call_function(_serve_admin_socket)
        await start_services(container)
        await container.call_function(warm_up)
        admin_server = await container.resolve_instance(AdminServer)
        admin_server.pipeline.set_result(await container.resolve_instance(Pipeline))
        await container.provide_instance(ssl.SSLContext, _create_tls_context)
        await call_components(container, NETWORK_COMPONENTS)
        state.is_ready = True
        await container.call_function(_serve_device_api)
        await call_components(container, ["deploy"])  # last, because it reports readiness to systemd
        yield container


async def start_services(container: Container) -> None:
    """Loads the models, and sets up everything that a turn needs. It opens no port."""
    await container.provide_instance(OllamaModel, start_local_llm)
    await container.provide_instance(EngineLoader, create_engine_loader)
    await container.provide_instance(SpeechEngines, load_speech_engines)
    await call_components(container, SERVICE_COMPONENTS)


def _bind_ports(settings: Settings, lifespan: Lifespan) -> ListeningSockets:
    """Runs before the slow steps, so that a port conflict is reported immediately."""
    host, sockets = settings.server.host, ListeningSockets()
    for key, port in settings.collect_listening_ports().items():
        listener = lifespan.enter_context(socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, TCP_USER_TIMEOUT_SECONDS * 1000)
        try:
            listener.bind((host, port))
        except OSError as error:
            raise AdminError(
                f"{key}: cannot listen on {host} port {port}: {error.strerror}. Stop what uses it, "
                f"or change {key} or server.host in hearth.toml."
            ) from None
        sockets[key] = listener.dup()  # the server that accepts on it closes this copy
    return sockets


async def _create_tls_context(paths: DataPaths, lifespan: Lifespan) -> ssl.SSLContext:
    context = certificates.create_server_context()
    await asyncio.to_thread(certificates.renew_certificate, paths, context)
    lifespan.start_task(certificates.run_renewal_loop(paths, context))
    return context


async def _serve_admin_socket(server: AdminServer, paths: DataPaths, lifespan: Lifespan) -> None:
    paths.admin_socket.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    os.fchmod(listener.fileno(), 0o600)  # bind() creates the file with this mode
    with shorten_socket_path(paths.admin_socket) as path:
        listener.bind(path)
    lifespan.callback(paths.admin_socket.unlink, missing_ok=True)
    await web.SockSite(await _start_runner(server.app, lifespan), listener).start()


async def _serve_device_api(
    api: DeviceApi, sockets: ListeningSockets, tls_context: ssl.SSLContext, lifespan: Lifespan
) -> None:
    runner = await _start_runner(api.app, lifespan)
    await web.SockSite(runner, sockets["server.tls_port"], ssl_context=tls_context).start()
    await web.SockSite(runner, sockets["server.port"]).start()


async def _start_runner(app: web.Application, lifespan: Lifespan) -> web.AppRunner:
    # No access log, because a device URL contains its token.
    runner = web.AppRunner(
        app, access_log=None, handler_cancellation=True, shutdown_timeout=SHUTDOWN_TIMEOUT_SECONDS
    )
    await runner.setup()
    lifespan.push_async_callback(runner.cleanup)
    return runner
