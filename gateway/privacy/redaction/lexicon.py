"""Context-free word features: frequency, and whether the word names a person or a location."""

from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

LEXICON_FILE = "lexicon.npz"
GIVEN, FAMILY, PLACE, ORDINARY, PROPER = 1, 2, 4, 8, 16
FLAG_BITS = 5  # the upper three bits hold the word's Zipf frequency


def hash_words(words: Sequence[str]) -> NDArray[np.uint32]:
    return np.fromiter((crc32(word.encode()) for word in words), np.uint32, len(words))


class Lexicon:
    """Stores five bytes per word: a CRC-32, in sorted order, and the flags."""

    def __init__(self, hashes: NDArray[np.uint32], flags: NDArray[np.uint8]) -> None:
        self.hashes, self.flags = hashes, flags

    def get_flags(self, words: Sequence[str]) -> NDArray[np.uint8]:
        """Return the flags of each normalized word, or 0 if it is unknown."""
        word_hashes = hash_words(words)
        rows = np.searchsorted(self.hashes, word_hashes).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[rows] == word_hashes, self.flags[rows], 0).astype(np.uint8)


def read_lexicon(path: Path) -> Lexicon:
    with np.load(path) as stored:
        return Lexicon(np.cumsum(stored["steps"], dtype=np.uint32), stored["flags"])


def write_lexicon(lexicon: Lexicon, path: Path) -> None:
    # Delta encoding makes the sorted hashes compressible.
    np.savez_compressed(path, steps=np.diff(lexicon.hashes, prepend=np.uint32(0)), flags=lexicon.flags)
