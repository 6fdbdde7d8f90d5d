"""ONNX session for a Piper voice. Decodes in windows if the model was split into encoder and decoder."""

from pathlib import Path

import numpy as np

from gateway.core.deadline_executor import MODEL_THREADS
from gateway.core.onnx_session import open_onnx_session

SPLIT_MODEL_FILES = ("encoder.onnx", "decoder.onnx")
DURATIONS_MARKER_FILE = "has-durations"  # an earlier release's encoder lacks that output
# Decoding a long sentence in one run takes 280 MiB and 50% more time. A frame is 12 ms of audio.
MAX_WINDOW_FRAMES = 128
CONTEXT_FRAMES = 10  # per side: the receptive field of a "medium" decoder, so windows join exactly


def get_split_directory(model: Path) -> Path:
    return model.resolve().with_suffix(".halves")


def has_durations(model: Path) -> bool:
    """Return whether `model` is split, with an encoder that outputs phoneme durations."""
    return (get_split_directory(model) / DURATIONS_MARKER_FILE).exists()


def load_session(model: Path) -> object:
    """Return an object with the `run` method that PiperVoice calls."""
    directory = get_split_directory(model)
    return ChunkedSession(directory) if directory.exists() else open_onnx_session(model, MODEL_THREADS)


class ChunkedSession:
    """For a single-speaker voice, as every catalogue voice is."""

    def __init__(self, split_directory: Path) -> None:
        self._encoder, self._decoder = (
            open_onnx_session(split_directory / name, MODEL_THREADS) for name in SPLIT_MODEL_FILES
        )

    def run(self, _: None, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        latent = self._encoder.run(None, inputs)[0]
        return [self.decode_frames(latent, range(latent.shape[2]))]

    def encode_phonemes(
        self, phoneme_ids: list[int], scales: tuple[float, float, float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the latent frames, and the frame count of each id. `scales` is noise, length, noise_w."""
        inputs = {
            "input": np.array([phoneme_ids], np.int64),
            "input_lengths": np.array([len(phoneme_ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        latent, durations = self._encoder.run(None, inputs)
        return latent, durations.ravel().astype(int)

    def decode_frames(self, latent: np.ndarray, frames: range) -> np.ndarray:
        """Return the samples that decoding all of `latent` would give for `frames`."""
        windows = []
        for start in frames[::MAX_WINDOW_FRAMES]:
            stop, context = min(start + MAX_WINDOW_FRAMES, frames.stop), min(start, CONTEXT_FRAMES)
            padded = latent[:, :, start - context : stop + CONTEXT_FRAMES]
            audio = self._decoder.run(None, {"z": padded})[0].reshape(padded.shape[2], -1)
            windows.append(audio[context : context + stop - start])
        return np.concatenate(windows).ravel()
