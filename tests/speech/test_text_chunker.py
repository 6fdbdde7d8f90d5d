import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.locales import LANGUAGES
from gateway.speech.tts.normalizer import TextNormalizer
from gateway.speech.tts.streaming import SynthesisInput
from gateway.speech.tts.text_chunker import MAX_CHUNK_CHARS, Boundary, TextChunker

pytestmark = pytest.mark.unit


def create_chunker():
    return TextChunker(LANGUAGES["en"], TextNormalizer("en", lambda _: True))


def chunk_eagerly(deltas, boundary=Boundary.WORD):
    """Pop each chunk as early as possible."""
    chunker, chunks = create_chunker(), []
    for delta in [*deltas, None]:
        chunker.close() if delta is None else chunker.add_text(delta)
        while points := chunker.list_split_points(boundary):
            chunks.append(chunker.pop_chunk(points[0]))
    return chunks


@pytest.mark.parametrize("sentence", ["{} is right. Good.", "It was {} then, yes."])
def test_expressions_and_names_are_never_split(sentence):
    tokens = [
        "3.5 dollars",
        "21,5 °C",
        "Dr. Okafor",
        "9 a.m.",
        "J. R. Hale",
        "1,000 m",
        "10:30 pm",
        "$3 million",
    ]
    for token in tokens:
        assert any(token in chunk.text for chunk in chunk_eagerly(sentence.format(token))), token


def test_text_is_split_at_sentence_boundaries():
    text = "Dr. Okafor paid 3.5 dollars. J. R. Hale said “no!” Why? 好的。再见！"
    expected = ["Dr. Okafor paid 3.5 dollars.", " J. R. Hale said “no!”", " Why?", " 好的。", "再见！"]
    assert [chunk.text for chunk in chunk_eagerly(text, Boundary.SENTENCE)] == expected


def test_chunks_end_after_content_words_and_have_context_within_their_clause():
    assert [chunk.source for chunk in chunk_eagerly(["Well, it is a long way to the sea. Go."])] == [
        SynthesisInput("Well,"),
        SynthesisInput("it is a long", "", "way to"),
        SynthesisInput("way", "a long", "to the"),
        SynthesisInput("to the sea.", "long way"),
        SynthesisInput("Go."),
    ]


def test_chunk_is_bounded_by_its_spoken_length():
    chunks = chunk_eagerly(["It costs $777,777 or " * 9], Boundary.CLAUSE)
    assert max(len(chunk.source.text) for chunk in chunks) <= MAX_CHUNK_CHARS


@given(
    st.lists(
        st.sampled_from(["word", "the", "Dr.", " ", " ", ".", ",", "3", "好", "。", "x" * 150]), max_size=30
    ),
    st.sampled_from(Boundary),
)
def test_chunks_are_bounded_and_concatenate_to_input(parts, boundary):
    texts = [chunk.text for chunk in chunk_eagerly(parts, boundary)]
    assert "".join(texts) == "".join(parts)
    assert all(0 < len(text) <= MAX_CHUNK_CHARS + 1 for text in texts)
