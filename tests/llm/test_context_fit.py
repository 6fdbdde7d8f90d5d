"""Prompt fitting and tool schema encoding for the local LLM."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.data_labels import DataLabels
from gateway.llm.context_fit import TRUNCATION_NOTE, estimate_tokens, fit_prompt
from gateway.llm.ollama_wire import encode_tool
from gateway.llm.types import ChatMessage, ToolCall, ToolSpec

LABELS = DataLabels("owner")
CALL = ToolCall("", "read", {})
SYSTEM, QUESTION = (
    ChatMessage("system", "Be brief.", LABELS),
    ChatMessage("user", "When is high water?", LABELS),
)
TOOLS = [ToolSpec(f"tool_{index}", "Does one job. " * 20, {"type": "object"}) for index in range(8)]
texts = st.tuples(st.sampled_from(["tide ", "12:45 ", "潮汐", '{"a": 1}\n']), st.integers(1, 2400)).map(
    lambda pair: pair[0] * pair[1]
)


def create_result(text):
    return ChatMessage(
        "tool", "", LABELS, answered_call=CALL, result={"status": "ok", "message": text, "diagnosis": ""}
    )


@pytest.mark.integration  # no I/O, but seconds of CPU
@given(st.lists(texts, max_size=4), st.lists(texts, max_size=4))
def test_fitted_prompt_retains_question_and_results_within_budget(history, results):
    history_messages = [ChatMessage("assistant", text, LABELS) for text in history]
    messages, tools = fit_prompt(
        [SYSTEM, *history_messages, QUESTION, *map(create_result, results)], TOOLS, 3000
    )
    retained_results = [message.result["message"] for message in messages if message.answered_call]
    assert messages[0] == SYSTEM and QUESTION in messages and tools == TOOLS
    for retained, original in zip(retained_results, results, strict=True):
        assert retained == original or original.startswith(retained.removesuffix(TRUNCATION_NOTE))
    assert estimate_tokens("".join([*retained_results, *(message.text for message in messages)])) <= 3000


@pytest.mark.unit
def test_prompt_within_budget_is_unchanged():
    messages = [SYSTEM, ChatMessage("assistant", "Hello.", LABELS), QUESTION, create_result("At noon.")]
    assert fit_prompt(messages, TOOLS, 3000) == (messages, TOOLS)


@pytest.mark.unit
def test_only_top_ranked_tool_is_retained_when_over_budget():
    assert fit_prompt([SYSTEM, QUESTION], TOOLS, 10) == ([SYSTEM, QUESTION], TOOLS[:1])


@pytest.mark.unit
def test_encode_tool_preserves_schema_and_inlines_references():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
    level = {"anyOf": [{"type": "integer", "minimum": 0, "maximum": 9}, {"type": "null"}]}
    properties = {"level": level, "head": {"$ref": "#/$defs/node"}, "anything": True}
    schema = {"type": "object", "properties": properties, "$defs": {"node": node}}
    assert encode_tool(ToolSpec("walk", "", schema))["function"]["parameters"] == schema | {
        "properties": {"level": level, "head": node | {"$ref": "#/$defs/node"}, "anything": {}}
    }
