"""Starts processes by forking a server that has already imported Hearth, which saves seconds per start."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["__main__", "tests.support.preload"])


class ForkedProcess:
    """Calls `function` in a new process. It has the part of the `subprocess.Popen` interface that tests use.

    `function` must be picklable. The standard streams are paths, and the output ones are appended to.
    """

    def __init__(self, function, env, *, stdin=os.devnull, stdout=os.devnull, stderr=os.devnull):
        arguments = function, dict(env), (stdin, stdout, stderr)
        self._process = _context.Process(target=_run_child, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run_forked(function, env, input, timeout_seconds):
    """Like `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as directory:
        stdin, stdout, stderr = (Path(directory, name) for name in ("stdin", "stdout", "stderr"))
        stdin.write_text(input or "")
        process = ForkedProcess(function, env, stdin=stdin, stdout=stdout, stderr=stderr)
        try:
            status = process.wait(timeout_seconds)
        finally:
            process.kill()
        return subprocess.CompletedProcess(function, status, stdout.read_text(), stderr.read_text())


def _run_child(function, env, stream_paths):
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None  # so that TMPDIR is read again
    for descriptor, path in enumerate(stream_paths):
        with Path(path).open("ab" if descriptor else "rb") as file:
            os.dup2(file.fileno(), descriptor)
    sys.stdin = os.fdopen(0)
    function()
