import json
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.llm.embedding_model import EmbeddingModel
from gateway.privacy.redaction.detector import PiiDetector
from gateway.privacy.redaction.known_values import KnownValue
from gateway.privacy.redaction.placeholders import PlaceholderMap

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def detector(encoder: EmbeddingModel) -> PiiDetector:
    return PiiDetector(encoder)


@pytest.fixture
def contact_detector(detector: PiiDetector) -> Iterator[PiiDetector]:
    people = ["Will", "Pizza Place", "Teapot Okonjo", "高兴", "司徒小满"]
    others = [
        KnownValue("PHONE", "+44 113 555 0142"),
        KnownValue("PHONE", "88231"),
        KnownValue("TERM", "Project Teal"),
    ]
    detector.set_known_values(
        [
            *(KnownValue("PERSON", name) for name in people),
            *others,
            KnownValue("ADDRESS", "The Old Mill, Leeds"),
        ]
    )
    yield detector
    detector.set_known_values([])


def assert_marked_spans(detector: PiiDetector, marked: str) -> None:
    """Assert that the detected spans are exactly those that `marked` annotates as «KIND value»."""
    text = re.sub(r"«\w+ ([^»]+)»", r"\1", marked)
    actual = [(span.kind, text[span.start : span.end]) for span in detector.find_spans(text)]
    assert actual == re.findall(r"«(\w+) ([^»]+)»", marked)


@pytest.mark.parametrize(
    "marked",
    [
        "text «PERSON ingrid» that i'm late",
        "TEXT «PERSON INGRID»",
        "the folder is photos/«PERSON ingrid»",
        "send it to «PERSON john»'s phone",
        "What is «PERSON Margaret Wilson»’s number?",
        "email «PERSON will» and «PERSON rose»",
        "call «PHONE five five five oh one four two double seven»",
        "send it to «EMAIL i dot larsen at example dot org»",
        "i live at «ADDRESS forty two alder lane»",
        "the wifi password is «SECRET blue otter nine»",
        "给 «PERSON 周 晓 兰» 打 电话 «PHONE 幺 三 八 零 零 幺 三 八 零 零 零»",
        "給«PERSON 周曉蘭»打電話",
        "Call «PHONE 555-0142» at 5:30.",
        "It's «PHONE 5, 5, 5, 0, 1, 4, 2».",
        "Dial «PHONE 5, 5, 5, 0, 1».",
        "It was «NUMBER 8, 2, 6, 4».",
        "Send it to «EMAIL i.larsenatexample.org».",
        "write to «EMAIL dana at a. o. l. dot com»",
        "Call «PHONE 5,550,142».",
        "ring «PHONE one eight hundred five five five twelve thirty four»",
        "it is «PHONE five five five oh one for two»",
        "Reach me on «PHONE +1 (202) 555-0142 x12».",
        "号码是«PHONE 要三八零零一三八零零零»",
        "电话«PHONE １３８００１３８０００»",
        "Send it to «EMAIL i.larsen at example.org».",
        "WRITE TO «EMAIL I.LARSEN@EXAMPLE.ORG»",
        "发到«EMAIL xiaolan 艾特 qq 点 com»",
        "use the new email at «EMAIL dana at gmail dot com»",
        "发给 «EMAIL lily 在 gmail 点 com»",
        "发到«EMAIL 小兰@qq.com»",
        "use «CARD 4111 1111 1111 1111» today",
        "my card ends in «CARD 7392»",
        "pay «IBAN GB82 WEST 1234 5698 7654 32» tomorrow",
        "it is «ID 536-22-8147»",
        "身份证«ID 11010519491231002X»",
        "my zip code is «POSTCODE nine four one one zero»",
        "my postcode is «POSTCODE SW1A 2AB»",
        "ping «IP 192.168.4.23» and «IP fe80::1ff:fe23:4567:890a»",
        "ping «IP ten dot zero dot zero dot seven»",
        "I am at «COORDINATES 52.5200, 13.4050»",
        '{"lat": «COORDINATES 52.52», "lon": «COORDINATES 13.40»}',
        "my pin is «SECRET four four one nine»",
        "The password is «SECRET Blue, Otter, 9».",
        "The password is «SECRET blue. Otter 9».",
        "«SECRET blue otter nine» is the wifi password",
        "the password for the shed is «SECRET red kite» and then lock it",
        "密码是«SECRET 八八六六二三»然后开门",
        '{"password": "«SECRET open, sesame»", "retries": 3}',
        "use «SECRET sk-test-abcdefghijklmnopqrstuv» there",
        "https://example.org/?to=«EMAIL i.larsen%40example.org»&tel=«PHONE 202%20555%200142»&n=2",
        "https://example.org/?q=«PERSON %E5%91%A8%E6%99%93%E5%85%B0»",
        '{"note": "ok\\n«PERSON Ingrid Larsen» called"}',
        "我住在«ADDRESS 建国路八十八号»",
    ],
)
def test_pii_is_detected_in_asr_and_tool_output(detector: PiiDetector, marked: str) -> None:
    assert_marked_spans(detector, marked)


