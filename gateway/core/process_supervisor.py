"""Child processes that terminate with the daemon."""

import asyncio
import logging
import os
import signal
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from gateway.core.backoff import Backoff

STOP_TIMEOUT_SECONDS = 5
OUTPUT_TAIL_LINES = 3  # logged when the process exits

# PR_SET_PDEATHSIG ends the child even if the daemon gets SIGKILL. Python can set it safely only before an
# exec. The child gets a process group but no session, because the kernel applies niceness per session.
_LAUNCHER_SCRIPT = """
import ctypes, os, signal, sys
ctypes.CDLL(None).prctl(1, signal.SIGTERM)
if os.getppid() == int(sys.argv[1]):
    os.setpgid(0, 0)
    os.nice(int(sys.argv[2]))
    os.execv(sys.argv[3], sys.argv[3:])
"""

log = logging.getLogger(__name__)


class SupervisedProcess:
    def __init__(
        self, command: Sequence[str], directory: Path, env: Mapping[str, str], nice: int = 0
    ) -> None:
        launcher = [sys.executable, "-I", "-S", "-c", _LAUNCHER_SCRIPT, str(os.getpid()), str(nice)]
        self._command = [*launcher, *command]
        self._name = Path(command[0]).name
        self._directory = directory
        self._env = {"PATH": os.environ.get("PATH", os.defpath), **env}
        self._process: asyncio.subprocess.Process | None = None

    async def run(self) -> None:
        """Run the process once, until it exits or this task is cancelled."""
        self._directory.mkdir(parents=True, exist_ok=True)
        # The child also holds the read end. Otherwise, if the daemon were killed, SIGPIPE would end the child
        # before it had stopped its own children.
        read_descriptor, write_descriptor = os.pipe()
        self._process = process = await asyncio.create_subprocess_exec(
            *self._command,
            cwd=self._directory,
            env=self._env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=write_descriptor,
            stderr=write_descriptor,
            pass_fds=[read_descriptor],
        )
        os.close(write_descriptor)
        output: deque[str] = deque(maxlen=OUTPUT_TAIL_LINES)
        reader = asyncio.create_task(self._read_output(read_descriptor, output))
        try:
            # `wait()` would also wait for grandchildren that hold the pipe.
            while process.returncode is None:
                await asyncio.wait([reader], timeout=0.5)
                await asyncio.sleep(0.05)
            log.warning("%s exited with status %s: %s", self._name, process.returncode, " | ".join(output))
        finally:
            self.send_signal(signal.SIGTERM)
            await asyncio.wait([reader], timeout=STOP_TIMEOUT_SECONDS if process.returncode is None else 0)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Ollama's runner survives its parent
            await process.wait()
            await reader

    def send_signal(self, signal_number: int) -> None:
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                self._process.send_signal(signal_number)

    @staticmethod
    async def _read_output(descriptor: int, output: deque[str]) -> None:
        stream = asyncio.StreamReader()
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(stream), os.fdopen(descriptor, "rb")
        )
        with closing(transport):
            while chunk := await stream.read(1 << 16):
                output.extend(line[:200] for line in chunk.decode(errors="replace").splitlines())


class RestartBackoff(Backoff):
    """Resets after a run that lasted longer than the maximum delay."""

    def __init__(self, initial_seconds: float = 0.25, max_seconds: float = 30) -> None:
        super().__init__(initial_seconds, max_seconds)
        self._started_at = 0.0

    async def wait(self) -> None:
        loop = asyncio.get_running_loop()
        if loop.time() - self._started_at > self._max_seconds:
            self.reset()
        await asyncio.sleep(self.next_delay())
        self._started_at = loop.time()
