import random
import re
import time
from pathlib import Path

import pytest

from gateway.locales import LANGUAGES
from gateway.speech.tts.normalizer import TextNormalizer, split_by_voice, verbalize_text
from gateway.speech.tts.pronunciation import insert_phonemes
from gateway.speech.tts.text_filter import TtsTextFilter

pytestmark = pytest.mark.unit

PROSE = (
    "Thunder is the sound of air expanding around a bolt of lightning. The garden behind the old house is at "
    "its best in spring, when bees visit every flower. I think that you may like it, so call me if it works."
)


def read_cases(code):
    lines = Path(__file__).with_name("normalizer_cases").joinpath(f"{code}.tsv").read_text("utf-8")
    return dict(line.split("\t") for line in lines.splitlines() if not line.startswith("# "))


def has_no_voice(code):
    return False


def has_every_voice(code):
    return True


def filter_text(text, code):
    return TtsTextFilter(LANGUAGES[code]).feed(text, final=True)


def get_words(text, code, has_voice=has_no_voice):
    return verbalize_text(filter_text(text, code), code, has_voice).strip()


def split_eagerly(text, code="en"):
    """Add one character at a time, and return the chunks that end at each space as early as possible."""
    normalizer, chunks, pending = TextNormalizer(code, has_no_voice), [], ""
    for char in text:
        normalizer.add(char)
        pending += char
        offsets = [match.start() for match in re.finditer("(?<=.) ", pending)]
        if offset := next(filter(normalizer.can_split, offsets), 0):
            normalizer.pop_words(offset)
            chunks.append(pending[:offset])
            pending = pending[offset:]
    return [*chunks, pending]


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        ("en", "$18.40", "eighteen dollars forty"),
        ("en", "£7.99", "seven pounds ninety-nine"),
        ("en", "$3 million", "three million dollars"),
        ("en", "1/2 cup", "half a cup"),
        ("en", "1 1/2 tsp", "one and a half teaspoons"),
        ("en", "10-12 minutes", "ten to twelve minutes"),
        ("en", "500 mg", "five hundred milligrams"),
        ("en", "14 km/h", "fourteen kilometers per hour"),
        ("en", "40 m²", "forty square meters"),
        ("en", "6:00", "six o'clock"),
        ("en", "2027-03-14", "March fourteenth, twenty twenty-seven"),
        ("en", "1964", "nineteen sixty-four"),
        ("en", "Henry VIII", "Henry the eighth"),
        ("en", "2027-03-14T06:30:00+00:00", "March fourteenth, twenty twenty-seven at six thirty AM UTC"),
        ("en", "Call 911", "Call nine one one"),
        ("en", "415-555-0137", "four one five, five five five, zero one three seven"),
        ("en", "code 482913", "code four eight two nine one three"),
        ("en", "3 × 10^8", "three times ten to the power of eight"),
        ("en", "x<y and y>z", "x is less than y and y is greater than z"),
        ("en", "It is so [1][2].", "It is so."),
        ("en", "salt &amp; pepper", "salt and pepper"),
        ("en", "Say 你好.", "Say nǐ hǎo."),
        ("zh", "-5度", "零下五度"),
        ("zh", "1.75", "一点七五"),
        ("zh", "60%", "百分之六十"),
        ("zh", "3-5天", "三到五天"),
        ("zh", "110", "幺幺零"),
        ("zh", "2027年", "二零二七年"),
    ],
)
def test_written_form_is_spoken_as_people_say_it(code, text, expected):
    assert get_words(text, code) == expected


@pytest.mark.parametrize("code", LANGUAGES)
def test_reading_depends_on_context(code):
    cases = read_cases(code)
    assert {text: get_words(text, code) for text in cases} == cases


@pytest.mark.parametrize("code", LANGUAGES)
def test_fixed_phrases_are_unchanged_so_that_their_audio_is_cached(code):
    language = LANGUAGES[code]
    phrases = [*language.failures.values(), language.phrases["filler"]]
    assert [verbalize_text(phrase, code, has_no_voice) for phrase in phrases] == phrases


