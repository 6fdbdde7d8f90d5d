"""Stores text encodings in SQLite, since encoding takes most of a training run."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from gateway.llm.embedding_model import DIMENSIONS, EmbeddingModel, TextEncoding


def encode_texts(
    texts: Iterable[str], encoder: EmbeddingModel, cache_file: Path | None
) -> Iterator[TextEncoding]:
    """Yield each text's encoding, rounded to float16 whether or not `cache_file` held it."""
    with closing(sqlite3.connect(cache_file or ":memory:", autocommit=True)) as cache:
        cache.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS encodings (text TEXT PRIMARY KEY, vectors BLOB, spans BLOB)"
        )
        for text in texts:
            row = cache.execute("SELECT vectors, spans FROM encodings WHERE text = ?", (text,)).fetchone()
            if row is None:
                row = _serialize_encoding(encoder.encode_text(text))
                cache.execute("INSERT OR IGNORE INTO encodings VALUES (?, ?, ?)", (text, *row))
            yield _deserialize_encoding(*row)


def _serialize_encoding(encoding: TextEncoding) -> tuple[bytes, bytes]:
    vectors = np.vstack([encoding.embedding, encoding.states]).astype(np.float16)
    return vectors.tobytes(), np.array(encoding.spans, np.int32).tobytes()


def _deserialize_encoding(vector_bytes: bytes, span_bytes: bytes) -> TextEncoding:
    vectors = np.frombuffer(vector_bytes, np.float16).reshape(-1, DIMENSIONS).astype(np.float32)
    spans = np.frombuffer(span_bytes, np.int32).reshape(-1, 2).tolist()
    return TextEncoding(vectors[0], vectors[1:], [(start, end) for start, end in spans])
