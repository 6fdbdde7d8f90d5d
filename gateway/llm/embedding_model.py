"""The embedding model for English and Mandarin, shared by routing, retrieval and redaction.

It is paraphrase-multilingual-MiniLM-L12-v2, as converted by `gateway.deploy.converters.encoder`.
"""

import asyncio
import functools
import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gateway.core import model_catalogue
from gateway.core.errors import AdminError
from gateway.core.onnx_session import open_onnx_session
from gateway.core.paths import DataPaths
from gateway.llm.embedding_cache import EmbeddingCache
from gateway.llm.tokenizer import END_ID, START_ID, Tokenizer

DIMENSIONS = 384
MAX_TOKENS = 126  # the model was trained on 128 positions, including the start and end tokens
MAX_TEXT_CHARS = 4096  # more than MAX_TOKENS can span
CONTEXT_TOKENS = 12  # overlap on each side of a window of a long text

GRAPH_FILE = "layers.onnx"
TABLE_FILE = "pieces.f16"  # one row of DIMENSIONS little-endian float16 values per token
VOCABULARY_FILE = "vocabulary.npz"
_ROW_BYTES = DIMENSIONS * 2


@dataclass(frozen=True, slots=True)
class TextEncoding:
    embedding: NDArray[np.float32]  # a unit vector
    states: NDArray[np.float32]  # the last hidden state of each token
    spans: list[tuple[int, int]]  # (start, end) of each token in the text; never empty or whitespace


class EmbeddingModel:
    """Blocking and thread-safe. Inference runs on the calling thread."""

    DIMENSIONS = DIMENSIONS

    def __init__(self, directory: Path) -> None:
        self._tokenizer = Tokenizer(directory / VOCABULARY_FILE)
        self._session = open_onnx_session(directory / GRAPH_FILE)
        # The table is 80% of the model. Reading rows with pread, not mmap, keeps it out of resident memory.
        self._table_descriptor = os.open(directory / TABLE_FILE, os.O_RDONLY)
        weakref.finalize(self, os.close, self._table_descriptor)
        self.cache = EmbeddingCache(lambda text: self.encode([text])[0])

    @staticmethod
    async def create_instance(paths: DataPaths) -> EmbeddingModel:
        if not (directory := model_catalogue.locate_embedding_model(paths)).exists():
            raise AdminError("The embedding model is not installed. Run `hearth setup`.")
        return await asyncio.to_thread(_load_model, directory, paths.embedding_cache)

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return one unit vector per text.

        Texts are not batched: activations are quantized per run, so an embedding would depend on its batch.
        """
        embeddings = np.empty((len(texts), DIMENSIONS), dtype=np.float32)
        for row, text in enumerate(texts):
            embeddings[row] = self.encode_text(text).embedding
        return embeddings

    def encode_text(self, text: str) -> TextEncoding:
        """Encode the first MAX_TOKENS tokens of `text`, about 90 English words."""
        prefix = text[:MAX_TEXT_CHARS]
        # The vocabulary has few uppercase tokens, so all-caps text would tokenize badly.
        ids, spans = self._tokenizer.tokenize_text(prefix.lower() if prefix.isupper() else prefix)
        states = self._compute_states(ids[:MAX_TOKENS])
        mean = states.mean(axis=0)
        visible = [index for index, (start, end) in enumerate(spans[:MAX_TOKENS]) if start < end]
        return TextEncoding(
            mean / np.linalg.norm(mean), states[1:][visible], [spans[index] for index in visible]
        )

    def encode_cached(self, text: str) -> NDArray[np.float32]:
        """For descriptions and examples, which are reindexed whenever a device or server connects."""
        return self.cache.get_embedding(text)

    def encode_tokens(self, text: str) -> tuple[NDArray[np.float32], list[tuple[int, int]]]:
        """Return each token's last hidden state, and its (start, end) span in `text`.

        Spans are ordered, non-empty and exclude whitespace. Tokens from one character that normalizes to
        several, such as "½", share its span. Time and memory (1.5 kB per token) are linear.
        """
        ids, spans = self._tokenizer.tokenize_text(text)
        visible = np.array([start < end for start, end in spans], dtype=bool)
        states = np.empty((visible.sum(), DIMENSIONS), dtype=np.float32)
        offset = filled = 0
        while offset < len(ids):
            first = max(0, offset - CONTEXT_TOKENS)
            last = min(len(ids), first + MAX_TOKENS)
            stop = last if last == len(ids) else last - CONTEXT_TOKENS
            window = self._compute_states(ids[first:last])[1 + offset - first : 1 + stop - first]
            window_states = window[visible[offset:stop]]
            states[filled : filled + len(window_states)] = window_states
            offset, filled = stop, filled + len(window_states)
        return states, [(start, end) for start, end in spans if start < end]

    def _compute_states(self, ids: list[int]) -> NDArray[np.float32]:
        offsets = (token_id * _ROW_BYTES for token_id in (START_ID, *ids, END_ID))
        rows = b"".join(os.pread(self._table_descriptor, _ROW_BYTES, offset) for offset in offsets)
        inputs = np.frombuffer(rows, dtype="<f2").astype(np.float32).reshape(1, -1, DIMENSIONS)
        states: NDArray[np.float32] = self._session.run(None, {"pieces": inputs})[0][0]
        return states


@functools.cache  # without the daemon, a command can open one container per input line
def _load_model(directory: Path, cache_file: Path) -> EmbeddingModel:
    model = EmbeddingModel(directory)
    model.cache.load(cache_file)
    return model
