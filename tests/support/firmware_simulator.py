"""Runs the firmware on MicroPython's unix port, and publishes releases for it."""

import base64
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from functools import cache
from pathlib import Path

import httpx

from gateway.core import executables
from gateway.deploy.models import install_executable
from gateway.fleet.updates import release, wearable_image
from tests.support import external_processes
from tests.support.daemon_process import call_operation, get_free_port, wait_until

UNIX_PORT_DIRECTORY = wearable_image.FIRMWARE_DIRECTORY / "unix"
HEAP_SIZE = "512K"  # a quarter of the smallest PSRAM, although 64-bit objects are twice the size
RESET_EXIT_STATUS, YEAR_2000 = 75, 946_684_800
RESET_CAUSES = {RESET_EXIT_STATUS: "2", -signal.SIGALRM: "3"}
_counter = itertools.count(1)


@cache
def find_micropython(name="micropython"):
    """Return the path of conda-forge's build. Debian's is too old."""
    install_executable(external_processes.CACHE_PATHS, "micropython")
    return str(executables.get_prefix(external_processes.CACHE_PATHS, "micropython") / "bin" / name)


def call_on_micropython(function, calls):
    """Call `function` with each argument tuple. An exception is returned as "Type: message"."""
    module = function.rpartition(".")[0]
    script = f"""
import json, sys
sys.path[:0] = [{str(wearable_image.FIRMWARE_DIRECTORY)!r}, {str(UNIX_PORT_DIRECTORY)!r}]
import {module}
for line in sys.stdin:
    try:
        print(json.dumps({function}(*eval(line))))
    except Exception as error:
        print(json.dumps(type(error).__name__ + ": " + str(error)))
"""
    lines = "".join(f"{call!r}\n" for call in calls)
    result = subprocess.run(
        [find_micropython(), "-c", script], input=lines.encode(), capture_output=True, check=True
    )
    return [json.loads(line) for line in result.stdout.splitlines()]


class FirmwarePublisher:
    """Each instance uses a unique hardware class, so that tests can share a daemon."""

    def __init__(self, hub, key):
        self.hub, self.key, self.hardware = hub, key, f"board-{next(_counter)}"
        pem = release.serialize_public_key(key.public_key())
        self.call_operation("trust_firmware_key", file=encode_base64(pem))

    def call_operation(self, operation, /, **arguments):
        return call_operation(self.hub, operation, **arguments)

    def publish_release(self, firmware_release):
        file = encode_base64(firmware_release.with_signature(self.key))
        return self.call_operation("publish_firmware", file=file)

    def start_rollout(self, **options):
        return self.call_operation("start_rollout", hardware=self.hardware, **options)

    def get_status_rows(self, table):
        rows = self.call_operation("get_firmware_status")[table]
        return [row for row in rows if row["hardware"] == self.hardware]

    def create_paired_files(self):
        """Return the state files of a provisioned board that has a token but no key."""
        device = self.call_operation("add_device", name=f"wearable {next(_counter)}")
        ca = base64.b64decode(self.hub.http.get("/pair/hub").json()["ca"]).hex()
        credentials = {"id": device["id"], "token": device["token"], "key": "", "ca": ca}
        return {
            "setup.json": {"ssid": "home", "password": ""},
            "hub.json": credentials | {"place": ["127.0.0.1", self.hub.port]},
        }


def encode_base64(data):
    return base64.b64encode(bytes(data)).decode()


def build_release(hardware, sequence, overrides=()):
    files = wearable_image.read_firmware_files(wearable_image.FIRMWARE_DIRECTORY) | dict(overrides)
    return release.Release.from_image(
        "files", hardware, sequence, f"{sequence}.0", wearable_image.pack_image(files)
    )


