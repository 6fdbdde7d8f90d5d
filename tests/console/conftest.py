import asyncio
import json
from contextlib import contextmanager

import pytest

from gateway.app.bootstrap import open_container
from gateway.core.settings import Settings
from gateway.fleet.person_registry import PersonRegistry
from gateway.store.database import Store
from tests.console.console_client import (
    GATE_TOOL_TOML,
    ConsoleApiClient,
    launch_chromium,
    open_page,
    trust_certificate,
)
from tests.support.daemon_process import DaemonProcess, run_shared_hub
from tests.support.fake_servers import PNG
from tests.support.in_process_hub import InProcessHub
from tests.support.tiers import get_tier


async def _insert_images(paths):
    """Insert rows as the image generation feature would."""
    async with open_container(paths, Settings()) as container:
        store = await container.resolve_instance(Store)
        hanna = await (await container.resolve_instance(PersonRegistry)).add_person("Hanna")
        query = "INSERT INTO pictures VALUES (?, ?, 0, ?, 'png', ?)"
        await store.fetch_rows(query, "private", hanna.id, "a walrus", PNG)
        await store.fetch_rows(query, "shared", "household", "<b>a boat</b>", PNG)


@contextmanager
def _run_console(hub_class, directory, ollama, cloud):
    """The console needs a dedicated hub, since its setup happens only once."""
    hub = hub_class(
        directory,
        local={"url": ollama.url},
        cloud={"url": cloud.url, "model": "scripted"},
        tools={"enable": ["gate"]},
        privacy={"local_only_topics": ["health"]},  # so that the gate request reaches the fake cloud
        env={"OPENAI_API_KEY": "sk-from-the-environment"},
    )
    (hub.data_directory / "tools").mkdir()
    (hub.data_directory / "tools" / "gate.toml").write_text(GATE_TOOL_TOML)
    failing = {"command": "sh", "args": ["-c", "echo cannot find the platypus >&2"]}
    (hub.data_directory / "mcp.json").write_text(json.dumps({"mcpServers": {"zoo": failing}}))
    asyncio.run(_insert_images(hub.paths))
    with contextmanager(run_shared_hub)(hub):
        yield ConsoleApiClient(hub).set_up()


@pytest.fixture(scope="session")
def _daemon_console(tmp_path_factory, _fake_servers):
    with _run_console(DaemonProcess, tmp_path_factory.mktemp("console"), *_fake_servers) as client:
        yield client


@pytest.fixture(scope="module")
def _in_process_console(tmp_path_factory, _fake_servers):
    with _run_console(InProcessHub, tmp_path_factory.mktemp("console"), *_fake_servers) as client:
        yield client


@pytest.fixture
def console(request, fake_ollama, fake_cloud):
    """A signed-in API client, for a hub of the test's tier."""
    is_system = get_tier(request.node) == "system"
    client = request.getfixturevalue("_daemon_console" if is_system else "_in_process_console")
    yield client
    client.call_auth("hide_content")
    for approval in client.call_operation("list_approvals"):
        client.call_operation("deny_call", id=approval["id"])


# Module scope, because Playwright keeps an event loop running in this thread.
@pytest.fixture(scope="module")
def browser(_daemon_console, tmp_path_factory):
    trust_certificate(
        directory := tmp_path_factory.mktemp("browser"), _daemon_console.hub.data_directory / "ca.pem"
    )
    with launch_chromium(directory) as instance:
        yield instance


@pytest.fixture
def page(browser, console):
    browser_page = open_page(browser, console)
    yield browser_page
    browser_page.context.close()
    assert not browser_page.errors
