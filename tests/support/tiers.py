"""A pytest plugin for the test tiers. docs/testing.md describes them.

PYTEST_DONT_REWRITE, because fixtures.py imports it before pytest loads it.
"""

import asyncio
import inspect
import sys
from unittest import mock

import pytest

from tests.support import audio_samples
from tests.support.daemon_process import CACHE_DIRECTORY
from tests.support.virtual_time import VirtualTimeLoop, assert_no_leaked_tasks

TIERS = {
    "unit": "in process, with fakes and virtual time; no model, subprocess or connection",
    "integration": "in process, with fake speech engines; may use real models and loopback servers",
    "system": "the daemon as a process, external programs, or a browser",
}
SYSTEM_FIXTURES = {"daemon", "real_hub", "ollama_url"}
MODEL_FIXTURES = {"encoder", "hub", "create_hub", "in_process_hub", "real_speech"}
FORBIDDEN_UNIT_EVENTS = {"subprocess.Popen", "os.fork", "os.posix_spawn", "socket.connect"}

_unit_violations = None  # a list while a unit test runs


def get_tier(item):
    return next((marker.name for marker in item.iter_markers() if marker.name in TIERS), None)


def pytest_configure(config):
    for name, description in TIERS.items():
        config.addinivalue_line("markers", f"{name}: {description}")
    sys.addaudithook(_record_unit_violation)


def pytest_ignore_collect(collection_path, config):
    """With `-m unit`, skip the modules that have no unit test: they import slow libraries."""
    if config.option.markexpr == "unit" and collection_path.match("test_*.py"):
        return "mark.unit" not in collection_path.read_text("utf-8") or None
    return None


def pytest_asyncio_loop_factories(item):
    return {"loop": VirtualTimeLoop if get_tier(item) == "unit" else asyncio.new_event_loop}


@pytest.fixture(autouse=True)
def _enforce_tier(request):
    global _unit_violations
    tiers = {marker.name for marker in request.node.iter_markers()} & TIERS.keys()
    assert len(tiers) == 1, f"mark the test with exactly one of {', '.join(TIERS)}"
    forbidden = {"unit": SYSTEM_FIXTURES | MODEL_FIXTURES, "integration": SYSTEM_FIXTURES}
    fixtures = forbidden.get(tier := get_tier(request.node), set()) & set(request.fixturenames)
    assert not fixtures, f"a {tier} test cannot use {fixtures}"
    if inspect.iscoroutinefunction(request.function):
        request.getfixturevalue("_check_task_leaks")
    _unit_violations = violations = [] if tier == "unit" else None
    yield
    _unit_violations = None
    assert not violations, f"a unit test cannot use a model, a subprocess or a connection: {violations[0]}"


@pytest.fixture(autouse=True)
def _select_speech(request):
    """Below the system tier, `audio_samples` produces what the fake ASR engine understands."""
    is_fake = get_tier(request.node) in ("unit", "integration") and "real_speech" not in request.fixturenames
    with mock.patch.object(audio_samples, "use_fake_speech", is_fake):
        yield


@pytest.fixture
def real_speech():
    """Makes `audio_samples` use Piper in an integration test."""


@pytest.fixture
async def _check_task_leaks():
    yield
    await assert_no_leaked_tasks()


def _record_unit_violation(event, arguments):
    if _unit_violations is not None and (
        event in FORBIDDEN_UNIT_EVENTS
        or (event == "open" and str(arguments[0]).startswith(f"{CACHE_DIRECTORY}/models"))
    ):
        _unit_violations.append((event, arguments))
