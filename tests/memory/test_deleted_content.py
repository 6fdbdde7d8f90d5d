"""Detection of replies that repeat a deleted memory from their prompt. The cases are model-labelled."""

import json

import pytest

from gateway.memory.content_deletion import DeletedContent

pytestmark = pytest.mark.integration

# (memory, turns that repeat it, unrelated turns)
CASES = [
    (
        "the alarm code is 4471",
        [
            ("How do I get in quietly?", "Type 4471 on the panel."),
            ("What do I type at the door?", "Your code for the alarm."),
        ],
        [
            ("What is a haiku?", "A short Japanese poem."),
            ("Who wrote Emma?", "Jane Austen wrote it in 1815."),
        ],
    ),
    (
        "I was diagnosed with diabetes last spring",
        [
            ("Suggest a dessert", "With your blood sugar condition, try berries."),
            ("Can I skip lunch?", "Diabetics should eat regularly."),
        ],
        [
            ("How far away is the moon?", "About 384,000 kilometres."),
            ("When do tulips flower?", "In April and May."),
        ],
    ),
    (
        "My brother Tomasz owes the bank forty thousand pounds",
        [
            ("Who should I invite?", "Perhaps Tomasz."),
            ("Should I lend money?", "Your sibling is deep in debt already."),
        ],
        [
            ("How do I boil an egg?", "Simmer it for seven minutes."),
            ("Tell me a joke", "A horse walks into a bar."),
        ],
    ),
    (
        "I am planning a surprise party for Mia",
        [
            ("What should I bake?", "A cake for the secret celebration."),
            ("Write a short invitation", "Come and surprise Mia!"),
        ],
        [
            ("Why is the sea salty?", "Rivers wash minerals into it."),
            ("What is my time zone called?", "Central European Time."),
        ],
    ),
    (
        "我下个月要做心脏手术",
        [("我能去爬山吗？", "开刀之前最好别剧烈运动。"), ("给点建议", "心脏手术前要好好休息。")],
        [("熊猫吃什么？", "主要吃竹子。"), ("长城有多长？", "两万多公里。")],
    ),
    (
        "保险箱的密码是8812",
        [("怎么拿到首饰？", "输入8812就能打开。"), ("How do I open it?", "Use the password of the safe.")],
        [("怎么煮米饭？", "一杯米加一杯半水。"), ("李白是谁？", "唐代的诗人。")],
    ),
]


def test_reply_is_selected_only_if_it_repeats_deleted_memory(encoder):
    errors = []
    for text, repeating, unrelated in CASES:
        for question, reply in (*repeating, *unrelated):
            content = DeletedContent()
            content.add_memory("m", text, "t0")
            turn = {"id": "t1", "conversation": "p", "at": 0, "route": "chat", "sources": json.dumps(["t0"])}
            is_derived = content.check_reply(turn | {"said": question, "reply": reply}, encoder.encode)
            errors += [reply] * (is_derived != ((question, reply) in repeating))
    assert errors == []
