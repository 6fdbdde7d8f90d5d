"""A pytest plugin with the shared fixtures and the test order. docs/testing.md lists the fixtures."""

import asyncio
import gc
import itertools
import sys
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support import external_processes, fake_servers
from tests.support.daemon_process import DaemonProcess, call_operation, run_shared_hub
from tests.support.in_process_hub import InProcessHub, load_embedding_model
from tests.support.satellite_process import SOURCE_DIRECTORY
from tests.support.tiers import get_tier
from tests.support.virtual_time import LoopClock

sys.path.insert(0, str(SOURCE_DIRECTORY))  # the satellite is a separate distribution

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# These start first and the other system tests next, so that no worker runs a long file alone at the end.
LONGEST_FILES = (
    "firmware/test_power_cuts",
    "deploy/test_service",
    "deploy/test_offline",
    "store/test_long_uptime",
    "console/test_pages",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "ollama_url" in item.fixturenames:
            item.add_marker("ollama")
    system_paths = {item.path for item in items if get_tier(item) == "system"}
    items.sort(key=lambda item: item.path not in system_paths)
    items.sort(key=lambda item: f"{item.path.parent.name}/{item.path.stem}" not in LONGEST_FILES)


def pytest_collection_finish():
    gc.freeze()  # so that collections skip the imported libraries


@pytest.fixture(scope="session")
def encoder():
    return load_embedding_model()


@pytest.fixture
async def clock():
    """A `Clock` that follows the test's event loop, so in a unit test it reads virtual time."""
    return LoopClock(asyncio.get_running_loop())


@pytest.fixture(scope="session")
def ollama_url():
    with external_processes.run_ollama(external_processes.CHAT_MODEL) as url:
        yield url


@pytest.fixture
def create_hub(request, tmp_path):
    """A factory of hubs that are not yet started. They are stopped at teardown.

    It creates an `InProcessHub` in an integration test, and a `DaemonProcess` in a system test.
    """
    hub_class = InProcessHub if get_tier(request.node) == "integration" else DaemonProcess
    numbers = itertools.count()
    with ExitStack() as stack:

        def create_hub(**options):
            hub = hub_class(tmp_path / str(next(numbers)), **options)
            stack.callback(hub.stop)
            return hub

        yield create_hub


@pytest.fixture
def hub(request):
    """The shared hub of the test's tier. It has an MQTT broker, and uses `fake_ollama` and `fake_cloud`."""
    return request.getfixturevalue("in_process_hub" if get_tier(request.node) == "integration" else "daemon")


@pytest.fixture(scope="module")
def in_process_hub(tmp_path_factory, _shared_hub_options):
    """It stops with its module, so that its threads and environment affect no other tests."""
    yield from run_shared_hub(InProcessHub(tmp_path_factory.mktemp("hub"), **_shared_hub_options))


@pytest.fixture(scope="session")
def daemon(tmp_path_factory, _shared_hub_options):
    yield from run_shared_hub(
        DaemonProcess(tmp_path_factory.mktemp("daemon"), warm_up=True, **_shared_hub_options)
    )


@pytest.fixture(scope="session")
def real_hub(tmp_path_factory, ollama_url):
    """The installed command, with no fake component and no cloud provider."""
    settings = {"mqtt": {"enabled": True}, "local": {"url": ollama_url}}
    yield from run_shared_hub(DaemonProcess(tmp_path_factory.mktemp("real"), fork=False, **settings))


@pytest.fixture(scope="session")
def _shared_hub_options(_fake_servers):
    return {
        "mqtt": {"enabled": True},
        "local": {"url": _fake_servers[0].url},
        "cloud": {"url": _fake_servers[1].url, "model": "scripted"},
        "privacy": {"terms": ["Project Juniper"]},
        "env": {"OPENAI_API_KEY": "sk-test-key"},
    }


@pytest.fixture(scope="session")
def _fake_servers():
    with closing(fake_servers.FakeOllama()) as ollama, closing(fake_servers.FakeCloud()) as cloud:
        yield ollama, cloud


@pytest.fixture
def fake_ollama(_fake_servers):
    return _fake_servers[0].reset()


@pytest.fixture
def fake_cloud(_fake_servers):
    return _fake_servers[1].reset()


_person_numbers = itertools.count()


@pytest.fixture
def device(hub, fake_ollama, fake_cloud):
    """A device of a new person, so it has no history."""
    return hub.add_device("--person", f"member {next(_person_numbers)}")


@pytest.fixture
def pairing_open(hub):
    """Opens a new pairing window, with no attempts used."""
    call_operation(hub, "close_pairing")
    call_operation(hub, "open_pairing")
    yield
    call_operation(hub, "close_pairing")