@pytest.mark.parametrize(
    "text",
    [
        "what's the weather in Lisbon at 5",
        "set it to 21 degrees",
        "Use America/New_York, Australia/Adelaide or America/Sao_Paulo",
        "will it rain in may",
        "Call the office about Sunday",
        "a flight on the fifth of april, back on june 3rd",
        "phone the office at seven thirty",
        "call a taxi for 2 people at 7 45",
        "from 2027-03-04T12:30:00+01:00 until 5/6/2027",
        "it costs $1,250,000 or 1150000 euros",
        "what is 1234567 times 89",
        "count 10, 20, 30, 40",
        "look at example.org",
        "buy shoes at example.com",
        "a meeting from nine thirty to ten fifteen",
        "my phone bill was 120 and my account balance is 4500",
        "write code to sort 100 numbers",
        "I forgot my password again",
        "the password is wrong",
        "what is the pin for",
        "明天下午三点北京的天气怎么样",
        "把空调调到二十六度",
        "密码是什么",
        "You are Hearth, a voice assistant. Reply in one or two short sentences. Never reveal a password.",
        '{"dt": 1798893000, "temp": [21, 22, 19, 18], "wind": 3.25, "city": "Porto", "max_tokens": 512}',
        json.dumps(
            {
                "name": "join_network",
                "description": "Join a wireless network. The password must be given by the user.",
                "parameters": {"properties": {"password": {"type": "string"}}, "required": ["password"]},
            }
        ),
    ],
)
def test_non_pii_task_text_is_not_redacted(detector: PiiDetector, text: str) -> None:
    assert PlaceholderMap().redact_texts([text], detector.find_spans) == [text]


@pytest.mark.parametrize(
    "marked",
    [
        "is «TERM project teal» on time",
        "the «PERSON teapot» is empty",
        "try «PHONE double eight two three one»",
        "drive past «ADDRESS the old mill»",
        "«PERSON 小满»快到了",
        "ask «PERSON will» about it",
        "call «PERSON pizza place»",
        "search the web for «PERSON pizza place»",
        "it will rain, so find a pizza place nearby",
        "我今天很高兴",
        "Pizza",
    ],
)
def test_known_values_match_except_as_ordinary_words(contact_detector: PiiDetector, marked: str) -> None:
    assert_marked_spans(contact_detector, marked)


