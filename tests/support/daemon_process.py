"""Runs a hub, and drives it through its CLI and HTTP API."""

import atexit
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import httpx

from gateway.cli.admin_client import SocketAdminClient
from gateway.cli.main import extract_arguments
from gateway.cli.parser import build_parser
from gateway.core.paths import DataPaths
from gateway.deploy import models
from tests.support.fork_server import ForkedProcess, run_forked

HEARTH_EXECUTABLE = str(Path(sys.executable).with_name("hearth"))
LAZY_DAEMON = [sys.executable, "-P", str(Path(__file__).with_name("lazy_daemon.py"))]
CACHE_DIRECTORY = DataPaths.for_user().cache
CACHE_PATHS = DataPaths(Path(), CACHE_DIRECTORY)
CHAT_MODEL = "smollm2-360m"
PORTS_PER_PROCESS = 500
TIMEOUT_SECONDS = 120  # only a failing test waits this long, so it allows for a slow and busy host
CLI_TIMEOUT_SECONDS = 300
# A slow host must not turn a request into a background job, or let a confirmation expire.
TOOL_TIMEOUTS = {"background_after": 600, "confirm_seconds": 300}
_port_block_lock = socket.socket(socket.AF_UNIX)


@cache
def _claim_port_block():
    """Claim a port range that no other test process uses, below the kernel's ephemeral range."""
    for first_port in range(20000, 32000, PORTS_PER_PROCESS):
        with suppress(OSError):
            _port_block_lock.bind(f"\0hearth-test-ports-{first_port}")
            return itertools.cycle(range(first_port, first_port + PORTS_PER_PROCESS))
    raise RuntimeError("no free block of ports")


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def get_free_port():
    for port in itertools.islice(_claim_port_block(), PORTS_PER_PROCESS):
        if not is_listening(port):
            return port
    raise RuntimeError("no free port")


def wait_until(condition, timeout_seconds=TIMEOUT_SECONDS):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


@cache
def create_deterministic_voice():
    """The default TTS voice with its noise disabled, so that ASR gives the same transcript on every run."""
    name, directory = "en_US-ljspeech-medium", Path(tempfile.mkdtemp(prefix="hearth-voice-"))
    atexit.register(shutil.rmtree, directory)
    models.ensure_model(CACHE_PATHS, source := CACHE_DIRECTORY / "models" / name)
    (directory / "voice.onnx").symlink_to(source / f"{name}.onnx")
    config = json.loads((source / f"{name}.onnx.json").read_text())
    config["inference"] |= {"noise_scale": 0, "noise_w": 0, "length_scale": 1.1}
    (directory / "voice.onnx.json").write_text(json.dumps(config))
    return str(directory)


def format_toml(settings):
    tables = {key: value for key, value in settings.items() if isinstance(value, dict)}
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items() if key not in tables]
    for name, table in tables.items():
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class DeviceCredentials:
    id: str
    token: str
    url: str

    @property
    def headers(self):
        return {"Authorization": f"Bearer {self.token}"}


class Hub:
    """A hub's data directory, ports and clients. A subclass provides `start` and `stop`."""

    use_fork_server = True

    def __init__(self, directory, *, env=(), **settings):
        self.data_directory, self.temp_directory = directory / "home", directory / "tmp"
        self.data_directory.mkdir(parents=True)
        self.temp_directory.mkdir()
        self.log_path = directory / "log"
        self.port, self.tls_port, self.mqtt_port = get_free_port(), get_free_port(), get_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = os.environ | {
            "HEARTH_HOME": str(self.data_directory),
            "HEARTH_CACHE": str(CACHE_DIRECTORY),
            "TMPDIR": str(self.temp_directory),
            **dict(env),
        }
        # `verify=False` only skips loading the CA bundle: this client uses no TLS.
        self.http = httpx.Client(
            base_url=self.url, timeout=5 * TIMEOUT_SECONDS, trust_env=False, verify=False
        )
        self.settings = {
            "server": {"host": "127.0.0.1", "port": self.port, "tls_port": self.tls_port},
            "mqtt": {"enabled": False, "port": self.mqtt_port},
            "asr": {"engine": "whisper", "model": "whisper-base"},
            "voice": {"en": create_deterministic_voice()},
            "local": {"url": f"http://127.0.0.1:{get_free_port()}", "model": CHAT_MODEL, "temperature": 0},
            "tools": TOOL_TIMEOUTS,
        }
        self.update_settings(**settings)

    @property
    def paths(self):
        return DataPaths(self.data_directory, CACHE_DIRECTORY)

    def update_settings(self, **settings):
        for key, value in settings.items():
            self.settings[key] = self.settings.get(key, {}) | value if isinstance(value, dict) else value
        (self.data_directory / "hearth.toml").write_text(format_toml(self.settings))

    @property
    def log(self):
        return self.log_path.read_text()

    def get_health_status(self):
        """The status code of /healthz, or None if the hub is not listening."""
        try:
            return self.http.get("/healthz").status_code
        except httpx.TransportError:
            return None

    def is_healthy(self):
        return self.get_health_status() == 200

    def run(self, *arguments, input=None, check=True):
        """Run `hearth ARGUMENTS` as a process."""
        arguments = list(map(str, arguments))
        if self.use_fork_server:
            process = run_forked(partial(run_cli, arguments), self.env, input, CLI_TIMEOUT_SECONDS)
        else:
            options = {"capture_output": True, "text": True, "timeout": CLI_TIMEOUT_SECONDS}
            process = subprocess.run([HEARTH_EXECUTABLE, *arguments], env=self.env, input=input, **options)
        assert not check or process.returncode == 0, process.stderr
        return process

    def run_json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def add_device(self, *options, name="device 1"):
        """Equivalent to `hearth device add`, without a process start."""
        arguments = extract_arguments(build_parser("device").parse_args(["device", "add", name, *options]))
        return DeviceCredentials(**call_operation(self, "add_device", **arguments))

    def post_chat(self, device, *messages, **fields):
        """The roles of `messages` alternate and end with the user. Returns the response body."""
        roles = ("user", "assistant")[:: 1 if len(messages) % 2 else -1]
        chat_messages = [{"role": roles[index % 2], "content": text} for index, text in enumerate(messages)]
        response = self.http.post(
            "/v1/chat/completions", json={"messages": chat_messages} | fields, headers=device.headers
        )
        assert response.status_code == 200, response.text
        return response.json()

    def get_reply(self, device, *messages):
        return self.post_chat(device, *messages)["choices"][0]["message"]["content"]

    def get_error(self, device, text):
        return self.post_chat(device, text)["hearth"]["error"]

    def transcribe_audio(self, device, audio, name="speech.wav"):
        response = self.http.post(
            "/v1/audio/transcriptions", files={"file": (name, audio)}, headers=device.headers
        )
        assert response.status_code == 200, response.text
        return response.json()["text"]


