"""The embedding model, with its real weights."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gateway.llm.embedding_model import EmbeddingModel

pytestmark = pytest.mark.integration


def test_translation_is_more_similar_than_unrelated_text(encoder: EmbeddingModel) -> None:
    english, mandarin, unrelated = encoder.encode(["turn on the light", "把灯打开", "tell me a joke"])
    assert english @ mandarin > 0.8
    assert english @ unrelated < 0.4


@pytest.mark.parametrize("text", ["", " \n", "\x00\ud800", "𒀀𒀁", "a" * 50_000])
def test_embedding_has_unit_norm_for_any_text(encoder: EmbeddingModel, text: str) -> None:
    assert np.linalg.norm(encoder.encode([text]), axis=1) == pytest.approx([1], abs=1e-5)


def test_embedding_is_independent_of_batch_and_thread(encoder: EmbeddingModel) -> None:
    texts = ["hi", "what is the tallest mountain in Africa?", "明天会下雨吗"] * 4
    with ThreadPoolExecutor(4) as pool:
        unbatched = list(pool.map(lambda text: encoder.encode([text])[0], texts))
    assert np.array_equal(encoder.encode(texts), unbatched)


@pytest.mark.parametrize(
    "text",
    ["", "  Text Zoe\u0308  at ５５５!", "给 周 晓 兰 打电话", "Ingrid lives here. " * 200, "字" * 2500],
)
def test_token_spans_cover_text_in_order(encoder: EmbeddingModel, text: str) -> None:
    states, spans = encoder.encode_tokens(text)
    assert states.shape == (len(spans), EmbeddingModel.DIMENSIONS)
    assert "".join(text[start:end] for start, end in spans) == "".join(text.split())


def test_token_states_align_with_spans_across_windows(encoder: EmbeddingModel) -> None:
    text = "my dog likes bread. " * 80
    states, spans = encoder.encode_tokens(text)
    words = np.array([text[start:end] for start, end in spans])
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    dog_states = states[words == "dog"]
    assert len(dog_states) == 80
    assert (dog_states @ dog_states.mean(axis=0) > dog_states @ states[words == "bread"].mean(axis=0)).all()


def test_uppercase_text_embeds_as_lowercase(encoder: EmbeddingModel) -> None:
    assert np.array_equal(*encoder.encode(["CALL MY SISTER", "call my sister"]))
