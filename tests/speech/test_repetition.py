import random

import pytest

from gateway.speech.asr.repetition import has_repetition, trim_loop

pytestmark = pytest.mark.unit


def test_repetition_is_detected_at_the_end_of_the_text_and_in_digits():
    repeated = [
        "Stop. Stop.",
        "Yes, yes",
        "OK. Lock the door. Lock the door. Lock",
        "关灯。关灯。",
        "Dial 5-5-5-5 now",
        "121212",
    ]
    unrepeated = [
        "",
        "Stop.",
        "Set a timer for 55",
        "Call 555-2000",
        "谢谢",
        "No no, the other one",
        "One by one",
    ]
    assert list(filter(has_repetition, repeated + unrepeated)) == repeated


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Lock the door. Lock the door. Lock th", "Lock the door."),
        ("Pause, pause, pause, pause,", "Pause"),
        ("Turn it up. Next. Next. Next. Ne", "Turn it up. Next."),
        ("设置五分钟的计时器。设置五分钟的计时器。设置", "设置五分钟的计时器。"),
        ("Lock the door. Lock the door. And the gate.", "Lock the door. Lock the door. And the gate."),
        ("", ""),
    ],
)
def test_loop_is_trimmed_to_its_first_cycle(text, expected):
    assert trim_loop(text) == expected


def test_loop_is_trimmed_wherever_the_token_limit_cuts_it():
    rng = random.Random(0)
    for _ in range(100):
        sentence = " ".join(rng.sample(["turn", "off", "all", "lights", "in", "10", "minutes"], 3)) + "."
        loop = f"{sentence} " * 8
        assert trim_loop(loop[: rng.randrange(3 * len(sentence), len(loop))]) == sentence
