"""Detection of claims in an LLM's text, and the gate that stops a stream at one."""

import re

import pytest

from gateway.agent.replies.claims import ClaimGate, Sensitivity, has_claim

pytestmark = pytest.mark.unit

CLAIMS = {
    Sensitivity.EXPLICIT: """
        Timer set. | Garlic bread timer set. | I've added milk. | I’ll remind you at six.
        The lights are now off.
        I have gone ahead and booked it. | I'm calling her now. | Your alarm is set for seven.
        已经帮你设置好了。 | 我会在七点提醒你。 | 燈已經關閉。
    """,
    Sensitivity.IMPLIED: """
        Done! | Calling mum. | Added to your list. | Consider it done. | The heating is on.
        搞定！ | 灯关了。
    """,
}
NOT_CLAIMS = """
    I'll explain how it works. | Let me start with the basics. | You could set a timer.
    I haven't set a timer.
    She said, "I'll remind you tomorrow." | Turning off the lights can save energy. | I'll call you Bob.
    I think the sky is blue. | Shall I set a timer? | Done right, it takes an hour. | I can't call anyone.
    The capital of France is Paris. | 你可以设置一个闹钟。 | 我来解释一下。 | 我没有设置闹钟。
"""


def split_table(table):
    return re.split(r" \| |\s*\n\s*", table.strip())


def split_tokens(text):
    return re.findall(r"\s*(?:[A-Za-z]+|\S)", text)


def stream_text(text, sensitivity):
    gate = ClaimGate(sensitivity)
    return "".join(map(gate.feed, split_tokens(text))) + gate.feed("", final=True), gate.is_closed


@pytest.mark.parametrize("sensitivity", CLAIMS)
def test_claim_is_detected_and_not_streamed(sensitivity):
    for text in split_table(CLAIMS[sensitivity]):
        released, is_closed = stream_text(text, sensitivity)
        assert has_claim(text, sensitivity) and is_closed, text
        assert released.strip() in ("", "Garlic bread"), text


def test_advice_quotations_and_speech_verbs_are_not_claims():
    for text in split_table(NOT_CLAIMS):
        assert stream_text(text, Sensitivity.IMPLIED) == (text, False)


def test_text_before_claim_is_released_and_text_after_it_is_not():
    assert stream_text("Good luck! I'll remind you. It rings at six.", Sensitivity.EXPLICIT) == (
        "Good luck!",
        True,
    )


def test_story_is_not_checked():
    assert stream_text("I turned off the lights.", Sensitivity.NONE) == ("I turned off the lights.", False)


@pytest.mark.parametrize(
    "text", ["Paris is the capital of France", "The sky looks blue because air scatters light"]
)
def test_ordinary_answer_is_released_with_its_second_word(text):
    gate, (first, second, *rest) = ClaimGate(Sensitivity.EXPLICIT), split_tokens(text)
    assert gate.feed(first) + gate.feed(second) == first + second
    assert [gate.feed(token) for token in rest[:-1]] == rest[:-1]