class SimulatedBoard:
    """Reboots after a reset or a watchdog timeout, like the chip. The clock starts in 2000 at each boot."""

    def __init__(self, directory, clock_library, wrapper=()):
        self.directory, self._clock_library, self._wrapper = Path(directory), clock_library, list(wrapper)
        self.directory.mkdir(exist_ok=True)
        self.setup_port, self.process, self._thread = get_free_port(), None, None
        self._powered, self._power_lock, self._output_offset = False, threading.Lock(), 0
        for name in ("microphone.pcm", "speaker.pcm", "output.log"):
            (self.directory / name).touch()

    def flash_firmware(self, key, extra_files=(), firmware_release=None, **settings):
        """`extra_files` maps names to JSON values. `settings` are not validated, to allow short timeouts."""
        defaults = wearable_image.WearableSettings(gain=0, setup_port=self.setup_port)
        signed = firmware_release and firmware_release.with_signature(key)
        files = wearable_image.build_board_files(
            defaults.model_copy(update=settings), key.public_key(), "password", signed
        )
        files |= {name: json.dumps(value).encode() for name, value in dict(extra_files).items()}
        for name, data in files.items():
            (self.directory / "files" / name).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / "files" / name).write_bytes(data)
        return self

    def boot_once(self, **env):
        offset = str(YEAR_2000 - int(time.time()))
        env = os.environ | {"LD_PRELOAD": self._clock_library, "CLOCK_OFFSET": offset, "TZ": "UTC"} | env
        interpreter = [find_micropython(), "-X", f"heapsize={HEAP_SIZE}"]
        command = [*self._wrapper, *interpreter, UNIX_PORT_DIRECTORY / "run.py", self.directory]
        with (self.directory / "output.log").open("a") as output_file:
            self.process = subprocess.Popen(
                command, env=env, stdout=output_file, stderr=output_file, stdin=subprocess.DEVNULL
            )
        return self.process

    def power_on(self, **env):
        def reboot_on_reset():
            while cause := RESET_CAUSES.get(self.process.wait()):
                with self._power_lock:
                    if not self._powered:
                        return
                    self.boot_once(**env, RESET_CAUSE=cause)

        self._powered = True
        self.boot_once(**env)
        self._thread = threading.Thread(target=reboot_on_reset)
        self._thread.start()
        return self

    def power_off(self):
        with self._power_lock:
            self._powered = False
            if self.process:
                self.process.kill()
                self.process.wait()
        if self._thread:
            self._thread.join()
        self._output_offset = len(self.output)

    @property
    def output(self):
        return (self.directory / "output.log").read_text()

    def wait_for_output(self, pattern, timeout_seconds=120):
        """Wait for a line that matches `pattern`, after the previous match."""
        deadline = time.monotonic() + timeout_seconds
        while not (match := re.compile(f"^{pattern}.*\n", re.M).search(self.output, self._output_offset)):
            assert time.monotonic() < deadline, f"no {pattern!r} in:\n{self.output[-3000:]}"
            time.sleep(0.02)
        self._output_offset = match.end()
        return match

    @property
    def played_audio(self):
        return (self.directory / "speaker.pcm").read_bytes()

    def press_button(self):
        """Press the button, after the firmware has polled it as released.

        This takes two polls, since the first may only end the previous press.
        """
        poll_marker = self.directory / "poll_request"
        for _ in range(2 if self._powered else 0):
            poll_marker.touch()
            wait_until(lambda: not poll_marker.exists())
        (self.directory / "button").touch()

    def release_button(self):
        (self.directory / "button").unlink()

    def record_utterance(self, samples):
        """Hold the button until the firmware has read all of `samples`."""
        microphone = self.directory / "microphone.pcm"
        microphone.write_bytes(samples.tobytes())
        self.press_button()
        wait_until(lambda: self._get_file_offset(microphone) >= samples.nbytes)
        self.release_button()

    def _get_file_offset(self, path):
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            if link.resolve() == path.resolve():
                return int((link.parent.parent / "fdinfo" / link.name).read_text().split()[1])
        return -1

    def request_page(self, **form):
        method, url = "POST" if form else "GET", f"http://127.0.0.1:{self.setup_port}/"
        return httpx.request(method, url, data=form or None, trust_env=False, timeout=60)


def compile_clock_library(directory):
    compiler = external_processes.require_or_skip(
        shutil.which("cc"), "a C compiler, to set MicroPython's clock"
    )
    subprocess.run(
        [compiler, "-shared", "-fPIC", "-w", "-o", directory / "clock.so", UNIX_PORT_DIRECTORY / "clock.c"],
        check=True,
    )
    return str(directory / "clock.so")
