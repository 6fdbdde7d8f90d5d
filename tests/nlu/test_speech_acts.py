"""Classification of utterances as actions, questions, negations and requests for words."""

import pytest

from gateway.nlu.speech_acts import classify_speech_act, collect_speech_acts

pytestmark = pytest.mark.unit

EXAMPLES = {
    "action": """
        turn off the light | Can you turn off the light? | would you mind setting a timer | call mum
        Don't let me forget the bins | why don't you lock the door | descale the kettle | lights off
        Why is the light still on? Turn it off. | it's dark in here turn on the lamp | I need a taxi
        what's the weather and set a timer for ten minutes | don't set a timer, set an alarm
        tell Ben that dinner is ready | can I get a ten minute timer? | remind me to ask why he left
        把灯关了 | 你能帮我关灯吗？ | 別忘了提醒我買牛奶 | 提醒我问他几点到 | 给妈妈打电话 | 空调调到26度
        关一下灯好吗 | 太暗了，開燈 | 帮我订一张去上海的票
    """,
    "question": """
        why is the light still on | did I set an alarm | Did you turn off the oven? | the door is locked?
        did I lock the door and turn off the lights | can you tell me if the door is locked
        how do I set a reminder | should I cancel my alarm | check whether the heating is on
        灯为什么还开着 | 我設鬧鐘了嗎 | 你帮我关灯了吗 | 门锁了没有 | 怎么设置提醒 | 燈是不是關了
    """,
    "negation": """
        don't set a timer | please do not turn off the light | no need to add milk | I didn't ask you to call
        别关灯 | 不要設鬧鐘 | 明天不用叫我
    """,
    "fiction": """
        tell me a story about a robot | write a poem | translate "turn off the light" into French
        add a dragon to the story | 给我讲个故事 | 把关灯翻译成英语
    """,
    "content": "explain gravity | search the web for a bicycle | give me some advice | 介绍一下长城",
    "statement": """
        I get up and make coffee | I set the table earlier | thanks | call me Bob | and the kitchen?
        don't worry | 我今天很累 | 那明天呢 | 我昨天买了一本书
    """,
}


@pytest.mark.parametrize("expected", EXAMPLES)
def test_dominant_act_is_classified(expected):
    texts = [text.strip() for line in EXAMPLES[expected].strip().splitlines() for text in line.split("|")]
    assert {text: act for text in texts if (act := classify_speech_act(text)) != expected} == {}


def test_compound_request_has_act_of_each_clause():
    assert collect_speech_acts("Find a lasagne recipe, and add it to my notes") == {"content", "action"}


@pytest.mark.parametrize("text", ["", "?!", '"', "and " * 3000, "把" * 3000])
def test_degenerate_text_is_classified(text):
    assert classify_speech_act(text) in EXAMPLES
