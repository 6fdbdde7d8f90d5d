"""Runs `hearth-satellite` as a subprocess."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support import audio_samples
from tests.support.daemon_process import wait_until

SOURCE_DIRECTORY = Path(__file__).parents[2] / "devices"


class SatelliteProcess:
    def __init__(self, directory, wrapper=(), env=()):
        self.directory, self.process = directory, None
        self._command = [*wrapper, sys.executable, "-m", "hearth_satellite"]
        self._env = (
            os.environ | {"PYTHONPATH": str(SOURCE_DIRECTORY), "XDG_STATE_HOME": str(directory)} | dict(env)
        )
        self.credentials_path = directory / "hearth-satellite" / "identity.json"

    @property
    def credentials(self):
        return json.loads(self.credentials_path.read_text())

    @property
    def output(self):
        return (self.directory / "out").read_text()

    @property
    def log(self):
        return (self.directory / "err").read_text()

    def start(self, *arguments, stdin=subprocess.PIPE):
        with (self.directory / "out").open("w") as out, (self.directory / "err").open("w") as err:
            self.process = subprocess.Popen(
                [*self._command, *map(str, arguments)], env=self._env, stdin=stdin, stdout=out, stderr=err
            )
        return self

    def run(self, *arguments, status=0):
        return self.start(*arguments).wait_for_exit(status)

    def wait_for_exit(self, status=0):
        self.process.communicate(timeout=120)
        assert self.process.returncode == status and "Traceback" not in self.log, self.log
        return self

    def write_line(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def wait_until(self, condition):
        wait_until(lambda: self.process.poll() is not None or condition(), 120)
        result = condition()
        assert result, self.log + self.output
        return result

    def get_events(self, event_type):
        return [
            event
            for line in self.output.split("\n")[:-1]
            if (event := json.loads(line))["type"] == event_type
        ]

    def create_recording(self, *parts):
        path = self.directory / f"recording {len(list(self.directory.glob('*.wav')))}.wav"
        path.write_bytes(audio_samples.encode_file(audio_samples.make_utterance(*parts)))
        return path

    def play_utterance(self, *parts):
        """Play speech and return the hub's transcript. Requires `--input - --json`."""
        played_count, transcript_count = len(self.get_events("played")), len(self.get_events("transcript"))
        self.write_line(self.create_recording(*parts))
        self.wait_until(lambda: len(self.get_events("played")) > played_count)
        return " ".join(event["text"] for event in self.get_events("transcript")[transcript_count:])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            self.process.kill()
            self.process.communicate()
