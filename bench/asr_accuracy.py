"""Word errors against faster-whisper, premature endpointing against Pipecat, and wake word errors."""

import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.audio_clips import REQUESTS, SPEAKERS, add_noise, load_noise, load_recordings, trim_silence
from bench.latency import add_devices
from bench.report import print_result
from bench.speech.endpointing import is_cut_off
from bench.speech.word_errors import add_cafe_noise, count_word_errors, transcribe_clip
from bench.systems_under_test import (
    VOICE,
    WHISPER,
    ensure_pipecat_python,
    pace_frames,
    prepend_silence,
    run_pipecat,
)
from gateway.speech.wake_word import MicroWakeWordDetector
from tests.support.audio_samples import ensure_model, make_silence, split_frames, synthesize_speech
from tests.support.voice_clients import WebSocketClient


def compute_word_error_rate(references, transcripts):
    error_count, word_count = count_word_errors(references, transcripts)
    return 100 * error_count / word_count


def transcribe_with_baseline(audio):
    script = Path(__file__).with_name("faster_whisper_baseline.py")
    model = ensure_model("whisper", WHISPER)
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, *audio)
        return json.loads(subprocess.check_output([ensure_pipecat_python(), script, model, file.name]))


def measure_accuracy(hub, data_directory, count):
    clips, references = zip(*load_recordings(data_directory, "commands", "librispeech"), strict=True)
    conditions = {"clean": clips, "café noise at 10 dB": add_cafe_noise(data_directory, clips)}
    for name, audio in conditions.items():
        with WebSocketClient(hub, add_devices(hub, 1)[0]).disable_pacing() as client:
            hearth_wer = compute_word_error_rate(
                references, [transcribe_clip(client, samples) for samples in audio]
            )
        baseline_wer = compute_word_error_rate(references, transcribe_with_baseline(audio))
        print_result(
            f"Word error rate, {name}",
            f"{hearth_wer:.1f}%, default faster-whisper {baseline_wer:.1f}%",
            hearth_wer <= baseline_wer + 1,
        )


def measure_cut_offs(hub, data_directory, count):
    orders = [trim_silence(samples) for samples, _ in load_recordings(data_directory, "orders")][:count]
    with WebSocketClient(hub, add_devices(hub, 1)[0]).disable_pacing() as client:
        cut_count = sum(is_cut_off(client, prepend_silence(clip)) for clip in orders)
        long_packet_count = sum(
            is_cut_off(client, pace_long_packets(prepend_silence(clip))) for clip in orders
        )
    with run_pipecat() as pipecat:
        pipecat_count = sum((pipecat.measure_turn(clip, until_endpoint=True) or 0) < 0 for clip in orders)
    print_result(
        "`orders` cut off before their end",
        f"{cut_count} of {len(orders)}, {long_packet_count} in 60 ms packets, Pipecat {pipecat_count}",
        max(cut_count, long_packet_count) <= 0.03 * len(orders),
    )


def pace_long_packets(samples):
    """Yield 60 ms packets in real time: early endpointing applies only if no packet is queued."""
    for packet in split_frames(samples, 1920):
        time.sleep(0.06)
        yield packet


def measure_wake_word(hub, data_directory, count):
    cafe = load_noise(data_directory, "coffee-shop")
    wake_clips = [
        synthesize_speech(f"Hey Jarvis, {text}", speaker, randomized=True)
        for text in REQUESTS[:12]
        for speaker in [*SPEAKERS, VOICE]
    ]
    wake_clips = [np.concatenate([make_silence(1.5), clip]) for clip in wake_clips]
    for name, audio in {
        "clean": wake_clips,
        "café noise at 10 dB": [add_noise(clip, cafe, 10, n) for n, clip in enumerate(wake_clips)],
    }.items():
        print_result(
            f"Wake word false rejects, synthetic voices, {name}",
            f"{sum(not MicroWakeWordDetector('hey_jarvis').feed(clip) for clip in audio)} of {len(audio)}",
        )
    recordings = [
        samples for samples, _ in load_recordings(data_directory, "commands", "orders", "librispeech")
    ]
    stream = np.concatenate(
        [*recordings, *(load_noise(data_directory, name) for name in ("coffee-shop", "city", "wind"))]
    )
    detector, false_accept_count = MicroWakeWordDetector("hey_jarvis"), 0
    for offset in range(0, len(stream), 1600):
        if detector.feed(stream[offset : offset + 1600]):
            false_accept_count += 1
            detector.reset()
    print_result(
        "Wake word false accepts, human speech and noise",
        f"{false_accept_count} in {len(stream) / 16000 / 60:.0f} minutes",
    )

    def get_cpu_seconds():
        fields = re.sub(r".*\) ", "", Path(f"/proc/{hub.process.pid}/stat").read_text()).split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    with WebSocketClient(hub, hub.owner_device) as client:
        client.start("wake")
        before = get_cpu_seconds()
        client.stream_audio(pace_frames(np.resize(cafe, 20 * 16000)))
        print_result(
            "An idle microphone streaming 20 ms frames",
            f"{(get_cpu_seconds() - before) / 20:.1%} of one core",
        )
