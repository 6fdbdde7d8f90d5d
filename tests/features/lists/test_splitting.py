"""Splitting an enumeration into items, and matching an item against a list."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.features.lists.matching import match_item
from gateway.features.lists.splitting import split_items, split_tasks
from gateway.nlu.grammar import GRAMMARS

pytestmark = pytest.mark.unit

SINGLE_ITEMS = [
    "mac and cheese", "Ben and Jerry's", "Ben & Jerry's", "two and a half pounds of flour", "1,000 staples",
    "a pound and a half of mince", "1.5 litres of milk", "2% milk",
    "salt and vinegar crisps", "half and half", "red and green peppers", "mango juice", "walnut bread",
    "chocolate milk", "peanut butter", "milk frother", "a card for mum and dad", "Dr. Pepper",
    "oat milk", "调和油", "和牛", "和田玉", "牛奶糖", "芒果蛋糕", "牛肉干", "鸡蛋饼",
    "两斤五花肉", "一斤半排骨",
]  # fmt: skip
ENUMERATIONS = {
    "eggs milk bread": ["eggs", "milk", "bread"],
    "apples orange juice 6 eggs and some tea": ["apples", "orange juice", "6 eggs", "tea"],
    "mac and cheese and fish and chips": ["mac and cheese", "fish and chips"],
    "milk and a half dozen eggs": ["milk", "a half dozen eggs"],
    "sumac, tent pegs, and za'atar": ["sumac", "tent pegs", "za'atar"],
    "chicken rice, beans": ["chicken rice", "beans"],
    "鸡蛋牛奶面包": ["鸡蛋", "牛奶", "面包"],
    "葱姜蒜": ["葱", "姜", "蒜"],
    "一桶调和油和两盒牛奶": ["一桶调和油", "两盒牛奶"],
    "牛奶两盒鸡蛋一打": ["牛奶两盒", "鸡蛋一打"],
    "盐还有和田玉": ["盐", "和田玉"],
}


def get_grammar(text):
    return GRAMMARS["en" if text.isascii() else "zh"]


def test_compound_or_quantity_is_one_item():
    assert [split_items(text, get_grammar(text)) for text in SINGLE_ITEMS] == [
        [text] for text in SINGLE_ITEMS
    ]


def test_enumeration_is_split_with_or_without_separators():
    assert {text: split_items(text, get_grammar(text)) for text in ENUMERATIONS} == ENUMERATIONS


def test_tagged_spans_decide_only_beside_unknown_words():
    grammar = GRAMMARS["en"]
    assert split_items("Crabtree and Evelyn", grammar, ["Crabtree and Evelyn"]) == ["Crabtree and Evelyn"]
    assert split_items("lemons sumac", grammar, ["lemons", "sumac"]) == ["lemons", "sumac"]
    assert split_items("eggs and milk", grammar, ["eggs and milk"]) == ["eggs", "milk"]
    assert split_items("milk frother", grammar, ["milk", "frother"]) == ["milk frother"]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([text for text in SINGLE_ITEMS if text.isascii()]), min_size=1, max_size=4))
def test_comma_separated_items_are_recovered(items):
    assert split_items(", ".join(items), GRAMMARS["en"]) == items


def test_tasks_are_split_only_before_another_task():
    expected = {
        "call mum and pay the bills": ["call mum", "pay the bills"],
        "wash and dry the car": ["wash and dry the car"],
        "buy milk and eggs": ["buy milk and eggs"],
        "meeting with Tom and Anna": ["meeting with Tom and Anna"],
        "laundry and dishes": ["laundry", "dishes"],
        "给妈妈和爸爸打电话": ["给妈妈和爸爸打电话"],
        "交电费和洗车": ["交电费", "洗车"],
    }
    assert {text: split_tasks(text, get_grammar(text)) for text in expected} == expected


@pytest.mark.parametrize(
    ("item", "stored", "expected_count", "is_certain"),
    [
        ("butter", ["peanut butter"], 1, False),
        ("butter", ["peanut butter", "Butter"], 1, True),
        ("beans", ["green beans"], 1, False),
        ("milk", ["oat milk", "milk chocolate"], 2, False),
        ("milk", ["two pints of fresh milk"], 1, True),
        ("tomato", ["tomatoes"], 1, True),
        ("oat milk", ["milk"], 0, False),
        ("油", ["酱油"], 1, False),
        ("牛奶", ["两盒牛奶"], 1, True),
        ("奶牛", ["牛奶"], 0, False),
    ],
)
def test_match_is_certain_only_for_the_same_product(item, stored, expected_count, is_certain):
    match = match_item(item, [{"text": text} for text in stored])
    assert (len(match.rows), match.is_certain) == (expected_count, is_certain)