@pytest.mark.parametrize("code", LANGUAGES)
def test_words_are_independent_of_streaming_and_chunking(code):
    generator, texts = random.Random(19), list(read_cases(code))
    for _ in range(25):
        text = filter_text(generator.choice([" ", ". ", ""]).join(generator.sample(texts, 3)), code)
        normalizer, words, added_count, popped_count = TextNormalizer(code, has_no_voice), "", 0, 0
        while added_count < len(text):
            delta = text[added_count : added_count + generator.randint(1, 4)]
            normalizer.add(delta)
            added_count += len(delta)
            length = generator.randint(0, added_count - popped_count)
            words += normalizer.pop_words(length)
            popped_count += length
        normalizer.close()
        words += normalizer.pop_words(len(text) - popped_count)
        assert words == verbalize_text(text, code, has_no_voice)


@pytest.mark.parametrize(
    "expression",
    ["$3 million", "1 1/2 tsp", "Henry VIII", "March 14, 2027", "10 - 12 km", "(415) 555-0137", "3 apples"],
)
def test_chunk_never_ends_inside_expression(expression):
    assert any(expression in chunk for chunk in split_eagerly(f"It was {expression} and no more."))


def test_prose_can_be_split_before_its_newest_word():
    normalizer, text = TextNormalizer("en", has_no_voice), ""
    for word in re.findall(r" ?\S+", PROSE):
        normalizer.add(word)
        previous_word = text.rpartition(" ")[2]
        assert normalizer.can_split(len(text)) or previous_word in ("", "the", "The", "a"), text
        text += word


@pytest.mark.parametrize("code", LANGUAGES)
def test_text_is_decided_once_unrelated_text_follows(code):
    """Otherwise a reply would stall until its end."""
    text = " ".join([PROSE, *list(read_cases(code))[::3]])
    text_filter, normalizer = TtsTextFilter(LANGUAGES[code]), TextNormalizer(code, has_no_voice)
    filtered = text_filter.feed(f"{text}\n。。")
    assert filtered.startswith(filter_text(text, code))
    normalizer.add(filtered)
    assert normalizer.can_split(len(filtered))


def test_mandarin_can_be_split_directly_after_comma():
    normalizer = TextNormalizer("zh", has_no_voice)
    normalizer.add("好的，")
    assert normalizer.can_split(3)


def test_passage_gets_its_own_voice_if_installed():
    words = get_words("Wei says 6点吃饭，别迟到。 Be there at 6.", "en", has_every_voice)
    assert split_by_voice(words, "en", has_every_voice) == [
        ("en", "Wei says "),
        ("zh", "六点吃饭, 别迟到. "),
        ("en", "Be there at six."),
    ]


def test_english_clause_changes_voice_in_mandarin_but_single_word_does_not():
    words = "请连接Wi-Fi，然后说 what is the time。"
    assert split_by_voice(words, "zh", has_every_voice) == [
        ("zh", "请连接Wi-Fi，然后说 "),
        ("en", "what is the time。"),
    ]
    assert split_by_voice(words, "zh", has_no_voice) == [("zh", words)]


def test_pinyin_and_letter_a_get_phonemes():
    text = "A plan A for José: qǐng chī."
    assert insert_phonemes(text, "en") == "A plan [[ˈeɪ]] for José: [[tʃˈɪŋ]] [[tʃˈɜː.]]"
    assert insert_phonemes(text, "zh") == text


@pytest.mark.parametrize("code", LANGUAGES)
def test_random_notation_leaves_no_digit_and_raises_no_error(code):
    parts = [
        *"0129 -/.,:$%^²½#~x()'\"°好",
        "00",
        "12",
        "2027",
        "km",
        "am",
        "May ",
        "code ",
        "II",
        "٣",
        "e",
        "T",
    ]
    generator = random.Random(19)
    for _ in range(150):
        text = "".join(generator.choices(parts, k=generator.randint(1, 10)))
        assert not re.search(r"\d", get_words(text, code)), text


@pytest.mark.parametrize("unit", ["1", "1-", "a.", "<a ", "[1,", "好1"])
def test_time_is_linear_in_length_of_repetitive_text(unit):
    def measure_seconds(length):
        started_at = time.process_time()
        get_words(unit * (length // len(unit)), "en")
        return time.process_time() - started_at

    measure_seconds(10)  # loads the rules
    assert measure_seconds(1000) < 30 * measure_seconds(100)
