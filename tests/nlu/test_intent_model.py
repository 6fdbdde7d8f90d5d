"""The intent classifier and slot tagger: the decision rule, the features, and the shipped weights."""

import numpy as np
import pytest

from gateway.llm.embedding_model import DIMENSIONS, TextEncoding
from gateway.nlu.frames import IntentFrame
from gateway.nlu.intent_classes import CLASSES, OTHER, select_tool
from gateway.nlu.intent_model import WEIGHTS_FILE, IntentModel
from gateway.nlu.intent_network import (
    BUCKET_COUNT,
    FEATURES_PER_WORD,
    NetworkInput,
    find_word_spans,
    run_network,
)
from gateway.nlu.slot_tags import ITEM_CONTINUATION, NO_SLOT, TAGS, decode_slots

REQUESTS = {
    "set_timer": ["um can you set a timer for like 3 minutes please", "帮我set一个十分钟的timer"],
    "list_timers": ["how long's left on the pasta", "鸡蛋还要多久"],
    "cancel_timer": ["Get rid of the noodle timer.", "把煮蛋的計時器關掉。"],
    "change_timer": ["put another three minutes on the oven timer", "计时器再加五分钟"],
    "set_alarm": ["I'd like waking up at six tomorrow.", "明早六点半喊我起床"],
    "list_alarms": ["Have I got an alarm on for the morning?", "我定了几个闹钟"],
    "cancel_alarm": ["ditch my six thirty alarm", "明天的闹钟不要了"],
    "change_alarm": ["skip Monday's alarm", "change my weekday alarm to 7", "把闹钟改到八点"],
    "set_reminder": ["Give me a nudge at four to ring the optician.", "提醒我早上八点和晚上八点吃药"],
    "list_reminders": ["any reminders for today", "我有什麼提醒？"],
    "cancel_reminder": ["stop reminding me about the optician", "不用提醒我交水费了"],
    "change_reminder": ["move the call mum reminder to 7pm", "把吃药的提醒改到九点"],
    "calendar_add": ["Put pottery class in the diary for Tuesday at six.", "在日历里加上周五下午的家长会"],
    "calendar_events": ["am I free on Thursday afternoon", "what's next", "我明天有什么安排"],
    "calendar_cancel": ["cancel my lunch with Imogen on Friday", "取消明天下午的会议"],
    "calendar_move": ["move my haircut to Thursday", "把理发改到周四"],
    "add_to_list": ["we're out of milk", "Stick some leeks on the list.", "家里没酱油了"],
    "remove_from_list": ["delete the last item", "把咖啡划掉"],
    "clear_list": ["wipe the whole shopping list", "清空購物清單。"],
    "read_list": ["tell me the items in my shopping list", "what's on the list", "还要买什么"],
    "tell_time": ["what's the current time", "what time is it in New York", "伦敦现在几点"],
    "tell_date": ["how many days until Christmas", "今天农历几号"],
    "get_weather": ["do I need an umbrella", "明天出门要带伞吗"],
    "calculate": ["What's 17 times 23?", "十七乘以二十三等于多少"],
    "convert_units": ["convert 2 and a half pounds to kilos", "五英里是多少公里"],
    "save_note": ["remember I parked on level 3", "note to self, the gutter is leaking", "记一下车停在三楼"],
    "search_notes": ["read my notes", "念一下我的笔记"],
    "delete_note": ["delete my last note", "forget where I parked", "删掉最后一条笔记"],
    "tell_memories": ["what have you learned about me", "你都记得我什么"],
    "forget_last": ["forget what I just told you", "忘掉我刚才说的话"],
    "announce": ["let everyone know the pizza's here", "告诉大家开饭了"],
    "snooze": ["snooze for ten minutes", "让我再睡十分钟"],
    "undo": ["put it back", "撤销刚才的操作"],
    "get_help": ["what can you do", "你能做什么"],
    "report_emergency": ["help, I've fallen and I can't get up", "call an ambulance", "快叫救护车"],
    "stop": ["shut up", "闭嘴"],
}
OTHER_SENTENCES = [
    "My flight lands at six.",
    "I set the alarm yesterday.",
    "Who invented the alarm clock?",
    "list five fruits",
    "Help me write a poem.",
    "What time does the shop close?",
    "We're out of ideas.",
    "Don't set a timer.",
    "Add this song to my running playlist.",
    "Turn off the hall light.",
    "What are the signs of a stroke?",
    "闹钟是谁发明的",
    "我昨天买了很多苹果",
    "我没时间了",
    "超市幾點關門？",
    "笑死我了",
]
SLOTS = {
    "Remind me to pick up the dog food at the market tomorrow.": [
        ("text", "pick up the dog food at the market"),
        ("time", "tomorrow"),
    ],
    "remind me after lunch to ring the optician": [("time", "after lunch"), ("text", "ring the optician")],
    "put peanut butter and leeks on the list": [("item", "peanut butter"), ("item", "leeks")],
    "Will it rain in Buenos Aires on Friday?": [("place", "Buenos Aires"), ("time", "Friday")],
    "把鸡蛋牛奶面包加到购物清单": [("item", "鸡蛋"), ("item", "牛奶"), ("item", "面包"), ("list", "购物")],
    "下班以後提醒我去郵局寄信。": [("time", "下班以後"), ("text", "去郵局寄信")],
}
MISTAGGED_SLOTS = {
    "add eggs milk bread to the Costco list": [
        ("item", "eggs"),
        ("item", "milk"),
        ("item", "bread"),
        ("list", "Costco"),
    ],
    "remind Theo to feed the rabbit at five": [
        ("person", "Theo"),
        ("text", "feed the rabbit"),
        ("time", "five"),
    ],
}


