"""Runs a subprocess with bounded output, and kills its process group afterward."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gateway.core.async_wait import wait_for_event

MAX_CAPTURED_BYTES = 64 << 10  # per stream; more than the LLM receives
MAX_OUTPUT_BYTES = 16 << 20  # the process is killed beyond this
DRAIN_TIMEOUT_SECONDS = 1  # a child that left the process group can keep the pipes open


@dataclass(frozen=True, slots=True)
class ProcessResult:
    exit_code: int | None  # None if killed for exceeding MAX_OUTPUT_BYTES
    stdout: str  # the first MAX_CAPTURED_BYTES
    stderr: str  # the last MAX_CAPTURED_BYTES


class _OutputCollector(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout, self.stderr, self.byte_count = b"", b"", 0
        self.finished, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.stdout += data[: MAX_CAPTURED_BYTES - len(self.stdout)]
        else:
            self.stderr = (self.stderr + data)[-MAX_CAPTURED_BYTES:]
        self.byte_count += len(data)
        if self.byte_count > MAX_OUTPUT_BYTES:
            self.finished.set()

    def process_exited(self) -> None:
        self.finished.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run_program(
    argv: Sequence[str], directory: Path, env: Mapping[str, str], stdin_data: bytes
) -> ProcessResult:
    """Kills the process group on exit or cancellation. Raises OSError if the program cannot start."""
    stdin_mode = subprocess.PIPE if stdin_data else subprocess.DEVNULL
    transport, collector = await asyncio.get_running_loop().subprocess_exec(
        _OutputCollector, *argv, cwd=directory, env=env, stdin=stdin_mode, start_new_session=True
    )
    try:
        if (stdin := transport.get_pipe_transport(0)) and not stdin.is_closing():
            stdin.write(stdin_data)  # type: ignore[attr-defined]
            stdin.close()
        await collector.finished.wait()
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        try:
            await wait_for_event(collector.drained, DRAIN_TIMEOUT_SECONDS)
        finally:
            transport.close()
    exit_code = None if collector.byte_count > MAX_OUTPUT_BYTES else transport.get_returncode()
    stdout, stderr = (data.decode(errors="replace") for data in (collector.stdout, collector.stderr))
    return ProcessResult(exit_code, stdout, stderr)
