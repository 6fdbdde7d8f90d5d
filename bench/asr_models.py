"""Compares Whisper models on recordings of people: the VAD and the engine, without rescoring."""

import argparse
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from whisper_normalizer.english import EnglishTextNormalizer

from bench.audio_clips import load_recordings
from bench.report import get_resident_mib, print_rate, print_result, read_rows
from bench.speech.word_errors import add_cafe_noise, count_word_errors
from gateway.speech.asr import AsrHints
from gateway.speech.asr.whisper import WhisperEngine
from gateway.speech.vad import SileroModel, VoiceActivityDetector
from tests.support.audio_samples import ensure_model

MODELS = ["whisper-tiny.en", "whisper-base.en", "whisper-base", "whisper-small.en"]
ROW_COUNTS = {"commands": 16, "orders": 20, "librispeech": 12}  # the first rows of each set


def load_sets(data_directory):
    """Map (set name, condition) to the speech of each recording and its reference."""
    rows = read_rows(data_directory / "speech.jsonl")
    sets = {}
    for name, count in ROW_COUNTS.items():
        clips = [clip for clip, _ in load_recordings(data_directory, name)[:count]]
        references = [row["text"] or row["slots"] for row in rows if row["set"] == name][:count]
        for condition, audio in (("clean", clips), ("café noise", add_cafe_noise(data_directory, clips))):
            sets[name, condition] = list(map(extract_speech, audio)), references
    return sets


def extract_speech(clip):
    return np.concatenate([frame.speech for frame in VoiceActivityDetector(SileroModel()).feed(clip)])


def count_slot_errors(references, transcripts):
    """Return the number of slot values that are missing from their transcript, and of all values."""
    normalizer = EnglishTextNormalizer()

    def normalize_text(text):
        return re.sub(r"\W", "", normalizer(text).replace("oz", "ounce"))

    is_missing = [
        normalize_text(value) not in normalize_text(transcript)
        for slots, transcript in zip(references, transcripts, strict=True)
        for value in slots.values()
    ]
    return sum(is_missing), len(is_missing)


def measure_model(directory, sets):
    baseline_mib = get_resident_mib(os.getpid())
    engine = WhisperEngine(directory)

    def transcribe_speech(speech):
        stream = engine.open_stream("en", AsrHints())
        stream.feed(speech)
        return stream.decode_speech().text

    for (name, condition), (clips, references) in sets.items():
        label, started_at = f"{directory.name}, `{name}`, {condition}", time.process_time()
        transcripts = list(map(transcribe_speech, clips))
        cpu_ms = (time.process_time() - started_at) * 1000 / len(clips)
        count_errors = count_slot_errors if name == "orders" else count_word_errors
        print_rate(f"{label}: errors", *count_errors(references, transcripts))
        model_mib = get_resident_mib(os.getpid()) - baseline_mib
        print_result(f"{label}: cost", f"{cpu_ms:.0f} ms of CPU a clip, {model_mib:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.asr_models", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with speech.jsonl, speech/ and noise/")
    parser.add_argument("--models", nargs="+", default=MODELS)
    options = parser.parse_args()
    sets = load_sets(options.data)
    for name in options.models:
        with ProcessPoolExecutor(1) as pool:  # a new process, so that the memory is this model's alone
            pool.submit(measure_model, ensure_model("whisper", name), sets).result()


if __name__ == "__main__":
    main()
