"""The sensitivity classifier, on the real embedding model and the shipped weights."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from gateway.privacy.sensitivity import classifier as classifier_module
from gateway.privacy.sensitivity.classifier import SensitivityClassifier, match_lexicon, split_segments

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def classifier(encoder):
    return SensitivityClassifier(encoder)


@pytest.mark.parametrize(
    ("text", "topic"),
    [("Chemo cycle 3", "health"), ("HIV test", "health"), ("pregnancy test", "health"),
     ("my AA meeting is on Tuesday", "health"), ("move the dentist appointment to Tuesday", "health"),
     ("提醒我吃藥", "health"), ("my wife has left me for someone else", "relationships"),
     ("我老公在外面有人了", "relationships"), ("Mass", "religion"), ("週日去做禮拜", "religion"),
     ("Visa interview", "legal"), ("my son got arrested yesterday", "legal"),
     ("my visa runs out next month and I have no papers", "legal"),
     ("we can't pay the mortgage this month", "debt"), ("我这个月还不起房贷了", "debt"),
     ("Front Door is unlocked.", "security"), ("Alarm: disarmed", "security"),
     ("remember that the back door key is in the bird box", "security")],
)  # fmt: skip
def test_sensitive_text_gets_its_topic(classifier, text, topic):
    assert topic in classifier.classify_text(text)


@pytest.mark.parametrize(
    "text",
    ["milk", "lunch with the Patels", "I'm going to bed", "lock the front door", "set an alarm",
     "turn off the lights", "flights to Lisbon", "what's the weather in Rome", "Christmas shopping",
     "put eggs on the list", "14 Church Street", "Kitchen Light is on.", "牛奶", "把前門鎖上",
     "Search my notes for how long the dishwasher warranty lasts", "Extractor fan", "Gate relay",
     "Find the prime factors of 91.", "明天天气怎么样", "", "?!", "12:30"],
)  # fmt: skip
def test_ordinary_text_has_no_topic(classifier, text):
    assert classifier.classify_text(text) == frozenset()


@pytest.mark.parametrize("separator", [" ", "\n"])
def test_indirect_sentence_is_found_anywhere_in_a_long_text(classifier, encoder, separator):
    filler = f"The train leaves from the second platform.{separator}" * 1200
    sentence = "My brother spent last night in a cell at the station."
    text = filler + sentence + separator + filler
    assert not match_lexicon(sentence)
    assert not classifier.classify_text(filler)
    assert "legal" in classifier.classify_text(text, encoder.encode([text])[0])


@pytest.mark.parametrize("unit", ["word ", "字", "x"])
def test_segments_cover_unpunctuated_text_with_bounded_size_and_overlap(unit):
    text = unit * 10_000 + "end"
    segments = list(split_segments(text))
    assert segments[-1].endswith("end")
    assert max(map(len, segments)) < 1000
    assert len(text) <= sum(map(len, segments)) < 1.5 * len(text)


def test_given_embedding_and_cache_avoid_encoder_calls(encoder):
    spy = Mock(wraps=encoder)
    classifier = SensitivityClassifier(spy)
    classifier.classify_text("buy some pears", encoder.encode(["buy some pears"])[0])
    classifier.classify_text("buy some pears")
    assert spy.encode.call_count == 0


def test_cache_evicts_the_oldest_entry_and_holds_no_text(encoder, monkeypatch):
    monkeypatch.setattr(classifier_module, "MAX_CACHE_ENTRIES", 2)
    spy = Mock(wraps=encoder)
    classifier = SensitivityClassifier(spy)
    for text in ("pears", "plums", "limes", "limes", "pears"):
        classifier.classify_text(text)
    assert spy.encode.call_count == 4
    assert "limes" not in repr(vars(classifier))


def test_concurrent_calls_agree_with_sequential_calls(classifier, encoder):
    texts = ["milk", "we owe more than we can ever repay", "Evening prayers", "Swimming"] * 8
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(SensitivityClassifier(encoder).classify_text, texts))
    assert results == [classifier.classify_text(text) for text in texts]
