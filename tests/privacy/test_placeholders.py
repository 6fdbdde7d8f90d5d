import re
from collections.abc import Callable

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.privacy.redaction.placeholders import MAX_VALUES, PlaceholderLimitError, PlaceholderMap
from gateway.privacy.redaction.text import Span

pytestmark = pytest.mark.unit

SPELLINGS = [
    "<PERSON_1>", "PERSON_1", "[Person 1]", "<person_1>", "&lt;PERSON_1&gt;", "PERSON\\_1", "< PERSON_1 >",
    "{PERSON_1}", "\\<PERSON\\_1\\>", "%3CPERSON_1%3E", "\\u003cPERSON_1\\u003e", "【PERSON_1】", "Person 1",
]  # fmt: skip


def make_finder(kind: str, *values: str) -> Callable[[str], list[Span]]:
    return lambda text: [
        Span(*match.span(), kind) for value in values for match in re.finditer(re.escape(value), text)
    ]


find_nothing = make_finder("TERM")


def make_map(value: str = "Ingrid Larsen", kind: str = "PERSON") -> PlaceholderMap:
    placeholders = PlaceholderMap()
    assert placeholders.redact_texts([value], make_finder(kind, value)) == [f"<{kind}_1>"]
    return placeholders


def restore_chunks(placeholders: PlaceholderMap, chunks: list[str]) -> str:
    restorer = placeholders.create_restorer()
    return "".join(map(restorer.feed, chunks)) + restorer.flush()


def test_placeholder_is_stable_within_conversation() -> None:
    placeholders = make_map()
    assert placeholders.redact_texts(["Omar met Ingrid Larsen"], make_finder("PERSON", "Omar")) == [
        "<PERSON_2> met <PERSON_1>"
    ]
    assert PlaceholderMap().restore_text("<PERSON_1>") == "<PERSON_1>"


def test_value_detected_in_later_text_is_redacted_in_earlier_text() -> None:
    assert PlaceholderMap().redact_texts(["about OMAR", "call Omar"], make_finder("PERSON", "Omar")) == [
        "about <PERSON_1>",
        "call <PERSON_1>",
    ]


@pytest.mark.parametrize(
    ("kind", "value", "variant"),
    [
        ("PERSON", "Ingrid Larsen", "INGRID  LARSEN"),
        ("PERSON", "Ingrid Larsen", "ingrid_larsen"),
        ("PERSON", "Ingrid Larsen", "IngridLarsen"),
        ("PERSON", "Ingrid Larsen", "%49ngrid%20Larsen"),
        ("PERSON", "Ingrid Larsen", "larsen"),
        ("PERSON", "Zoë", "Zo\\u00eb"),
        ("PERSON", "Zoë", "zoe"),
        ("PERSON", "周晓兰", "周 曉 蘭"),
        ("PERSON", "周晓兰", "晓兰"),
        ("PHONE", "+1 202 555 0142", "five five five oh one four two"),
        ("EMAIL", "i.larsen@example.org", "i dot larsen at example dot org"),
        ("ADDRESS", "42 Alder Lane, Leeds", "forty two alder lane"),
        ("ADDRESS", "42 Alder Lane, Leeds", "Alder Lane"),
        ("SECRET", "blue otter nine", "BlueOtter9"),
        ("SECRET", "?!#", "?!#"),
    ],
)
def test_redacted_value_is_redacted_in_every_spelling(kind: str, value: str, variant: str) -> None:
    placeholders = make_map(value, kind)
    assert re.fullmatch(
        rf"see <{kind}_\d> now", placeholders.redact_texts([f"see {variant} now"], find_nothing)[0]
    )


def test_short_name_does_not_match_inside_ordinary_words() -> None:
    assert make_map("Isa").redact_texts(["this is a visa"], find_nothing) == ["this is a visa"]
    assert make_map("Will").redact_texts(["You will ask will."], find_nothing) == ["You will ask <PERSON_1>."]


@pytest.mark.parametrize(
    ("value", "later_text"),
    [
        ("Sunday", "call Sunday, or come on Sunday. Sunday is free"),
        ("stew", "Stew is ready. Beef Stew, the stew timer"),
        ("wake Mia", "wake me at six"),
        ("Rose", "the price rose"),
        ("简", "这很简单"),
        ("王明天", "明天下雨"),
    ],
)
def test_ordinary_word_of_a_detection_does_not_propagate(value: str, later_text: str) -> None:
    assert make_map(value).redact_texts([later_text], find_nothing) == [later_text]