class DaemonProcess(Hub):
    """`hearth serve` as a process, with the real speech engines.

    By default it is forked, uses the inference cache, and skips the warm-up turn unless `warm_up` is set.
    It joins the network `namespace`, and calls the picklable `prepare` before it starts.
    With `fork=False`, a `wrapper` command or a PYTHONPATH in `env`, the daemon is the installed command.
    """

    def __init__(
        self, directory, *, fork=True, wrapper=(), warm_up=False, namespace=None, prepare=None, **options
    ):
        super().__init__(directory, **options)
        self.use_fork_server = fork and "PYTHONPATH" not in options.get("env", ())
        self.wrapper, self.warm_up, self.process = list(wrapper), warm_up, None
        self._prepare = partial(_prepare_daemon, namespace, prepare)

    def start(self, ready=None):
        if self.use_fork_server and not self.wrapper:
            serve = partial(run_cli, ["serve"], warm_up=self.warm_up, prepare=self._prepare)
            self.log_path.touch()
            self.process = ForkedProcess(serve, self.env, stdout=self.log_path, stderr=self.log_path)
        else:
            with self.log_path.open("a") as log:
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                command = [*self.wrapper, HEARTH_EXECUTABLE, "serve"]
                self.process = subprocess.Popen(command, env=self.env, **streams)
        wait_until(lambda: not self.is_running or (ready or self.get_health_status)(), 5 * TIMEOUT_SECONDS)
        assert self.is_running and (ready or self.is_healthy()), self.log
        return self

    @property
    def is_running(self):
        return bool(self.process) and self.process.poll() is None

    def stop(self):
        if self.is_running:
            # A wrapper such as strace exits when its child does.
            os.kill(self.get_child_pids()[0] if self.wrapper[:1] == ["strace"] else self.process.pid, 15)
            assert self.process.wait(TIMEOUT_SECONDS) == 0, self.log

    def get_child_pids(self):
        tasks = Path(f"/proc/{self.process.pid}/task")
        return [int(pid) for path in tasks.glob("*/children") for pid in path.read_text().split()]

    def find_child_pid(self, name):
        matching_pids = (
            pid for pid in self.get_child_pids() if Path(f"/proc/{pid}/comm").read_text().strip() == name
        )
        return next(matching_pids, None)


def run_shared_hub(hub):
    """The body of a fixture that runs `hub`, and fails at teardown if it logged a crash."""
    yield hub.start()
    hub.stop()
    assert "Traceback" not in hub.log and 'File "' not in hub.log, hub.log


def run_cli(arguments, **options):
    from tests.support.lazy_daemon import run_hearth  # slow to import, except in the fork server

    run_hearth(arguments, **options)


def _prepare_daemon(namespace, prepare):
    if namespace:
        with Path("/run/netns", namespace).open() as file:
            os.setns(file, os.CLONE_NEWNET)
    if prepare:
        prepare()


def call_operation(hub, name, /, **arguments):
    """Call the admin operation `name`, without a process start."""
    return SocketAdminClient(DataPaths(hub.data_directory, CACHE_DIRECTORY)).call_operation(name, **arguments)


def get_person_name(hub, device):
    return device and next(
        row["person"] for row in call_operation(hub, "list_devices") if row["id"] == device.id
    )


def get_device_row(hub, device_id):
    return next(device for device in call_operation(hub, "list_devices") if device["id"] == device_id)
