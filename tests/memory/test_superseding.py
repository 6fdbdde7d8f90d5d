"""Only a new value supersedes a fact. The cases are model-labelled."""

import pytest

from gateway.memory.classification import extract_facts, extract_topics

pytestmark = pytest.mark.unit

# (fact, statements with a new value, statements without one)
CASES = [
    (
        "My dentist is Dr Varga.",
        ["My dentist is Dr. Okafor now.", "My new dentist is Priya Shah.", "my dentist is doctor lee"],
        [
            "My dentist is on holiday.",
            "My dentist is Hungarian.",
            "My dentist is retiring.",
            "My dentist is a genius.",
        ],
    ),
    (
        "My locker code is 4821.",
        [
            "My locker code is 9090 now.",
            "my locker code is one two three four",
            "My locker code has changed to 77.",
        ],
        [
            "My locker code is too easy to guess.",
            "My locker code is 4 digits long.",
            "My locker code is on a sticker.",
        ],
    ),
    (
        "I live in York.",
        ["I moved to Leeds.", "I live in New York now.", "i moved to leeds", "We live at 14 Birch Road."],
        [
            "I live in hope.",
            "I live in fear of spiders.",
            "I moved to the sofa.",
            "I live in a terraced house.",
            "I moved to Paris for the summer.",
            "I moved to Bath in 1998.",
        ],
    ),
    (
        "The wifi password is otter.",
        ["The wifi password is heron42.", "The new wifi password is Badger."],
        [
            "The wifi password is wrong.",
            "The wifi password is on the fridge.",
            "The wifi password is not working.",
        ],
    ),
    (
        "I work at Siemens.",
        ["I work for the BBC now.", "I got a new job at a bakery.", "I work at the hospital."],
        ["I work at my own pace.", "I work for fun.", "I work at the weekend."],
    ),
    (
        "I drive a Skoda.",
        ["I drive a blue Kia.", "I sold the Skoda and bought a Kia", "We've got a Volvo now."],
        [
            "I drive a hard bargain.",
            "I drive a lot.",
            "I sold the sofa and bought a bed",
            "I have a Labrador.",
        ],
    ),
    ("我开的是斯柯达。", ["我把斯柯达卖了，买了一辆起亚"], ["我把沙发卖了，买了一张床"]),
    ("Mia's shoe size is 31", ["actually Mia's shoe size is 32 now"], ["Mia's shoe size is hard to find"]),
    ("米娅的鞋码是31", ["其实米娅的鞋码现在是32"], ["米娅的鞋码是多少"]),
    ("Leo's teacher is Mr Hill.", ["Oh, Leo's teacher is Mrs Patel now."], ["Leo's teacher is lovely."]),
    (
        "The spare key is under the pot.",
        ["I moved the spare key to the shed."],
        ["I put the car key in my coat."],
    ),
    ("I parked on level 3.", ["I parked behind the station."], ["I parked badly.", "I parked in a hurry."]),
    (
        "My passport is in the desk.",
        ["My passport is in the safe."],
        ["My passport is on its way.", "My passport is in a terrible state.", "My passport is under review."],
    ),
    (
        "My favourite restaurant is Luigi's.",
        ["My favourite restaurant is The Ivy."],
        [
            "My favourite restaurant is closed.",
            "My favourite restaurant is closing down.",
            "My favourite restaurant is in town.",
        ],
    ),
    ("My birthday is 3 May.", ["My birthday is on the 4th of May."], ["My birthday is coming up."]),
    (
        "我住在北京。",
        ["我搬到上海了。", "我現在住在台北。", "我们搬到朝阳区了"],
        ["我住在回忆里。", "我暂时住在杭州。", "我住在三楼。", "我搬到客厅了。", "我住在公司附近。"],
    ),
    (
        "我的密码是4821。",
        ["我的密码改成9090了。", "我的密碼是一二三四"],
        ["我的密码是个秘密。", "我的密码是六位数。", "我的密码是妈妈设的。"],
    ),
    ("我在华为工作。", ["我现在在人民医院上班。"], ["我在努力工作。", "我在找工作。"]),
    ("我的护照在抽屉里。", ["我的护照放在保险柜里。"], ["我的护照在办理中。", "我的护照在哪"]),
    ("我的牙医是王医生。", ["我的牙医是李医生。"], ["我的牙医是个好人。", "我的牙医是上海人。"]),
]


@pytest.mark.parametrize(("fact", "new_values", "remarks"), CASES)
def test_only_statement_with_new_value_shares_topic_of_fact(fact, new_values, remarks):
    (topic,) = extract_topics(fact)
    assert [text for text in (*new_values, *remarks) if topic in extract_topics(text)] == new_values


@pytest.mark.parametrize(
    "question",
    [
        "am I allergic to anything",
        "so do we have any plans on Friday",
        "我有没有对花生过敏",
        "我喜不喜欢芒果",
    ],
)
def test_question_without_question_mark_is_not_a_fact(question):
    assert extract_facts(question, is_chat=True) == ""
