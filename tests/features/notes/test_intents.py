"""Requests for notes that are parsed without an LLM. The sentences are model-written."""

from datetime import datetime

import pytest

from gateway.features.notes.intents import NoteMatcher
from gateway.nlu.command import Command, build_command
from gateway.nlu.frames import IntentFrame
from tests.support.text_interpreter import TemplateInterpreter

pytestmark = pytest.mark.unit


def parse_texts(texts, frame_tool=None):
    interpreter = TemplateInterpreter(NoteMatcher())
    interpreter.model.frames = dict.fromkeys(texts, IntentFrame(frame_tool))
    return {text: interpreter.parse_command(text, datetime.now()) for text in texts}


def build_saves(notes):
    return {text: build_command("save_note", text=note) for text, note in notes.items()}


def test_template_keeps_the_speakers_words():
    notes = {
        "remember I parked on level 3": "I parked on level 3",
        "Note to self, the gutter is leaking.": "the gutter is leaking",
        "make a note that Ravi owes me £20": "Ravi owes me £20",
        "jot down that the parcel is for me": "the parcel is for me",
        "Could you remember that the gate code is 4821?": "the gate code is 4821",
        "Remember that 小明 likes tea": "小明 likes tea",
        "幫我記一下，護照在書房。": "護照在書房",
        "take a note": "",
        "记个笔记": "",
    }
    assert parse_texts(notes) == build_saves(notes)


def test_frame_keeps_the_speakers_words():
    notes = {
        "the Wi-Fi code is X7, write that down": "the Wi-Fi code is X7",
        "keep in mind that Ana hates olives": "Ana hates olives",
        "put the bulbs are E27 in my notes": "the bulbs are E27",
        "把車位號B12記下來": "車位號B12",
    }
    assert parse_texts(notes, "save_note") == build_saves(notes)


def test_search_and_deletion_are_parsed():
    expected = {
        "read my notes": Command("search_notes"),
        "read my last note": Command("search_notes", {"limit": 1}),
        "what did I note about the Volvo": Command("search_notes", {"query": "the Volvo"}),
        "在我的笔记里找一下钥匙": Command("search_notes", {"query": "钥匙"}),
        "delete my last note": Command("delete_note", {"position": 1}),
        "remove the note about the tent": Command("delete_note", {"query": "the tent"}),
        "删除所有笔记": Command("delete_note", {"all": True}),
    }
    assert parse_texts(expected) == expected


@pytest.mark.parametrize("frame_tool", [None, "save_note"])
def test_reminder_or_question_is_not_a_note(frame_tool):
    texts = ["Remember that film we saw?", "remember to call mum", "don't forget about the cake", "记住了吗"]
    assert parse_texts(texts, frame_tool) == dict.fromkeys(texts)


def test_summary_is_not_a_search():
    texts = ["summarise my notes", "sum up this week's notes", "总结一下我的笔记"]
    assert parse_texts(texts, "search_notes") == dict.fromkeys(texts)
