"""External processes for tests (Ollama, Mosquitto, MCP servers), and network namespaces."""

import asyncio
import ctypes
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from gateway.core import executables
from gateway.core.settings import LocalLlmSettings
from gateway.deploy import chat_model, models, ollama_server
from tests.support.daemon_process import (
    CACHE_DIRECTORY,
    CACHE_PATHS,
    TIMEOUT_SECONDS,
    get_free_port,
    wait_until,
)

FAKE_MCP_SERVER = str(Path(__file__).with_name("fake_mcp_server.py"))
TIME_SERVER = str(Path(sys.executable).with_name("mcp-server-time"))
CHAT_MODEL, TOOL_MODEL = "smollm2-360m", "granite-4.0-350m"
CLONE_NEWNET = 0x40000000


def ensure_executable(package, name=None):
    if not executables.find_executable(CACHE_PATHS, package):
        models.install_executable(CACHE_PATHS, package)
    if name and not shutil.which(name):
        models.install_executable(CACHE_PATHS, package)
        return str(executables.get_prefix(CACHE_PATHS, package) / "bin" / name)
    return shutil.which(name) if name else executables.find_executable(CACHE_PATHS, package)


@contextmanager
def run_process(command, **options):
    child = subprocess.Popen(
        command, **{"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    )
    try:
        yield child
    finally:
        child.terminate()
        child.wait(TIMEOUT_SECONDS)


@contextmanager
def run_ollama(*model_names, env=()):
    """Run an Ollama server that has `model_names`, and yield its URL."""
    url = f"http://127.0.0.1:{get_free_port()}"
    env = (
        os.environ
        | dict(env)
        | {"HOME": str(CACHE_DIRECTORY / "ollama"), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    )
    with run_process([ensure_executable("ollama"), "serve"], env=env):
        wait_until(lambda: asyncio.run(ollama_server.is_reachable(url)))
        for name in model_names:
            pull_model(url, name)
        yield url


def pull_model(url, name):
    asyncio.run(chat_model.ensure_chat_model(CACHE_PATHS, LocalLlmSettings(url=url, model=name)))


def is_process_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def require_or_skip(is_available, requirement):
    """Skip the test unless `is_available`. In CI, fail it instead."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {requirement}")
    return is_available


@contextmanager
def create_namespace(role):
    """Create a network namespace with only a loopback interface, and yield its name."""
    require_or_skip(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2, to make network namespaces")
    name = f"hearth-{role}-{os.getpid()}"
    run_ip("netns", "add", name)
    try:
        run_ip("-n", name, "link", "set", "lo", "up")
        yield name
    finally:
        run_ip("netns", "delete", name)


def create_veth_pair(first_namespace, second_namespace):
    """Link two namespaces, as 10.77.0.1 and 10.77.0.2."""
    run_ip(
        "-n",
        first_namespace,
        "link",
        "add",
        "eth0",
        "type",
        "veth",
        "peer",
        "name",
        "eth0",
        "netns",
        second_namespace,
    )
    for number, name in enumerate((first_namespace, second_namespace), 1):
        run_ip("-n", name, "address", "add", f"10.77.0.{number}/24", "dev", "eth0")
        run_ip("-n", name, "link", "set", "eth0", "up")


def build_namespace_command(name):
    return ["ip", "netns", "exec", name]


def run_in_namespace(namespace, function, *arguments):
    """Sockets and threads that `function` creates stay in `namespace`."""

    def enter_and_call():
        with Path("/run/netns", namespace).open() as file:
            assert ctypes.CDLL(None).setns(file.fileno(), CLONE_NEWNET) == 0
        return function(*arguments)

    with ThreadPoolExecutor(1) as executor:
        return executor.submit(enter_and_call).result()


def run_ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)
