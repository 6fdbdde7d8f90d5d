"""Fits a prompt to a token budget. Ollama's truncation drops the oldest messages, even the question."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace

from gateway.llm.types import ChatMessage, ToolSpec

MESSAGE_TOKENS, TOOL_PREAMBLE_TOKENS = 16, 130  # overhead of a chat template
MIN_RESULT_TOKENS = 150
MIN_HISTORY_MESSAGES = 2  # a follow-up needs the last exchange more than the tail of a tool result
TRUNCATION_NOTE = " [The rest was cut off.]"

_RUN = re.compile(r"(?P<word>[A-Za-z]+)|(?P<sign>[!-/:-@\[-`{-~]+)|(?P<space>\s{2,})|[^ ]")
_CHARS_PER_TOKEN = {"word": 6, "sign": 3, "space": 4}


def estimate_tokens(text: str) -> int:
    """Ollama has no tokenizer endpoint. A digit counts as one token, and a Chinese character as 1.5."""
    total = 0.0
    for run in _RUN.finditer(text):
        if run.lastgroup:
            total += math.ceil(len(run[0]) / _CHARS_PER_TOKEN[run.lastgroup])
        else:
            total += max(1, len(run[0].encode()) / 2)
    return math.ceil(total)


def fit_prompt(
    messages: Sequence[ChatMessage], tools: Sequence[ToolSpec], max_tokens: int
) -> tuple[list[ChatMessage], list[ToolSpec]]:
    """System messages, the question and the top-ranked tool are retained even beyond `max_tokens`.

    Removal order: old history, the tails of tool results, the last exchange, the other tools.
    """
    retained, retained_tools = dict(enumerate(messages)), list(tools)
    sizes = {index: _estimate_message_tokens(message) for index, message in retained.items()}
    schemas = (json.dumps(tool.to_function_schema(), separators=(",", ":")) for tool in tools)
    tool_sizes = list(map(estimate_tokens, schemas))
    question_index = max((index for index, message in retained.items() if message.role == "user"), default=0)
    history = [index for index in range(question_index) if retained[index].role != "system"]

    def count_excess() -> int:
        return sum(sizes.values()) + sum(tool_sizes) + TOOL_PREAMBLE_TOKENS * bool(tools) - max_tokens

    def drop_history(min_count: int) -> None:
        while len(history) > min_count and count_excess() > 0:
            del retained[index := history.pop(0)], sizes[index]

    drop_history(MIN_HISTORY_MESSAGES)
    results = sorted((index for index in retained if retained[index].answered_call), key=sizes.__getitem__)
    available = sum(sizes[index] for index in results) - count_excess()
    for position, index in enumerate(results):  # shortest first, to redistribute unused budget
        if sizes[index] > (share := max(available // (len(results) - position), MIN_RESULT_TOKENS)):
            retained[index] = _truncate_result(retained[index], share)
            sizes[index] = _estimate_message_tokens(retained[index])
        available -= sizes[index]
    drop_history(0)
    while len(retained_tools) > 1 and count_excess() > 0:
        del retained_tools[-1], tool_sizes[-1]
    return list(retained.values()), retained_tools


def _estimate_message_tokens(message: ChatMessage) -> int:
    calls = [[call.name, call.arguments] for call in message.calls]
    data = [message.result] if message.answered_call else calls
    text = message.text + "".join(json.dumps(item, ensure_ascii=False) for item in data)
    return estimate_tokens(text) + MESSAGE_TOKENS * (1 + len(message.calls))


def _truncate_result(message: ChatMessage, max_tokens: int) -> ChatMessage:
    text, truncated = message.result["message"], message
    while text and (size := _estimate_message_tokens(truncated)) > max_tokens:
        text = text[: min(len(text) * max_tokens // size, len(text) * 19 // 20)]
        truncated = replace(message, result=message.result | {"message": text + TRUNCATION_NOTE})
    return truncated