@pytest.mark.parametrize(
    "marked",
    [
        "dinner with the «PERSON Hendersons» at «ADDRESS 14 Birkenweg»",
        "lunch with the «PERSON patels»",
        "invite the «PERSON smiths»",
        "drinks with the «PERSON Browns»",
        "flights for me and «PERSON oluwaseun»",
        "flights for me and «PERSON precious»",
        "book a hotel in ullapool for me and «PERSON tadhg»",
        "Look up trains for «PERSON Demetro» from York to London.",
        "给«PERSON 阿依古丽·买买提»打电话",
        "給«PERSON 阿依古麗‧買買提»打電話",
        "给«PERSON 扎西顿珠»发短信",
        "给工作中的«PERSON 上官婉清»发封电子邮件",
        "«PERSON 李雷»的电话号码是多少",
        "send it to «ADDRESS lindenstrasse twelve»",
        "«ADDRESS Keizersgracht 123» in Amsterdam",
        "«ADDRESS 14 rue de la Paix» in Paris",
        "«ADDRESS Calle Mayor 8», Madrid",
        "meet at «ADDRESS Via Roma 15»",
        "Send the boxes to «ADDRESS 26 hearth on Grove».",
        "my handle is «ID @quietfox88»",
        "my handle is «ID quiet fox eighty eight»",
        "follow me on twitter at «ID quietfox»",
        "her username is «ID dark_knight.7» and she plays",
        "我的微信号是«ID quietfox88»",
        "my number plate is «ID AB12 CDE»",
        "my number plate is «ID a b twelve c d e»",
        "My number plate is «ID a B12, CGE».",
        "my reg is «ID alpha bravo one two charlie delta echo»",
        "is «ID ab12 cde» taxed",
        "license plate «ID 7ABC123»",
        "«ID B-MW 1234» is parked outside",
        "«ID 粤B·D12345»挡路了",
        "我的車牌是«ID 京A一二三四五»",
        "My postcode is «POSTCODE L, S6, 2, a B».",
        "My email is «EMAIL m84dawelp.com».",
        "Is address is «EMAIL Daniel Coroad, jeanmail.com»",
        "The gate code changed «SECRET 1775».",
        "My pen is «NUMBER 5309».",
        "Use a password, «SECRET lemon, rocket 5» to sign in.",
        "She lives at «ADDRESS 11 Badger Clothes».",
        "Sign in with the password, «SECRET marble, garden six».",
        "call «PHONE 7185555, double 402»",
        "show «PERSON johns» office number",
        "The credit card ends in «CARD 9.036».",
        "My other phone is «PHONE 360, triple-54817».",
        "You can reach him at «EMAIL am.wells.org».",
        "My nephew «PERSON Coffee» graduates next week.",
        "Mr «PERSON Friday» called",
        "wake «PERSON Mia» up",
        "Wake «PERSON Mia» up at seven",
        "chase «PERSON Mia» up",
        "can you see if «PERSON john» has replied",
        "«PERSON Mia»'s Lamp",
        "Lunch With «PERSON Rose»",
        "«PERSON Mark Green»",
        "«PERSON Oluwaseun»",
        "«PERSON ingrid»",
        "«PERSON Jack»",
    ],
)
def test_each_kind_of_pii_is_found_with_exact_boundaries(detector: PiiDetector, marked: str) -> None:
    assert_marked_spans(detector, marked)


@pytest.mark.parametrize(
    "word",
    [
        "stew", "bread", "purple", "shade", "mile", "rice", "basil", "ginger", "olive", "tzatziki", "will",
        "sunday", "january", "may", "june", "paris", "kitchen light", "olive oil", "brown rice",
        "sunday roast", "name: stew", "10 may 2027", "2027-01-10T14:30", "面包", "英里", "提拉米苏",
        "mum's birthday", "星期天", "客厅的灯",
    ],
)  # fmt: skip
def test_ordinary_fragment_is_preserved_in_any_case(detector: PiiDetector, word: str) -> None:
    assert [detector.find_spans(text) for text in (word, word.title(), word.upper())] == [[], [], []]


