"""A deletion request must parse as a command. On the tools route, its content would go to the cloud."""

from datetime import datetime

import pytest

from gateway.features.memory_controls.intents import MemoryCommandMatcher
from gateway.nlu.command import RETRACT, Command
from tests.support.text_interpreter import TemplateInterpreter

pytestmark = pytest.mark.unit

FORGET_LAST = [
    "scratch that from your memory", "Actually, forget I said that.", "erase what I just said",
    "forget the last thing I told you", "please take that out of your records", "don't store that",
    "pretend I never said that", "erase my last message",
    "get rid of what I just told you", "unremember that", "wipe that from your memory", "don't keep that",
    "erase that", "pretend you didn't hear that", "忘掉我刚跟你说的话", "刚才那句话别记了",
    "就当我没说过", "把刚才说的删掉", "把這件事從記憶裡刪掉", "别记住这个",
]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, Command("forget_last", {})) for text in FORGET_LAST),
        ("erase everything you know about me", Command("forget_everything", {})),
        ("delete all my data", Command("forget_everything", {})),
        ("wipe the wifi code from your memory", Command("forget_about", {"topic": "the wifi code"})),
        ("delete what you know about Oslo", Command("forget_about", {"topic": "Oslo"})),
        ("forget the wifi code", Command("forget_about", {"topic": "the wifi code"})),
        ("forget where I parked", Command("forget_about", {"topic": "where I parked"})),
        ("forget where we put the spare key", Command("forget_about", {"topic": "the spare key"})),
        ("忘掉护照放在哪了", Command("forget_about", {"topic": "护照"})),
        ("forget the joke, tell me a story", None),
        ("delete that", None),
        ("scratch that", RETRACT),
        ("remove milk from the list", None),
        ("clear the history quiz from my calendar", None),
        ("take the card out of the memory slot", None),
        ("forget about it", Command("stop")),
        ("把闹钟删掉", None),
    ],
)
def test_deletion_requests_are_parsed(text, expected):
    assert TemplateInterpreter(MemoryCommandMatcher()).parse_command(text, datetime.now()) == expected


@pytest.mark.parametrize(
    "text",
    ["don't forget about the cake", "forget my timer", "forget the whole thing", "我忘记带钥匙了"],
)
def test_ambiguous_text_is_not_a_command(text):
    assert TemplateInterpreter(MemoryCommandMatcher()).parse_command(text, datetime.now()) is None
