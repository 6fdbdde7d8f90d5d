"""Mixes the channels of a recording down to one, without losing speech. No I/O."""

import numpy as np
from numpy.typing import NDArray

ANTIPHASE_CORRELATION = -0.3  # independent channels stay above this


class ChannelMixer:
    """The mixer of one stream. It adapts to the covariance of the channels so far.

    A plain mean cancels channels in antiphase, and attenuates speech that is on only one channel.
    This inverts the former, and keeps the level of the loudest channel.
    """

    def __init__(self) -> None:
        self._covariance: NDArray[np.float64] = np.zeros((1, 1))  # broadcast to the first block's shape

    def mix_channels(self, block: NDArray[np.int16]) -> NDArray[np.int16]:
        """`block` has the shape (sample count, channel count)."""
        if block.shape[1] == 1 or not len(block):
            return block[:, 0]
        centered = block - block.mean(axis=0)
        self._covariance = covariance = self._covariance + centered.T @ centered
        powers = covariance.diagonal()
        loudest = powers.argmax()
        is_inverted = covariance[loudest] < ANTIPHASE_CORRELATION * np.sqrt(powers * powers[loudest])
        # Relative to channel 0, so that the polarity holds when another channel becomes the loudest.
        signs = np.where(is_inverted == is_inverted[0], 1.0, -1.0)
        sum_power = max(signs @ covariance @ signs, powers[loudest])
        gain = np.sqrt(powers[loudest] / sum_power) if sum_power else 1 / len(signs)
        return np.asarray((block @ signs * gain).round().clip(-32768, 32767), np.int16)
