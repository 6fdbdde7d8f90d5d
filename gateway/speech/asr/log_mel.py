"""Whisper's input features: the log-mel spectrogram."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from gateway.speech.codecs import SAMPLE_RATE_HZ, Samples

FFT_SAMPLES, HOP_SAMPLES = 400, 160
MIN_PEAK_AMPLITUDE = 8192  # -12 dBFS: quieter speech is amplified, since Whisper mishears it more often

_HANN_WINDOW = (np.hanning(FFT_SAMPLES + 1)[:-1] / 32768).astype(np.float32)


@cache
def _build_filter_bank(band_count: int) -> NDArray[np.float32]:
    """Equal-area triangular filters on Slaney's scale: linear below 1 kHz (15 mel), logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE_HZ / 2000) / step, band_count + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))[:, None]
    hertz = np.fft.rfftfreq(FFT_SAMPLES, 1 / SAMPLE_RATE_HZ)
    low, mid, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - low) / (mid - low), (high - hertz) / (high - mid)).clip(0)
    return np.asarray(triangles * 2 / (high - low), np.float32)


def compute_log_mel(samples: Samples, band_count: int, seconds: float) -> NDArray[np.float32]:
    """Return shape (1, band_count, frames), padded to `seconds`. The padding skips the FFT."""
    waveform = samples.astype(np.float32)
    gain = max(1.0, MIN_PEAK_AMPLITUDE / float(np.abs(waveform).max(initial=1)))
    padded = np.pad(waveform * gain, (FFT_SAMPLES // 2, FFT_SAMPLES))
    windows = np.lib.stride_tricks.sliding_window_view(padded, FFT_SAMPLES)[::HOP_SAMPLES]
    spectrum = np.fft.rfft(windows * _HANN_WINDOW)
    power = (spectrum.real**2 + spectrum.imag**2).T
    log_power = np.log10(np.maximum(_build_filter_bank(band_count) @ power, 1e-10))
    floor = max(log_power.max() - 8, -10)
    frame_count = round(seconds * SAMPLE_RATE_HZ / HOP_SAMPLES / 2) * 2
    mel = np.full((1, band_count, frame_count), floor, np.float32)
    mel[0, :, : log_power.shape[1]] = np.maximum(log_power[:, :frame_count], floor)
    return np.asarray((mel + 4) / 4, np.float32)
