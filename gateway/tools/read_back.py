"""Reads back the numbers of a dictated text, since a misheard digit would otherwise go unnoticed."""

import re
from dataclasses import replace

from gateway.nlu.grammar import normalize_utterance
from gateway.tools.response_formatter import ResponseFormatter
from gateway.tools.tool import ToolResult

MAX_SENTENCES = 3  # a listener cannot check more
MAX_SENTENCE_CHARS = 200

_SENTENCE_END = re.compile(r"(?<![ap]\.m)[.!?](?: +|$)|[。！？\n]")


def add_read_back(result: ToolResult, text: str, formatter: ResponseFormatter) -> ToolResult:
    """Append the sentences of `text` that have a number. TTS reads a number by its context."""
    parts = (
        part
        for sentence in _SENTENCE_END.split(text)
        for part in (re.split(r", |，", sentence) if len(sentence) > MAX_SENTENCE_CHARS else [sentence])
    )
    quotes = [part.strip() for part in parts if len(part) <= MAX_SENTENCE_CHARS and _has_number(part)]
    if not quotes:
        return result
    read_back = formatter.build_result("read_back", text="; ".join(quotes[:MAX_SENTENCES]))
    message = formatter.join_sentences(result.message, read_back.message)
    return replace(result, message=message, values=(*(result.values or ()), *(read_back.values or ())))


def _has_number(text: str) -> bool:
    normalized, grammar = normalize_utterance(text)
    return grammar.has_match("dictated_number", normalized)