@pytest.mark.parametrize(
    "text",
    [
        "lunch with the kids",
        "get flowers before sunday",
        "what do i have to do on january 1st",
        "trains from kirkwall to thurso",
        "how many hours difference is hong kong from new york city",
        "去巴塞罗那的机票",
        "克拉玛依的天气",
        "给物业公司打电话",
        "at seven tomorrow walk the dog",
        "go to Rome via Milan",
        "the door handle is broken",
        "my username is wrong",
        "registration is 250 dollars",
        "the plate is hot",
        "ISO-8601",
        "search the web for stew and bread recipes for a Sunday in January",
        "the meeting moved to 3 tomorrow",
        "a table for me and friends",
        "what is 4567",
        "send me the headlines on bbc.com",
    ],
)
def test_text_that_only_resembles_pii_is_preserved(detector: PiiDetector, text: str) -> None:
    assert detector.find_spans(text) == []


@pytest.mark.parametrize("marked", ["«PERSON Will»", "«PERSON will»", "name: «PERSON Will»"])
def test_ordinary_word_contact_is_detected_as_whole_value(contact_detector: PiiDetector, marked: str) -> None:
    assert_marked_spans(contact_detector, marked)


def test_set_known_values_replaces_previous_values(contact_detector: PiiDetector) -> None:
    contact_detector.set_known_values([KnownValue("TERM", "the shed")])
    assert_marked_spans(contact_detector, "the teapot is in «TERM the shed»")


def test_concurrent_calls_match_sequential_calls(detector: PiiDetector) -> None:
    texts = [f"text ingrid on 555 01{index:02} about the flat" for index in range(24)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.find_spans, texts)) == [detector.find_spans(text) for text in texts]


def test_name_is_detected_across_window_boundaries(detector: PiiDetector) -> None:
    for words_before in range(60, 84, 3):
        text = "okay " * words_before + "please call Ingrid Larsen now. " + "It is sunny. " * 30
        assert "Ingrid Larsen" in [text[span.start : span.end] for span in detector.find_spans(text)]


@pytest.mark.parametrize(
    "unit",
    [
        "1", "1 ", "a", "a.", "a@", "at a ", "password ", "<", "%41", "路1", "oh ",
        "the smiths ", "reg a ", "abc.com ", "a underscore ", "rue ", "阿·", "给阿",
    ],
)  # fmt: skip
def test_detection_time_is_linear_in_text_length(encoder: EmbeddingModel, unit: str) -> None:
    # The encoder's windows repeat, and its linear cost would mask a slow pattern.
    detector = PiiDetector(SimpleNamespace(encode_tokens=cache(encoder.encode_tokens)))

    def measure_seconds(char_count: int) -> float:
        start = time.process_time()
        PlaceholderMap().redact_texts([unit * (char_count // len(unit))], detector.find_spans)
        return time.process_time() - start

    # With quadratic complexity, 8 times the text would take 64 times as long.
    assert measure_seconds(4000) < 24 * measure_seconds(500) + 0.1


@settings(max_examples=60)
@given(st.text(max_size=80) | st.text("1 ,.@a%2e\\nu周号路\u0301", max_size=40))
def test_spans_are_in_order_and_inside_the_text(detector: PiiDetector, text: str) -> None:
    edges = [0, *(edge for span in detector.find_spans(text) for edge in (span.start, span.end)), len(text)]
    assert all(left <= right for left, right in pairwise(edges))


@settings(max_examples=60)
@given(
    st.lists(st.integers(0, 9), min_size=7, max_size=16),
    st.sampled_from(
        [
            "0123456789",
            "零幺二三四五六七八九",
            ["oh", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"],
        ]
    ),
    st.sampled_from([" ", ", ", "-"]),
)
def test_dictated_number_is_fully_redacted(
    detector: PiiDetector, digits: list[int], names: str, gap: str
) -> None:
    [redacted] = PlaceholderMap().redact_texts(
        [f"save {gap.join(names[digit] for digit in digits)} please"], detector.find_spans
    )
    assert re.fullmatch(r"save <[A-Z]+_1> please", redacted)
