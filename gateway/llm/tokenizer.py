"""SentencePiece unigram tokenizer for the embedding model, with character offsets.

Libraries store the 250,000 tokens in a trie that is larger than the model's weights. A sorted array of hashes
takes 4 MB.
"""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

START_ID, END_ID, UNKNOWN_ID = 0, 2, 3  # reserved by the model
WORD_PREFIX = "▁"  # starts the first token of a word
MAX_TOKEN_CHARS = 16  # the longest token in the vocabulary
MAX_SEGMENT_CHARS = 2048  # bounds the size of the substring table
UNKNOWN_SCORE = -30.0  # below every real token's score, so it is used only as a last resort

_HASH_BASE = 0x9E3779B97F4A7C15
_POWERS = np.array([pow(_HASH_BASE, n + 1, 2**64) for n in range(MAX_TOKEN_CHARS)], dtype=np.uint64)
# A base character with its combining marks.
_CLUSTER = re.compile(r".[\u0300-\u036f\u3099\u309a]{0,4}", re.DOTALL)
_BLANK = re.compile(r"[\s\u200b-\u200f\ufeff\ufffd▁]")
_DROPPED = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


def hash_token(token: str) -> int:
    """Return the token's key in the vocabulary file."""
    return sum(ord(char) * int(power) for char, power in zip(token, _POWERS, strict=False)) % 2**64


def _normalize_text(text: str) -> tuple[str, list[tuple[int, int]]]:
    """Apply NFKC and prefix each word. Also returns each output character's span in `text`."""
    chars: list[str] = []
    spans: list[tuple[int, int]] = []
    starts_word = True
    for cluster in _CLUSTER.finditer(text):
        for char in unicodedata.normalize("NFKC", cluster[0]):
            if _BLANK.match(char):
                starts_word = True
            elif not _DROPPED.match(char):
                if starts_word:
                    chars.append(WORD_PREFIX)
                    spans.append((cluster.start(), cluster.start()))
                    starts_word = False
                chars.append(char)
                spans.append(cluster.span())
    return "".join(chars), spans


def _split_segments(normalized: str) -> Iterator[tuple[int, int]]:
    """Yield bounded ranges, split between words where possible, since no token spans two words."""
    start = 0
    while start < len(normalized):
        end = start + MAX_SEGMENT_CHARS
        if end < len(normalized) and (word_start := normalized.rfind(WORD_PREFIX, start + 1, end)) > 0:
            end = word_start
        yield start, end
        start = end


class Tokenizer:
    """Loads the token hashes, ids and log probabilities from `file`."""

    def __init__(self, file: Path) -> None:
        with np.load(file) as arrays:
            self._hashes: NDArray[np.uint64] = arrays["hashes"]
            self._ids: NDArray[np.int32] = arrays["ids"]
            self._scores: NDArray[np.float32] = arrays["scores"]

    def tokenize_text(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Return the most probable token ids and their spans. A lone WORD_PREFIX has an empty span."""
        normalized, origins = _normalize_text(text)
        ids: list[int] = []
        spans: list[tuple[int, int]] = []
        for offset, limit in _split_segments(normalized):
            for start, end, token_id in self._find_best_path(normalized[offset:limit]):
                span = (origins[offset + start][0], origins[offset + end - 1][1])
                if token_id == UNKNOWN_ID and ids and ids[-1] == UNKNOWN_ID:
                    spans[-1] = (spans[-1][0], span[1])
                else:
                    ids.append(token_id)
                    spans.append(span)
        return ids, spans

    def _find_best_path(self, normalized: str) -> list[tuple[int, int, int]]:
        """Viterbi search. Returns (start, end, id) for each token."""
        size = len(normalized)
        code_points = np.frombuffer((normalized + "\x01" * MAX_TOKEN_CHARS).encode("utf-32-le"), dtype="<u4")
        windows = code_points[np.arange(size)[:, None] + np.arange(MAX_TOKEN_CHARS)]
        hashes = np.cumsum(windows * _POWERS, axis=1)  # [start, length - 1]
        indices = np.minimum(np.searchsorted(self._hashes, hashes), len(self._hashes) - 1)
        known = self._hashes[indices] == hashes
        usable = known.copy()
        usable[:, 0] = True
        starts, end_offsets = np.nonzero(usable)
        known, indices = known[usable], indices[usable]
        ids = np.where(known, self._ids[indices], UNKNOWN_ID)
        scores = np.where(known, self._scores[indices], UNKNOWN_SCORE)

        best_scores = [0.0] + [-np.inf] * size
        backpointers = [(0, 0, UNKNOWN_ID)] * (size + 1)
        ends = starts + end_offsets + 1
        edges = zip(starts.tolist(), ends.tolist(), ids.tolist(), scores.tolist(), strict=True)
        for start, end, token_id, score in edges:
            if best_scores[start] + score > best_scores[end]:
                best_scores[end] = best_scores[start] + score
                backpointers[end] = (start, end, token_id)
        path = []
        while size:
            path.append(backpointers[size])
            size = backpointers[size][0]
        return path[::-1]
