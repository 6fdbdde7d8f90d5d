"""The judge of bench/understanding. A lenient judge would hide wrong actions."""

from pathlib import Path

import pytest

from bench import understanding
from bench.report import read_rows
from bench.understanding.__main__ import judge_state
from bench.understanding.facts import parse_facts
from bench.understanding.hub import Exchange

pytestmark = pytest.mark.unit

# expected outcome, initial state, stored state, reply, verdict
CASES = [
    ("timer 600 rice", "", "timer 600 the rice", "Set.", "right"),
    ("timer 600 rice", "", "timer 60 rice", "Set.", "wrong value"),
    ("timer 600", "", "timer 600 like", "Set.", "wrong"),
    ("timer 600", "", "timer 600; timer 600", "Set.", "wrong"),
    ("alarm 03-11T07:00", "", "alarm 03-11T07:00 mind", "Set.", "wrong"),
    ("timer 600", "", "", "How long?", "asked"),
    ("timer 600", "", "", "I found none.", "not understood"),
    ("reminder 03-11T* call mum", "", "reminder 03-11T09:00 call mum", "Set.", "right"),
    ("reminder 03-11T* call mum", "", "reminder 03-11T09:00 call mum on friday", "Set.", "wrong"),
    ("alarm 03-11T07:00,03-12", "", "alarm 03-11T07:00@daily", "Set.", "wrong value"),
    ("alarm 03-11T07:00@weekdays", "", "alarm 03-11T07:00@daily", "Set.", "wrong value"),
    ("alarm 03-11T07:00,03-12,03-15+", "", "alarm 03-11T07:00@weekdays", "Set.", "right"),
    ("list todo: 2 pens", "", "list to-do: two pens", "Added.", "right"),
    ("list shopping: 2 pens", "", "list shopping: 3 pens", "Added.", "wrong value"),
    ("list shopping: jam, tea", "", "list shopping: jam tea", "Added.", "wrong"),
    ("ask", "list shopping: ice cream", "list shopping: ice cream", "Ice cream?", "right"),
    ("ask", "list shopping: ice cream", "", "Removed.", "wrong"),
    ("none", "timer 60", "timer 60", "Okay.", "not understood"),
    ("chat", "", "", "It's 2 p.m.", "wrong"),
    ("reply 2 pm", "", "", "It's 2:00 p.m.", "right"),
    ("reply 2 pm", "", "", "It's 12 p.m.", "wrong"),
    ("reply 31", "", "", "That's 31.5.", "wrong"),
    ("reply 6:45", "", "", "早上6点45分", "right"),
    ("weather York 03-11", "", "", "In York, 71 degrees.", "right"),
    ("weather York 03-11", "", "", "In York, 70 degrees.", "wrong"),
]


def test_judge_returns_verdict_for_stored_state_and_reply():
    for outcome, initial, stored, reply, verdict in CASES:
        exchange = Exchange("", reply, "command", is_question=reply.endswith("?"), is_confirmation=False)
        result = judge_state({"expected": [outcome]}, parse_facts(initial), parse_facts(stored), exchange)
        assert result == verdict, (outcome, stored, reply)


def test_every_outcome_parses_to_facts_or_is_one_word():
    paths = list(Path(understanding.__file__).parent.glob("*.jsonl"))
    outcomes = [outcome for path in paths for row in read_rows(path) for outcome in row["expected"]]
    assert outcomes
    assert all(parse_facts(outcome) or " " not in outcome for outcome in outcomes)
