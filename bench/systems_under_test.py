"""Runs Hearth and Pipecat, and measures their latency in the same way.

Audio is sent in real time, and the measurement ends when the first audible sample could be played.
"""

import asyncio
import json
import queue
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import numpy as np
from websockets.sync.client import connect

from gateway.agent import prompts
from gateway.core.settings import LocalLlmSettings
from gateway.deploy.ollama_server import is_reachable
from gateway.locales import LANGUAGES
from tests.support.audio_samples import ensure_model, make_silence, split_frames, synthesize_speech
from tests.support.daemon_process import CACHE_DIRECTORY, DaemonProcess, get_free_port, wait_until
from tests.support.external_processes import run_ollama, run_process

PIPECAT = "pipecat-ai[whisper,piper,websocket]==1.15.0"
MODEL, WHISPER, VOICE = "smollm2-360m", "whisper-base", "en_US-ljspeech-medium"
AUDIBLE_AMPLITUDE = 500  # of 32767
LEAD_SECONDS = 0.3
TURN_TIMEOUT_SECONDS = 10
MEMORY_COUNT = 1000


def find_first_audible_time(packets, arrival_times, rate):
    """Leading silence counts, since a speaker would have to play it."""
    playback_time = 0
    for packet, arrival in zip(packets, arrival_times, strict=True):
        playback_time = max(playback_time, arrival)
        samples = np.frombuffer(packet, np.int16, len(packet) // 2)
        if len(audible_indices := np.flatnonzero(np.abs(samples) > AUDIBLE_AMPLITUDE)):
            return playback_time + audible_indices[0] / rate
        playback_time += len(samples) / rate
    return None


def pace_frames(samples):
    """Yield 20 ms frames in real time, each after its last sample would have been captured."""
    start_time, recorded_seconds = time.monotonic(), 0
    for frame in split_frames(samples):
        recorded_seconds += len(frame) / 32000
        time.sleep(max(0, start_time + recorded_seconds - time.monotonic()))
        yield frame


def prepend_silence(clip):
    return np.concatenate([make_silence(LEAD_SECONDS), clip])


@contextmanager
def open_microphone(send, clip):
    """Stream `clip`, then silence until the block exits. Yields the time at which the speech ends."""
    samples, done = prepend_silence(clip), threading.Event()

    def stream_frames():
        for frame in pace_frames(np.concatenate([samples, make_silence(TURN_TIMEOUT_SECONDS * 3)])):
            if done.is_set():
                return
            send(frame)

    thread, start_time = threading.Thread(target=stream_frames), time.monotonic()
    thread.start()
    try:
        yield start_time + len(samples) / 16000
    finally:
        done.set()
        thread.join()


@contextmanager
def run_hearth():
    """Run a hub with a managed Ollama, and one person who has MEMORY_COUNT memories."""
    with tempfile.TemporaryDirectory() as directory:
        local = {"start": True, "model": MODEL, "temperature": LocalLlmSettings().temperature}
        hub = DaemonProcess(
            Path(directory),
            fork=False,
            mqtt={"enabled": True},
            local=local,
            asr={"model": WHISPER},
            voice={"en": VOICE},
        )
        try:
            hub.start()
            hub.owner_device = hub.add_device("--person", "owner")
            lines = [
                json.dumps({"id": str(number), "text": fact}) for number, fact in enumerate(generate_facts())
            ]
            Path(directory, "facts.jsonl").write_text("\n".join(lines))
            hub.run("memory", "import", Path(directory, "facts.jsonl"), "--person", "owner")
            yield hub
        finally:
            hub.stop()


def generate_facts():
    items = [
        "spare key",
        "passport",
        "blue umbrella",
        "bicycle pump",
        "tax folder",
        "garden hose",
        "camera",
        "sewing kit",
        "torch",
        "picnic basket",
    ]
    locations = [
        "the attic",
        "the garage",
        "the hall cupboard",
        "the shed",
        "the car",
        "the cellar",
        "the study",
        "the red box",
        "the top drawer",
        "the porch",
    ]
    return [
        f"the {item} was in {location} in {year}"
        for item in items
        for location in locations
        for year in range(2011, 2021)
    ][:MEMORY_COUNT]


def measure_hearth_turn(client, clip, mode):
    """Return the latency in ms from the end of speech (or the button release), and the response."""

    def send(frame):
        client.stream_audio([frame])

    client.start(mode)
    with ExitStack() as stack:
        if mode == "push":
            client.stream_audio(pace_frames(prepend_silence(clip)))
            speech_end_time = time.monotonic()
            client.stop()
        else:
            speech_end_time = stack.enter_context(open_microphone(send, clip))
        response = client.receive_response(until=["packet", "done", "error"])
    if response.packets:
        client.receive_response(response=response)
    assert not response.get_messages("holding")
    audible_time = find_first_audible_time(response.packets, response.arrival_times, 16000)
    return (audible_time - speech_end_time) * 1000, response


def ensure_pipecat_python():
    directory = (
        CACHE_DIRECTORY / "bench" / f"pipecat-{PIPECAT.partition('==')[2]}-{sys.implementation.cache_tag}"
    )
    if not (directory / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", directory], check=True)
        subprocess.run([directory / "bin/pip", "install", "-q", PIPECAT], check=True)
        (directory / "installed").touch()
    return directory / "bin/python"


class PipecatClient:
    def __init__(self, socket, process):
        self.socket, self.process = socket, process

    def measure_turn(self, clip, until_endpoint=False):
        """Return the latency in ms from the end of speech to the first audio, or to the endpoint."""
        packets, arrival_times, event_time = [], [], None
        with open_microphone(self.socket.send, clip) as speech_end_time:
            while not event_time and time.monotonic() < speech_end_time + TURN_TIMEOUT_SECONDS:
                with suppress(TimeoutError, queue.Empty):
                    item = self.socket.recv(1)
                    if until_endpoint:
                        event_time = isinstance(item, str) and time.monotonic()
                    elif isinstance(item, bytes) and time.monotonic() > speech_end_time:
                        packets.append(item)
                        arrival_times.append(time.monotonic())
                        event_time = find_first_audible_time(packets, arrival_times, 24000)
            self.socket.send("interrupt")
            with suppress(TimeoutError):
                while True:
                    self.socket.recv(0.7)
        self.socket.send("forget")
        return (event_time - speech_end_time) * 1000 if event_time else None


@contextmanager
def run_pipecat(*, per_token_tts=False):
    """Run Pipecat with a separate Ollama, so that neither system evicts the other's model or prompt cache."""
    with run_ollama(MODEL, env={"OLLAMA_KEEP_ALIVE": "-1"}) as url:
        config = {
            "port": get_free_port(),
            "ollama": url,
            "model": MODEL,
            "temperature": LocalLlmSettings().temperature,
            "prompt": prompts.format_system_prompt(prompts.CHAT, LANGUAGES["en"], datetime.now()),
            "whisper": str(ensure_model("whisper", WHISPER)),
            "voice": str(ensure_model("voice", VOICE)),
            "per_token_tts": per_token_tts,
        }
        command = [ensure_pipecat_python(), Path(__file__).with_name("pipecat_server.py"), json.dumps(config)]
        with run_process(command, stderr=None) as process:
            wait_until(lambda: asyncio.run(is_reachable(f"http://127.0.0.1:{config['port']}")), 120)
            with connect(f"ws://127.0.0.1:{config['port']}", proxy=None, max_queue=None) as socket:
                client = PipecatClient(socket, process)
                for clip in (synthesize_speech("Hello, who are you?"), synthesize_speech("What is a river?")):
                    client.measure_turn(clip)
                yield client