def create_probabilities(**probabilities):
    return dict.fromkeys(CLASSES, 0.0) | {OTHER: 1 - sum(probabilities.values())} | probabilities


@pytest.fixture(scope="module")
def predict_frame(encoder):
    model = IntentModel()
    return lambda text: model.predict_frame(text, encoder.encode_text(text))


@pytest.mark.unit
@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        (
            {"set_alarm": 0.5, "set_timer": 0.48},
            IntentFrame("set_alarm", False, (), ("set_alarm", "set_timer")),
        ),
        (
            {"set_alarm": 0.48, "cancel_alarm": 0.46},
            IntentFrame(None, False, (), ("set_alarm", "cancel_alarm")),
        ),
        ({"add_to_list": 0.65}, IntentFrame("add_to_list", True, (), ("add_to_list",))),
        ({"read_list": 0.65}, IntentFrame("read_list", False, (), ("read_list",))),
        ({"undo": 0.65}, IntentFrame(None, False, (), ("undo",))),
        ({"get_weather": 0.01}, IntentFrame(None)),
    ],
)
def test_tool_is_selected_by_group_probability(probabilities, expected):
    assert select_tool(create_probabilities(**probabilities)) == expected


@pytest.mark.unit
def test_adjacent_words_merge_into_one_slot_unless_an_item_starts():
    tags = ["item", "item", ITEM_CONTINUATION, NO_SLOT, "time", "time", ITEM_CONTINUATION]
    logits = np.eye(len(TAGS))[[TAGS.index(tag) for tag in tags]]
    slots = decode_slots(logits, [(2 * index, 2 * index + 1) for index in range(len(tags))])
    expected = [("item", 0, 1), ("item", 2, 5), ("time", 8, 11), ("item", 12, 13)]
    assert [(slot.name, slot.start, slot.end) for slot in slots] == expected


@pytest.mark.unit
def test_words_keep_inner_punctuation_and_end_with_the_encoding():
    text = "Jo's 1,000 pins,tape at 6:30 买tea truncated"
    encoding = TextEncoding(np.empty(0), np.empty(0), [(0, text.index(" truncated"))])
    words = [text[start:end] for start, end in find_word_spans(text, encoding)]
    assert words == ["Jo's", "1,000", "pins", "tape", "at", "6:30", "买", "tea"]


@pytest.mark.unit
def test_sentence_has_same_logits_alone_and_in_training_batch():
    rng, weights = np.random.default_rng(0), dict(np.load(WEIGHTS_FILE))
    sentence_ids = np.repeat([0, 1, 2], [9, 4, 9])
    batch = NetworkInput(
        rng.normal(0, 0.05, (3, DIMENSIONS)),
        rng.normal(0, 0.3, (len(sentence_ids), DIMENSIONS)),
        rng.integers(BUCKET_COUNT, size=(len(sentence_ids), FEATURES_PER_WORD)),
        np.eye(3)[sentence_ids].T,
    )
    words = sentence_ids == 1
    alone = NetworkInput(batch.embeddings[1:2], batch.states[words], batch.buckets[words], np.ones((1, 4)))
    batch_output, output = run_network(weights, batch), run_network(weights, alone)
    np.testing.assert_allclose(output.class_logits[0], batch_output.class_logits[1], atol=1e-4)
    np.testing.assert_allclose(output.tag_logits, batch_output.tag_logits[words], atol=1e-4)


@pytest.mark.integration
def test_plain_requests_name_their_tool_with_high_confidence(predict_frame):
    assert set(REQUESTS) == set(CLASSES) - {OTHER}
    frames = {text: predict_frame(text) for texts in REQUESTS.values() for text in texts}
    expected = {text: (tool, False) for tool, texts in REQUESTS.items() for text in texts}
    assert {text: (frame.tool, frame.is_doubtful) for text, frame in frames.items()} == expected


@pytest.mark.integration
def test_sentences_that_resemble_requests_name_no_tool(predict_frame):
    assert {text: tool for text in OTHER_SENTENCES if (tool := predict_frame(text).tool)} == {}


@pytest.mark.integration
def test_slots_are_tagged(predict_frame):
    slots = {
        text: [(slot.name, text[slot.start : slot.end]) for slot in predict_frame(text).slots]
        for text in SLOTS
    }
    assert slots == SLOTS


@pytest.mark.integration
@pytest.mark.xfail(reason="the tagger joins two items, and misses the recipient")
@pytest.mark.parametrize("text", MISTAGGED_SLOTS)
def test_unseparated_items_and_uncommon_recipient_are_tagged(predict_frame, text):
    slots = [(slot.name, text[slot.start : slot.end]) for slot in predict_frame(text).slots]
    assert slots == MISTAGGED_SLOTS[text]


@pytest.mark.integration
@pytest.mark.xfail(reason="its probability is below MIN_WRITE_PROBABILITY")
def test_removal_without_list_name_names_its_tool(predict_frame):
    assert predict_frame("cross off the coffee").tool == "remove_from_list"


@pytest.mark.integration
@pytest.mark.parametrize("text", ["", " ", "?!", "🙂", "Why is the sky blue?"])
def test_chat_and_text_without_words_yield_empty_frame(predict_frame, text):
    assert predict_frame(text) == IntentFrame(None)


@pytest.mark.integration
@pytest.mark.parametrize(
    "text", ["add milk and " * 200, "ADD İÇLİ KÖFTE TO THE LIST", "add ½ \ud800 cup\x00s"]
)
def test_slots_of_unusual_text_are_ordered_and_within_it(predict_frame, text):
    offsets = [
        0,
        *(offset for slot in predict_frame(text).slots for offset in (slot.start, slot.end)),
        len(text),
    ]
    assert offsets == sorted(offsets)
