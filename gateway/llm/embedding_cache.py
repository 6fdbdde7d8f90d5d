"""An LRU cache of embeddings, persisted to a file to shorten start-up."""

import hashlib
import io
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from gateway.core.paths import write_private_file

MAX_ENTRIES = 8192
# Its embedding identifies the model, the tokenizer and the CPU's arithmetic, which all affect the result.
FINGERPRINT_TEXT = "Set a timer for 10 minutes. 把灯打开"


class EmbeddingCache:
    """Blocking and thread-safe. The file is not encrypted: it holds each text's SHA-256 and embedding."""

    def __init__(self, embed: Callable[[str], NDArray[np.float32]]) -> None:
        self._embed = embed
        self._embeddings: OrderedDict[str, NDArray[np.float32]] = OrderedDict()
        self._lock = threading.Lock()
        self._dirty = False

    def get_embedding(self, text: str) -> NDArray[np.float32]:
        key = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
        with self._lock:
            if key in self._embeddings:
                self._embeddings.move_to_end(key)
                return self._embeddings[key]
        embedding = self._embed(text)
        with self._lock:
            self._embeddings[key], self._dirty = embedding, True
            while len(self._embeddings) > MAX_ENTRIES:
                self._embeddings.popitem(last=False)
        return embedding

    def load(self, path: Path) -> None:
        """A file that is missing, corrupt or from another model is ignored."""
        with (
            suppress(OSError, ValueError, KeyError, EOFError, NotImplementedError, BadZipFile),
            path.open("rb") as file,
            np.lib.npyio.NpzFile(file) as saved,
        ):
            if np.array_equal(saved["fingerprint"], self._embed(FINGERPRINT_TEXT)):
                entries = dict(zip(saved["keys"].tolist(), saved["vectors"], strict=True))
                with self._lock:
                    self._embeddings.update(entries)

    def save_to_file(self, path: Path) -> None:
        """Write only after a cache miss. Write errors are ignored: they only slow the next start."""
        with self._lock:
            if not self._dirty:
                return
            keys, vectors, self._dirty = list(self._embeddings), list(self._embeddings.values()), False
        buffer = io.BytesIO()
        np.savez(buffer, fingerprint=self._embed(FINGERPRINT_TEXT), keys=keys, vectors=vectors)
        with suppress(OSError):
            write_private_file(path, buffer.getvalue())
