"""The Vosk ASR engine. It decodes incrementally, which is fast enough for a Raspberry Pi."""

import ctypes
import importlib
import json
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from gateway.core.errors import AdminError
from gateway.locales.normalization import HAN
from gateway.speech.asr import AsrHints, Hypothesis
from gateway.speech.codecs import SAMPLE_RATE_HZ, Samples

_SPACE_INSIDE_CHINESE = re.compile(f"(?<=[{HAN}]) (?=[{HAN}])")


def import_with_library(module_name: str, library_name: str, debian_package: str) -> ModuleType:
    """Fall back to `library_name` in the interpreter's prefix, where conda-forge's Python has it."""
    try:
        return importlib.import_module(module_name)
    except OSError as error:
        if library_name not in str(error):
            raise
    try:
        # The dynamic loader resolves a dependency to an already loaded library with that SONAME.
        ctypes.CDLL(str(Path(sys.base_prefix, "lib", library_name)))
    except OSError:
        raise AdminError(
            f"{module_name} needs the shared library {library_name}, which is not installed. "
            f"On Debian, Ubuntu or Raspberry Pi OS, run `sudo apt install {debian_package}`."
        ) from None
    return importlib.import_module(module_name)


# The aarch64 wheel links against libatomic, and does not bundle it.
vosk = import_with_library("vosk", "libatomic.so.1", "libatomic1")


def load_engine(model_path: Path, language: str) -> VoskEngine:
    return VoskEngine(model_path)


class VoskEngine:
    def __init__(self, directory: Path) -> None:
        vosk.SetLogLevel(-1)
        try:
            self._model = vosk.Model(str(directory))
        except Exception:  # the library raises a plain Exception
            raise AdminError(f"asr.model: {directory} is not an unpacked Vosk model.") from None

    def open_stream(self, language: str, hints: AsrHints) -> VoskStream:
        # `hints` is ignored: a Vosk word list restricts the vocabulary instead of biasing it.
        return VoskStream(vosk.KaldiRecognizer(self._model, SAMPLE_RATE_HZ))


class VoskStream:
    def __init__(self, decoder: Any) -> None:
        self._decoder = decoder
        self._segments: list[str] = []

    def feed(self, speech: Samples) -> None:
        # Vosk checks for an endpoint once per call, and drops a result that is not collected then.
        for offset in range(0, len(speech), SAMPLE_RATE_HZ // 4):
            if self._decoder.AcceptWaveform(speech[offset : offset + SAMPLE_RATE_HZ // 4].tobytes()):
                self._segments.append(json.loads(self._decoder.Result())["text"])

    def decode_speech(self) -> Hypothesis:
        self._segments.append(json.loads(self._decoder.FinalResult())["text"])
        return Hypothesis(_SPACE_INSIDE_CHINESE.sub("", " ".join(filter(None, self._segments))))
