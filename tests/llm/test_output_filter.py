"""Removal of reasoning and textual tool calls from an LLM's output."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.llm.output_filter import OutputFilter, filter_output

pytestmark = pytest.mark.unit

TOOL_NAMES = {"set_timer", "undo", "announce"}
CALL = '{"name": "set_timer", "arguments": {"seconds": 300}}'
CALLS = [
    CALL,
    f"[{CALL}]",
    f"```json\n{CALL}\n```",
    f"```\n[\n  {CALL}\n]\n```",
    '{\n  "tool": "lamp",\n  "on": true\n}',
    "{'function': 'lamp'}",
    f"<tool_call>\n{CALL}\n</tool_call> It worked.",
    '<function=set_timer>{"seconds": 300}</function>',
    '<function name="lamp"><parameter name="on">true</parameter></function>',
    '<function_calls><invoke name="lamp"></invoke></function_calls>',
    '[TOOL_CALLS]lamp[ARGS]{"on": true}',
    f"<|python_tag|>{CALL}",
    "<｜tool▁calls▁begin｜>lamp",
    "<|tool_call_start|>[lamp(on=True)]<|tool_call_end|>",
    "```tool_code\nlamp(True)\n```",
    "set_timer(seconds=300)",
    "set_timer seconds 300",
    'announce(text="Dinner")',
    "turn_on_lamp(True)",
    "print(default_api.lamp(on=True))",
    '<|channel|>commentary to=functions.lamp <|constrain|>json<|message|>{"on": true}<|call|>',
]
REASONING = [
    "<think>It is a capital.</think>",
    "<thinking>\nMaybe set_timer(1).\n</thinking>\n",
    "[THINK]It is a capital.[/THINK]",
    "<|channel|>analysis<|message|>A capital.<|end|><|start|>assistant<|channel|>final<|message|>",
    "<|channel>thought\nIt is a capital.<channel|>",
    "Okay, the user wants a capital. Easy.\n</think>\n\n",
    "嗯，用户在问首都。</think>",
    "Here is my thought process: a capital. Here is my response: ",
    "analysisThey want a capital.assistantfinal",
]
PLAIN = [
    "If a < b, then b > a.",
    "The formula is: f(x) = 2x.",
    "Okay, set the oven to 200, and undo the lid (carefully).",
    "The user interface is simple [1].",
    "Use the set {1, 2}. Write to a_b@example.org.",
    "Hmm, I think so.",
    "巴黎是法国的首都。",
]


def stream_text(text, boundaries=(), **options):
    output_filter, offsets = OutputFilter(TOOL_NAMES, **options), [0, *sorted(boundaries), len(text)]
    chunks = [output_filter.feed(text[start:end]) for start, end in pairwise(offsets)]
    return ("".join(chunks) + output_filter.flush_text()).strip()


CASES = [
    *((call, "") for call in CALLS),
    *((f"One moment. {call}", "One moment.") for call in CALLS),
    *((f"{reasoning}Paris.", "Paris.") for reasoning in REASONING),
    *((text, text) for text in PLAIN),
]


def test_markup_is_removed_whole_and_by_character():
    for text, expected in CASES:
        assert filter_output(text, TOOL_NAMES) == expected, text
        assert stream_text(text, range(len(text))) == expected, text


@settings(max_examples=150)
@given(st.sampled_from(CASES), st.lists(st.integers(0, 100), max_size=8))
def test_result_is_independent_of_chunk_boundaries(case, boundaries):
    text, expected = case
    assert stream_text(text, [min(boundary, len(text)) for boundary in boundaries]) == expected


def test_reasoning_with_no_marker_or_typical_start_needs_buffering():
    text = "France has one capital.</think>Paris."
    assert stream_text(text, range(len(text)), is_buffered=True) == "Paris."
    output_filter = OutputFilter()
    assert output_filter.feed(text) == "Paris." and output_filter.has_unopened_reasoning


def test_ordinary_words_are_released_at_once():
    output_filter, words = OutputFilter(TOOL_NAMES), ["Paris", " is", " large", ".", " It", " has", " parks"]
    assert [output_filter.feed(word) for word in words] == words
