import numpy as np
import pytest

from gateway.llm import embedding_cache
from gateway.llm.embedding_cache import FINGERPRINT_TEXT, EmbeddingCache

pytestmark = pytest.mark.unit


class RecordingModel:
    def __init__(self, scale=1):
        self.scale, self.texts = scale, []

    def __call__(self, text):
        self.texts += [text] * (text != FINGERPRINT_TEXT)
        return np.array([len(text), self.scale], np.float32)


@pytest.fixture
def path(tmp_path):
    cache = EmbeddingCache(RecordingModel())
    cache.get_embedding("water the ferns")
    cache.save_to_file(tmp_path / "embeddings.npz")
    return tmp_path / "embeddings.npz"


def test_saved_embedding_is_not_recomputed_or_rewritten(path):
    cache = EmbeddingCache(model := RecordingModel())
    cache.load(path)
    assert cache.get_embedding("water the ferns").tolist() == [15, 1] and model.texts == []
    assert path.stat().st_mode & 0o777 == 0o600
    path.unlink()
    cache.save_to_file(path)
    assert not path.exists()


def test_file_from_another_model_is_ignored(path):
    cache = EmbeddingCache(RecordingModel(scale=2))
    cache.load(path)
    assert cache.get_embedding("water the ferns").tolist() == [15, 2]


def test_corrupt_file_never_yields_wrong_embedding(path):
    data = path.read_bytes()
    for index in range(0, len(data), 5):
        for corrupt in (data[:index], data[:index] + bytes([data[index] ^ 0xFF]) + data[index + 1 :]):
            path.write_bytes(corrupt)
            cache = EmbeddingCache(RecordingModel())
            cache.load(path)
            assert cache.get_embedding("water the ferns").tolist() == [15, 1]


def test_invalid_cache_path_is_ignored(path):
    cache = EmbeddingCache(RecordingModel())
    cache.load(path / "embeddings.npz")
    cache.get_embedding("\ud800")
    cache.save_to_file(path / "embeddings.npz")
    assert path.is_file()


def test_least_recently_used_entry_is_evicted(monkeypatch):
    monkeypatch.setattr(embedding_cache, "MAX_ENTRIES", 2)
    cache = EmbeddingCache(model := RecordingModel())
    for text in "abacab":
        cache.get_embedding(text)
    assert model.texts == list("abcb")