def test_ordinary_name_propagates_where_it_is_used_as_a_name() -> None:
    assert make_map("Rose").redact_texts(["text rose", "Rose", "Rose left"], find_nothing) == [
        "text <PERSON_1>",
        "<PERSON_1>",
        "<PERSON_1> left",
    ]


def test_secret_propagates_even_if_it_is_an_ordinary_word() -> None:
    assert make_map("stew", "SECRET").redact_texts(["try stew"], find_nothing) == ["try <SECRET_1>"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_respelled_placeholder_is_restored_at_any_chunk_boundary(spelling: str) -> None:
    reply = f"Tell {spelling}'s sister, and {spelling}"
    for chunks in [list(reply), *([reply[:index], reply[index:]] for index in range(len(reply)))]:
        assert restore_chunks(make_map(), chunks) == "Tell Ingrid Larsen's sister, and Ingrid Larsen"


@pytest.mark.parametrize(
    "text", ["<PERSON_2>", "<PERSON_12>", "PHONE_1", "salesperson_1", "a person 1 metre away"]
)
def test_unissued_placeholder_is_not_restored(text: str) -> None:
    assert restore_chunks(make_map(), list(text)) == text


def test_only_placeholder_prefix_is_buffered() -> None:
    restorer = make_map().create_restorer()
    assert restorer.feed("Sure, the phone") == "Sure, the phone"
    assert restorer.feed(" of <PER") == " of "
    assert restorer.feed("SON_1>") == "Ingrid Larsen"
    assert restorer.feed(" is 3 < 4") == " is 3 < 4"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_echoed_lookalike_is_not_restored(spelling: str) -> None:
    before = make_map()
    assert before.restore_text(before.redact_texts([f"say {spelling}"], find_nothing)[0]) == f"say {spelling}"
    after = PlaceholderMap()
    [redacted] = after.redact_texts([f"say {spelling}"], find_nothing)
    assert after.redact_texts(["Omar"], make_finder("PERSON", "Omar")) == ["<PERSON_2>"]
    assert after.restore_text(redacted) == f"say {spelling}"


def test_full_map_raises_and_evicts_nothing() -> None:
    placeholders = PlaceholderMap()
    texts = [str(5_550_000 + index) for index in range(MAX_VALUES)]
    placeholders.redact_texts(texts, lambda text: [Span(0, len(text), "NUMBER")])
    with pytest.raises(PlaceholderLimitError):
        placeholders.redact_texts(["Omar"], make_finder("PERSON", "Omar"))
    assert placeholders.redact_texts(texts[:1], find_nothing) == ["<NUMBER_1>"]


fragments = st.lists(
    st.sampled_from([*SPELLINGS, *"<>[]_\\ 12&;\n周", "PERSON", "per", "TEXT_1", "and "]), max_size=12
)


@settings(max_examples=150)
@given(fragments.map("".join), st.integers(1, 9))
def test_restoration_is_independent_of_chunk_size(text: str, size: int) -> None:
    chunks = [text[index : index + size] for index in range(0, len(text), size)]
    assert restore_chunks(make_map(), chunks) == make_map().restore_text(text)


@settings(max_examples=150)
@given(fragments.map("".join) | st.text(max_size=40))
def test_round_trip_of_any_input_reveals_no_value(text: str) -> None:
    placeholders = make_map()
    assert placeholders.restore_text(placeholders.redact_texts([text], find_nothing)[0]) == text


@settings(max_examples=150)
@given(
    st.lists(st.text(max_size=20), min_size=2, max_size=5), st.sampled_from([str.upper, str.lower, str.title])
)
def test_known_value_is_redacted_in_any_context(noise: list[str], recase: Callable[[str], str]) -> None:
    texts = [f"{fragment} {recase('ingrid larsen')} {fragment}" for fragment in noise]
    redacted = " ".join(make_map().redact_texts(texts, find_nothing)).lower()
    assert "ingrid" not in redacted and "larsen" not in redacted
